"""The coordinator's page: plants, rounds, weights and rejections. It only reads, and needs no Dash."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any, Final

from jinja2 import Environment, PackageLoader

from fedtwin.sharing.coordinating import Coordinator
from fedtwin_twins.errors import InputError
from fedtwin_ui import look, rounds

_POLICY: Final = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
_RUNS: Final = 10


def render(coordinator: Coordinator) -> str:
    template = Environment(loader=PackageLoader("fedtwin_ui", "."), autoescape=True).get_template("coordinator.html")
    return template.render(status=coordinator.status(_RUNS), rounds=rounds, look=look)


@contextmanager
def showing(coordinator: Coordinator, port: int) -> Iterator[str]:
    """Serve it on loopback, and give its address."""
    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), partial(_Handler, coordinator))
    except OSError as error:
        raise InputError(f"port {port} cannot be used: {error.strerror}. Choose another with --page-port") from None
    with server:
        Thread(target=server.serve_forever, name="page", daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def __init__(self, coordinator: Coordinator, *arguments: Any) -> None:
        self._coordinator = coordinator
        super().__init__(*arguments)

    def do_GET(self) -> None:
        # Or another site could read the page, by pointing its own name at this machine.
        if self.headers.get("host", "").partition(":")[0] not in ("127.0.0.1", "localhost"):
            return self.send_error(403)
        if self.path != "/":
            return self.send_error(404)
        try:
            body = render(self._coordinator).encode()
        except InputError as error:
            return self.send_error(500, explain=str(error))
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Security-Policy", _POLICY)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: Any) -> None:
        """The page reloads itself, which is no news."""
