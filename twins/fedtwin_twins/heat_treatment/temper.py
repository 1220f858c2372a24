"""`temper`: the hardness of a quenched steel after tempering. docs/temper.md describes it."""

from collections.abc import Mapping
from functools import cache
from typing import Any, Final, Literal

import numpy as np
from pydantic import Field

from fedtwin_twins.contract import Floats, Model, Prediction
from fedtwin_twins.hardness.scales import HRC_RANGE, hrc_from_hv
from fedtwin_twins.heat_treatment import quench
from fedtwin_twins.heat_treatment.batches import OPTIONAL, BatchTwin, Columns, Input, Result, Schema
from fedtwin_twins.heat_treatment.problem import Curve, Goal, Outcome, Problem, Variable
from fedtwin_twins.heat_treatment.soak import Hold
from fedtwin_twins.heat_treatment.steel import composition, cooling
from fedtwin_twins.heat_treatment.steel.austenite import PLACES, Austenite
from fedtwin_twins.heat_treatment.steel.part import LOAD, SIZE, HeatUp, SteelPart, heat_up, hold_of
from fedtwin_twins.heat_treatment.steel.softening import Softening, equivalent_min

_TEMPER_C: Final = Input("temper_c", 50, 780)
_QUENCHED: Final = Input("quenched_hrc", -60, 78, OPTIONAL)
_BRITTLE_C: Final = (250, 400)
_SEGREGATING_C: Final = (400, 575)  # phosphorus gathers at the grain boundaries, unless Mo holds it
_BELOW_AE1_K: Final = 30  # Grange's equation and a furnace's thermocouples are each good to about half of this
_SOUND_MARTENSITE: Final = 0.5


class TemperedPart(SteelPart):
    tested_at: Literal["surface", "three_quarter_radius", "half_radius", "core"] = Field(
        "surface", description="Where the specified hardness is measured"
    )
    austenitise_c: float | None = Field(None, description="845 by default, or 30 above Ae3")
    agitation: float = Field(1.0, ge=quench.AGITATION.low, le=quench.AGITATION.high, description="1 is moderate")
    quenched_hrc: float | None = Field(None, ge=10, le=72, description="If measured, at the same place")


