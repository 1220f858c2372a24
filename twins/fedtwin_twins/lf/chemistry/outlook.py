"""One heat as it is known now, and its analysis at a time to come."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Final

import numpy as np

from fedtwin_twins.contract import Floats, Model, Prediction
from fedtwin_twins.events import MINUTE_MS
from fedtwin_twins.heats import Heats, Indices
from fedtwin_twins.lf.chemistry import drift, model
from fedtwin_twins.lf.chemistry.correction import Estimate
from fedtwin_twins.lf.chemistry.materials import analyses
from fedtwin_twins.lf.chemistry.parameters import (
    ELEMENTS,
    FADING_BY_LIME,
    LEAST_RECOVERY,
    MOST_RECOVERY,
    NEVER_FADES,
    PRIOR_RECOVERY,
)
from fedtwin_twins.lf.chemistry.readings import END_VIEW, prepare, slots_of
from fedtwin_twins.lf.chemistry.windows import KWH_PER_T, LIME_KG_PER_T, MINUTES, assayed, cut_windows
from fedtwin_twins.lf.log import ADDITION, SAMPLE, SPECIES_NAMES, LadleLog, read_log
from fedtwin_twins.lf.past import past_of
from fedtwin_twins.lf.windows import or_zero
from fedtwin_twins.plant import PlantDescription

_LIME: Final = SPECIES_NAMES.index("CaO")
_NOT_SULPHUR: Final = np.array(ELEMENTS) != "S"
_LONGEST_USUAL_MIN: Final = 120.0


@dataclass(frozen=True)
class Forecast:
    """A row for each element."""

    inputs: dict[str, Any]
    estimate: Estimate
    prediction: Prediction


@dataclass(frozen=True)
class Outlook:
    fitted: Model
    plant: PlantDescription
    log: LadleLog
    now_ms: int
    mixed: bool = False  # the steel as it will be cast: what the sample missed counts in full, however soon

    @cached_property
    def analyses(self) -> Floats:
        """Of the materials, with this heat's assays."""
        rows, listed = self.log.rows, analyses(self.plant, self.log.materials)
        return np.asarray(
            assayed(listed, np.ones(len(rows.role), bool), rows.role, rows.material, rows.species, rows.value)
        )

    @cached_property
    def _listed_recoveries(self) -> Floats:
        return model.ladle_of(self.fitted).yields(self.log.materials)[:, : len(self.log.materials)]

    @property
    def learnt(self) -> set[str]:
        """The materials without an analysis whose effect the fit has seen."""
        return set(self.fitted.notes["learnt"])

    def lime_loss_pct(self, forecast: Forecast) -> Floats:
        """Of each element, for a kg of each material."""
        by_lime = model.ladle_of(self.fitted).values[:, FADING_BY_LIME] * (1 - NEVER_FADES)
        lime_kg_per_t = or_zero(self.analyses[:, _LIME]) / forecast.inputs["mass_t"][0]
        return np.outer(by_lime * or_zero(forecast.inputs["start_pct"]), lime_kg_per_t)

    def half_widths(self, forecast: Forecast, rises_pct: Floats) -> Floats:
        """Of the intervals, once additions have raised the elements by so much."""
        more = model.with_dose(forecast.inputs, self.log.materials, rises_pct / PRIOR_RECOVERY)
        found = model.predict(self.fitted, *more)
        return found.high - found.value

    def with_additions(self, masses_kg: dict[str, float]) -> "Outlook":
        return replace(self, log=self.log.with_additions(masses_kg, self.now_ms))

    def forecast(self, at_ms: int, more_kwh: float = 0.0, like: Forecast | None = None) -> Forecast:
        """`like` is one from the same samples, whose drift need not be recalled again."""
        return self._forecast(self._inputs(np.arange(len(ELEMENTS)), np.full(len(ELEMENTS), at_ms), more_kwh), like)

    def landing(self, at_ms: int, more_kwh: float, timed: bool, like: Forecast | None = None) -> Forecast:
        """For a ladle that is ready at `at_ms`. Unless it is `timed` to leave, it stays as long as the last heats did.

        Silicon and aluminium fade all that while, and with the lime that those heats got. The fall of sulphur is not
        counted on, since the advice tells how long that takes.
        """
        if timed or (earlier := self.log.heats.earlier) is None:
            return self.forecast(at_ms, more_kwh, like)
        rows, (usual_min, usual_kg_per_t) = self.log.rows, earlier.remembered(_usual_treatment, self.plant)
        first_ms = rows.time_ms[(rows.role == SAMPLE) & (rows.in_ladle | ~rows.upstream)].min(initial=self.now_ms)
        if (more_min := usual_min - (at_ms - first_ms) / MINUTE_MS) <= 0:
            return self.forecast(at_ms, more_kwh, like)
        added = (rows.role == ADDITION) & ~rows.upstream & (rows.end_ms >= first_ms)
        lime_kg = rows.value[added] @ or_zero(self.analyses[rows.material[added], _LIME])
        inputs = self._inputs(np.arange(len(ELEMENTS)), np.full(len(ELEMENTS), at_ms), more_kwh)
        inputs["window"][_NOT_SULPHUR, MINUTES] += more_min
        inputs["window"][_NOT_SULPHUR, LIME_KG_PER_T] += max(usual_kg_per_t - lime_kg / inputs["mass_t"][0], 0)
        return self._forecast(inputs, like)

    def course_pct(self, element: int, times_ms: Indices, like: Forecast) -> Floats:
        return self._forecast(self._inputs(np.full(len(times_ms), element), times_ms, 0.0), like).prediction.value

    def _inputs(self, element: Indices, at_ms: Indices, more_kwh: float) -> dict[str, Any]:
        count = len(element)
        asked = np.zeros(count, np.int64), element, at_ms + 1, np.full(count, self.now_ms), np.zeros(count, bool)
        inputs = cut_windows(self.log, self.plant, *asked)
        inputs["window"][:, KWH_PER_T] += more_kwh / inputs["mass_t"]
        return inputs | {"mixed": np.full(count, self.mixed), "drift": np.zeros((count, len(drift.GAINS) + 2))}

    def _forecast(self, inputs: dict[str, Any], like: Forecast | None) -> Forecast:
        element, earlier = inputs["element"], self.log.heats.earlier
        if like is not None:
            inputs["drift"] = like.inputs["drift"][element]
        elif earlier is not None:
            errors = earlier.remembered(_errors, self.fitted, self.plant)
            slots = slots_of(len(earlier), element, inputs["start"])
            inputs["drift"] = errors.signals(inputs, slots, np.full(len(element), self.now_ms + 1))
        found = model.estimate(self.fitted, inputs, self.log.materials)
        return Forecast(inputs, found, model.as_prediction(self.fitted, found, inputs))

    def recoveries(self, forecast: Forecast) -> Floats:
        """By element and material, for an addition now."""
        listed, shift = self._listed_recoveries, forecast.estimate.recovery_shift[:, None]
        room = np.where(shift > 0, MOST_RECOVERY[:, None] - listed, listed - LEAST_RECOVERY[:, None])
        return np.asarray(listed + shift * room)


def look_at(fitted: Model, heat: Heats, plant: PlantDescription, as_of_ms: int) -> Outlook:
    return Outlook(fitted, plant, heat.remembered(read_log, plant), as_of_ms)


def _errors(earlier: Heats, fitted: Model, plant: PlantDescription) -> drift.Errors:
    return drift.errors_on(past_of(earlier.remembered(prepare, plant)), fitted.arrays, model.ladle_of(fitted))


def _usual_treatment(earlier: Heats, plant: PlantDescription) -> tuple[float, float]:
    """The minutes and the kg/t of lime from a heat's first sample to its last."""
    readings = earlier.remembered(prepare, plant)
    rows = np.flatnonzero(readings.views[END_VIEW])
    windows = readings.inputs["window"][rows[np.unique(readings.group[rows], return_index=True)[1]]]
    minutes, kg_per_t = np.median(windows[:, [MINUTES, LIME_KG_PER_T]], axis=0) if len(rows) else (0.0, 0.0)
    return min(minutes, _LONGEST_USUAL_MIN), kg_per_t
