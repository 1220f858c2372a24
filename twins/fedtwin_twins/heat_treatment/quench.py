"""`quench`: phase fractions and hardness of a low-alloy steel after cooling. docs/quench.md describes it."""

from collections.abc import Mapping
from functools import cache
from typing import Any, Final

import numpy as np
import pandas as pd

from fedtwin_twins.contract import Floats, Model, Prediction
from fedtwin_twins.heat_treatment.batches import OPTIONAL, BatchTwin, Columns, Input, Result, Schema
from fedtwin_twins.heat_treatment.conduction import SHAPES, STEEL, Body
from fedtwin_twins.heat_treatment.problem import Curve, Goal, Outcome, Problem, Variable
from fedtwin_twins.heat_treatment.soak import Hold, reached_at
from fedtwin_twins.heat_treatment.steel import composition, cooling
from fedtwin_twins.heat_treatment.steel.austenite import HOTTEST_C, Austenite, hardening_c, usual_austenitise_c
from fedtwin_twins.heat_treatment.steel.part import LOAD, SIZE, HeatUp, SteelPart, heat_up, hold_of, plain_word
from fedtwin_twins.heat_treatment.steel.phases import RESULTS, Phases, described
from fedtwin_twins.heats import Indices

AGITATION: Final = Input("agitation", 0.3, 3.0, 1.0)  # a factor on the quenchant's heat transfer
_AUSTENITISING: Final = (
    Input("austenitise_c", 720, HOTTEST_C, OPTIONAL),
    Input("austenitise_min", 0, 6000, 30.0),
    Input("grain_size", 1, 14, OPTIONAL),
    Input("jominy_distance_mm", 1, 100, OPTIONAL),
)
_COOLING: Final = (
    Input("cooling_rate_k_per_s", 1e-4, 1e4, OPTIONAL),
    Input("jominy_position_mm", 0, 100, OPTIONAL),
    SIZE,
    Input("depth_mm", 0, SIZE.high / 2, 0.0),
    AGITATION,
)
_T500: Final = Input("t500_s", 1e-3, 1e7)  # follows from any other account of the cooling
# From colder than this the steel was not all austenite, even if Grange's equation errs.
_ABOVE_AE3: Final = Input("austenitise_c above Ae3", -20, 600, OPTIONAL)
_OUT_OF_THE_BATH_C: Final = 150.0


class Quench(Phases, BatchTwin):
    name = process = "quench"
    tolerance, error_unit = 30.0, "HV"
    part = SteelPart
    schema = Schema(
        inputs=(*composition.INPUTS, *_AUSTENITISING, *_COOLING, _T500, _ABOVE_AE3, LOAD),
        results=(
            Result("hardness_hv", tolerance, error_unit, 60, 1100),
            Result("hardness_hrc", 3.0, "HRC", 0, 72),
            *(Result(name, 0.1, "", 0, 1) for name in RESULTS[:3]),
        ),
        group_by=composition.ELEMENTS,
        texts=("grade", "shape", "quenchant"),
    )

    def complete(self, columns: Columns) -> Columns:
        columns = composition.with_grades(columns)
        # A batch with a number out of range is left out afterwards. Until then it must do no harm.
        sound = {}
        for each in self.schema.inputs:
            found, default = columns[each.name], np.nan if each.default is None else each.default
            sound[each.name] = np.where((found >= each.low) & (found <= each.high), found, default)
        sound["C"] = np.nan_to_num(sound["C"], nan=0.4)
        least_c = hardening_c(sound)
        for each_set in (sound, columns):
            given_c = each_set["austenitise_c"]
            each_set["austenitise_c"] = np.where(np.isnan(given_c), usual_austenitise_c(least_c), given_c)
        columns[_ABOVE_AE3.name] = np.round(sound["austenitise_c"] - least_c)
        steel, of_steel = _distinct({each.name: sound[each.name] for each in (*composition.INPUTS, *_AUSTENITISING)})
        ways = {each.name: sound[each.name] for each in (_AUSTENITISING[0], *_COOLING, _T500)}
        way, of_way = _distinct(ways | {name: columns[name] for name in ("shape", "quenchant")})
        residence = _residences(way)
        t500_s = np.where(np.isnan(columns["t500_s"]), cooling.time_to_500_s(residence)[of_way], columns["t500_s"])
        return columns | {"t500_s": t500_s} | described(steel, np.nan_to_num(residence, nan=1.0), of_steel, of_way)

    def hold(self, known: Mapping[str, Any]) -> Hold | None:
        return hold_of(known, known["austenitise_c"], known["austenitise_min"])

    def problem(self, model: Model, part: SteelPart, /) -> Problem:
        least_c = 5 * float(np.ceil(hardening_c(part.analysis) / 5))
        ends, warm = np.array([1.0, 0.0]), cache(lambda set_point_c: heat_up(part, set_point_c))

        def austenite(set_point_c: float, soak_min: float) -> Austenite:
            return Austenite(model, part.analysis, set_point_c, soak_min, part.grain_size, part.jominy_distance_mm)

        @cache
        def quench(set_point_c: float, agitation: float) -> tuple[Floats, float, float]:
            """The residences at the surface and the core, the minutes in the bath, and the widest difference in K."""
            course, residence = cooling.quenched(part.body, part.quenchant, agitation, set_point_c)
            cold_s = reached_at(course.times_s, -course.core_c, -_OUT_OF_THE_BATH_C) or course.times_s[-1]
            return residence[[-1, 0]], cold_s / 60, float((course.core_c - course.surface_c).max())

        def evaluate(settings: Mapping[str, Floats]) -> Outcome:
            set_point_c, soak_min = settings["austenitise_c"], settings["austenitise_min"]
            residences, bath_min, gradient_k = zip(*map(quench, set_point_c, settings["agitation"]), strict=True)
            one, rows = austenite(set_point_c[0], soak_min[0]), np.repeat(np.arange(len(soak_min)), len(ends))
            each = {name: np.repeat(column, len(soak_min)) for name, column in one.columns.items()} | dict(settings)
            inputs = {name: column[rows] for name, column in each.items()}
            found = self.structures(model, inputs | described(each, np.concatenate(residences), rows))
            hrc, martensite = (one.read(found, name) for name in ("hardness_hrc", "martensite_fraction"))
            return {
                "surface_hrc": _every_other(hrc, 0),
                "core_hrc": _every_other(hrc, 1),
                "core_martensite": _every_other(martensite, 1),
                "gradient_k": np.array(gradient_k),
                **furnace_outputs(part, list(map(warm, set_point_c)), soak_min, np.array(bath_min)),
            }

        def curves(settings: Mapping[str, float]) -> list[Curve]:
            one = austenite(settings["austenitise_c"], settings["austenitise_min"])
            course, _ = cooling.quenched(part.body, part.quenchant, settings["agitation"], one.start_c)
            shown = course.times_s <= 66 * quench(one.start_c, settings["agitation"])[1]
            return [
                *warm(one.start_c).curves(one.austenitise_min),
                *(
                    Curve(
                        name,
                        f"time in the {part.quenchant}, s",
                        "°C",
                        *np.round([course.times_s, it], 2)[:, shown].tolist(),
                    )
                    for name, it in (("surface", course.surface_c), ("core", course.core_c))
                ),
                one.section_curve(part.body, part.quenchant, settings["agitation"]),
                one.jominy_curve(),
                *one.cct(),
            ]

        too_cold = "below that the steel does not turn wholly to austenite, and above it the grain coarsens fast"
        return Problem(
            variables=(
                Variable("austenitise_c", "°C", least_c + 20, 1050, 5, (least_c + 45, least_c + 85), why=too_cold),
                Variable("austenitise_min", "min", 10, 600, 5, (30, 30), why="carbides need time to dissolve"),
                Variable("agitation", "", AGITATION.low, AGITATION.high, 0.1, (0.6, 1.5), (0.5, 2.0)),
            ),
            outputs={"surface_hrc": "HRC", "core_hrc": "HRC", "core_martensite": "", "gradient_k": "K"} | FURNACE_UNITS,
            evaluate=evaluate,
            goal=Goal("time_h"),
            trade_off=Goal("gradient_k"),
            curves=curves,
            cautions=lambda _: cautions(part),
        )


