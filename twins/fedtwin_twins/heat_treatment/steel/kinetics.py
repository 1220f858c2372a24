"""How austenite decomposes, after Li et al., Metall. Mater. Trans. B 29B (1998), and Maynier's hardness of each phase.

A cooling curve enters only as its residence: the seconds that it spends in each band of temperature. A phase's exposure
is its rate summed over these (Scheil's rule), and the share transformed is a function of the exposure alone.
"""

from typing import Final

import numpy as np

from fedtwin_twins.compilation import compiled
from fedtwin_twins.contract import Floats
from fedtwin_twins.heat_treatment.conduction import KELVIN
from fedtwin_twins.heat_treatment.steel import composition
from fedtwin_twins.heat_treatment.steel.composition import Analysis, linear
from fedtwin_twins.heats import Indices

FERRITE, PEARLITE, BAINITE = range(3)
GRAIN_SIZE: Final = 8.0  # ASTM
GRAIN_POWERS: Final = (0.41, 0.32, 0.29)  # of 2, by which each step of grain size speeds each phase
BAND_K: Final = 10.0
EDGES_C: Final = np.arange(100.0, 961.0, BAND_K)  # the hottest band also holds all time above it
BANDS_C: Final = EDGES_C[:-1] + BAND_K / 2
_ENERGY_K: Final = 27500 / 1.987
_MOST_MARTENSITE_C_PCT: Final = 0.65  # more carbon gives more retained austenite, and no more hardness


def _sigmoid_table() -> Floats:
    """The logit of the share X at each of `_LOG_EXPOSURES`, which are logarithms of Li's S(X)."""
    logit = np.linspace(-40, 4.6, 4461)
    share = 1 / (1 + np.exp(-logit))
    slope = share ** (1 - 0.4 * (1 - share)) * (1 - share) ** (1 - 0.4 * share)
    log_exposure = np.log(np.cumsum(slope[1:] + slope[:-1]) * (logit[1] - logit[0]) / 2)
    # Li's share reaches 1 in finite time. Past 99 % its logit runs on as a straight line, so a fit keeps a gradient.
    log_exposure, logit = np.append(log_exposure, log_exposure[-1] + 3), np.append(logit[1:], logit[-1] + 30)
    return np.asarray(np.interp(_LOG_EXPOSURES, log_exposure, logit))


_LOG_STEP: Final = 0.01
_LOG_EXPOSURES: Final = np.arange(-1500, 271) * _LOG_STEP
_LOGITS: Final = _sigmoid_table()


@compiled
def logit_of(log_exposure: float) -> float:
    """The logit of the share that has transformed, from about -26 to 25."""
    if np.isnan(log_exposure):
        return np.nan
    place = min(max((log_exposure - _LOG_EXPOSURES[0]) / _LOG_STEP, 0.0), len(_LOGITS) - 1.01)
    before = int(place)
    return float(_LOGITS[before] + (place - before) * (_LOGITS[before + 1] - _LOGITS[before]))


def log_exposure_at(share: float) -> float:
    return float(np.interp(np.log(share / (1 - share)), _LOGITS, _LOG_EXPOSURES))


def constants(steel: Analysis) -> Floats:
    """A row for each steel: the three phases' speeds at `GRAIN_SIZE`, then Ae3, Ae1, Bs and Ms."""
    delays = (  # the logarithm of Li's F
        linear(steel, 1.00, C=6.31, Mn=1.78, Si=0.31, Ni=1.12, Cr=2.70, Mo=4.06),
        linear(steel, -4.25 + 5.19 * steel["Mo"] ** 0.5, C=4.12, Mn=4.36, Si=0.44, Ni=1.71, Cr=3.33),
        linear(steel, -10.23, C=10.18, Mn=0.85, Ni=0.55, Cr=0.90, Mo=0.36),
    )
    limits = (composition.ae3_c, composition.ae1_c, composition.bainite_start_c, composition.martensite_start_c)
    speeds = [2 ** (power * GRAIN_SIZE) * np.e**-delay for delay, power in zip(delays, GRAIN_POWERS, strict=True)]
    return np.array([*speeds, *(limit(steel) for limit in limits)]).reshape(7, -1).T.copy()


