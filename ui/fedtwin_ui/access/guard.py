"""What stands before every route. It wraps the whole application, since HTTP middleware does not see websockets."""

from collections.abc import Sequence
from dataclasses import replace
from time import monotonic
from typing import Final
from urllib.parse import urlencode

from fastapi import HTTPException
from sqlalchemy.exc import SQLAlchemyError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Match, Mount
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from fedtwin.access.accounts import Kind
from fedtwin.access.acting import Actor, acting
from fedtwin.access.secrets import Purpose, digest
from fedtwin.access.sessions import identify
from fedtwin.plant import Plant
from fedtwin_ui.access.needs import Need, need_of, public, signed_in
from fedtwin_ui.access.sheets import sheet
from fedtwin_ui.access.site import Site

_HEADERS: Final = {
    # The browser loads nothing from elsewhere, and no other site can frame the page to steer a click.
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' data: blob:; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
_MOST_REMEMBERED, _REMEMBERED_S = 1000, 120
_RETRY_S: Final = 5
_NO_ROUTE: Final = Need()


class Guard:
    def __init__(self, app: Starlette, home: Plant) -> None:
        """The accounts are those of `home`."""
        self._app, self._home = app, home
        self._known: dict[str, tuple[Actor, float]] = {}  # with the time of their last request

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        site = Site(self._home.config.access.url, HTTPConnection(scope))
        need = stated_need(self._app.routes, scope)
        who, answer = await self._admit(site, need)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if site.secure:
                    headers["Strict-Transport-Security"] = "max-age=31536000"
                if need != public:
                    headers["Cache-Control"] = "no-store"
                if who.kind == Kind.DISPLAY:  # Browsers end every cookie some day, unless it is set again.
                    again = site.hand_over(Response(), {Purpose.DISPLAY: site.cookie(Purpose.DISPLAY)})
                    headers.append("Set-Cookie", again.headers["set-cookie"])
            await send(message)

        with acting(who.using(need.right) if need and need.right else who):
            await (answer or self._app)(scope, _limited(receive, (need or public).most_bytes), send_with_headers)

    async def _admit(self, site: Site, need: Need | None) -> tuple[Actor, ASGIApp | None]:
        """Who asks, and the refusal if there is one."""
        request = site.request
        who = Actor(source=request.client.host if request.client else "")
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        borne = [(Purpose.TOKEN, token.strip())] if scheme.lower() == "bearer" else []
        scraped = borne and request.scope["path"] == "/metrics"  # Prometheus asks each pod by its own address.
        if not site.is_own_host and not scraped:
            return who, _plain(site, 403, "this server answers to localhost, and to `url` under [access] in plant.toml")
        if not site.is_own_origin:
            return who, _plain(site, 403, "this server answers only its own pages")
        if need == public:
            return who, None
        borne = borne or [(purpose, secret) for purpose, secret in site.held.items() if purpose != Purpose.BROWSER]
        try:
            who = replace(await self._identify(borne), source=who.source)
        except SQLAlchemyError:
            return who, _refusal(site, who, 503, "the database fails, so nobody can be recognised")
        if lack := (need or signed_in).lack(who):
            return who, _refusal(site, who, (need or signed_in).status(who), lack)
        if need is _NO_ROUTE:
            return who, _refusal(site, who, 404, "there is nothing at this address, for this method")
        return who, None if need else _refusal(site, who, 403, "this route states no permission, so nobody has it")

    async def _identify(self, borne: Sequence[tuple[Purpose, str]]) -> Actor:
        """Asks the database each time, so that a revocation holds at once in every process.

        While the database fails, those who were here just now may still read: the screens have to say what is wrong.
        """
        if not borne:
            return Actor()
        key = digest(repr(borne))
        try:
            who = await run_in_threadpool(identify, self._home, borne)
        except SQLAlchemyError:
            if key not in self._known or monotonic() - self._known[key][1] > _REMEMBERED_S:
                raise
            who = replace(self._known[key][0], remembered=True)
        self._known.pop(key, None)
        if who:
            self._known[key] = who, monotonic()
            if len(self._known) > _MOST_REMEMBERED:
                del self._known[next(iter(self._known))]
        return who or Actor()


def stated_need(routes: Sequence[BaseRoute], scope: Scope) -> Need | None:
    """Of the route that the router will choose."""
    for route in routes:
        match, found = route.matches(dict(scope))
        if match == Match.FULL:
            if isinstance(route, Mount) and route.routes:
                return stated_need(route.routes, {**scope, **found})
            return need_of(route) or need_of(getattr(route, "endpoint", None))
    return _NO_ROUTE


def _limited(receive: Receive, most_bytes: int) -> Receive:
    """Dash reads and parses any body that calls itself JSON, even that of a GET for a public file."""
    read_bytes = 0

    async def limited() -> Message:
        nonlocal read_bytes
        message = await receive()
        if (read_bytes := read_bytes + len(message.get("body", b""))) > most_bytes:
            raise HTTPException(413, f"send at most {most_bytes:,} bytes")
        return message

    return limited


def _plain(site: Site, status: int, why: str) -> ASGIApp:
    if site.request.scope["type"] == "websocket":
        return WebSocketClose(1008)
    return JSONResponse({"detail": why}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)


def _refusal(site: Site, who: Actor, status: int, why: str) -> ASGIApp:
    request = site.request
    if request.scope.get("method") != "GET" or "text/html" not in request.headers.get("accept", ""):
        return _plain(site, status, why)
    if status == 401:
        wanted = "?".join(filter(None, [request.scope["path"], request.scope["query_string"].decode("latin-1")]))
        return RedirectResponse("/login" + f"?{urlencode({'next': wanted})}" * (wanted != "/"), 303)
    page = sheet("refusal", status, why, who=who)
    if status == 503:  # Nobody stands by a display to load it again.
        page.headers["Refresh"] = str(_RETRY_S)
    return page
