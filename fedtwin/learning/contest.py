"""One plant's gate at work: a challenger against the model in use, and the version that comes of it."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Final

import numpy as np

from fedtwin.clock import wall_ms
from fedtwin.model_versions import Provenance, Version, in_use, standing, store_version
from fedtwin.plant import Plant
from fedtwin_twins.contract import Arrays, Examples, Twin
from fedtwin_twins.events import HOUR_MS
from fedtwin_twins.heats import Indices
from fedtwin_twins.learning import gate
from fedtwin_twins.learning.gate import Candidate, HeatErrors, Verdict

ALONE: Final = "alone"  # a local refit, as a rival
_SMALL_PLANT_HEATS: Final = 100


@dataclass(frozen=True)
class Contest:
    plant: Plant
    twin: Twin
    incumbent: Version
    examples: Examples
    since_ms: int | None = None  # the drift that the examples begin at
    unattended: bool = False  # no person at this plant asked for it

    @cached_property
    def fresh(self) -> Indices:
        """The heats that the model in use was not fitted to."""
        return unseen_by(self.incumbent, self.examples)

    @cached_property
    def digest(self) -> str:
        """Changes when a reading or an input does. The priors' predictions stand for the inputs."""
        priors = self.twin.fit(self.examples.of(gate.judged([])), 0)
        numbers = (self.examples.measured, self.twin.predict(priors, self.examples).value.round(4))
        return hashlib.sha256(np.concatenate(numbers).tobytes()).hexdigest()

    @property
    def unproven(self) -> list[str]:
        """The rivals that have no more evidence behind them than a challenger."""
        unjudged = len(self.incumbent.provenance.heat_errors) < gate.FEWEST_JUDGED
        # Or it rests on fewer of the same heats, all since a drift.
        unjudged |= self.since_ms is not None and self.since_ms == self.incumbent.provenance.since_ms
        small = len(self.examples.groups) < _SMALL_PLANT_HEATS
        return [ALONE, *([self.incumbent.label] if unjudged else [])] if small else []

    def incumbent_errors(self, groups: Indices) -> HeatErrors:
        return gate.errors_of(self.twin, self.incumbent.model, self.examples.of(groups))

    def settle(
        self,
        origin: str,
        challenger: Candidate,
        rivals: dict[str, HeatErrors],
        simulated: bool,
        forced: str = "",
        shared: Arrays | None = None,
    ) -> tuple[str, Verdict]:
        """Judge the challenger and store it, adopted or not. `forced` is a reason to adopt it regardless."""
        model, examples = challenger.finish(self.examples), self.examples
        faults = self.twin.faults(model, examples.of(challenger.errors.group))
        verdict = Verdict(True, forced) if forced else gate.decide(challenger.errors, rivals, faults, self.unproven)
        digest = self.digest
        if verdict.adopted and not forced and (why := self._obstacle()):
            verdict = Verdict(False, f"{verdict.reason}, but {why}")
        # A mistyped year must not make every heat until then look as if the model had seen it.
        past_ms = examples.time_ms[examples.time_ms <= wall_ms() + 24 * HOUR_MS]
        times_ms = past_ms if len(past_ms) else examples.time_ms
        first_ms, last_ms = (int(end(times_ms)) if len(times_ms) else None for end in (np.min, np.max))
        provenance = Provenance(
            heats=len(examples.groups),
            first_ms=first_ms,
            last_ms=last_ms,
            digest=digest,
            simulated=simulated,
            mae=challenger.errors.mae,
            verdict=verdict.reason,
            heat_errors=challenger.errors.total.tolist(),
            alone_mae=rivals[ALONE].mae if ALONE in rivals else None,
            since_ms=self.since_ms,
        )
        return store_version(self.plant, self.twin, origin, model, provenance, verdict.adopted, shared), verdict

    def _obstacle(self) -> str:
        label, by_hand = standing(self.plant, self.twin)
        if by_hand and self.unattended:
            return f"{label} stays, since a person went back to it"
        return "" if label == self.incumbent.label else f"{label} came into use meanwhile"


def contest_of(plant: Plant, twin: Twin, examples: Examples, unattended: bool = False) -> Contest:
    """On the heats of the furnace as it is now: those since the drift that the model in use began at, if it did."""
    since_ms = (incumbent := in_use(plant, twin)).provenance.since_ms
    return Contest(plant, twin, incumbent, heats_since(examples, since_ms), since_ms, unattended)


def heats_since(examples: Examples, since_ms: int | None) -> Examples:
    return examples if since_ms is None else examples.without(examples.group[examples.time_ms < since_ms])


def unseen_by(version: Version, examples: Examples) -> Indices:
    first_ms, last_ms = version.provenance.first_ms, version.provenance.last_ms
    if first_ms is None or last_ms is None:
        return examples.groups
    # A model that began at a drift has its shared part from the heats before.
    seen = ((examples.time_ms >= first_ms) | (version.provenance.since_ms is not None)) & (examples.time_ms <= last_ms)
    return np.setdiff1d(examples.group, examples.group[seen])
