"""`quench`: what a steel becomes on cooling, and for a part, which temper then gives it a hardness."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Final

import numpy as np

from fedtwin.treatment.optimising import answer, limits, model_in_use, pose
from fedtwin_twins.errors import InputError
from fedtwin_twins.heat_treatment import temper
from fedtwin_twins.heat_treatment.conduction import STEEL, Body
from fedtwin_twins.heat_treatment.optimise import Optimum
from fedtwin_twins.heat_treatment.problem import Curve
from fedtwin_twins.heat_treatment.quench import TWIN, cracking
from fedtwin_twins.heat_treatment.steel import composition, cooling
from fedtwin_twins.heat_treatment.steel.austenite import Austenite, Point
from fedtwin_twins.heat_treatment.steel.part import LOAD, plain_word

_DEPTHS: Final = np.linspace(0, 1, 9)
_CCT_RATES_K_PER_S: Final = np.array([300, 100, 30, 10, 3, 1, 0.3, 0.1, 0.03, 0.01])
_MOST_HRC: Final = 100
_LIMITS: Final = {each.name: each for each in TWIN.schema.inputs}


@dataclass(frozen=True)
class Quenched:
    steel: dict[str, float]
    model: str
    cooling: str  # in words
    hardness_hv: float | None  # at the steady rate, or in a part's core; None for a Jominy curve or a CCT diagram
    hardness_hrc: float | None  # None outside the scale too
    fractions: dict[str, float] | None
    points: list[Point]
    austenitise_c: float
    ae3_c: float
    ae1_c: float
    bainite_start_c: float
    martensite_start_c: float
    ideal_diameter_mm: float | None  # None outside the tables of ASTM A255
    critical_rate_k_per_s: float | None
    cautions: list[str]
    curves: list[Curve]
    temper: Optimum | None = None


def quench(
    steel: str | Mapping[str, float],
    *,
    jominy: bool = False,
    rate_k_per_s: float | None = None,
    bar_mm: float | None = None,
    cct: bool = False,
    quenchant: str | None = None,
    shape: str | None = None,
    agitation: float | None = None,
    grain_size: float | None = None,
    austenitise_c: float | None = None,
    jominy_distance_mm: float | None = None,
    temper_to_hrc: str | tuple[float | None, float | None] | None = None,
    load_t: float | None = None,
    tested_at: str | None = None,
    directory: str | Path | None = None,
) -> Quenched:
    """One of `jominy`, `rate_k_per_s`, `bar_mm` with its `quenchant`, and `cct` says how the steel is cooled.

    `steel` is a grade, an analysis such as "C=0.41,Mn=0.8", or both. The model is that of the plant in
    `directory`, or else the priors.
    """
    analysis = composition.parse_steel(steel)
    if [jominy, rate_k_per_s is not None, bar_mm is not None, cct].count(True) != 1:
        raise InputError("say how the steel is cooled, with one of --jominy, --rate-k-per-s, --bar-mm and --cct")
    _only_with(
        "--bar-mm", bar_mm, {"in": quenchant, "shape": shape, "agitation": agitation, "temper-to-hrc": temper_to_hrc}
    )
    _only_with("--temper-to-hrc", temper_to_hrc, {"load-t": load_t, "tested-at": tested_at})
    load_kg = None if load_t is None else 1000 * load_t
    for option, name, value in (
        ("--rate-k-per-s", "cooling_rate_k_per_s", rate_k_per_s),
        ("--bar-mm", "size_mm", bar_mm),
        ("--agitation", "agitation", agitation),
        ("--grain-size", "grain_size", grain_size),
        ("--jominy-distance-mm", "jominy_distance_mm", jominy_distance_mm),
        ("the load in kg", LOAD.name, load_kg),
    ):
        if value is not None and not (allowed := _LIMITS[name]).low <= value <= allowed.high:
            raise InputError(f"{option} is {value:g}, and must be from {allowed.low:g} to {allowed.high:g}")
    if temper_to_hrc is not None and max(side or 0 for side in limits("--temper-to-hrc", temper_to_hrc)) > _MOST_HRC:
        raise InputError(f"--temper-to-hrc is above {_MOST_HRC}: give Rockwell C, not Brinell, Vickers or MPa")
    model, label = model_in_use(TWIN, directory) if directory else (TWIN.priors, "priors")
    hot = Austenite(model, analysis, austenitise_c, grain_size=grain_size, jominy_distance_mm=jominy_distance_mm)
    cautions, curves = composition.cautions(analysis), []
    if jominy:
        words, residence = "end quench", hot.end_quenched()
        points, curves = hot.points(residence, cooling.JOMINY_MM), [hot.jominy_curve()]
    elif bar_mm is not None:
        if not quenchant:
            raise InputError(f"say what the part is quenched in, such as --in oil; or {', '.join(cooling.QUENCHANTS)}")
        shape, quenchant = plain_word(shape or ""), plain_word(quenchant)
        body, stirring = Body.of(shape, bar_mm, STEEL), agitation or 1.0
        points = hot.points(hot.across(body, quenchant, stirring, 1 - _DEPTHS), _DEPTHS * bar_mm / 2)
        words, curves = f"{shape} of {bar_mm:g} mm in {quenchant}", [hot.section_curve(body, quenchant, stirring)]
        cautions += cracking(analysis, quenchant)
    else:
        words, curves = "steady cooling" + ("" if cct else f" at {rate_k_per_s:g} K/s"), hot.cct() if cct else []
        points = hot.points(cooling.steady(_CCT_RATES_K_PER_S if rate_k_per_s is None else [rate_k_per_s]))

    one, critical = None if jominy or cct else points[-1], hot.critical_rate_k_per_s()
    tabled = analysis["B"] < composition.BORON_PCT and all(
        analysis[name] <= most for name, most in composition.A255_LIMITS.items()
    )
    found = Quenched(
        steel=analysis,
        model=label,
        cooling=words,
        hardness_hv=one.hardness_hv if one else None,
        hardness_hrc=one.hardness_hrc if one else None,
        fractions=one.fractions if one else None,
        points=points,
        austenitise_c=hot.start_c,
        ae3_c=round(float(composition.ae3_c(analysis))),
        ae1_c=round(float(composition.ae1_c(analysis))),
        bainite_start_c=round(float(composition.bainite_start_c(analysis))),
        martensite_start_c=round(float(composition.martensite_start_c(analysis))),
        ideal_diameter_mm=round(float(composition.ideal_diameter_mm(analysis)), 1) if tabled else None,
        critical_rate_k_per_s=critical and float(f"{critical:.3g}"),
        cautions=cautions,
        curves=curves,
    )
    if temper_to_hrc is None:
        return found
    given = {
        "steel": ",".join(f"{name}={pct:f}".rstrip("0").rstrip(".") for name, pct in analysis.items() if pct),
        "size_mm": bar_mm,
        "shape": shape,
        "quenchant": quenchant,
        "agitation": agitation,
        "austenitise_c": hot.start_c,
        "grain_size": grain_size,
        "jominy_distance_mm": jominy_distance_mm,
        "load_kg": load_kg,
        "tested_at": tested_at,
        "hardness_hrc": temper_to_hrc,
    }
    return replace(found, temper=answer(pose(temper.TWIN, *model_in_use(temper.TWIN, directory), given, model)))


def _only_with(option: str, value: Any, others: Mapping[str, Any]) -> None:
    for name, other in others.items():
        if value is None and other is not None:
            raise InputError(f"--{name} goes with {option}")
