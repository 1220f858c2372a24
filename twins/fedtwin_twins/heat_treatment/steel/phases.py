"""The model of `quench`: Li's kinetics with fitted corrections, then a softmax network, then Maynier's hardness.

The corrections are what steels have in common, and the network gives what is a known steel's own.
Neither sees the cooling. They shift and stretch each phase's curve by the steel and its austenitising, so
martensite cannot rise as cooling slows, whatever is fitted.

The priors in atlas.json are the corrections fitted to Rose and Hougardy's atlas, as tabulated by Marohnić et al.,
Materials 18, 564 (2025), under CC BY. `python -m benchmarks.steel_accuracy DATA ship` writes that file.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any, Final

import numpy as np
from scipy.spatial import KDTree

from fedtwin_twins.compilation import compiled
from fedtwin_twins.contract import Arrays, Examples, Floats, Model, Prediction
from fedtwin_twins.hardness.scales import hrc_from_hv, hv_from_hrc
from fedtwin_twins.heat_treatment.steel import composition, cooling, kinetics, offsets
from fedtwin_twins.heat_treatment.steel.composition import Analysis
from fedtwin_twins.heat_treatment.steel.corrections import Effect, EffectLearner
from fedtwin_twins.heat_treatment.steel.kinetics import BAINITE, FERRITE, PEARLITE, logit_of
from fedtwin_twins.heats import Indices
from fedtwin_twins.learning import network
from fedtwin_twins.learning.intervals import NORMAL_HALF_WIDTH_SD, interval
from fedtwin_twins.learning.least_squares import Problem

PHASES: Final = ("ferrite_pearlite", "bainite", "martensite")
RESULTS: Final = (*(f"{phase}_fraction" for phase in PHASES), "hardness_hv")

_KINETIC: Final = ("ferrite", "pearlite", "bainite")
_SCALES: Final = {  # the centre and the spread of common low-alloy steels
    "C": (0.35, 0.15), "Mn": (0.8, 0.35), "Si": (0.25, 0.35), "Ni": (0.2, 0.7), "Cr": (0.8, 0.5), "Mo": (0.15, 0.2)
}  # fmt: skip
_USUAL_PACE: Final = np.array([-3.0, -2.4, -0.7])  # the log exposures of such a steel at 10 K/s
_HALF: Final = kinetics.log_exposure_at(0.5)
_SHARPNESS: Final = 8.0  # of the bend between a phase's early and late growth
# Readings of one steel err together, so each counts as if it were about twice as uncertain as it is.
_NOISE: Final = np.array([0.3, 0.3, 0.3, 55.0])
_SCATTER_FRACTION, _SCATTER_HV_SHARE = 0.04, 0.08
_LOG_HARDEST_HV, _SATURATION = np.log(880.0), 16.0  # martensite levels off near 66 HRC, and this sharply

# The rows of the state, which the corrections and then the network add to. All but the bends are logarithms or logits.
_STATE: Final = (
    *(f"{phase}{aspect}" for aspect in ("", "_early", "_late", "_bend") for phase in _KINETIC),
    *(f"{phase}_hv" for phase in PHASES),
    "most_ferrite",
)
_OTHERS: Final = ("severity", "tester", *(f"{phase}_hv_per_decade" for phase in PHASES))
_OF_THE_DISTANCE: Final = ("jominy", "ferrite_pearlite_trust", "bainite_trust")
_EARLY, _LATE, _BEND, _HV, _MOST_FERRITE = range(3, 16, 3)  # the first rows, after the three exposures
# How far a steel's own curves lie from the model's, in log time: the centre, and four points about it.
_DOUBTS: Final = np.array([[0, 0, 0], *([soft, soft, bainite] for soft in (0.6, -0.6) for bainite in (0.35, -0.35))])
_CENTRE: Final = np.zeros((1, 3))
# The standard deviations of what a steel, and each austenitising of it, adds to these rows of the state.
_OFFSETS: Final = {
    ("ferrite",): (0.45, 0.25), ("pearlite",): (0.35, 0.2), ("bainite",): (0.3, 0.15),
    ("ferrite", "pearlite"): (0.2, 0.15), ("ferrite", "pearlite", "bainite"): (0.1, 0.1),
    ("ferrite_early",): (0.2, 0), ("pearlite_early",): (0.3, 0), ("bainite_early",): (0.25, 0.1),
    ("ferrite_late",): (0.3, 0), ("bainite_late",): (0.5, 0.3),
    ("bainite_bend",): (0.15, 0.1), ("most_ferrite",): (0.4, 0),
    ("ferrite_pearlite_hv",): (0.05, 0), ("bainite_hv",): (0.08, 0), ("martensite_hv",): (0.05, 0),
}  # fmt: skip
_OWN_NOISE: Final = np.array([0.08, 0.08, 0.08, 25.0])  # of a reading about its own steel's curves

_MOST_SHIFTS: Final = np.array([2.0] * 3 + [1.0] * 6 + [0.5] * 3 + [0.2] * 3 + [2.0])  # by the network
_SIZES: Final = (len(_SCALES) + 4, 64, 64, len(_STATE))
_TRAINING: Final = network.Schedule(1000, 2e-2, 0.0)
_REACH: Final = 0.2  # in spreads: how far from the steels that it was fitted to the network is heeded
_MOST_KNOWN: Final = 2000
_FEWEST_STEELS_FOR_A_NETWORK: Final = 8
_FEWEST_STEELS_FOR_AN_ATLAS: Final = 8

EFFECTS: Final = (
    *(Effect(phase, "constant", 1.0) for phase in _KINETIC),
    # Few steels cannot place a coefficient for each element. They can weigh three published measures of hardenability.
    *(Effect(phase, name, 0.3) for phase in _KINETIC for name in (f"li_{phase}", "astm", "maynier")),
    *(Effect(phase, name, 0.04) for phase in _KINETIC for name in _SCALES),
    *(Effect(phase, "overheating", 0.5, high=0.0) for phase in _KINETIC),  # coarser grain speeds no phase
    # The logarithms of how steeply each phase grows with time, before and after its bend.
    *(Effect(f"{phase}_early", "constant", 0.3, 0, -2, 1) for phase in _KINETIC),
    *(Effect(f"{phase}_late", "constant", 0.3, 0, -2, 1) for phase in _KINETIC[:2]),
    Effect("bainite_late", "constant", 1.0, 0, -4, 1),  # bainite is known to stall before the austenite is gone
    *(Effect(f"{phase}_bend", "constant", 0.3) for phase in _KINETIC),
    Effect("most_ferrite", "constant", 0.4),
    Effect("most_ferrite", "C", 0.07),
    # How far a measured Jominy distance moves the phases, as a share of what it takes to agree with it.
    *(Effect(f"{phase}_trust", "constant", 0.4, 1.0, 0.0, 1.2) for phase in PHASES[:2]),
    Effect("jominy", "constant", 0.7),
    Effect("jominy", "C", 0.1),
    *(
        Effect(f"{phase}_hv", name, 0.1 if name == "constant" else 0.02)
        for phase in PHASES
        for name in ("constant", *_SCALES)
    ),
    *(Effect(f"{phase}_hv_per_decade", "constant", 0.03, low=0.0) for phase in PHASES),
    Effect("severity", "constant", 0.1, shared=False),  # the logarithm of how much faster this shop really cools
    Effect("tester", "constant", 0.02, shared=False),
)
# The equations as they were published, with no correction.
PUBLISHED: Final = Model({"values": np.array([each.prior for each in EFFECTS])}, {"width": 1.6, "exact": True})
ATLAS: Final = files(__package__).joinpath("atlas.json")


@dataclass(frozen=True)
class Structures:
    """A row for each of `RESULTS`, and a column for each cooling."""

    value: Floats
    half_width: Floats  # of the 90 % interval, before the model's widening


def described(
    steel: Analysis, residence: Floats, of_steel: Indices | None = None, of_residence: Indices | None = None
) -> dict[str, Any]:
    """What the model needs, from columns of steels and their austenitising; by default one steel, cooled in each way.

    `grain_size` and `jominy_distance_mm` may be NaN.
    """
    of_residence = np.arange(len(residence)) if of_residence is None else of_residence
    of_steel = np.zeros(len(of_residence), np.int64) if of_steel is None else of_steel
    given = np.array([steel[name] for name in ("grain_size", "austenitise_c", "jominy_distance_mm")], float)
    constants, pace, overheating, measured = _austenitised(kinetics.constants(steel), given.reshape(3, -1))
    anchor = np.full(pace.shape, np.nan)
    if len(measured):
        bar = cooling.jominy(cooling.AUSTENITISE_C)
        at_half = cooling.between(cooling.JOMINY_NODES_MM, bar, np.take(steel["jominy_distance_mm"], measured))
        anchor[measured] = kinetics.log_exposures(constants, at_half, measured, np.arange(len(measured)))
    of_each = {"anchor": anchor, "pace": pace, "overheating": overheating}
    return (of_each if given.ndim == 1 else {name: column[of_steel] for name, column in of_each.items()}) | {
        "exposure": kinetics.log_exposures(constants, residence, of_steel, of_residence),
        "log_rate": _log_rate(cooling.rate_at_700_k_per_s(residence), of_residence),
    }


_TEN_K_PER_S: Final = cooling.steady([10.0])


@compiled
def _austenitised(constants: Floats, given: Floats) -> tuple[Floats, Floats, Floats, Indices]:
    """For each steel its constants at its grain size, its pace and its overheating; and which have a Jominy distance.

    The pace is without the grain size, whose effect stays as published. Overheating stands in for an unknown one.
    """
    each, overheating = np.arange(len(constants)), np.zeros(len(constants))
    pace = kinetics.log_exposures(constants, _TEN_K_PER_S.copy(), each, np.zeros_like(each))
    for steel in each:
        grain_size, austenitise_c, _ = given[:, steel]
        finer = 0.0 if np.isnan(grain_size) else grain_size - kinetics.GRAIN_SIZE
        overheating[steel] = min(max((austenitise_c - 860) / 190, -0.3), 1.2) * np.isnan(grain_size)
        for phase in range(3):
            pace[steel, phase] -= _USUAL_PACE[phase]
            constants[steel, phase] *= 2 ** (kinetics.GRAIN_POWERS[phase] * finer)
    return constants, pace, overheating, np.flatnonzero(np.isfinite(given[2]))


@compiled
def _log_rate(rate_k_per_s: Floats, rows: Indices) -> Floats:
    """Maynier's log10 of the K per hour, within the range of his equations."""
    return np.array([min(max(np.log10(3600 * rate_k_per_s[row]), 1.0), 6.2) for row in rows])


