"""What makes a model of batches a `Twin`: its examples from events, and its advice on a running batch."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Final

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from fedtwin_twins.contract import Examples, Floats, Mask, Model, Prediction, Quantity
from fedtwin_twins.errors import InputError
from fedtwin_twins.events import HOUR_MS, NEVER_MS
from fedtwin_twins.heat_treatment.soak import Hold, Soak, follow_soak
from fedtwin_twins.heats import Heats, Indices
from fedtwin_twins.learning.gate import FEWEST_JUDGED
from fedtwin_twins.plant import PlantDescription

Columns = dict[str, NDArray[Any]]

OPTIONAL: Final = float("nan")


@dataclass(frozen=True)
class Input:
    """A number that is known of a batch, from a `setting` or a `measurement`. Without a default it is required."""

    name: str
    low: float = -np.inf
    high: float = np.inf
    default: float | None = None  # `OPTIONAL` reaches the model as NaN

    def allows(self, values: Floats) -> Mask:
        return np.where(np.isnan(values), self.default is not None, (values >= self.low) & (values <= self.high))

    def complaint(self, value: float) -> str:
        if np.isnan(value):
            return f"{self.name} is missing"
        return f"{self.name} is {value:g}, and must be from {self.low:g} to {self.high:g}"


@dataclass(frozen=True)
class Result:
    """A `measurement` to predict. A reading outside the range is a mistake, and is left out."""

    name: str
    tolerance: float
    unit: str
    low: float = -np.inf
    high: float = np.inf


@dataclass(frozen=True)
class Schema:
    inputs: tuple[Input, ...]
    results: tuple[Result, ...]
    group_by: tuple[str, ...]  # the inputs that make the material; one material is never split between fit and test
    texts: tuple[str, ...] = ()  # settings that are words; "" where there is none


@dataclass(frozen=True)
class Expected:
    name: str
    unit: str
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class BatchAdvice:
    headline: str
    expected: list[Expected]
    core_c: float | None = None
    soak_done_ms: int | None = None


@dataclass(frozen=True)
class BatchState:
    advice: BatchAdvice
    soak: Soak | None


class BatchTwin(ABC):
    """The `Twin` half of the contract. A subclass adds the `Learnable` half, `process` and `schema`.

    `Examples.inputs` has a column for each input and text, and whatever `complete` adds.
    """

    schema: Schema
    longest_gap_ms = 30 * 24 * HOUR_MS  # the laboratory may take weeks

    @abstractmethod
    def predict(self, model: Model, examples: Examples, /) -> Prediction: ...

    def schema_of(self, heats: Heats, plant: PlantDescription) -> Schema:
        """For a twin whose names depend on the plant."""
        return self.schema

    def complete(self, columns: Columns) -> Columns:
        """Fill inputs from others, such as the analysis from the grade. Missing is NaN; defaults come afterwards."""
        return columns

    def hold(self, known: Mapping[str, Any]) -> Hold | None:
        """What the batch is in the furnace for, if the twin follows a soak. What is not known is NaN."""
        return None

    def prepare(self, heats: Heats, plant: PlantDescription) -> Examples:
        """A row for each result of each batch whose inputs were known before it, and are within their ranges."""
        schema, events = self.schema_of(heats, plant), heats.events
        value, names = events["value"].to_numpy(), np.full(len(events), "", object)
        current = heats.is_a("measurement") & (events["until_ms"].to_numpy() == NEVER_MS)
        for result in schema.results:
            names[current & _named(events, result.name) & (value >= result.low) & (value <= result.high)] = result.name
        rows = np.flatnonzero(names != "")
        batch, time_ms = heats.of_event[rows], events["time_ms"].to_numpy()[rows]
        columns = self._filled(schema, _known(heats, schema, batch, time_ms, time_ms))
        examples = replace(
            _examples(schema, columns, names[rows]),
            unit=heats.unit[batch],
            heat=heats.heat[batch],
            time_ms=time_ms,
            measured=value[rows],
        ).take(_usable(schema, columns, len(rows)))
        return replace(examples, group=_groups(schema, examples))

    def tried(self, values: Mapping[str, ArrayLike], name: str | Sequence[str]) -> tuple[Examples, Mask]:
        """Examples without readings, to predict the result `name` for these inputs, and which of them are usable.

        Inputs and names broadcast.
        """
        schema = self.schema
        count = max(np.size(np.asarray(each)) for each in (name, *values.values()))
        columns: Columns = {each.name: np.full(count, values.get(each.name, np.nan), float) for each in schema.inputs}
        columns |= {text: np.full(count, values.get(text, ""), object) for text in schema.texts}
        columns = self._filled(schema, columns)
        return _examples(schema, columns, np.full(count, name, object)), _usable(schema, columns, count)

    def asked(self, values: Mapping[str, ArrayLike], name: str | Sequence[str]) -> Examples:
        """As `tried`, but an input that is missing or out of its range is an error."""
        examples, usable = self.tried(values, name)
        if not usable.all():
            raise InputError("; ".join(_complaints(self.schema, examples.inputs)))
        return examples

    def follow(self, model: Model, heat: Heats, plant: PlantDescription, as_of_ms: int, /) -> BatchState:
        schema, now = self.schema_of(heat, plant), np.array([as_of_ms])
        columns = self._filled(schema, _known(heat, schema, np.zeros(1, np.int64), now + 1, now))
        complaints, expected = _complaints(schema, columns), []
        if not complaints and schema.results:
            names = np.array([result.name for result in schema.results], object)
            repeated = {name: np.repeat(column, len(names), 0) for name, column in columns.items()}
            found = self.predict(model, _examples(schema, repeated, names))
            numbers = np.array([found.value, found.low, found.high]).T
            expected = [
                Expected(result.name, result.unit, *(float(f"{number:.3g}") for number in three))
                for result, three in zip(schema.results, numbers, strict=True)
                if np.isfinite(three).all() and result.low <= three[0] <= result.high
            ]
        sound = {
            each.name: np.where(each.allows(columns[each.name]), columns[each.name], np.nan) for each in schema.inputs
        }
        hold = self.hold({name: column[0] for name, column in (columns | sound).items()})
        if soak := hold and follow_soak(heat, hold, as_of_ms):
            return BatchState(BatchAdvice(soak.headline, expected, round(soak.core_c), soak.done_ms), soak)
        if not expected:
            return BatchState(BatchAdvice(f"Cannot predict: {'; '.join(complaints) or 'no result is known'}", []), None)
        first = expected[0]
        headline = f"Expect {first.name} of {first.value:g} ({first.low:g} to {first.high:g})"
        return BatchState(BatchAdvice(headline, expected), None)

    def advise(self, model: Model, heat: Heats, plant: PlantDescription, as_of_ms: int, /) -> BatchAdvice:
        return self.follow(model, heat, plant, as_of_ms).advice

    def _filled(self, schema: Schema, columns: Columns) -> Columns:
        columns = self.complete(columns)
        return columns | {
            each.name: np.where(np.isnan(columns[each.name]), each.default, columns[each.name])
            for each in schema.inputs
            if each.default is not None
        }


def _usable(schema: Schema, columns: Columns, count: int) -> Mask:
    return np.asarray(np.all([np.ones(count, bool), *(each.allows(columns[each.name]) for each in schema.inputs)], 0))


def _complaints(schema: Schema, columns: Mapping[str, Any]) -> list[str]:
    wrong = ((each, columns[each.name][~each.allows(columns[each.name])]) for each in schema.inputs)
    return [each.complaint(values[0]) for each, values in wrong if len(values)]


def _examples(schema: Schema, columns: Columns, names: NDArray[np.object_]) -> Examples:
    count = len(names)
    blank, zeros = np.full(count, "", object), np.zeros(count, np.int64)
    quantities = {result.name: Quantity(result.tolerance, result.unit) for result in schema.results}
    measured, main = np.full(count, np.nan), np.ones(count, bool)
    return Examples(zeros, blank, blank, zeros, names, measured, main, columns, quantities=quantities)


def _named(events: pd.DataFrame, name: str) -> Mask:
    names = events["name"].cat
    return np.array([each.casefold() == name.casefold() for each in names.categories], bool)[names.codes.to_numpy()]


def _known(heats: Heats, schema: Schema, batch: Indices, before_ms: Indices, as_of_ms: Indices) -> Columns:
    """For each of these batches, the last value of each input from before `before_ms` that was known at `as_of_ms`."""
    events, of_event = heats.events, heats.of_event
    time_ms, received_ms, until_ms = (events[name].to_numpy() for name in ("time_ms", "received_ms", "until_ms"))
    stated, value = heats.is_a("setting") | heats.is_a("measurement"), events["value"].to_numpy()

    def last(name: str, among: Mask, values: NDArray[Any], missing: float | str) -> NDArray[Any]:
        rows = np.flatnonzero(among & _named(events, name))
        found = np.full(len(batch), missing, values.dtype)
        first, at = (np.searchsorted(of_event[rows], batch, side) for side in ("left", "right"))
        waiting = np.flatnonzero(at > first)
        while len(waiting):
            at[waiting] -= 1
            row, as_of = rows[at[waiting]], as_of_ms[waiting]
            known = (time_ms[row] < before_ms[waiting]) & (received_ms[row] <= as_of) & (as_of < until_ms[row])
            found[waiting[known]] = values[row[known]]
            waiting = waiting[~known & (at[waiting] > first[waiting])]
        return found

    numbers = stated & np.isfinite(value)
    columns = {each.name: last(each.name, numbers, value, np.nan) for each in schema.inputs}
    texts = events["text"].to_numpy(object)
    return columns | {name: last(name, heats.is_a("setting"), texts, "") for name in schema.texts}


def _groups(schema: Schema, examples: Examples) -> Indices:
    """Materials, numbered as they first appear. A shop with too few to judge a fit by holds out whole settings."""
    group = np.zeros(len(examples), np.int64)
    for names in (schema.group_by, [*(each.name for each in schema.inputs), *schema.texts]):
        if names and len(np.unique(group)) < FEWEST_JUDGED:
            table = pd.DataFrame({name: examples.inputs[name] for name in names})
            group[:] = table.groupby(list(names), sort=False, dropna=False).ngroup()
    return group
