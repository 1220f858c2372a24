"""Flower's apps in one process. All use of Flower's internals is in this file, which is why its version is pinned."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from itertools import count

from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

_RUN_ID = _TASK_ID = _SERVER_NODE = 1


def run_in_process(server: ServerApp, client: ClientApp, nodes: Sequence[int]) -> None:
    # Flower refuses to make a Message before the process has an identity.
    TaskIdentity.run_id, TaskIdentity.task_id, TaskIdentity.node_id = _RUN_ID, _TASK_ID, _SERVER_NODE
    server(InProcessGrid(client, nodes), _context(_SERVER_NODE))


class InProcessGrid(Grid):
    def __init__(self, client: ClientApp, nodes: Sequence[int]) -> None:
        self._client, self._run = client, Run.create_empty(_RUN_ID)
        self._contexts = {node: _context(node) for node in nodes}
        self._replies: dict[str, Message] = {}
        self._numbers = count()

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self, content: RecordDict, message_type: str, dst_node_id: int, group_id: str, ttl: float | None = None
    ) -> Message:
        return Message(content, dst_node_id, message_type, group_id=group_id, ttl=ttl)

    def get_node_ids(self) -> Iterable[int]:
        return list(self._contexts)

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        sent = []
        for original in messages:
            message = deepcopy(original)  # as over a wire: no two plants hold the same arrays
            message.metadata.__dict__["_message_id"] = message_id = str(next(self._numbers))
            try:
                self._replies[message_id] = self._client(message, self._contexts[message.metadata.dst_node_id])
            except Exception as error:  # as when deployed: one plant's failure is a reply, and the rest go on
                self._replies[message_id] = Message(Error(0, f"{type(error).__name__}: {error}"), reply_to=message)
            sent.append(message_id)
        return sent

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        return [self._replies.pop(message_id) for message_id in message_ids if message_id in self._replies]

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> Iterable[Message]:
        return self.pull_messages(self.push_messages(messages))


def _context(node: int) -> Context:
    return Context(run_id=_RUN_ID, node_id=node, node_config={}, state=RecordDict(), run_config={})
