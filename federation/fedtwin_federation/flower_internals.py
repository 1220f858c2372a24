"""Carry messages between the coordinator and the plants, using parts of Flower that are not public.

No other module may import those parts, and they are the reason why Flower's version is pinned.
`tests/federation/test_flower_internals.py` fails for each of them that Flower changes. Flower's terms are:

- The *SuperLink* is the message broker. Plants use its *fleet API*, and the coordinator its control and runtime APIs.
- A *node* is one plant, as the SuperLink knows it.
- A *grid* is the object through which a ServerApp sends messages to nodes and collects their replies.
- A *bundle* is the code that comes with a run.

Neither side runs Flower's SuperExec or SuperNode programs, since they would import any bundle. A plant speaks the fleet
API itself and never asks for the bundle (`connect_to_coordinator`). The coordinator runs its ServerApp in its own
process (`SuperLink.run`). `run_in_process` needs no network at all.
"""

import ssl
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from threading import Event, Thread
from typing import Any, Final, NoReturn, TypeVar, cast

import httpx
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.constant import HEARTBEAT_MIN_INTERVAL, SUPERLINK_NODE_ID, ErrorCode, Status, SubStatus
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import control_pb2, fab_pb2, fleet_pb2, heartbeat_pb2, message_pb2, node_pb2, runtime_pb2
from flwr.serverapp import Grid, ServerApp
from flwr.supercore.constant import NodeStatus, TaskType
from flwr.supercore.control.control_http_client import ControlHttpClient
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects, get_object_tree, iterate_object_tree
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents
from flwr.supercore.interceptors import RuntimeTokenHttpInterceptor
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supercore.task_identity import TaskIdentity
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from fedtwin_federation.keys import public_key_pem

Client = TypeVar("Client", ControlHttpClient, FleetHttpClient, RuntimeHttpClient)

MAX_MESSAGE_BYTES: Final = 16 * 2**20
_MAX_OBJECTS_PER_MESSAGE: Final = 3  # the message, its content and its one record
_UPLOAD_TIMEOUT_S: Final = 30.0  # from a message's announcement to its last byte
_HEARTBEAT_S: Final = HEARTBEAT_MIN_INTERVAL / 3  # a plant that is silent for two intervals counts as dead
# The SuperLink starts no run without a bundle, so it gets one with this pyproject.toml.
_BUNDLE_MANIFEST: Final = b"""[project]
name = "fedtwin"
version = "1.0.0"
[tool.flwr.app]
publisher = "fedtwin"
components = { serverapp = "bundled:SERVER", clientapp = "bundled:CLIENT" }
"""


class _ContentPendingError(Exception):
    """A message has been announced, but not all of its content has been uploaded yet."""


def run_in_process(server: ServerApp, client: ClientApp, nodes: Sequence[int]) -> None:
    """Run a ServerApp in this process, with one ClientApp that answers for each of the `nodes` in turn."""
    _InProcessGrid(client, nodes).run_app(server)


class _PolledGrid(Grid):
    """A grid that sends messages and then polls for the replies. Subclasses say how messages travel.

    A message's id is its `object_id`, which is the hash of all that it holds. The methods without a docstring, here and
    in the subclasses, are those of Flower's `Grid`.
    """

    def __init__(self, run_id: int, task_id: int) -> None:
        self._run_id, self._task_id = run_id, task_id

    def run_app(self, server: ServerApp) -> None:
        """Run a ServerApp on this grid until it ends."""
        # Flower refuses to make a Message before the process has an identity.
        TaskIdentity.run_id, TaskIdentity.task_id, TaskIdentity.node_id = self._run_id, self._task_id, SUPERLINK_NODE_ID
        server(self, _empty_context(SUPERLINK_NODE_ID))

    def set_run(self, run: object) -> None:
        raise TypeError("this grid belongs to the one run that it was made for")

    @property
    def run(self) -> NoReturn:
        raise TypeError("this grid keeps no record of its run")

    def create_message(
        self, content: RecordDict, message_type: str, dst_node_id: int, group_id: str, ttl: float | None = None
    ) -> Message:
        return Message(content, dst_node_id, message_type, group_id=group_id, ttl=ttl)

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> Iterable[Message]:
        """Send the messages, and return the replies that arrive within `timeout` seconds."""
        waiting, began_s, replies = set(self.push_messages(messages)), time.monotonic(), list[Message]()
        while waiting:
            replies += self.pull_messages(waiting)
            waiting -= {reply.metadata.reply_to_message_id for reply in replies}
            if timeout is not None and time.monotonic() - began_s > timeout:
                break
            time.sleep(_poll_interval_s(began_s) if waiting else 0)
        return replies


