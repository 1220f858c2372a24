"""The coordinator's side of a federation: the Flower ServerApp."""

from collections.abc import Callable
from dataclasses import dataclass

from flwr.app import Context, Message, MessageType, RecordDict
from flwr.serverapp import Grid, ServerApp

from federation import records
from federation.aggregation import aggregate, fault
from twins.contract import Learnable, Round, Strategy


@dataclass(frozen=True)
class RoundLog:
    number: int  # from 1, over all stages; the last is the delivery of the result
    of: int
    contributors: int
    dropped: dict[int, str]  # node: reason


def server_app(learnable: Learnable, strategy: Strategy, seed: int, log: Callable[[RoundLog], None]) -> ServerApp:
    app = ServerApp()
    rounds = [(stage, number) for stage in learnable.stages for number in range(stage.rounds)]

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        shared, learnt = learnable.start(seed), False
        for index, (stage, number) in enumerate(rounds):
            asked = Round(stage, number, strategy, seed * len(rounds) + index)
            replies, dropped = _ask(grid, MessageType.TRAIN, records.pack_request(learnable, shared, asked.seed, asked))
            updates = {node: records.unpack_update(content) for node, content in replies.items() if content}
            dropped |= {node: why for node, update in updates.items() if (why := fault(shared, update, asked))}
            sound = [update for node, update in updates.items() if node not in dropped]
            shared, learnt = aggregate(shared, sound, asked), learnt or bool(sound)
            log(RoundLog(index + 1, len(rounds) + 1, len(sound), dropped))
        if learnt:
            _, dropped = _ask(grid, MessageType.EVALUATE, records.pack_request(learnable, shared, seed))
            log(RoundLog(len(rounds) + 1, len(rounds) + 1, 0, dropped))

    return app


def _ask(grid: Grid, message_type: str, content: RecordDict) -> tuple[dict[int, RecordDict], dict[int, str]]:
    """Each node's reply and each failure's reason, in the nodes' order, so that sums come out the same every time."""
    messages = [Message(content, node, message_type) for node in grid.get_node_ids()]
    replies = sorted(grid.send_and_receive(messages), key=lambda reply: reply.metadata.src_node_id)
    return (
        {reply.metadata.src_node_id: reply.content for reply in replies if not reply.has_error()},
        {reply.metadata.src_node_id: reply.error.reason or "no reason given" for reply in replies if reply.has_error()},
    )
