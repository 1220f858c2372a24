"""The base class of the heat-treatment twins, which treat parts in batches.

A batch is stored as a heat, and its furnace as a unit. A twin lists in a `BatchSchema` the inputs that it needs of a
batch, such as size and set point, and the results that it predicts, such as hardness. From that, `BatchTwin` turns
events into training examples and advises on a running batch.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Final, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from fedtwin_twins.contract import Examples, Floats, Mask, Model, Prediction, Quantity
from fedtwin_twins.errors import InputError
from fedtwin_twins.events import NEVER_MS
from fedtwin_twins.heat_treatment.processes import LONGEST_GAP_MS
from fedtwin_twins.heat_treatment.soak_tracking import PlannedSoak, SoakProgress, Status, follow_soak
from fedtwin_twins.heats import Heats, Indices
from fedtwin_twins.learning.adoption_gate import MIN_VALIDATION_HEATS
from fedtwin_twins.messages import Message
from fedtwin_twins.plant_description import PlantDescription
from fedtwin_twins.process import Process, SetPoint

Columns = dict[str, NDArray[Any]]  # An array for each name, with an element for each batch or reading.

OPTIONAL: Final = float("nan")  # The default of an input that may be missing.


@dataclass(frozen=True)
class BatchInput:
    """A number that is known of a batch, from a `setting` or a `measurement`. Without a default it is required."""

    name: str
    low: float = -np.inf
    high: float = np.inf
    default: float | None = None  # `OPTIONAL` reaches the model as NaN

    @classmethod
    def of(cls, set_point: SetPoint, default: float | None = None) -> Self:
        """Return the input that has the name and the range of one of the process's set-points."""
        return cls(set_point.name, set_point.low, set_point.high, default)

    def allows(self, values: Floats) -> Mask:
        """Return which values are within the range, or are missing where that is allowed."""
        return np.where(np.isnan(values), self.default is not None, (values >= self.low) & (values <= self.high))

    def error_message(self, value: float) -> str:
        """Return the message for a value that is missing or out of range."""
        if np.isnan(value):
            return f"{self.name} is missing"
        return f"{self.name} is {value:g}, and must be from {self.low:g} to {self.high:g}"


@dataclass(frozen=True)
class BatchResult:
    """A `measurement` to predict. A reading outside the range is a mistake, and is left out."""

    name: str
    tolerance: float
    unit: str
    low: float = -np.inf
    high: float = np.inf


def results_of(process: Process, **tolerances: float) -> tuple[BatchResult, ...]:
    """Return a result for each of the process's readings, given the tolerance of each by its name."""
    return tuple(
        BatchResult(each.name, tolerances[each.name], each.unit, each.low, each.high) for each in process.readings
    )


@dataclass(frozen=True)
class BatchSchema:
    """The inputs and results of a twin's batches."""

    inputs: tuple[BatchInput, ...]
    results: tuple[BatchResult, ...]
    group_by: tuple[str, ...]  # the inputs that make the material; one material is never split between fit and test
    texts: tuple[str, ...] = ()  # settings that are words; "" where there is none


@dataclass(frozen=True)
class ExpectedResult:
    """The prediction of one result of a running batch, with its 90 % interval."""

    name: str
    unit: str
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class BatchAdvice:
    """What the operator is told about a running batch."""

    headline: Message
    expected: list[ExpectedResult]
    core_c: float | None = None
    soak_done_ms: int | None = None
    soak_status: Status | None = None  # None if the soak cannot be followed


@dataclass(frozen=True)
class BatchState:
    """The advice on a running batch, and the progress of its soak if that can be followed."""

    advice: BatchAdvice
    soak: SoakProgress | None


