"""The web application: Dash on FastAPI, for this machine's browsers only."""

from collections.abc import Sequence
from typing import Any, Final
from urllib.parse import urlsplit

from dash import Dash
from fastapi import FastAPI
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fedtwin.live import LivePlant
from fedtwin.serving import is_loopback
from ui.pages import screen

# The browser loads nothing from elsewhere, and no other site can frame the page to steer a click.
_POLICY: Final = "default-src 'self' 'unsafe-inline' data: blob:; frame-ancestors 'none'"


def application(plants: Sequence[LivePlant]) -> ASGIApp:
    api: Any = FastAPI(openapi_url=None)  # Its documentation pages load from a CDN.
    pages = Dash(screen.__name__, server=api, title="fedtwin", update_title=None, enable_mcp=False)
    pages.enable_dev_tools(debug=False, dev_tools_disable_version_check=True)
    screen.add_page(pages, plants)
    return _local_only(api)


def _local_only(app: ASGIApp) -> ASGIApp:
    """There is no login, so another site must not reach the server through the operator's browser.

    This wraps the whole application, since HTTP middleware does not see websockets.
    """

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Content-Security-Policy"] = _POLICY
            await send(message)

        if scope["type"] == "lifespan" or _is_local(Headers(scope=scope)):
            await app(scope, receive, send_with_policy)
        else:
            await PlainTextResponse("fedtwin answers only its own pages, on localhost.", 403)(scope, receive, send)

    return guarded


def _is_local(headers: Headers) -> bool:
    host = headers.get("host", "")
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return False
    return is_loopback(name) and headers.get("origin") in (None, f"http://{host}")