class Phases(EffectLearner):
    """The corrections are shared. The network knows one plant's own steels, and stays there."""

    unfitted_width = 1.0

    def __init__(self) -> None:
        fitted = json.loads(ATLAS.read_text("utf-8"))
        effects = tuple(replace(each, prior=fitted.get(each.name, each.prior)) for each in EFFECTS)
        super().__init__(effects, (*_STATE, *_OTHERS, *_OF_THE_DISTANCE))

    def features(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        # Maynier's critical time for a structure of only ferrite and pearlite.
        maynier = composition.linear(inputs, 2 * inputs["Mo"] ** 0.5, C=0.43, Mn=0.49, Ni=0.78, Cr=0.27, Mo=0.38)
        return {
            **{name: 3 * np.tanh((inputs[name] - mid) / (3 * spread)) for name, (mid, spread) in _SCALES.items()},
            **{f"li_{phase}": inputs["pace"][:, column] for column, phase in enumerate(_KINETIC)},
            "astm": 2 * np.log(composition.ideal_diameter_mm(inputs) / 70),
            "maynier": 2.3 * maynier - 3.5,
            "overheating": inputs["overheating"],
            "constant": 1.0,
        }

    def physics(self, examples: Examples) -> Callable[[Floats], Floats]:
        corrected, asked = _kinetics(examples.inputs), _which(examples)
        return lambda by: _expected(corrected(by)[0], asked)

    def noise(self, examples: Examples) -> Floats:
        return np.asarray(_NOISE[_which(examples)])

    def lessons(self, examples: Examples) -> Examples:
        """Hardness in HV, and each reading again without its Jominy distance, since the next steel may have none."""
        in_hrc, count = examples.name == "hardness_hrc", len(examples)
        measured = np.where(in_hrc, hv_from_hrc(examples.measured, beyond=True), examples.measured)
        rows: Any = np.r_[np.arange(count), np.flatnonzero(np.isfinite(examples.inputs["anchor"][:, 0]))]
        both = replace(examples, measured=measured).take(rows)
        both.inputs["anchor"][count:] = np.nan
        return both

    def fit(self, examples: Examples, seed: int) -> Model:
        return self._with_network(super().fit(examples, seed), examples, seed)

    def adapt(self, shared: Arrays, examples: Examples, seed: int) -> Model:
        return self._with_network(super().adapt(shared, examples, seed), examples, seed)

    def for_atlas(self, examples: Examples) -> dict[str, float]:
        """What atlas.json holds. The atlas's own tester is left out, and so is its distrust of Jominy distances."""
        return {
            each.name: round(value, 4)
            for each, value in zip(EFFECTS, super().fit(examples, 0).arrays["values"].tolist(), strict=True)
            if each.shared and not each.correction.endswith(("jominy", "trust"))
        }

    def structures(self, model: Model, inputs: Mapping[str, Any]) -> Structures:
        state, surprise = _kinetics(inputs)(self.corrections(model.arrays["values"], inputs))
        strange = np.full(state.shape[1], float("exact" not in model.notes))
        if "known" in model.arrays:
            seen = self._network_inputs(inputs, surprise)
            heeded = np.exp(-0.5 * (KDTree(model.arrays["known"]).query(seen[:, : len(_SCALES) + 1])[0] / _REACH) ** 2)
            state += heeded * (_MOST_SHIFTS * np.tanh(network.as_function(model.arrays)(seen))).T
            strange[:] = 1 - heeded
        value, sd = _doubted(state, strange)
        return Structures(value, NORMAL_HALF_WIDTH_SD * model.notes["width"] * sd)

    def readings(self, model: Model, found: Structures, name: str) -> Prediction:
        """One of `RESULTS`, or "hardness_hrc", with an interval that keeps to what can be."""
        row = RESULTS.index(name.replace("_hrc", "_hv"))
        wide = interval(found.value[row], found.half_width[row], model, name)
        if name.endswith("_fraction"):
            return Prediction(wide.value, np.maximum(wide.low, 0), np.minimum(wide.high, 1))
        hv = np.array([wide.value, np.maximum(wide.low, wide.value / 2), wide.high])
        return Prediction(*(hrc_from_hv(hv, beyond=True) if name == "hardness_hrc" else hv))

    def predict(self, model: Model, examples: Examples, /) -> Prediction:
        found, three = self.structures(model, examples.inputs), np.empty((3, len(examples)))
        for name in set(examples.name):
            each, rows = self.readings(model, found, name), examples.name == name
            three[:, rows] = each.value[rows], each.low[rows], each.high[rows]
        return Prediction(*three)

    def faults(self, model: Model, examples: Examples, /) -> list[str]:
        inputs = examples.inputs
        slower = {**inputs, "exposure": inputs["exposure"] + np.log(2), "log_rate": inputs["log_rate"] - np.log10(2)}
        rise = self.structures(model, slower).value - self.structures(model, inputs).value
        checks = {"martensite": rise[2] > 1e-9, "hardness": rise[3] > 1e-6}
        return [f"{what} rises as cooling slows" for what, rises in checks.items() if rises.any()]

    def _problem(self, examples: Examples) -> Problem:
        """Metallography of many steels is an atlas itself, perhaps the very one of the priors: it starts afresh."""
        problem = super()._problem(examples)
        if len(set(examples.group[examples.name == "bainite_fraction"])) < _FEWEST_STEELS_FOR_AN_ATLAS:
            return problem
        pairs = zip(self.parameters, EFFECTS, strict=True)
        return replace(problem, parameters=tuple(replace(each, prior=effect.prior) for each, effect in pairs))

    def _network_inputs(self, inputs: Mapping[str, Any], surprise: Floats) -> Floats:
        features, held = self.features(inputs), np.log(inputs["austenitise_min"] / 15).clip(-2, 1)
        steel = (features[name] for name in (*_SCALES, "overheating"))
        return np.column_stack([*steel, held, np.isfinite(inputs["anchor"][:, 0]), 2 * np.tanh(surprise / 2)])

    def _with_network(self, model: Model, examples: Examples, seed: int) -> Model:
        """Least squares finds each steel's offsets, and the network learns them, so that they hold for melts nearby."""
        if len(examples.groups) < _FEWEST_STEELS_FOR_A_NETWORK:
            return model
        lessons = self.lessons(examples)
        state, surprise = _kinetics(lessons.inputs)(self.corrections(model.arrays["values"], lessons.inputs))
        seen, asked = self._network_inputs(lessons.inputs, surprise), _which(lessons)
        # A reading with a Jominy distance and its copy without one need different offsets.
        steel = np.unique(seen[:, [*range(len(_SCALES)), -2]], axis=0, return_inverse=True)[1]
        _, firsts, treatment = np.unique(
            np.column_stack([steel, seen[:, len(_SCALES) :].round(1)]), axis=0, return_index=True, return_inverse=True
        )
        # The corrections blur the curves to suit all steels. Offsets that the known ones share sharpen them again.
        own = [
            offsets.Offset(np.where(np.isin(_STATE, rows), sd, 0.0), group)
            for rows, (of_steel, of_treatment) in _OFFSETS.items()
            for sd, group in ((of_steel, 0 * steel), (of_steel, steel), (of_treatment, treatment))
            if sd
        ]
        shifts = offsets.likeliest(
            own, lambda by: (_expected(state + by, asked) - lessons.measured) / _OWN_NOISE[asked]
        )
        known = np.unique(seen[:, : len(_SCALES) + 1].round(2), axis=0)
        arrays = _learnt(seen[firsts], shifts.T[firsts], seed) | {"known": known[:: -(-len(known) // _MOST_KNOWN)]}
        return replace(model, arrays=model.arrays | arrays)


def _learnt(seen: Floats, shifts: Floats, seed: int) -> Arrays:
    """The weights of a network that gives these shifts of the state."""
    import torch

    features, wanted = (torch.tensor(each, dtype=torch.float32) for each in (seen, shifts / _MOST_SHIFTS))

    def loss(net: network.Network, batch: torch.Tensor) -> torch.Tensor:
        return (net(features[batch]).tanh() - wanted[batch]).square().mean()

    return network.train(network.start(_SIZES, seed), loss, len(seen), _TRAINING, seed)


def _which(examples: Examples) -> Indices:
    """Each row's place in `RESULTS`."""
    return np.select([examples.name == name for name in RESULTS[:3]], range(3), 3)


def _kinetics(inputs: Mapping[str, Any]) -> Callable[[Floats], tuple[Floats, Floats]]:
    """From the corrections to the state, and by how much the measured Jominy distance surprises the kinetics."""
    most_ferrite, exposure, log_rate = kinetics.ferrite_share(inputs), inputs["exposure"], inputs["log_rate"]
    hv, anchored = kinetics.phase_hardness_hv(inputs, log_rate), np.isfinite(inputs["anchor"][:, 0])

    def corrected(by: Floats) -> tuple[Floats, Floats]:
        shifts, surprise = by[:-3].copy(), np.zeros(len(anchored))
        if np.count_nonzero(anchored):
            jominy, soft_trust, bainite_trust = by[-3:]
            # Half the austenite goes by the phases together, each nearly as the square of its exposure.
            gone = np.exp(2 * (inputs["anchor"].T + shifts[:3] - _HALF))
            total = most_ferrite * gone[FERRITE] + gone[PEARLITE] + gone[BAINITE]
            surprise = np.where(anchored, np.log(total) / 2 - jominy, 0.0)
            shifts[:BAINITE] -= soft_trust * surprise
            shifts[BAINITE] -= bainite_trust * surprise
        return _state(shifts, most_ferrite.reshape(-1), exposure, hv, log_rate), surprise

    return corrected


@compiled(error_model="numpy")
def _state(shifts: Floats, most_ferrite: Floats, exposure: Floats, hv: Floats, log_rate: Floats) -> Floats:
    """The published equations plus the `shifts`, whose rows are `_STATE` and `_OTHERS`: for one steel, or one each."""
    state = np.empty((_MOST_FERRITE + 1, len(log_rate)))
    for column in range(len(log_rate)):
        steel, one = column % shifts.shape[1], state[:, column]
        for row in range(len(one)):
            one[row] = shifts[row, steel]
        severity, tester, per_decade = shifts[-5, steel], shifts[-4, steel], shifts[-3:, steel]
        for phase in range(3):
            one[phase] += exposure[column, phase] - severity
            one[_HV + phase] += np.log(hv[phase, column]) + tester + per_decade[phase] * (log_rate[column] - 4.5)
        one[_HV + 2] -= np.log1p(np.exp(_SATURATION * (one[_HV + 2] - _LOG_HARDEST_HV))) / _SATURATION
        one[_MOST_FERRITE] += np.log(most_ferrite[steel] / (1 - most_ferrite[steel]))
    return state


@compiled(error_model="numpy")
def _odds(log_exposure: float, early: float, late: float, bend: float) -> float:
    """Li's curve, stretched by one factor before its bend and by another after it."""
    past = log_exposure - _HALF - bend
    beyond = max(past, 0.0) + np.log1p(np.exp(-_SHARPNESS * abs(past))) / _SHARPNESS
    return float(np.exp(logit_of(_HALF + bend + early * past + (late - early) * beyond)))


@compiled(error_model="numpy")
def _transformed(state: Floats, doubts: Floats) -> Floats:
    """`RESULTS`, by each row of `doubts`, by each column of the state."""
    found, odds = np.empty((4, len(doubts), state.shape[1])), np.empty((3, len(doubts)))
    for column in range(state.shape[1]):
        one = state[:, column]
        # No phase is softer than one that forms more slowly, so hardness cannot rise as cooling slows either.
        soft_hv, beside_ferrite = np.exp(one[_HV]), np.exp(-one[_MOST_FERRITE])
        bainite_hv = max(np.exp(one[_HV + 1]), soft_hv)
        martensite_hv = max(np.exp(one[_HV + 2]), bainite_hv)
        for phase in range(3):
            early, late = np.exp(one[_EARLY + phase]), np.exp(one[_LATE + phase])
            for row in range(len(doubts)):
                odds[phase, row] = _odds(one[phase] + doubts[row, phase], early, late, one[_BEND + phase])
        for row in range(len(doubts)):
            of_ferrite, of_pearlite, of_bainite = odds[FERRITE, row], odds[PEARLITE, row], odds[BAINITE, row]
            # Each phase takes its share of the austenite that the one before left: a softmax with martensite at 0.
            ferrite = of_ferrite / (1 + (1 + of_ferrite) * beside_ferrite)
            soft = (ferrite + of_pearlite * (1 + ferrite)) * (1 + of_bainite)
            martensite = 1 / (soft + of_bainite + 1)
            soft, bainite = soft * martensite, of_bainite * martensite
            found[0, row, column], found[1, row, column], found[2, row, column] = soft, bainite, martensite
            found[3, row, column] = soft * soft_hv + bainite * bainite_hv + martensite * martensite_hv
    return found


@compiled
def _doubted(state: Floats, strange: Floats) -> tuple[Floats, Floats]:
    """`RESULTS` and their standard deviations. A `strange` steel gets the mean over what it may be like."""
    found = _transformed(state, _DOUBTS)
    value, sd = np.empty((4, len(strange))), np.empty((4, len(strange)))
    for result in range(4):
        for column in range(len(strange)):
            centre, total, squares = found[result, 0, column], 0.0, 0.0
            for row in range(1, len(_DOUBTS)):
                offset = found[result, row, column] - centre
                total, squares = total + offset, squares + offset**2
            scatter = _SCATTER_FRACTION if result < 3 else _SCATTER_HV_SHARE * centre
            value[result, column] = centre + strange[column] * total / len(_DOUBTS)
            sd[result, column] = np.sqrt(squares / (len(_DOUBTS) - 1) + scatter**2)
    return value, sd


def _expected(state: Floats, asked: Indices) -> Floats:
    """For each column of the state, the one of `RESULTS` that is asked."""
    return np.asarray(_transformed(np.ascontiguousarray(state), _CENTRE)[asked, 0, np.arange(len(asked))])
