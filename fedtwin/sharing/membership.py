"""A plant in a federation, by `federate` or `join`: what its updates rest on, and what it keeps of the result."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Final

import numpy as np

from fedtwin.learning.contest import ALONE, Contest, contest_of
from fedtwin.model_versions import PRIORS
from fedtwin.plant import Plant
from fedtwin.sharing.outbox import note_reply
from fedtwin_federation.client import Outgoing
from fedtwin_federation.records import Request, to_bytes
from fedtwin_twins.contract import Arrays, Examples, Twin
from fedtwin_twins.heats import Indices
from fedtwin_twins.learning import gate
from fedtwin_twins.learning.gate import HeatErrors

_MOST_WITHHELD_SHARE: Final = 0.75  # so that small plants still have something to teach each other
_FRESH_HEATS_TO_DEFEND: Final = 20


@dataclass(frozen=True)
class PlantOutcome:
    plant: str
    heats: int
    judged_heats: int = 0
    alone_mae: float | None = None  # both on the judged heats, which neither fit saw
    federated_mae: float | None = None
    adopted: bool = False
    reason: str = ""
    version: str | None = None  # of the federated model, adopted or not
    in_use: str = PRIORS
    dropped: str | None = None  # why the plant missed a round, if it did


@dataclass
class Member:
    """A `fedtwin_federation.client.Participant`."""

    plant: Plant
    recipient: str
    learnable: Callable[[str], Twin]
    history: Callable[[Plant, Twin], Examples]
    gated: bool = True
    unattended: bool = False
    outcome: PlantOutcome | None = None  # of the last result
    cause: str = ""  # of the last failure
    _taught: dict[str, tuple[str, Examples]] = field(default_factory=dict)  # by twin: the run, and its lessons

    @property
    def weight(self) -> float | None:
        return self.plant.config.federation_weight

    @property
    def simulated(self) -> bool:
        return self.plant.config.simulated

    def lessons(self, twin: Twin, run: str) -> Examples:
        policy = self.plant.config.federation
        key = f"{run} {(step := policy.min_heats if policy else 1)}"
        if self._taught.get(twin.name, ("",))[0] != key:
            examples = self.history(self.plant, twin)
            kept = np.setdiff1d(examples.group, gate.judged(folds(contest_of(self.plant, twin, examples).examples)))
            # In whole steps, or the difference between two runs could rest on a single heat.
            self._taught[twin.name] = key, examples.of(kept[: len(kept) // step * step])
        return self._taught[twin.name][1]

    def receive(self, twin: Twin, request: Request, shared: Arrays) -> None:
        self._taught.pop(twin.name, None)
        contest = contest_of(self.plant, twin, self.history(self.plant, twin), self.unattended)
        self.outcome = _judge(contest, shared, request.seed, self.gated, request.simulated or self.simulated)

    def record(self, outgoing: Outgoing) -> None:
        self.cause = outgoing.cause or self.cause
        note_reply(
            self.plant, recipient=self.recipient, twin=outgoing.twin, step=outgoing.step, heats=outgoing.heats,
            header=outgoing.reply.model_dump_json(), arrays=to_bytes(outgoing.arrays), cause=outgoing.cause,
        )  # fmt: skip


def folds(examples: Examples) -> list[Indices]:
    enough = (gate.FEWEST_JUDGED + 0.5) / max(len(examples.groups), 1)
    return gate.folds(examples, most_share=max(_MOST_WITHHELD_SHARE, enough))


def _judge(contest: Contest, shared: Arrays, seed: int, gated: bool, simulated: bool) -> PlantOutcome:
    twin, examples, parts = contest.twin, contest.examples, folds(contest.examples)
    alone = gate.try_out(twin, lambda some: twin.fit(some, seed), examples, parts)
    federated = gate.try_out(twin, lambda some: twin.adapt(shared, some, seed), examples, parts)
    in_use, forced = contest.incumbent.label, "" if gated else "the gate is off"
    defence = _defence(contest, federated.errors, seed)
    rivals = {ALONE: alone.errors} | defence
    version, verdict = contest.settle("federated", federated, rivals, simulated, forced, shared)
    if verdict.adopted:
        in_use = version
    elif defence and gate.decide(alone.errors, defence, [], contest.unproven).adopted:
        # A plant that refuses must end no worse than if it had run `fit` in place of joining.
        own_version, own_verdict = contest.settle("local", alone, defence, contest.plant.config.simulated)
        in_use = own_version if own_verdict.adopted else in_use
    counts = len(examples.groups), len(alone.errors.group)
    errors = alone.errors.mae, federated.errors.mae
    return PlantOutcome(contest.plant.config.name, *counts, *errors, verdict.adopted, verdict.reason, version, in_use)


def _defence(contest: Contest, challenger: HeatErrors, seed: int) -> dict[str, HeatErrors]:
    """The errors of the model in use, on those of the judged heats that it was not fitted to."""
    version, fresh = contest.incumbent, np.intersect1d(contest.fresh, challenger.group)
    rests_on, twin = version.provenance, contest.twin
    if version.origin == "federated" and rests_on.digest == contest.digest:
        return {version.label: replace(challenger, total=np.array(rests_on.heat_errors))}
    if version.origin in (PRIORS, "federated") or len(fresh) >= _FRESH_HEATS_TO_DEFEND:
        return {version.label: contest.incumbent_errors(fresh)}
    if not version.shared:
        return {}  # the local refit stands in for it
    again = gate.try_out(
        twin, lambda some: twin.adapt(version.shared, some, seed), contest.examples, folds(contest.examples)
    )
    return {version.label: again.errors}
