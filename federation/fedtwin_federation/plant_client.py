"""A plant's side of a federation: the Flower ClientApp that answers the coordinator's requests.

The plant trusts nothing that it is sent. It checks each request against its own installed twin, computes an update or
takes the final model, and records every reply before that leaves. `Participant` is what the app needs of a plant.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Final, Protocol, TypeVar

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from fedtwin_federation import messages
from fedtwin_federation.aggregation import array_mismatch
from fedtwin_federation.messages import CoordinatorRequest, PlantReply, WireFormat
from fedtwin_twins.contract import Arrays, Examples, Learnable, Round, Update, rounds_version

LearnableT = TypeVar("LearnableT", bound=Learnable)

PLANT_FAILED: Final = "the plant failed, and has the cause in its own log"


class RequestRefusedError(Exception):
    """The plant refuses a request, and the message is sent to the coordinator.

    The message of any other error could name heats or files, so it stays in the plant.
    """


@dataclass
class OutgoingReply:
    """One reply with the plant's own notes on it. Only `reply` and `arrays` leave the plant."""

    twin: str = ""
    step: str = ""  # which round was answered, in words
    heats: int = 0  # how many heats the update was computed from
    cause: str = ""  # the text of the error, if the plant failed
    reply: PlantReply = field(default_factory=PlantReply)
    arrays: Arrays = field(default_factory=dict)
    unmasked: Arrays = field(default_factory=dict)  # the numbers that a masked or sealed reply hides
    parameters: tuple[str, ...] = ()  # the names of the round's physical parameters


@dataclass(frozen=True)
class PlantRound:
    """A round that a plant has been asked for, after the request has passed its checks."""

    plant: "Participant[Learnable]"
    learnable: Learnable
    request: CoordinatorRequest
    shared: Arrays
    round: Round

    def training_examples(self) -> Examples:
        """Return the examples that the plant would use in this run."""
        return self.plant.training_examples(self.learnable, self.request.run)

    def update(self, examples: Examples) -> Update:
        """Return the plant's update from these examples."""
        # The seed draws the batches. Mixed with the readings, it gives the coordinator no say in which rows are drawn.
        mixed = hashlib.sha256(b"%d" % self.request.seed + examples.measured.tobytes())
        own_round = replace(self.round, seed=int.from_bytes(mixed.digest()[:4]))
        update = self.learnable.update(self.shared, examples, own_round)
        return replace(update, samples=self.plant.weight or update.samples)


class Masking(Protocol):
    """What answers the rounds for a plant that shares only masked sums. `masked_plant` has it."""

    def answer(self, asked: PlantRound, outgoing: OutgoingReply, /) -> OutgoingReply:
        """Return `outgoing` with the answer to one request, or raise `RequestRefusedError`."""


class Participant(Protocol[LearnableT]):
    """What the ClientApp needs of a plant that takes part in a federation."""

    @property
    def weight(self) -> float | None:
        """Return the weight that was set by hand to replace the count of samples, or None."""

    @property
    def simulated(self) -> bool:
        """Return whether the plant's data are simulated."""

    @property
    def masking(self) -> Masking | None:
        """Return what masks the plant's updates, or None if it sends them openly. It is read after `learnable`."""

    @property
    def learnable(self) -> Callable[[str], LearnableT]:
        """Return a function that finds an installed model by its name.

        That function raises `RequestRefusedError` if the plant's policy does not share the model at present.
        """

    def training_examples(self, learnable: LearnableT, run: str, /) -> Examples:
        """Return the examples that the plant's updates in this run are computed from. There may be none.

        They leave out the heats on which the plant will judge the run's result.
        """

    def receive(self, learnable: LearnableT, request: CoordinatorRequest, shared: Arrays, /) -> None:
        """Take the final shared arrays of a run. Whether the plant adopts them is not told to the coordinator."""

    def record(self, outgoing: OutgoingReply) -> None:
        """Record a reply before it leaves. If this raises an error, the reply is not sent."""


def client_app(participant_of: Callable[[Context], Participant[Any]], wire: WireFormat = messages) -> ClientApp:
    """Return the ClientApp that answers each request for the plant that `participant_of` finds."""
    app = ClientApp()

    @app.train()
    @app.evaluate()
    def answer(message: Message, context: Context) -> Message:
        plant, outgoing = participant_of(context), OutgoingReply()
        try:
            outgoing = _prepare_reply(plant, wire, message.content, outgoing)
        except RequestRefusedError as refusal:
            outgoing.reply, outgoing.cause = PlantReply(refused=str(refusal)), str(refusal.__cause__ or "")
        except Exception as error:
            outgoing.reply, outgoing.cause = PlantReply(refused=PLANT_FAILED), f"{type(error).__name__}: {error}"
        plant.record(outgoing)
        return Message(wire.pack(outgoing.reply, outgoing.arrays), reply_to=message)

    return app


def _prepare_reply(
    plant: Participant[Learnable], wire: WireFormat, content: RecordDict, outgoing: OutgoingReply
) -> OutgoingReply:
    """Check a request, do what it asks, and return the reply. `outgoing` gets its notes, even if this raises."""
    try:
        request, shared = wire.unpack(CoordinatorRequest, content)
    except Exception:
        raise RequestRefusedError("the plant cannot read the request") from None
    learnable = plant.learnable(request.twin)
    outgoing.twin = learnable.name
    if request.version != rounds_version(learnable):
        raise RequestRefusedError(
            f"the plant's rounds of {learnable.name} are version {rounds_version(learnable)}, the coordinator's another"
        )
    if (model := learnable.start(0)).keys() != shared.keys():
        raise RequestRefusedError(
            f"the plant's {learnable.name} shares other arrays: the coordinator runs another release"
        )
    if mismatch := array_mismatch(model, shared, learnable.stages):
        raise RequestRefusedError(f"the plant refuses the shared model: {mismatch}")
    shared = {name: shared[name].astype(array.dtype) for name, array in model.items()}
    if request.stage is None:
        outgoing.step = "receipt of the result"
        plant.receive(learnable, request, shared)
        return outgoing
    stages = [stage for stage in learnable.stages if stage.name == request.stage and 0 <= request.number < stage.rounds]
    if not stages:
        raise RequestRefusedError("the plant's twin has no such round")
    outgoing.step = f"{request.stage} {request.number + 1} of {stages[0].rounds}, {request.strategy}"
    outgoing.parameters = tuple(parameter.name for parameter in stages[0].parameters)
    asked = PlantRound(plant, learnable, request, shared, Round(stages[0], request.number, request.strategy, 0))
    if plant.masking:
        return plant.masking.answer(asked, outgoing)
    if request.masking:
        raise RequestRefusedError('the plant has sharing = "open", and takes no part in masked runs')
    if len(examples := asked.training_examples()):
        outgoing.arrays = messages.update_to_arrays(asked.update(examples))
        outgoing.heats, outgoing.reply = len(examples.groups), PlantReply(simulated=plant.simulated)
    return outgoing
