"""A plant's part in a federation: which heats its updates come from, and whether it adopts the result.

`federate` and `join` both use this. The plant withholds its newest heats from the rounds. When the federated model
arrives, the gate compares it on those heats with two rivals: a refit on this plant alone, and the model in use, which
is called the incumbent.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Final

import numpy as np

from fedtwin.learning.challenger import LOCAL_REFIT, ModelChallenge, challenge_for
from fedtwin.model_versions import PRIORS
from fedtwin.plant import Plant
from fedtwin.sharing.sent_replies import store_reply
from fedtwin_federation.messages import CoordinatorRequest, to_safetensors
from fedtwin_federation.plant_client import OutgoingReply
from fedtwin_twins.contract import Arrays, Examples, Twin
from fedtwin_twins.heats import Indices
from fedtwin_twins.learning import adoption_gate
from fedtwin_twins.learning.adoption_gate import HeatErrors

_MAX_WITHHELD_SHARE: Final = 0.75  # of a plant's heats, so that a small plant still has some left for its updates
_MIN_UNSEEN_HEATS: Final = 20  # With fewer, a refit of the same kind stands in for the model in use.


@dataclass(frozen=True)
class PlantOutcome:
    """What one plant made of a federated model. An MAE is a mean absolute error, in the twin's unit."""

    plant: str
    heats: int
    judged_heats: int = 0
    alone_mae: float | None = None  # Both errors are on the judged heats, which neither fit saw.
    federated_mae: float | None = None
    adopted: bool = False
    reason: str = ""
    version: str | None = None  # of the federated model, adopted or not
    in_use: str = PRIORS
    dropped: str | None = None  # why the plant missed a round, if it did


@dataclass
class PlantParticipant:
    """A plant with its database, as the `Participant` that the federation's ClientApp needs.

    `recipient` names the coordinator in the log of replies. `learnable` finds a twin by its name, and `history` reads
    all of a plant's examples for a twin.
    """

    plant: Plant
    recipient: str
    learnable: Callable[[str], Twin]
    history: Callable[[Plant, Twin], Examples]
    gated: bool = True  # If False, the result is adopted whether or not it is better.
    unattended: bool = False  # whether the run was started by someone outside this plant
    outcome: PlantOutcome | None = None  # what came of the last result
    cause: str = ""  # the text of the last error
    _training_cache: dict[str, tuple[str, Examples]] = field(default_factory=dict)  # by twin: the run, and its examples

    @property
    def weight(self) -> float | None:
        """Return the `federation_weight` of `plant.toml`, if it has one."""
        return self.plant.config.federation_weight

    @property
    def simulated(self) -> bool:
        """Return whether `plant.toml` says that the plant is simulated."""
        return self.plant.config.simulated

    def training_examples(self, twin: Twin, run: str) -> Examples:
        """Return the examples for the updates of this run: the oldest heats, without those withheld for the gate.

        They are read once for each run, so that all its rounds use the same heats.
        """
        policy = self.plant.config.federation
        step = policy.min_heats if policy else 1
        key = f"{run} {step}"
        if self._training_cache.get(twin.name, ("",))[0] != key:
            examples = self.history(self.plant, twin)
            withheld = adoption_gate.heats_in_folds(withheld_folds(challenge_for(self.plant, twin, examples).examples))
            kept = np.setdiff1d(examples.group, withheld)
            # Heats are added in whole steps. Otherwise the difference between two runs could show a single heat.
            self._training_cache[twin.name] = key, examples.of(kept[: len(kept) // step * step])
        return self._training_cache[twin.name][1]

    def receive(self, twin: Twin, request: CoordinatorRequest, shared: Arrays) -> None:
        """Judge and store the final model of a run, and keep the result in `outcome`."""
        self._training_cache.pop(twin.name, None)
        challenge = challenge_for(self.plant, twin, self.history(self.plant, twin), self.unattended)
        self.outcome = _judge_federated_model(
            challenge, shared, request.seed, self.gated, request.simulated or self.simulated
        )

    def record(self, outgoing: OutgoingReply) -> None:
        """Store a reply in the plant's database before it leaves."""
        self.cause = outgoing.cause or self.cause
        store_reply(
            self.plant, recipient=self.recipient, twin=outgoing.twin, step=outgoing.step, heats=outgoing.heats,
            header=outgoing.reply.model_dump_json(), arrays=to_safetensors(outgoing.arrays), cause=outgoing.cause,
        )  # fmt: skip


def withheld_folds(examples: Examples) -> list[Indices]:
    """Return the heats that are withheld from the rounds for the gate to judge, split into folds."""
    share_needed_to_judge = (adoption_gate.MIN_VALIDATION_HEATS + 0.5) / max(len(examples.groups), 1)
    return adoption_gate.validation_folds(examples, most_share=max(_MAX_WITHHELD_SHARE, share_needed_to_judge))


def _judge_federated_model(
    challenge: ModelChallenge, shared: Arrays, seed: int, gated: bool, simulated: bool
) -> PlantOutcome:
    """Adapt the shared arrays to this plant, put the model through the gate, and store it, adopted or not."""
    twin, examples, held_out = challenge.twin, challenge.examples, withheld_folds(challenge.examples)
    alone = adoption_gate.cross_validate(twin, lambda training: twin.fit(training, seed), examples, held_out)
    federated = adoption_gate.cross_validate(
        twin, lambda training: twin.adapt(shared, training, seed), examples, held_out
    )
    in_use, forced_reason = challenge.incumbent.label, "" if gated else "the gate is off"
    incumbent = _incumbent_as_rival(challenge, federated.errors, seed)
    rivals = {LOCAL_REFIT: alone.errors} | incumbent
    version, verdict = challenge.judge_and_store("federated", federated, rivals, simulated, forced_reason, shared)
    if verdict.adopted:
        in_use = version
    elif incumbent and adoption_gate.decide(alone.errors, incumbent, [], challenge.unproven_rivals).adopted:
        # A plant that refuses must end no worse than if it had run `fit` in place of joining.
        own_version, own_verdict = challenge.judge_and_store(
            "local", alone, incumbent, challenge.plant.config.simulated
        )
        in_use = own_version if own_verdict.adopted else in_use
    counts = len(examples.groups), len(alone.errors.group)
    errors = alone.errors.mae, federated.errors.mae
    return PlantOutcome(challenge.plant.config.name, *counts, *errors, verdict.adopted, verdict.reason, version, in_use)


def _incumbent_as_rival(challenge: ModelChallenge, challenger: HeatErrors, seed: int) -> dict[str, HeatErrors]:
    """Return the errors that stand for the model in use at the gate, under its label.

    They are its errors on the judged heats that it was not fitted to. If it is a local or refitted model and too few
    heats are new to it, a refit of the same kind stands in for it.
    """
    version, unseen = challenge.incumbent, np.intersect1d(challenge.unseen_heats, challenger.group)
    provenance, twin = version.provenance, challenge.twin
    if version.origin == "federated" and provenance.digest == challenge.digest:  # It was judged on these very heats.
        return {version.label: replace(challenger, total=np.array(provenance.heat_errors))}
    if version.origin in (PRIORS, "federated") or len(unseen) >= _MIN_UNSEEN_HEATS:
        return {version.label: challenge.incumbent_errors(unseen)}
    if not version.shared:
        return {}  # The plant's own refit, which is a rival anyway, stands in for it.
    refit = adoption_gate.cross_validate(
        twin,
        lambda training: twin.adapt(version.shared, training, seed),
        challenge.examples,
        withheld_folds(challenge.examples),
    )
    return {version.label: refit.errors}
