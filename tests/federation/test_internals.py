"""Flower's internals are no promise of its makers. test_deployed.py runs every call of them that we make."""

import ast
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import version
from pathlib import Path

import httpx
import pytest

from fedtwin_federation import keys
from fedtwin_federation.internals import dialled

ROOT = Path(__file__).parents[2]


def test_flower_is_the_version_whose_internals_were_read():
    assert (version("flwr"), 'flwr==1.42.0"' in (ROOT / "pyproject.toml").read_text()) == ("1.42.0", True)


def test_one_file_alone_goes_past_flowers_public_modules():
    found = set()
    for package in ("connectors", "federation", "fedtwin", "twins", "ui"):
        for path in (path for path in (ROOT / package).rglob("*.py") if "flwr" in path.read_text()):
            for node in ast.walk(ast.parse(path.read_text())):
                names = (
                    [it.name for it in node.names] if isinstance(node, ast.Import) else [getattr(node, "module", "")]
                )
                modules = {name for name in names if name and name.startswith("flwr")}
                found |= {path.name} if modules - {"flwr.app", "flwr.clientapp", "flwr.serverapp"} else set()
    assert found == {"internals.py"}


@pytest.mark.parametrize(
    ("status", "headers"),
    [(307, {"Location": "/elsewhere", "Content-Length": 0}), (200, {"Content-Length": 2**40}), (200, {})],
)
def test_a_plant_follows_no_redirect_and_reads_no_endless_answer(tmp_path, status, headers):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(self.path)
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

    keys.make_authority(tmp_path)
    keys.certify_server(tmp_path, "localhost")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        line = f"127.0.0.1:{server.server_port}", keys.trusting(tmp_path / "ca.crt"), keys.private_key(tmp_path / "key")
        with pytest.raises((httpx.HTTPStatusError, httpx.DecodingError)), dialled(*line):
            pass
        server.shutdown()
    assert asked == ["/v1/fleet/activate-node"]
