"""Forecast the analysis of one live heat from what is known now, with or without further additions.

The advice and the page both put their questions to a `LadleChemistryState`.
"""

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
    """The steel's analysis at one time, with a row for each element, and the inputs that it was predicted from."""

    inputs: dict[str, Any]
    estimate: Estimate
    prediction: Prediction


@dataclass(frozen=True)
class Outlook:
    """One heat's events as they are known at `now_ms`, with the fitted model that predicts from them."""

    fitted: Model
    plant: PlantDescription
    log: LadleLog
    now_ms: int
    # If true, forecasts are of the steel as it will be cast: the sample's bias counts in full, however soon they are
    # for.
    mixed: bool = False

    @cached_property
    def analyses(self) -> Floats:
        """The materials' mass fractions by material and species, updated by this heat's own assays."""
        rows, listed = self.log.rows, analyses(self.plant, self.log.materials)
        return np.asarray(
            assayed(listed, np.ones(len(rows.role), bool), rows.role, rows.material, rows.species, rows.value)
        )

    @cached_property
    def _listed_recoveries(self) -> Floats:
        """The balance's recoveries in the bath by element and material, before the network corrects them."""
        return model.ladle_of(self.fitted).yields(self.log.materials)[:, : len(self.log.materials)]

    @property
    def learnt(self) -> set[str]:
        """The materials without an analysis whose effect the fit has learnt."""
        return set(self.fitted.notes["learnt"])

    def lime_loss_pct(self, forecast: Forecast) -> Floats:
        """Return how much of each element (rows) is lost through the lime in a kg of each material (columns)."""
        by_lime = model.ladle_of(self.fitted).values[:, FADING_BY_LIME] * (1 - NEVER_FADES)
        lime_kg_per_t = or_zero(self.analyses[:, _LIME]) / forecast.inputs["mass_t"][0]
        return np.outer(by_lime * or_zero(forecast.inputs["start_pct"]), lime_kg_per_t)

    def half_widths(self, forecast: Forecast, rises_pct: Floats) -> Floats:
        """Return the half-widths that the elements' intervals have once additions raise them by `rises_pct`."""
        dosed_inputs = model.with_dose(forecast.inputs, self.log.materials, rises_pct / PRIOR_RECOVERY)
        prediction = model.predict(self.fitted, *dosed_inputs)
        return prediction.high - prediction.value

    def with_additions(self, masses_kg: dict[str, float]) -> "Outlook":
        """Return the state as it would be if these materials were added now."""
        return replace(self, log=self.log.with_additions(masses_kg, self.now_ms))

    def forecast(self, at_ms: int, more_kwh: float = 0.0, like: Forecast | None = None) -> Forecast:
        """Predict every element at `at_ms`, if `more_kwh` go in until then.

        `like` is an earlier forecast from the same samples. Its drift signals are reused, which saves time.
        """
        return self._forecast(self._inputs(np.arange(len(ELEMENTS)), np.full(len(ELEMENTS), at_ms), more_kwh), like)

    def landing(self, at_ms: int, more_kwh: float, timed: bool, like: Forecast | None = None) -> Forecast:
        """Predict every element as the ladle leaves, if it is ready at `at_ms`.

        A heat that is `timed` has an aim time, and leaves when it is ready. Any other is taken to stay as long as the
        last heats did, and to get as much lime. Silicon and aluminium fade all that while. The further fall of sulphur
        is not counted on, since the advice tells the operator how long that takes.
        """
        if timed or (earlier := self.log.heats.earlier) is None:
            return self.forecast(at_ms, more_kwh, like)
        rows = self.log.rows
        usual_min, usual_kg_per_t = earlier.remembered(_usual_treatment, self.plant)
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
        """Predict one element at each of these times, without further additions or arcing."""
        return self._forecast(self._inputs(np.full(len(times_ms), element), times_ms, 0.0), like).prediction.value

    def _inputs(self, element: Indices, at_ms: Indices, more_kwh: float) -> dict[str, Any]:
        """Return the model's inputs for each pair of element and time, with the drift signals still at 0."""
        count = len(element)
        query = np.zeros(count, np.int64), element, at_ms + 1, np.full(count, self.now_ms), np.zeros(count, bool)
        inputs = cut_windows(self.log, self.plant, *query)
        inputs["window"][:, KWH_PER_T] += more_kwh / inputs["mass_t"]
        return inputs | {"mixed": np.full(count, self.mixed), "drift": np.zeros((count, len(drift.GAINS) + 2))}

    def _forecast(self, inputs: dict[str, Any], like: Forecast | None) -> Forecast:
        """Fill in the drift signals, from `like` or from the earlier heats, and run the model."""
        element, earlier = inputs["element"], self.log.heats.earlier
        if like is not None:
            inputs["drift"] = like.inputs["drift"][element]
        elif earlier is not None:
            errors = earlier.remembered(_errors, self.fitted, self.plant)
            at_slots = slots_of(len(earlier), element, inputs["start"])
            inputs["drift"] = errors.signals(inputs, at_slots, np.full(len(element), self.now_ms + 1))
        estimated = model.estimate(self.fitted, inputs, self.log.materials)
        return Forecast(inputs, estimated, model.as_prediction(self.fitted, estimated, inputs))

    def recoveries(self, forecast: Forecast) -> Floats:
        """Return the recovery of an addition made now, by element and material, as the network corrects it."""
        listed, shift = self._listed_recoveries, forecast.estimate.recovery_shift[:, None]
        room_to_bound = np.where(shift > 0, MOST_RECOVERY[:, None] - listed, listed - LEAST_RECOVERY[:, None])
        return np.asarray(listed + shift * room_to_bound)


def look_at(fitted: Model, heat: Heats, plant: PlantDescription, as_of_ms: int) -> Outlook:
    """Return the state of a single heat at `as_of_ms`."""
    return Outlook(fitted, plant, heat.remembered(read_log, plant), as_of_ms)


def _errors(earlier: Heats, fitted: Model, plant: PlantDescription) -> drift.Errors:
    return drift.errors_on(past_of(earlier.remembered(prepare, plant)), fitted.arrays, model.ladle_of(fitted))


def _usual_treatment(earlier: Heats, plant: PlantDescription) -> tuple[float, float]:
    """Return the median minutes and kg/t of lime between the first and the last sample of the earlier heats."""
    readings = earlier.remembered(prepare, plant)
    rows = np.flatnonzero(readings.views[END_VIEW])
    windows = readings.inputs["window"][rows[np.unique(readings.group[rows], return_index=True)[1]]]
    minutes, kg_per_t = np.median(windows[:, [MINUTES, LIME_KG_PER_T]], axis=0) if len(rows) else (0.0, 0.0)
    return min(minutes, _LONGEST_USUAL_MIN), kg_per_t
