"""A plant's side of a federation: the Flower ClientApp. It trusts nothing that it is sent."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Final, Protocol, TypeVar

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from fedtwin_federation import records
from fedtwin_federation.aggregation import misfit
from fedtwin_federation.records import Reply, Request
from fedtwin_twins.contract import Arrays, Examples, Learnable, Round

Own = TypeVar("Own", bound=Learnable)

FAILED: Final = "the plant failed, and has the cause in its own log"


class RefusedError(Exception):
    """Its message goes to the coordinator. That of any other error could name heats or files, and stays at home."""


@dataclass
class Outgoing:
    """One reply, and what the plant knows of it. Only `reply` and `arrays` leave."""

    twin: str = ""
    step: str = ""
    heats: int = 0
    cause: str = ""  # of a failure
    reply: Reply = field(default_factory=Reply)
    arrays: Arrays = field(default_factory=dict)


class Participant(Protocol[Own]):
    @property
    def weight(self) -> float | None:
        """Set by hand, in place of the sample count."""

    @property
    def simulated(self) -> bool: ...

    @property
    def learnable(self) -> Callable[[str], Own]:
        """Gives the installed one of this name, or `RefusedError` if the plant's policy does not share it now."""

    def lessons(self, learnable: Own, run: str, /) -> Examples:
        """What its updates rest on, without the heats that its gate will judge on. May be empty."""

    def receive(self, learnable: Own, request: Request, shared: Arrays, /) -> None:
        """Take the result. The verdict stays at home."""

    def record(self, outgoing: Outgoing) -> None:
        """Called before a reply leaves. If this fails, none does."""


def client_app(participant_of: Callable[[Context], Participant[Any]]) -> ClientApp:
    app = ClientApp()

    @app.train()
    @app.evaluate()
    def answer(message: Message, context: Context) -> Message:
        plant, outgoing = participant_of(context), Outgoing()
        try:
            _answer(plant, message.content, outgoing)
        except RefusedError as refusal:
            outgoing.reply = Reply(refused=str(refusal))
        except Exception as error:
            outgoing.reply, outgoing.cause = Reply(refused=FAILED), f"{type(error).__name__}: {error}"
        plant.record(outgoing)
        return Message(records.pack(outgoing.reply, outgoing.arrays), reply_to=message)

    return app


def _answer(plant: Participant[Learnable], content: RecordDict, outgoing: Outgoing) -> None:
    try:
        request, shared = records.unpack(Request, content)
    except Exception:
        raise RefusedError("the plant cannot read the request") from None
    learnable = plant.learnable(request.twin)
    outgoing.twin = learnable.name
    if request.version != learnable.version:
        raise RefusedError(f"the plant runs {learnable.name} version {learnable.version}, the coordinator another")
    if (model := learnable.start(0)).keys() != shared.keys():
        raise RefusedError(f"the plant's {learnable.name} shares other arrays: the coordinator runs another release")
    if why := misfit(model, shared, learnable.stages):
        raise RefusedError(f"the plant refuses the shared model: {why}")
    shared = {name: shared[name].astype(array.dtype) for name, array in model.items()}
    if request.stage is None:
        outgoing.step = "receipt of the result"
        plant.receive(learnable, request, shared)
        return
    stages = [it for it in learnable.stages if it.name == request.stage and 0 <= request.number < it.rounds]
    if not stages:
        raise RefusedError("the plant's twin has no such round")
    outgoing.step = f"{request.stage} {request.number + 1} of {stages[0].rounds}, {request.strategy}"
    if not len(examples := plant.lessons(learnable, request.run)):
        return
    # The seed draws the batches. Mixed with the readings, it gives the coordinator no say in which rows are drawn.
    seed = int.from_bytes(hashlib.sha256(b"%d" % request.seed + examples.measured.tobytes()).digest()[:4])
    update = learnable.update(shared, examples, Round(stages[0], request.number, request.strategy, seed))
    outgoing.arrays = records.arrays_of(replace(update, samples=plant.weight or update.samples))
    outgoing.heats, outgoing.reply = len(examples.groups), Reply(simulated=plant.simulated)
