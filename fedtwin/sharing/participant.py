"""A plant's part in a federation: which heats its updates come from, and whether it adopts the result.

`federate` and `join` both use this. `fedtwin.learning.federated_gate` chooses the heats and gives the verdict.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Final

from fedtwin.learning.challenger import challenge_for
from fedtwin.learning.federated_gate import PlantOutcome, judge_federated_model, offered_heats
from fedtwin.learning.shared_heats import record_shared_heats
from fedtwin.plant import Plant
from fedtwin.sharing.sent_replies import count_replies_in_last_day, store_reply
from fedtwin_federation.messages import CoordinatorRequest, to_safetensors
from fedtwin_federation.plant_client import Masking, OutgoingReply, RequestRefusedError
from fedtwin_federation.settings import FederationPolicy
from fedtwin_twins.contract import Arrays, Examples, Twin

NOT_SHARED: Final = "the plant does not share this twin"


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
    masking: Masking | None = None  # Without it, the plant sends its updates openly.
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
        """Return the examples for the updates of this run: the oldest heats, without any that the gate needs.

        They are read once for each run, so that all its rounds use the same heats.
        """
        key = f"{run} {_heat_step(self.plant)}"
        if self._training_cache.get(twin.name, ("",))[0] != key:
            examples = examples_to_share(self.plant, twin, self.history(self.plant, twin))
            record_shared_heats(self.plant, twin, examples)
            self._training_cache[twin.name] = key, examples
        return self._training_cache[twin.name][1]

    def receive(self, twin: Twin, request: CoordinatorRequest, shared: Arrays) -> None:
        """Judge and store the final model of a run, and keep the result in `outcome`."""
        self._training_cache.pop(twin.name, None)
        challenge = challenge_for(self.plant, twin, self.history(self.plant, twin), self.unattended)
        self.outcome = judge_federated_model(
            challenge, shared, request.seed, request.simulated or self.simulated, self.gated
        )

    def record(self, outgoing: OutgoingReply) -> None:
        """Store a reply in the plant's database before it leaves."""
        self.cause = outgoing.cause or self.cause
        store_reply(
            self.plant, recipient=self.recipient, twin=outgoing.twin, step=outgoing.step, heats=outgoing.heats,
            header=outgoing.reply.model_dump_json(), arrays=to_safetensors(outgoing.arrays), cause=outgoing.cause,
            unmasked=to_safetensors(outgoing.unmasked), parameters=json.dumps(outgoing.parameters),
        )  # fmt: skip


def require_policy_allows(plant: Plant, twin: str, recipient: str) -> FederationPolicy:
    """Return the plant's policy, or raise `RequestRefusedError` if that forbids another reply for this twin."""
    policy = plant.config.federation or FederationPolicy()
    if twin not in policy.twins:
        raise RequestRefusedError(NOT_SHARED)
    if count_replies_in_last_day(plant, twin, recipient) >= policy.max_replies_per_day:
        raise RequestRefusedError("the plant has given as many replies in a day as its policy allows")
    return policy


def examples_to_share(plant: Plant, twin: Twin, examples: Examples) -> Examples:
    """Return those of a plant's examples that its updates may be computed from."""
    offered, step = offered_heats(plant, twin, examples), _heat_step(plant)
    # Heats are added in whole steps. Otherwise the difference between two runs could show a single heat.
    return examples.of(offered[: len(offered) // step * step])


def _heat_step(plant: Plant) -> int:
    return plant.config.federation.min_heats if plant.config.federation else 1
