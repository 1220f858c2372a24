"""Test how messages travel through Flower's internals, in one process and towards a coordinator that misbehaves.

test_deployed.py runs the same calls against a real SuperLink.
"""

import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import requires, version

import httpx
import pytest
from flwr.app import ConfigRecord, Error, Message, MessageType, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

from fedtwin_federation import flower_internals, keys
from fedtwin_federation.flower_internals import MAX_MESSAGE_BYTES, connect_to_coordinator, run_in_process
from tests.federation import flower_dependences


def test_fedtwin_requires_exactly_the_version_of_flower_that_is_tested():
    """Flower's internals can change in any release."""
    assert f"flwr=={version('flwr')}" in requires("fedtwin")


def test_no_private_part_of_flower_that_fedtwin_uses_has_changed():
    """A difference names the part to read again. flower_dependences.py says how to renew the fingerprints then."""
    assert flower_dependences.fingerprints() == json.loads(flower_dependences.STORED.read_text())


def test_a_changed_constant_of_flower_changes_its_fingerprint_alone(monkeypatch):
    before = flower_dependences.fingerprints()
    monkeypatch.setattr("flwr.common.constant.SUPERLINK_NODE_ID", 2)
    changed = [name for name, fingerprint in flower_dependences.fingerprints().items() if fingerprint != before[name]]
    assert changed == ["flwr.common.constant.SUPERLINK_NODE_ID"]


def replies_in_process(answer, nodes):
    """Send the same content to all nodes, and return the reply of each, by its node."""
    server, client, replies = ServerApp(), ClientApp(), {}
    client.train()(answer)

    @server.main()
    def main(grid, context):
        content = RecordDict({"notes": ConfigRecord({"visits": 0})})
        messages = [Message(content, node, MessageType.TRAIN) for node in grid.get_node_ids()]
        replies.update({reply.metadata.src_node_id: reply for reply in grid.send_and_receive(messages)})

    run_in_process(server, client, nodes)
    return replies


def test_in_one_process_no_plant_sees_what_another_did_to_its_message():
    def count_visit(message, context):
        message.content["notes"]["visits"] += 1
        return Message(message.content, reply_to=message)

    replies = replies_in_process(count_visit, [2, 3])
    assert {node: reply.content["notes"]["visits"] for node, reply in replies.items()} == {2: 1, 3: 1}


def test_in_one_process_a_failing_plant_gives_an_error_reply_and_the_others_answer():
    def fail_on_the_first_node(message, context):
        if context.node_id == 2:
            raise RuntimeError("the disk is full")
        return Message(message.content, reply_to=message)

    replies = replies_in_process(fail_on_the_first_node, [2, 3])
    assert "the disk is full" in replies[2].error.reason
    assert not replies[3].has_error()


@pytest.mark.parametrize("body", [RecordDict(), Error(4, "gone")])
def test_an_error_in_place_of_a_reply_still_answers_its_request(body):
    def replace_reply(message, context):
        return flower_internals._as_error(Message(body, reply_to=message), "it went offline")

    assert replies_in_process(replace_reply, [2])[2].error.reason == "it went offline"


@contextmanager
def mock_coordinator(folder, status, headers):
    """Answer every request with this status and these headers. Yield the address, and the paths that are asked for."""
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            paths.append(self.path)
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

    keys.create_authority(folder)
    keys.create_server_certificate(folder, "localhost")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.crt", folder / "server.key")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}", paths
        finally:
            server.shutdown()


def connect_as_a_plant(address, folder):
    """Connect and disconnect, trusting the certificate authority in this folder."""
    with connect_to_coordinator(
        address,
        keys.tls_context_trusting(folder / "ca.crt"),
        keys.load_or_create_private_key(folder / "federation.key"),
    ):
        pass


@pytest.mark.slow
@pytest.mark.parametrize(
    ("status", "headers", "error"),
    [
        pytest.param(307, {"Location": "/elsewhere", "Content-Length": 0}, httpx.HTTPStatusError, id="redirect"),
        pytest.param(200, {"Content-Length": MAX_MESSAGE_BYTES + 1}, httpx.DecodingError, id="too long"),
        pytest.param(200, {}, httpx.DecodingError, id="no length"),
        pytest.param(200, {"Content-Length": 0, "Content-Encoding": "gzip"}, httpx.DecodingError, id="compressed"),
    ],
)
def test_a_plant_follows_no_redirect_and_reads_no_answer_that_could_be_huge(tmp_path, status, headers, error):
    with mock_coordinator(tmp_path, status, headers) as (address, paths), pytest.raises(error):
        connect_as_a_plant(address, tmp_path)
    assert paths == ["/v1/fleet/activate-node"]


@pytest.mark.slow
def test_a_plant_sends_nothing_to_a_coordinator_of_another_authority(tmp_path):
    (plant_folder := tmp_path / "plant").mkdir()
    keys.create_authority(plant_folder)
    with (
        mock_coordinator(tmp_path, 200, {"Content-Length": 0}) as (address, paths),
        pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"),
    ):
        connect_as_a_plant(address, plant_folder)
    assert paths == []