class _InProcessGrid(_PolledGrid):
    """A grid that delivers each message by calling the ClientApp directly."""

    def __init__(self, client: ClientApp, nodes: Sequence[int]) -> None:
        super().__init__(1, 1)
        self._client, self._nodes = client, nodes
        self._replies: dict[str, Message] = {}

    def get_node_ids(self) -> Iterable[int]:
        return self._nodes

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        sent = []
        for original in messages:
            message = message_from_proto(_to_proto(original))  # As over a network, no two plants hold the same object.
            message_id = message.metadata.message_id
            try:
                self._replies[message_id] = self._client(message, _empty_context(message.metadata.dst_node_id))
            except Exception as error:  # As over a network, a plant's failure is a reply and the rest go on.
                self._replies[message_id] = Message(Error(0, f"{type(error).__name__}: {error}"), reply_to=message)
            sent.append(message_id)
        return sent

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        return [self._replies.pop(message_id) for message_id in message_ids if message_id in self._replies]


class _SuperLinkGrid(_PolledGrid):
    """A grid that sends messages through the SuperLink.

    Flower's own grid waits for hours on a plant that died while it was sending, and raises an error on a reply that it
    cannot parse. This one turns both into an error reply from that plant, so that the round goes on.
    """

    def __init__(self, runtime: RuntimeHttpClient, run_id: int, task_id: int) -> None:
        super().__init__(run_id, task_id)
        self._runtime, self._last_heartbeat_s = runtime, time.monotonic()
        # Replies whose content has not arrived yet, by the id of their request: the header, the parts, and since when.
        self._announced: dict[str, tuple[Message, message_pb2.ObjectTree, float]] = {}

    def get_node_ids(self) -> Iterable[int]:
        return [node.node_id for node in self._runtime.GetNodes(runtime_pb2.GetNodesRequest()).nodes]

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        if not (listed := list(messages)):
            return []
        answer = self._runtime.PushMessages(runtime_pb2.PushAppMessagesRequest(**_announcement_fields(listed)))
        _upload(self._runtime, SUPERLINK_NODE_ID, listed, answer)
        return [message_id for message_id in answer.message_ids if message_id]

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        wanted, now_s = set(message_ids), time.monotonic()
        if now_s > self._last_heartbeat_s + _HEARTBEAT_S:
            self._runtime.SendTaskHeartbeat(runtime_pb2.SendTaskHeartbeatRequest())
            self._last_heartbeat_s = now_s
        asked = runtime_pb2.PullAppMessagesRequest(message_ids=wanted - self._announced.keys())
        answer = self._runtime.PullMessages(asked)
        for proto, tree in zip(answer.messages_list, answer.message_object_trees, strict=True):
            if proto.metadata.reply_to_message_id in wanted:  # Any plant can send what nobody asked for.
                self._announced[proto.metadata.reply_to_message_id] = message_from_proto(proto), tree, now_s
        replies = {key: self._fetch_reply(*self._announced[key]) for key in wanted & self._announced.keys()}
        self._announced = {key: self._announced[key] for key, reply in replies.items() if reply is None}
        return [reply for reply in replies.values() if reply is not None]

    def _fetch_reply(self, header: Message, tree: message_pb2.ObjectTree, since_s: float) -> Message | None:
        """Return an announced reply with its content, or an error reply, or None if there is nothing to return yet."""
        if header.has_error():
            if header.error.code == ErrorCode.MESSAGE_UNAVAILABLE:  # It has expired, so the round's time is up.
                return None
            gone = header.error.code == ErrorCode.NODE_UNAVAILABLE
            return _as_error(header, "it went offline") if gone else header
        try:
            return _download(self._runtime, SUPERLINK_NODE_ID, header, tree)
        except httpx.TransportError:
            raise
        except Exception as error:
            if isinstance(error, _ContentPendingError) and time.monotonic() < since_s + _UPLOAD_TIMEOUT_S:
                return None
            return _as_error(header, "its reply is incomplete or cannot be read")


