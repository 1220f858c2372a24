"""The status page of a federation's coordinator, which `fedtwin coordinator serve` shows.

The page lists the enrolled plants and the newest runs, with each plant's weight in each round and the reasons why a
plant was left out. It changes nothing and has no sign-in, so it is served only to this machine. It is plain HTML from
`coordinator_page.html`, so that a coordinator does not have to load Dash.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any, Final

from jinja2 import Environment, PackageLoader

from fedtwin.sharing.coordinator import Coordinator
from fedtwin_twins.errors import InputError
from fedtwin_ui import federation_text, standalone_html

_CONTENT_SECURITY_POLICY: Final = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
_RUNS_SHOWN: Final = 10


def render_status_page(coordinator: Coordinator) -> str:
    """Return the page as HTML, with the coordinator's present status."""
    templates = Environment(loader=PackageLoader("fedtwin_ui", "."), autoescape=True)
    template = templates.get_template("coordinator_page.html")
    return template.render(
        status=coordinator.status(_RUNS_SHOWN), federation_text=federation_text, standalone_html=standalone_html
    )


@contextmanager
def serve_status_page(coordinator: Coordinator, port: int) -> Iterator[str]:
    """Serve the page to this machine for as long as the `with` block lasts, and yield its URL."""
    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), partial(_StatusPageHandler, coordinator))
    except OSError as error:
        raise InputError(f"port {port} cannot be used: {error.strerror}. Choose another with --page-port") from None
    with server:
        Thread(target=server.serve_forever, name="page", daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


class _StatusPageHandler(BaseHTTPRequestHandler):
    """The handler of one HTTP request to the status page."""

    def __init__(self, coordinator: Coordinator, *arguments: Any) -> None:
        self._coordinator = coordinator
        super().__init__(*arguments)

    def do_GET(self) -> None:
        """Send the page, or an error if the request names another host or path."""
        # Without this check, another site could read the page by pointing its own host name at this machine.
        if self.headers.get("host", "").partition(":")[0] not in ("127.0.0.1", "localhost"):
            return self.send_error(403)
        if self.path != "/":
            return self.send_error(404)
        try:
            body = render_status_page(self._coordinator).encode()
        except InputError as error:
            return self.send_error(500, explain=str(error))
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Security-Policy", _CONTENT_SECURITY_POLICY)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: Any) -> None:
        """Log nothing, since the page reloads itself every few seconds and would flood the terminal."""