FURNACE_UNITS: Final = {"heat_up_min": "min", "time_h": "h", "energy_kwh": "kWh"}


def furnace_outputs(part: SteelPart, ups: list[HeatUp], soak_min: Floats, after_min: Any = 0.0) -> dict[str, Floats]:
    set_point_c, ramp_min, up_min = np.array([(up.set_point_c, up.ramp_min, up.minutes) for up in ups]).T
    hours = (up_min + soak_min) / 60
    energy_kwh = part.furnace.energy_kwh(part.load_kg, STEEL, set_point_c, hours, ramp_min / 60)
    return {"heat_up_min": up_min, "time_h": hours + after_min / 60, "energy_kwh": energy_kwh}


def cautions(part: SteelPart) -> list[str]:
    return composition.cautions(part.analysis) + cracking(part.analysis, part.quenchant)


def cracking(analysis: Mapping[str, float], quenchant: str) -> list[str]:
    hard = analysis["C"] + analysis["Cr"] / 5 > 0.5
    return [f"this steel may crack in {quenchant}"] if hard and quenchant in ("water", "brine") else []


def _every_other(found: Prediction, first: int) -> Prediction:
    return Prediction(found.value[first::2], found.low[first::2], found.high[first::2])


def _distinct(columns: Columns) -> tuple[Columns, Indices]:
    """The different rows, and which of them each row is."""
    index = pd.DataFrame(columns).groupby(list(columns), sort=False, dropna=False).ngroup().to_numpy()
    firsts = np.unique(index, return_index=True)[1]
    return {name: column[firsts] for name, column in columns.items()}, index.astype(np.int64)


def _residences(way: Columns) -> Floats:
    """From the most direct account of each cooling; NaN where there is none."""
    found = cooling.newtonian(way["austenitise_c"], way["t500_s"])
    found = np.where(np.isnan(found), cooling.steady(way["cooling_rate_k_per_s"]), found)
    for row in np.flatnonzero(np.isnan(found[:, 0])):
        start_c, size_mm, at_mm = (way[name][[row]] for name in ("austenitise_c", "size_mm", "jominy_position_mm"))
        shape, quenchant = plain_word(way["shape"][row]), plain_word(way["quenchant"][row])
        if np.isfinite(at_mm):
            found[row] = cooling.between(cooling.JOMINY_NODES_MM, cooling.jominy(start_c.item()), at_mm)
        elif np.isfinite(size_mm) and shape in SHAPES and quenchant in cooling.QUENCHANTS:
            body = Body.of(shape, size_mm.item(), STEEL)
            part, residence = cooling.quenched(body, quenchant, way["agitation"][row], start_c.item())
            found[row] = cooling.between(part.mesh.position_mm, residence, abs(size_mm / 2 - way["depth_mm"][row]))
    return found


TWIN: Final = Quench()