@dataclass(frozen=True)
class SuperLink:
    """The coordinator's client for its SuperLink, on loopback. A failure to reach it raises `httpx.HTTPError`."""

    port: int
    trusted: ssl.SSLContext

    def nodes(self) -> dict[bytes, tuple[int, bool]]:
        """Return, for each public key that may connect, the id of its node and whether that is online."""
        with self._connect(ControlHttpClient) as control:
            found = control.ListNodes(control_pb2.ListNodesRequest()).nodes_info
        return {
            node.public_key: (node.node_id, node.status == NodeStatus.ONLINE)
            for node in found
            if node.status != NodeStatus.UNREGISTERED
        }

    def admit_only(self, enrolled: Callable[[], Collection[bytes]]) -> None:
        """Register the public keys that `enrolled` returns, and unregister all others."""
        # The SuperLink is asked first. In the other order, a key that was enrolled between the two calls would be
        # unregistered, which the SuperLink never undoes.
        known, keys = self.nodes(), set(enrolled())
        with self._connect(ControlHttpClient) as control:
            # `serve` and a command may both make the same change. The second gets an error, which is harmless.
            for key in known.keys() - keys:
                with suppress(httpx.HTTPStatusError):
                    control.UnregisterNode(control_pb2.UnregisterNodeRequest(node_id=known[key][0]))
            for key in keys - known.keys():
                with suppress(httpx.HTTPStatusError):
                    control.RegisterNode(control_pb2.RegisterNodeRequest(public_key=key))

    def run(self, server: ServerApp, code: str = "") -> None:
        """Start a run at the SuperLink, and run the ServerApp for it in this process.

        `code` becomes the bundle's `bundled.py`. Only Flower's own SuperNodes import that, and fedtwin's plants do not.
        """
        # Imported here because it loads all of Flower's command line, which a plant does not need.
        from flwr.cli.build import build_fab_from_files

        bundle, _ = build_fab_from_files({"pyproject.toml": _BUNDLE_MANIFEST, "bundled.py": code.encode()})
        with self._connect(ControlHttpClient) as control, self._connect(RuntimeHttpClient) as runtime:
            for left in control.ListRuns(control_pb2.ListRunsRequest()).run_dict.values():
                if left.status.status != Status.FINISHED:  # A process that was killed left it behind.
                    control.StopRun(control_pb2.StopRunRequest(run_id=left.run_id))
            control.StartRun(control_pb2.StartRunRequest(fab=fab_pb2.Fab(content=bundle)))
            token = runtime.AcquireTask(
                runtime_pb2.AcquireTaskRequest(supported_task_types=[TaskType.SERVER_APP])
            ).token
        with self._connect(RuntimeHttpClient, RuntimeTokenHttpInterceptor(token)) as runtime:
            task = runtime.PullTaskInput(runtime_pb2.PullTaskInputRequest())
            try:
                _SuperLinkGrid(runtime, task.run.run_id, task.task_id).run_app(server)
            finally:
                with suppress(httpx.HTTPError):
                    runtime.PushTaskOutput(runtime_pb2.PushTaskOutputRequest(sub_status=SubStatus.COMPLETED))

    def _connect(self, kind: type[Client], *interceptors: Any) -> AbstractContextManager[Client]:
        return _connect(kind, f"127.0.0.1:{self.port}", self.trusted, interceptors, by_proxy=False)