class Temper(Softening, BatchTwin):
    name = process = "temper"
    tolerance, error_unit = 2.0, "HRC"
    part = TemperedPart
    follows = ("quench",)
    schema = Schema(
        inputs=(
            *composition.INPUTS,
            _TEMPER_C,
            Input("temper_min", 0.1, 60_000),
            _QUENCHED,
            Input("quenched_hv", 100, 1100, OPTIONAL),
            SIZE,
            LOAD,
        ),
        results=(Result("hardness_hrc", tolerance, error_unit, 0, 72), Result("hardness_hv", 20.0, "HV", 100, 1100)),
        group_by=composition.ELEMENTS,
        texts=("grade", "shape", "quenchant"),
    )

    def complete(self, columns: Columns) -> Columns:
        """Without a measured hardness after the quench, that of the part's surface by the priors of `quench`."""
        columns = composition.with_grades(columns)
        hrc = columns["quenched_hrc"]
        hrc = np.where(np.isnan(hrc), hrc_from_hv(columns["quenched_hv"], beyond=True), hrc)
        if len(rows := np.flatnonzero(np.isnan(hrc) & np.isfinite(columns["size_mm"]))):
            known = {name: columns[name][rows] for name in (*composition.ELEMENTS, "size_mm", "shape", "quenchant")}
            examples, usable = quench.TWIN.tried(known, "hardness_hrc")
            hrc[rows[usable]] = quench.TWIN.predict(quench.TWIN.priors, examples.take(usable)).value
        return columns | {"quenched_hrc": hrc}

    def hold(self, known: Mapping[str, Any]) -> Hold | None:
        return hold_of(known, known["temper_c"], known["temper_min"])

    def problem(self, model: Model, part: TemperedPart, quench_model: Model | None = None, /) -> Problem:
        steel = Austenite(
            quench_model or quench.TWIN.priors,
            part.analysis,
            part.austenitise_c,
            grain_size=part.grain_size,
            jominy_distance_mm=part.jominy_distance_mm,
        )
        radii = np.r_[PLACES[part.tested_at], np.linspace(0, 1, 21)]
        structure = steel.cooled(steel.across(part.body, part.quenchant, part.agitation, radii))
        found, core_martensite = steel.read(structure, "hardness_hrc"), float(structure.value[2, 1])
        quenched_hrc = np.array([found.value, found.low, found.high])
        if part.quenched_hrc is not None:
            hardest_hrc = max(
                steel.read(steel.cooled(cooling.steady([1e3])), "hardness_hrc").value[0], part.quenched_hrc
            )
            quenched_hrc = np.minimum(quenched_hrc + part.quenched_hrc - found.value[0], hardest_hrc)
            quenched_hrc[:, radii == radii[0]] = part.quenched_hrc
        quenched_hrc = quenched_hrc.clip(_QUENCHED.low, _QUENCHED.high)

        @cache
        def warm(set_point_c: float) -> tuple[HeatUp, float]:
            """Also the minutes at the set point that the way up is worth, less what the first of the soak lacks."""
            up = heat_up(part, set_point_c)
            minutes = np.linspace(0, up.minutes + 30, 40)
            course_c = np.interp(minutes, up.part.times_s / 60, up.part.mean_c)
            return up, equivalent_min(minutes, course_c, set_point_c) - 30

        def tempered(set_point_c: Floats, soak_min: Floats, place: Any) -> Prediction:
            """The quench's uncertainty is added to the temper's."""
            minutes = soak_min + np.array([warm(each)[1] for each in set_point_c])
            given = np.broadcast_arrays(set_point_c, minutes, quenched_hrc[:, place].reshape(3, -1))
            asked = dict(zip(("temper_c", "temper_min", "quenched_hrc"), (each.ravel() for each in given), strict=True))
            three = self.predict(model, self.asked({**part.analysis, **asked}, "hardness_hrc"))
            value, softer, harder = three.value.reshape(3, -1)
            own = (three.high - three.value)[: len(value)]
            return Prediction(value, value - np.hypot(own, value - softer), value + np.hypot(own, harder - value))

        def evaluate(settings: Mapping[str, Floats]) -> Outcome:
            set_point_c, soak_min = settings["temper_c"], settings["temper_min"]
            return {
                "hardness_hrc": tempered(set_point_c, soak_min, 0),
                "core_hrc": tempered(set_point_c, soak_min, 1),
                **quench.furnace_outputs(part, [warm(each)[0] for each in set_point_c], soak_min),
            }

        hottest_c = min(5 * np.floor((float(composition.ae1_c(part.analysis)) - _BELOW_AE1_K) / 5), 720.0)

        def curves(settings: Mapping[str, float]) -> list[Curve]:
            set_point_c, soak_min = np.array([settings["temper_c"]]), np.array([settings["temper_min"]])
            every_c, depths_mm = np.arange(150, hottest_c + 1, 10), (1 - radii[1:]) * part.size_mm / 2
            lines = {
                ("as quenched", "below the surface, mm"): (depths_mm, Prediction(*quenched_hrc[:, 1:])),
                ("tempered", "below the surface, mm"): (depths_mm, tempered(set_point_c, soak_min, slice(1, None))),
                (part.tested_at.replace("_", " "), f"tempered for {soak_min[0]:g} min at, °C"): (
                    every_c,
                    tempered(every_c, soak_min, 0),
                ),
            }
            return warm(set_point_c[0])[0].curves(soak_min[0]) + [
                Curve(name, x_label, "HRC", *np.round([x, hrc.value, hrc.low, hrc.high], 2).tolist())
                for (name, x_label), (x, hrc) in lines.items()
            ]

        def cautions(settings: Mapping[str, float]) -> list[str]:
            set_point_c, soak_min = settings["temper_c"], settings["temper_min"]
            hrc = tempered(np.array([set_point_c]), np.array([soak_min]), 0).value[0]
            checks = {
                "tempering at {} to {} °C embrittles most steels".format(*_BRITTLE_C): (
                    _BRITTLE_C[0] <= set_point_c <= _BRITTLE_C[1]
                ),
                "without Mo, an alloy steel tempered at {} to {} °C may turn brittle".format(*_SEGREGATING_C): (
                    _SEGREGATING_C[0] < set_point_c <= _SEGREGATING_C[1]
                    and part.analysis["Mo"] < 0.15
                    and sum(part.analysis[name] for name in ("Mn", "Cr", "Ni")) > 1.4
                ),
                f"the core has only {core_martensite:.0%} martensite, so it is less tough than its hardness suggests": (
                    core_martensite < _SOUND_MARTENSITE
                ),
                "so much V or Mo hardens the steel again on tempering, which is not modelled": (
                    part.analysis["V"] > 0.25 or part.analysis["Mo"] > 0.6
                ),
                f"below {HRC_RANGE[0]:.0f} HRC the Rockwell C scale is not valid": hrc < HRC_RANGE[0],
            }
            return quench.cautions(part) + [text for text, applies in checks.items() if applies]

        why = "hotter, the steel starts to turn back into austenite"
        return Problem(
            variables=(
                Variable("temper_c", "°C", 120, hottest_c, 5, (150, hottest_c), (150, 705), why=why),
                Variable("temper_min", "min", 30, 2880, 5, (60, 480), (30, 1440), True, "a load is not even in less"),
            ),
            outputs={"hardness_hrc": "HRC", "core_hrc": "HRC"} | quench.FURNACE_UNITS,
            evaluate=evaluate,
            goal=Goal("time_h"),
            trade_off=Goal("temper_c"),
            curves=curves,
            cautions=cautions,
            extras=lambda _: {
                "quenched_hrc": round(float(quenched_hrc[0, 0]), 1),
                "core_martensite": round(core_martensite, 2),
            },
        )


TWIN: Final = Temper()