class BatchTwin(ABC):
    """A twin of batches, which prepares examples from events and advises on a running batch.

    A subclass adds `process`, `schema` and the methods of `Learnable`. `Examples.inputs` has a column for each input
    and text of the schema, and whatever `derive_inputs` adds.
    """

    schema: BatchSchema
    longest_gap_ms = LONGEST_GAP_MS

    @abstractmethod
    def predict(self, model: Model, examples: Examples, /) -> Prediction:
        """Predict the result that each example names, with its 90 % interval."""

    def schema_of(self, heats: Heats, plant: PlantDescription) -> BatchSchema:
        """Return the schema. A twin whose names depend on the plant's events overrides this."""
        return self.schema

    def derive_inputs(self, columns: Columns) -> Columns:
        """Return the columns with inputs derived from others, such as the analysis from the grade.

        A missing number is NaN here. The schema's defaults are applied afterwards.
        """
        return columns

    def planned_soak(self, known: Mapping[str, Any]) -> PlannedSoak | None:
        """Return the soak that a batch with these inputs should get, or None. An unknown number is NaN."""
        return None

    def prepare(self, heats: Heats, plant: PlantDescription) -> Examples:
        """Return an example for each measured result whose inputs were known before it and are within their ranges."""
        schema, events = self.schema_of(heats, plant), heats.events
        value, names = events["value"].to_numpy(), np.full(len(events), "", object)
        current = heats.is_a("measurement") & (events["until_ms"].to_numpy() == NEVER_MS)
        for result in schema.results:
            names[current & _has_name(events, result.name) & (value >= result.low) & (value <= result.high)] = (
                result.name
            )
        rows = np.flatnonzero(names != "")
        batch, time_ms = heats.of_event[rows], events["time_ms"].to_numpy()[rows]
        columns = self._complete_inputs(schema, _inputs_known_at(heats, schema, batch, time_ms, time_ms))
        examples = replace(
            _examples_without_readings(schema, columns, names[rows]),
            unit=heats.unit[batch],
            heat=heats.heat[batch],
            time_ms=time_ms,
            measured=value[rows],
        ).take(_usable_rows(schema, columns, len(rows)))
        return replace(examples, group=_validation_groups(schema, examples))

    def missing_inputs(self, heats: Heats, plant: PlantDescription) -> NDArray[np.object_]:
        """Return for each batch the first input that is missing or out of its range, in words, or ""."""
        schema, latest_ms = self.schema_of(heats, plant), np.full(len(heats), NEVER_MS - 1)
        known = _inputs_known_at(heats, schema, np.arange(len(heats)), latest_ms, latest_ms)
        columns, reasons = self._complete_inputs(schema, known), np.full(len(heats), "", object)
        for each in reversed(schema.inputs):
            reasons[~each.allows(columns[each.name])] = f"{each.name} is not from {each.low:g} to {each.high:g}"
            reasons[~each.allows(columns[each.name]) & np.isnan(columns[each.name])] = f"{each.name} is missing"
        return reasons

    def examples_and_usable(self, values: Mapping[str, ArrayLike], name: str | Sequence[str]) -> tuple[Examples, Mask]:
        """Return examples without readings for predicting the result `name`, and a mask of those with valid inputs.

        The values and the names are broadcast against each other.
        """
        schema = self.schema
        count = max(np.size(np.asarray(each)) for each in (name, *values.values()))
        columns: Columns = {each.name: np.full(count, values.get(each.name, np.nan), float) for each in schema.inputs}
        columns |= {text: np.full(count, values.get(text, ""), object) for text in schema.texts}
        columns = self._complete_inputs(schema, columns)
        return _examples_without_readings(schema, columns, np.full(count, name, object)), _usable_rows(
            schema, columns, count
        )

    def examples_for(self, values: Mapping[str, ArrayLike], name: str | Sequence[str]) -> Examples:
        """Return examples for predicting the result `name`. Raise `InputError` if an input is missing or invalid."""
        examples, usable = self.examples_and_usable(values, name)
        if not usable.all():
            raise InputError("; ".join(_input_errors(self.schema, examples.inputs)))
        return examples

    def follow(self, model: Model, heat: Heats, plant: PlantDescription, as_of_ms: int, /) -> BatchState:
        """Return the expected results of a running batch and the progress of its soak, as known at `as_of_ms`."""
        schema, now = self.schema_of(heat, plant), np.array([as_of_ms])
        columns = self._complete_inputs(schema, _inputs_known_at(heat, schema, np.zeros(1, np.int64), now + 1, now))
        errors, expected = _input_errors(schema, columns), []
        if not errors and schema.results:
            names = np.array([result.name for result in schema.results], object)
            repeated = {name: np.repeat(column, len(names), 0) for name, column in columns.items()}
            prediction = self.predict(model, _examples_without_readings(schema, repeated, names))
            numbers = np.array([prediction.value, prediction.low, prediction.high]).T
            expected = [
                ExpectedResult(result.name, result.unit, *(float(f"{number:.3g}") for number in estimate))
                for result, estimate in zip(schema.results, numbers, strict=True)
                if np.isfinite(estimate).all() and result.low <= estimate[0] <= result.high
            ]
        valid_inputs = {
            each.name: np.where(each.allows(columns[each.name]), columns[each.name], np.nan) for each in schema.inputs
        }
        plan = self.planned_soak({name: column[0] for name, column in (columns | valid_inputs).items()})
        if soak := plan and follow_soak(heat, plan, as_of_ms):
            return BatchState(BatchAdvice(soak.headline, expected, round(soak.core_c), soak.done_ms, soak.status), soak)
        if not expected:
            cause = Message.verbatim("; ".join(errors)) if errors else Message("no result is known")
            return BatchState(BatchAdvice(Message("Cannot predict: {cause}", cause=cause), []), None)
        first = expected[0]
        headline = Message(
            "Expect {name} of {value:g} ({low:g} to {high:g})",
            name=first.name,
            value=first.value,
            low=first.low,
            high=first.high,
        )
        return BatchState(BatchAdvice(headline, expected), None)

    def advise(self, model: Model, heat: Heats, plant: PlantDescription, as_of_ms: int, /) -> BatchAdvice:
        """Return the advice on a running batch."""
        return self.follow(model, heat, plant, as_of_ms).advice

    def _complete_inputs(self, schema: BatchSchema, columns: Columns) -> Columns:
        """Derive the inputs that follow from others, and then give the missing ones their defaults."""
        columns = self.derive_inputs(columns)
        return columns | {
            each.name: np.where(np.isnan(columns[each.name]), each.default, columns[each.name])
            for each in schema.inputs
            if each.default is not None
        }