@contextmanager
def connect_to_coordinator(
    address: str, trusted: ssl.SSLContext, key: EllipticCurvePrivateKey
) -> Iterator[Callable[[ClientApp, Callable[[], None]], None]]:
    """Connect a plant to its coordinator, and send heartbeats for the length of a `with` block.

    The block gets a function `answer(app, check)`, which lets a ClientApp answer requests until the connection breaks
    or `check` raises an error.
    """
    public_key, disconnected = key.public_key(), Event()
    with _connect(
        FleetHttpClient, address, trusted, [NodeAuthHttpInterceptor(key, public_key)], by_proxy=True
    ) as fleet:
        activation = fleet_pb2.ActivateNodeRequest(
            public_key=public_key_pem(public_key), heartbeat_interval=HEARTBEAT_MIN_INTERVAL
        )
        node_id = fleet.ActivateNode(activation).node_id
        beat = heartbeat_pb2.SendNodeHeartbeatRequest(
            node=node_pb2.Node(node_id=node_id), heartbeat_interval=HEARTBEAT_MIN_INTERVAL
        )

        def send_heartbeats() -> None:
            while not disconnected.wait(_HEARTBEAT_S):
                with suppress(httpx.HTTPError, ValueError):  # The next pull meets the same failure.
                    fleet.SendNodeHeartbeat(beat)

        heartbeat = Thread(target=send_heartbeats, name="heartbeat", daemon=True)
        heartbeat.start()
        try:
            yield partial(_answer_forever, fleet, node_id)
        finally:
            disconnected.set()
            heartbeat.join()
            with suppress(httpx.HTTPError):
                fleet.DeactivateNode(fleet_pb2.DeactivateNodeRequest(node_id=node_id))


def _answer_forever(fleet: FleetHttpClient, node_id: int, app: ClientApp, check: Callable[[], None]) -> None:
    """Fetch requests and send the app's replies. `check` is called between requests, and raises to disconnect."""
    node, last_active_s = node_pb2.Node(node_id=node_id), time.monotonic()
    while True:
        check()
        answer = fleet.PullMessages(fleet_pb2.PullMessagesRequest(node=node))
        if not answer.messages_list:
            time.sleep(_poll_interval_s(last_active_s))
            continue
        try:
            _answer_one(fleet, node_id, app, answer)
        except httpx.HTTPStatusError as error:
            # The SuperLink forbids the rest of a request whose run has been stopped. If the plant disconnected for
            # that, it could miss a round of the next run. A plant that was revoked is refused at the next pull.
            if error.response.status_code != httpx.codes.FORBIDDEN:
                raise
        last_active_s = time.monotonic()


def _answer_one(fleet: FleetHttpClient, node_id: int, app: ClientApp, pulled: fleet_pb2.PullMessagesResponse) -> None:
    """Fetch the content of the first request that was pulled, and send the app's reply."""
    header, began_s, request = message_from_proto(pulled.messages_list[0]), time.monotonic(), None
    while request is None:
        try:
            request = _download(fleet, node_id, header, pulled.message_object_trees[0])
        except _ContentPendingError:
            if time.monotonic() > began_s + _UPLOAD_TIMEOUT_S:
                raise
            time.sleep(_poll_interval_s(began_s))
    reply, node = app(request, _empty_context(node_id)), node_pb2.Node(node_id=node_id)
    receipt = fleet.PushMessages(fleet_pb2.PushMessagesRequest(node=node, **_announcement_fields([reply])))
    _upload(fleet, node_id, [reply], receipt)


@contextmanager
def _connect(
    kind: type[Client], address: str, trusted: ssl.SSLContext, interceptors: Sequence[Any], *, by_proxy: bool
) -> Iterator[Client]:
    """Open one of Flower's API clients, so that it follows no redirect and reads no oversized answer.

    With `by_proxy`, it uses the proxy that the environment's HTTPS_PROXY names.
    """
    with (
        httpx.Client(verify=trusted, trust_env=by_proxy, event_hooks={"response": [_check_size]}) as http,
        kind(f"https://{address}", interceptors=[*interceptors, _Sender(http)], verify=trusted) as client,
    ):
        yield client


