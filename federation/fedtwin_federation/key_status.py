"""Tell a plant why the SuperLink refuses its key.

Flower gives the same error for a key that it does not know, one that was revoked and one that is connected already. So
the coordinator answers `GET /v1/key/HASH` with a status code and no content. Only someone who has the public key knows
its hash.
"""

import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from typing import Any, Final, Literal

import httpx

from fedtwin_federation.announcements import plant_id

KeyStatus = Literal["enrolled", "revoked", "unknown"]

_CODES: Final[dict[KeyStatus, HTTPStatus]] = {
    "enrolled": HTTPStatus.NO_CONTENT,
    "revoked": HTTPStatus.GONE,
    "unknown": HTTPStatus.NOT_FOUND,
}


@contextmanager
def serving_key_status(status_of: Callable[[str], KeyStatus]) -> Iterator[int]:
    """Answer on loopback for the length of a `with` block, and yield the port. `status_of` takes a key's hash."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(_CODES[status_of(self.path.removeprefix("/"))])
            self.end_headers()

        def log_message(self, format: str, *arguments: Any) -> None:
            """Log nothing, as nginx does."""

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, name="key status", daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def ask_key_status(address: str, trusted: ssl.SSLContext, public_key: bytes) -> KeyStatus | None:
    """Return what the coordinator at this address says of a key, or None if it does not say."""
    try:
        with httpx.stream("GET", f"https://{address}/v1/key/{plant_id(public_key)}", verify=trusted) as response:
            return next((status for status, code in _CODES.items() if code == response.status_code), None)
    except httpx.HTTPError:
        return None