def _usable_rows(schema: BatchSchema, columns: Columns, count: int) -> Mask:
    """Return the rows in which every input is allowed."""
    return np.asarray(np.all([np.ones(count, bool), *(each.allows(columns[each.name]) for each in schema.inputs)], 0))


def _input_errors(schema: BatchSchema, columns: Mapping[str, Any]) -> list[str]:
    """Return a message for each input that is missing or out of range in some row."""
    wrong = ((each, columns[each.name][~each.allows(columns[each.name])]) for each in schema.inputs)
    return [each.error_message(values[0]) for each, values in wrong if len(values)]


def _examples_without_readings(schema: BatchSchema, columns: Columns, names: NDArray[np.object_]) -> Examples:
    """Build examples from columns of inputs, with no unit, heat, time or measured value."""
    count = len(names)
    blank, zeros = np.full(count, "", object), np.zeros(count, np.int64)
    quantities = {result.name: Quantity(result.tolerance, result.unit) for result in schema.results}
    measured, main = np.full(count, np.nan), np.ones(count, bool)
    return Examples(zeros, blank, blank, zeros, names, measured, main, columns, quantities=quantities)


def _has_name(events: pd.DataFrame, name: str) -> Mask:
    """Return which events have this name, in any letter case."""
    names = events["name"].cat
    return np.array([each.casefold() == name.casefold() for each in names.categories], bool)[names.codes.to_numpy()]


def _inputs_known_at(
    heats: Heats, schema: BatchSchema, batch: Indices, before_ms: Indices, as_of_ms: Indices
) -> Columns:
    """Return, for each of these batches, the last value of each input from before `before_ms`.

    Only events that had been received, and not yet withdrawn, at `as_of_ms` count.
    """
    events, batch_of_event = heats.events, heats.of_event
    time_ms, received_ms, until_ms = (events[name].to_numpy() for name in ("time_ms", "received_ms", "until_ms"))
    can_be_input, value = heats.is_a("setting") | heats.is_a("measurement"), events["value"].to_numpy()

    def last_value(name: str, among: Mask, values: NDArray[Any], missing: float | str) -> NDArray[Any]:
        rows = np.flatnonzero(among & _has_name(events, name))
        found = np.full(len(batch), missing, values.dtype)
        first, cursor = (np.searchsorted(batch_of_event[rows], batch, side) for side in ("left", "right"))
        # All batches step back through their own events together, until each finds one that was known.
        searching = np.flatnonzero(cursor > first)
        while len(searching):
            cursor[searching] -= 1
            row, as_of = rows[cursor[searching]], as_of_ms[searching]
            known = (time_ms[row] < before_ms[searching]) & (received_ms[row] <= as_of) & (as_of < until_ms[row])
            found[searching[known]] = values[row[known]]
            searching = searching[~known & (cursor[searching] > first[searching])]
        return found

    numbers = can_be_input & np.isfinite(value)
    columns = {each.name: last_value(each.name, numbers, value, np.nan) for each in schema.inputs}
    texts = events["text"].to_numpy(object)
    return columns | {name: last_value(name, heats.is_a("setting"), texts, "") for name in schema.texts}


def _validation_groups(schema: BatchSchema, examples: Examples) -> Indices:
    """Number the groups of examples that are held out together when a fit is judged.

    A group is a material, as `group_by` defines it. Where there are too few materials to judge a fit by, a group is one
    combination of all inputs.
    """
    group = np.zeros(len(examples), np.int64)
    for names in (schema.group_by, [*(each.name for each in schema.inputs), *schema.texts]):
        if names and len(np.unique(group)) < MIN_VALIDATION_HEATS:
            table = pd.DataFrame({name: examples.inputs[name] for name in names})
            group[:] = table.groupby(list(names), sort=False, dropna=False).ngroup()
    return group
