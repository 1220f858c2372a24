"""The checks that every twin must pass, ours and plug-ins alike."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Final

import numpy as np
import pandas as pd

from fedtwin.catalogue import load_twin
from fedtwin_federation.aggregation import aggregate, fault
from fedtwin_twins.context import heat_for, heats_for
from fedtwin_twins.contract import Examples, Model, Round, Strategy, Twin
from fedtwin_twins.events import NEVER_MS, concat_events
from fedtwin_twins.heats import Heats
from fedtwin_twins.model_file import dump_model, load_model
from fedtwin_twins.plant import PlantDescription

_TRIES: Final = 8


class ConformanceError(AssertionError):
    """A twin breaks the contract."""


@dataclass(frozen=True)
class _Subject:
    twin: Twin
    events: pd.DataFrame
    plant: PlantDescription
    rng: np.random.Generator

    def heats(self, events: pd.DataFrame) -> Heats:
        return heats_for(self.twin, events, self.plant)

    @cached_property
    def examples(self) -> Examples:
        return self.twin.prepare(self.heats(self.events), self.plant)

    @cached_property
    def model(self) -> Model:
        return self.twin.fit(self.examples, 0)

    @cached_property
    def expected(self) -> pd.DataFrame:
        return self.predictions(self.events)

    def predictions(self, events: pd.DataFrame, model: Model | None = None) -> pd.DataFrame:
        examples = self.twin.prepare(self.heats(events), self.plant)
        examples = examples.take(examples.main)
        keys = {"time_ms": examples.time_ms, "unit": examples.unit, "heat": examples.heat, "name": examples.name}
        table = pd.DataFrame(keys | asdict(self.twin.predict(model or self.model, examples)))
        return table.sort_values(list(table.columns))

    def some_readings(self) -> list[tuple[int, str, str]]:
        rows = self.expected.sample(min(_TRIES, len(self.expected)), random_state=self.rng)
        return list(zip(rows["time_ms"], rows["unit"], rows["heat"], strict=True))


def check_twin(twin: str | Twin, events: pd.DataFrame, plant: PlantDescription, seed: int = 0) -> None:
    """Raise `ConformanceError`, naming each broken rule. `events` should hold some dozens of ordinary heats."""
    subject = _Subject(load_twin(twin), events, plant, np.random.default_rng(seed))
    if missing := [name for name in dir(Twin) if not name.startswith("_") and not hasattr(subject.twin, name)]:
        raise ConformanceError(f"the twin lacks {', '.join(missing)}")
    if not plant.units_of(subject.twin.process):
        raise ConformanceError(f"the plant has no unit whose process is {subject.twin.process!r}")
    if len(subject.examples.groups) < 2:
        raise ConformanceError("these events give examples from fewer than two heats, so they can show nothing")
    if broken := [rule for rule, holds in RULES.items() if not holds(subject)]:
        raise ConformanceError(f"{subject.twin.name} breaks these rules: {'; '.join(broken)}")


def _same(one: pd.DataFrame, other: pd.DataFrame) -> bool:
    numbers = ["value", "low", "high"]
    return one.shape == other.shape and np.allclose(one[numbers], other[numbers], rtol=0, atol=1e-6)


def _sound(table: pd.DataFrame) -> bool:
    finite = np.isfinite(table[["value", "low", "high"]].to_numpy()).all()
    return bool(finite and ((table["low"] < table["value"]) & (table["value"] < table["high"])).all())


def _causal(subject: _Subject) -> bool:
    events, expected = subject.events, subject.expected
    for time_ms, _, _ in subject.some_readings():
        unknown = events["received_ms"] > time_ms
        # The reading's own value changes too, and only a little, so that it stays plausible.
        changed = events.assign(value=events["value"] * np.where(unknown | (events["time_ms"] >= time_ms), 1.003, 1))
        cut = events[~unknown | ((events["kind"] == "measurement") & (events["time_ms"] <= time_ms))]
        for found in (subject.predictions(changed), subject.predictions(cut)):
            if not _same(found[found["time_ms"] <= time_ms], expected[expected["time_ms"] <= time_ms]):
                return False
    return True


def _orderless(subject: _Subject) -> bool:
    repeated = concat_events([subject.events, subject.events.sample(frac=0.5, random_state=subject.rng)])
    return _same(subject.predictions(repeated.sample(frac=1, random_state=subject.rng)), subject.expected)


def _batchless(subject: _Subject) -> bool:
    events, expected = subject.events, subject.expected
    for _, unit, heat in subject.some_readings():
        whole = heat_for(subject.twin, events, subject.plant, unit, heat, NEVER_MS - 1)
        names = [heat, *(whole.earlier.heat if whole and whole.earlier else ())]
        found = subject.predictions(events[events["heat"].isin([*names, ""])])
        if not _same(*(table[(table["unit"] == unit) & (table["heat"] == heat)] for table in (found, expected))):
            return False
    return True


def _reloads(subject: _Subject) -> bool:
    reloaded = load_model(subject.twin, *dump_model(subject.twin, subject.model))
    return _same(subject.predictions(subject.events, reloaded), subject.expected)


def _repeatable(subject: _Subject) -> bool:
    return _same(subject.predictions(subject.events, subject.twin.fit(subject.examples, 0)), subject.expected)


def _works_from_priors(subject: _Subject) -> bool:
    nothing = subject.twin.prepare(subject.heats(concat_events([])), subject.plant)
    priors = subject.twin.fit(nothing, 0)
    return not len(subject.twin.predict(priors, nothing).value) and _sound(subject.predictions(subject.events, priors))


def _federates(subject: _Subject) -> bool:
    twin, examples = subject.twin, subject.examples
    halves = [examples.of(groups) for groups in np.array_split(examples.groups, 2)]
    strategies: tuple[Strategy, ...] = ("fedavg", "information")
    for strategy in strategies:
        shared = twin.start(0)
        for asked in (Round(stage, 0, strategy, 0) for stage in twin.stages):
            updates = [twin.update(shared, half, asked) for half in halves]
            if any(fault(shared, update, asked) for update in updates):
                return False
            shared = aggregate(shared, updates, asked)
        newcomer = twin.adapt(shared, examples.without(examples.groups), 0)
        if not all(_sound(subject.predictions(subject.events, m)) for m in (newcomer, twin.adapt(shared, examples, 0))):
            return False
    return True


def _advises(subject: _Subject) -> bool:
    twin, events = subject.twin, subject.events
    for time_ms, unit, heat in subject.some_readings():
        for as_of_ms in (int(events["received_ms"][events["heat"] == heat].min()), time_ms):
            if (known := heat_for(twin, events, subject.plant, unit, heat, as_of_ms)) is None:
                continue
            advice, state = (ask(subject.model, known, subject.plant, as_of_ms) for ask in (twin.advise, twin.follow))
            try:
                json.dumps([advice.headline, asdict(advice), asdict(state)], allow_nan=False)
            except (AttributeError, TypeError, ValueError):
                return False
    return True


RULES: Final[dict[str, Callable[[_Subject], bool]]] = {
    "no prediction changes when a later event changes": _causal,
    "order and repeats of events do not matter": _orderless,
    "one heat alone, with its `heats_before`, equals that heat in a batch": _batchless,
    "a saved model reloads to the same predictions": _reloads,
    "the same seed gives the same fit": _repeatable,
    "predictions are finite and inside their intervals": lambda subject: _sound(subject.expected),
    "the fit's responses are physical": lambda subject: not subject.twin.faults(subject.model, subject.examples),
    "it predicts before any fit": _works_from_priors,
    "it federates under both strategies": _federates,
    "advice and state are plain data (dataclasses with no NumPy integer, array or NaN), with a `headline`": _advises,
}