@dataclass(frozen=True)
class _Sender:
    """The last of a client's interceptors, which sends each request itself and never hands it back to Flower.

    Flower's own HTTP client follows redirects. Through those, a coordinator could make a plant call addresses in the
    plant's own network.
    """

    http: httpx.Client

    def intercept(self, context: Any, call_next: object) -> httpx.Response:
        """Send the request, and return the response."""
        context.request.headers["accept-encoding"] = "identity"
        return self.http.send(context.request)


def _check_size(response: httpx.Response) -> None:
    """Refuse an answer before it is read, unless its header shows that it is small enough."""
    length = response.headers.get("content-length", "")
    if "content-encoding" in response.headers or not length.isdecimal() or int(length) > MAX_MESSAGE_BYTES:
        raise httpx.DecodingError(f"the answer is not a plain one of up to {MAX_MESSAGE_BYTES >> 20} MB")


def _to_proto(message: Message) -> message_pb2.Message:
    """Return a message in the form in which it travels, with its id filled in."""
    proto = message_to_proto(message)
    proto.metadata.message_id = message.object_id
    return proto


def _as_error(header: Message, reason: str) -> Message:
    """Return an error reply to the request that this announced reply answers."""
    proto = message_to_proto(header)
    proto.ClearField("content")
    proto.error.reason = reason
    return message_from_proto(proto)


def _announcement_fields(messages: Sequence[Message]) -> dict[str, Any]:
    """Return the fields of the request that announces these messages to the SuperLink.

    A message travels as a tree of objects. Their hashes go first, and `_upload` then sends those that the SuperLink
    does not have.
    """
    headers = [_to_proto(message) for message in messages]
    for header in headers:
        del header.content.items[:]
    return {"messages_list": headers, "message_object_trees": [get_object_tree(message) for message in messages]}


def _upload(
    client: FleetHttpClient | RuntimeHttpClient, node_id: int, messages: Sequence[Message], receipt: Any
) -> None:
    """Send the objects of these messages that the SuperLink asked for in its `receipt` of the announcement."""
    sender = {
        "node": node_pb2.Node(node_id=node_id),
        "run_id": messages[0].metadata.run_id,
        "session_id": receipt.session_id,
    }
    parts = {key: part for message in messages for key, part in get_all_nested_objects(message).items()}
    for key in receipt.objects_to_push:
        request = message_pb2.PushObjectRequest(**sender, object_id=key, object_content=parts[key].deflate())
        if not client.PushObject(request).stored:
            raise ValueError("the SuperLink did not store a part of the message")


def _download(
    client: FleetHttpClient | RuntimeHttpClient, node_id: int, header: Message, tree: message_pb2.ObjectTree
) -> Message:
    """Fetch the content of an announced message into its `header`, and return that.

    A message with more objects than fedtwin ever sends is returned empty.
    """
    keys, contents = [part.object_id for part in iterate_object_tree(tree)], {}
    if len(keys) > _MAX_OBJECTS_PER_MESSAGE:
        header.content = RecordDict()
        return header
    receiver: dict[str, Any] = {"node": node_pb2.Node(node_id=node_id), "run_id": header.metadata.run_id}
    for key in reversed(keys):  # The last to be uploaded is asked for first.
        answer = client.PullObject(message_pb2.PullObjectRequest(**receiver, object_id=key))
        if not answer.object_found:
            raise ValueError("the SuperLink has lost a part of the message")
        if not answer.object_available:
            raise _ContentPendingError("a part of the message has not arrived")
        contents[key] = answer.object_content
    client.ConfirmMessageReceived(message_pb2.ConfirmMessageReceivedRequest(**receiver, message_object_id=keys[-1]))
    header.content = cast(Message, inflate_object_from_contents(keys[-1], contents)).content
    return header


def _poll_interval_s(since_s: float) -> float:
    """Return how long to sleep before polling again, when the last activity was at `since_s`.

    The pause is short within a run and long between runs. Flower's own nodes always sleep for 3 s.
    """
    return min(max((time.monotonic() - since_s) / 4, 0.1), 2.0)


def _empty_context(node: int) -> Context:
    return Context(run_id=1, node_id=node, node_config={}, state=RecordDict(), run_config={})
