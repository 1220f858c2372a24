"""A plant's side of a federation: the Flower ClientApp."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from federation import records
from twins.contract import Arrays, Examples, Learnable


@dataclass(frozen=True)
class Participant:
    learnable: Learnable
    examples: Examples  # without the heats that its gate will judge on
    receive: Callable[[Arrays, int], None]  # is given the final shared model and the seed; its verdict stays at home
    weight: float | None = None  # set by hand, in place of the sample count


def client_app(participant_of: Callable[[Context], Participant]) -> ClientApp:
    app = ClientApp()

    @app.train()
    def train(message: Message, context: Context) -> Message:
        plant = participant_of(context)
        shared, _ = records.unpack_request(plant.learnable, message.content)
        if not len(plant.examples):
            return Message(RecordDict(), reply_to=message)
        update = plant.learnable.update(shared, plant.examples, records.unpack_round(plant.learnable, message.content))
        return Message(records.pack_update(replace(update, samples=plant.weight or update.samples)), reply_to=message)

    @app.evaluate()
    def evaluate(message: Message, context: Context) -> Message:
        plant = participant_of(context)
        plant.receive(*records.unpack_request(plant.learnable, message.content))
        return Message(RecordDict(), reply_to=message)

    return app