@compiled
def rates_per_s(steel: Floats, temperature_c: float, band_k: float, into: Floats) -> None:
    """Write how fast each phase's exposure grows. `steel` is a row of `constants`; `band_k` softens the limits."""
    thermal = np.exp(-_ENERGY_K / (temperature_c + KELVIN))
    for phase in range(3):
        undercooling = max(steel[3 + phase] - temperature_c, 0.0)
        lowest_c, power = (steel[6], undercooling**2) if phase == BAINITE else (steel[5], undercooling**3)
        into[phase] = steel[phase] * power * thermal * min(max((temperature_c - lowest_c) / band_k + 0.5, 0.0), 1.0)


@compiled
def residence_s(times_s: Floats, curves_c: Floats) -> Floats:
    """A row for each column of `curves_c`, which is linear between the times."""
    found, last = np.zeros((curves_c.shape[1], len(BANDS_C))), len(BANDS_C) - 1
    for curve in range(curves_c.shape[1]):
        for row in range(1, len(times_s)):
            one, other = (curves_c[row - 1, curve] - EDGES_C[0]) / BAND_K, (curves_c[row, curve] - EDGES_C[0]) / BAND_K
            low, high = min(one, other), max(one, other) + 1e-9
            pace_s = (times_s[row] - times_s[row - 1]) / (high - low)
            for band in range(max(int(low), 0), int(np.ceil(high))):
                found[curve, min(band, last)] += pace_s * (min(high, band + 1) - max(low, band))
    return found


@compiled
def log_exposures(steel: Floats, residence: Floats, of_steel: Indices, of_residence: Indices) -> Floats:
    """A row for each pair of a row of `constants` and a residence. Rows of one steel are fastest when adjacent."""
    found, rates = np.empty((len(of_steel), 3)), np.empty((len(BANDS_C), 3))
    for row in range(len(of_steel)):
        if row == 0 or of_steel[row] != of_steel[row - 1]:
            for band in range(len(BANDS_C)):
                rates_per_s(steel[of_steel[row]], BANDS_C[band], BAND_K, rates[band])
        for phase in range(3):
            total = 1e-20
            for band in range(len(BANDS_C)):
                total += rates[band, phase] * residence[of_residence[row], band]
            found[row, phase] = np.log(total)
    return found


def ferrite_share(steel: Analysis) -> Floats:
    """The most ferrite that can form, by the lever rule."""
    return np.asarray(np.minimum(np.maximum((0.77 - steel["C"]) / 0.75, 1e-6), 0.99))


def phase_hardness_hv(steel: Analysis, log_rate: Floats) -> Floats:
    """Maynier's ferrite-pearlite, bainite and martensite, as rows.

    `log_rate` is log10 of the K per hour at 700 °C. No phase is let harden as cooling slows, which the
    equations would have for steels rich in silicon.
    """
    levels = [
        linear(steel, 42, C=223, Si=53, Mn=30, Ni=12.6, Cr=7, Mo=19),
        linear(steel, -323, C=185, Si=330, Mn=153, Ni=65, Cr=144, Mo=191),
        linear(steel, 127 + 949 * np.minimum(steel["C"], _MOST_MARTENSITE_C_PCT), Si=27, Mn=11, Ni=8, Cr=16),
    ]
    slopes = [
        linear(steel, 10, Si=-19, Ni=4, Cr=8, V=130),
        linear(steel, 89, C=53, Si=-55, Mn=-22, Ni=-10, Cr=-20, Mo=-33),
    ]
    return _at_rates(np.array([*levels, *slopes], float).reshape(5, -1), log_rate)


@compiled
def _at_rates(terms: Floats, log_rate: Floats) -> Floats:
    found = np.empty((3, len(log_rate)))
    for column, rate in enumerate(log_rate):
        soft, bainite, hard, soft_slope, bainite_slope = terms[:, column % terms.shape[1]]  # one steel, or one each
        soft, hard = soft + max(soft_slope, 0) * rate, hard + 21 * rate
        bainite += 4 * bainite_slope + max(bainite_slope, 0) * (rate - 4)
        found[0, column], found[1, column], found[2, column] = soft, min(max(bainite, soft), hard), hard
    return found
