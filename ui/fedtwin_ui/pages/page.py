"""What a page is, and what all of them have around them: the links, the clock, the alarms and who is signed in."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Final

from dash import ClientsideFunction, Dash, Input, dcc, html
from dash.exceptions import DependencyException
from fastapi import Depends, FastAPI, HTTPException, Response
from starlette.requests import HTTPConnection

from fedtwin.access.accounts import Kind
from fedtwin.access.acting import act_as, actor
from fedtwin.live.live_plant import LivePlant
from fedtwin_ui import look
from fedtwin_ui.access.needs import Need, need_of, public

Plants = Mapping[str, LivePlant]  # by name

KEPT: Final[dict[str, Any]] = {"persistence": True, "persistence_type": "session"}
_OFFLINE: Final = "The server does not answer. What you see is out of date."
# Dash's other routes, such as its websocket, stay closed.
_OWN_ROUTES: Final = ("/", "/_dash-layout", "/_dash-dependencies", "/_dash-update-component")
_FILES: Final = ("/assets", "/_dash-component-suites/{package_name}/{fingerprinted_path:path}", "/_favicon.ico")


@dataclass(frozen=True)
class Page:
    """Each page is a Dash application of its own, so its ids need be unique only within it.

    Its callbacks may take two inputs: `plant.value`, the chosen plant's name, and `pulse.data`, which changes about
    once a second while the server answers and no callback is running. Each states one of `fedtwin_ui.access.needs`.
    """

    path: str
    title: str
    build: Callable[[Dash, Plants], Any]  # adds the callbacks, and returns the layout or a function that makes it
    need: Need
    order: int = 50  # of the links; from 50 on, they are under More
    wanted: Callable[[Plants], bool] = lambda _: True  # whether the actor gets a link to it
    watched: tuple[str, ...] = ("plant",)  # the ids whose values say what is shown; without "plant", all plants are
    draw: Callable[[Plants], dict[str, Any]] = lambda _: {}  # properties by id, drawn each second for all browsers

    @property
    def url(self) -> str:
        return f"/{self.path}/" if self.path else "/"


def standing_mark() -> str:
    """Changes with the actor and their roles. A page that was laid out for another loads itself again."""
    return str(zlib.crc32(repr((actor().name, actor().grants)).encode()))


def dash_app(page: Page, pages: Sequence[Page], plants: Plants) -> Dash:
    async def admit(request: HTTPConnection) -> None:
        if request.scope.get("method") != "GET":
            _admit_callback(app, request)

    server: Any = FastAPI(openapi_url=None, dependencies=[Depends(admit)])
    server.add_exception_handler(DependencyException, lambda *_: Response(status_code=404))  # a script that it lacks
    options: dict[str, Any] = {"requests_pathname_prefix": page.url, "routes_pathname_prefix": "/"}
    options["suppress_callback_exceptions"] = True  # Or Dash sends everybody the layout of one who may see everything.
    app = Dash(__name__, server=server, title=f"{page.title} · fedtwin", update_title=None, enable_mcp=False, **options)
    app.enable_dev_tools(debug=False, dev_tools_disable_version_check=True)
    app.index_string = app.index_string.replace("{%css%}", "{%css%}" + look.script())
    main = page.build(app, plants)
    app.layout = lambda: _layout(page, pages, plants, main() if callable(main) else main)
    inputs = [Input(name, "value") for name in page.watched] or [Input("pages", "id")]
    app.clientside_callback(ClientsideFunction("page", "watch"), *inputs)
    for route in server.routes:
        if route.path in (*_OWN_ROUTES, *_FILES):
            (public if route.path in _FILES else page.need)(route)
    return app


def _admit_callback(app: Dash, request: HTTPConnection) -> None:
    """Goes by the very object that Dash is about to act on. It would unpack a compressed body anew."""
    body = getattr(request.state, "json_body", None)
    plain = isinstance(body, dict) and "content-encoding" not in request.headers
    if not (need := body and plain and need_of(app.callback_map.get(str(body.get("output")), {}).get("callback"))):
        raise HTTPException(403, "no callback of this name states a permission")
    if lack := need.lack(actor()):
        raise HTTPException(need.status(actor()), lack)
    act_as(actor().using(need.right) if need.right else actor())


def _layout(page: Page, pages: Sequence[Page], plants: Plants, main: Any) -> html.Div:
    usually = replace(actor(), remembered=False)  # The page outlasts the database's fault.
    offered = [each for each in pages if not each.need.lack(usually) and each.wanted(plants)]
    links = [html.A(each.title, href=each.url, className="here" * (each is page)) for each in offered]
    daily = sum(each.order < Page.order for each in offered)
    summary = html.Summary("More") if page.order < Page.order else html.Summary(page.title, className="here")
    more = html.Details([summary, html.Div([*links[daily:], html.Button("Theme", id="theme")])], id="more")
    choice = dcc.RadioItems(list(plants), next(iter(plants)), id="plant", className="tabs", **KEPT)
    if actor().kind in (Kind.PERSON, Kind.SSO):
        leave: Any = html.Form(html.Button("Sign out", id="sign-out"), action="/logout", method="post")
    else:
        leave = html.A("Sign in", href="/login")
    top = [
        html.Nav([*links[:daily], more], id="pages"),
        html.Div(id="labels"),
        html.Div(id="clock"),
        html.Div([html.A(actor().name, href="/account", id="who", title="Your account"), leave], id="account"),
    ]
    parts = [
        html.Header(top),
        html.Div([html.Span(id="refusal"), " ", html.A(id="way-on", href="/")], id="shut", className="banner"),
        html.Div([html.Span(id="time-left"), " ", html.A("Sign in again", id="renew")], id="ending", hidden=True),
        html.Div(_OFFLINE, id="offline", className="banner", role="alert"),
        html.Div(id="alarm", className="banner", role="alert"),
        html.Div(choice, hidden=len(plants) == 1 or "plant" not in page.watched),
        html.Main(main),
        html.Data(id="standing-mark", value=standing_mark(), hidden=True),
        dcc.Store(id="pulse"),
    ]
    return html.Div(parts, id="page")
