"""The routes on which people sign in and out, and change their password."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from secrets import token_urlsafe
from typing import Annotated, Any, Final, TypeVar
from urllib.parse import parse_qsl, quote, unquote

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse
from sqlalchemy.exc import SQLAlchemyError

from fedtwin.access import sessions
from fedtwin.access.acting import actor
from fedtwin.access.passwords import TooManyError, note_failed_sign_on
from fedtwin.access.secrets import Purpose
from fedtwin.access.sessions import Invitation, Secrets
from fedtwin.plant import Plant
from fedtwin.store.database import first_line
from fedtwin_twins.errors import InputError
from fedtwin_ui.access.needs import public, signed_in
from fedtwin_ui.access.sheets import sheet
from fedtwin_ui.access.site import Site

_T = TypeVar("_T")
_Next = Annotated[str, Query(alias="next")]

_FLOW, _FLOW_S = "flow", 600
_LEFT, _LEFT_S = "left", 86_400  # marks a browser on which somebody has signed out
_STRAY: Final = "this sign-in took too long, or began in another browser"
_LONGEST_CAUSE: Final = 400
_log: Final = logging.getLogger(__name__)


def router(plant: Plant) -> APIRouter:
    routes, settings = APIRouter(include_in_schema=False), plant.config.access
    hashing = CapacityLimiter(2)  # Each hash takes 64 MB, and the screens need the other threads.

    async def run(work: Callable[..., _T], *arguments: Any) -> _T:
        try:
            return await to_thread.run_sync(work, plant, *arguments, limiter=hashing)
        except SQLAlchemyError as error:
            _log.warning("Nobody can sign in or out: %s", first_line(error))
            raise InputError("the database fails: try again later") from None

    def login_sheet(status: int = 200, refusal: str = "", wanted: str = "/", name: str = "") -> Response:
        return sheet("login", status, refusal, next=wanted, name=name, provider=settings.oidc, plant=plant.config.name)

    def enter(site: Site, secrets: Secrets, wanted: str = "/") -> Response:
        own = re.fullmatch(r"/(?![/\\])[^\x00-\x1f]*", wanted)  # Browsers read //host and /\host as another site.
        return site.hand_over(RedirectResponse(wanted if own else "/", 303), secrets)

    @routes.get("/login")
    @public
    async def login_page(wanted: _Next = "/") -> Response:
        return login_sheet(wanted=wanted)

    @routes.post("/login")
    @public
    async def login(request: Request) -> Response:
        site, form = Site(settings.url, request), await _form(request)
        name, wanted = form.get("name", ""), form.get("next", "/")
        try:
            return enter(site, await run(sessions.by_password, name, form.get("password", ""), site.held), wanted)
        except InputError as error:
            return login_sheet(_status(error), str(error), wanted, name)

    @routes.post("/logout")
    @public
    async def logout(request: Request) -> Response:
        site = Site(settings.url, request)
        with suppress(InputError):  # While the database fails, the browser at least forgets the session.
            await run(sessions.sign_out, site.cookie(Purpose.SESSION))
        response = enter(site, {Purpose.SESSION: ""})
        site.set_cookie(response, _LEFT, "1", _LEFT_S)
        return response

    @routes.get("/link")
    @public
    async def link_page() -> Response:
        return sheet("link")

    @routes.post("/link")
    @public
    async def link(request: Request) -> Response:
        site, form = Site(settings.url, request), await _form(request)
        key, invited = form.get("key", ""), None
        try:
            found = await run(sessions.by_link, key, None, site.held)
            if isinstance(found, Invitation) and "password" in form:
                invited = found
                found = await run(sessions.by_link, key, _new_password(form), site.held)
        except InputError as error:
            if invited:
                return sheet("invitation", 400, str(error), key=key, invited=invited)
            return sheet("refusal", 400, str(error), who=actor())
        return sheet("invitation", key=key, invited=found) if isinstance(found, Invitation) else enter(site, found)

    @routes.get("/account")
    @signed_in
    async def account_page() -> Response:
        return sheet("account", who=actor())

    @routes.post("/account")
    @signed_in
    async def change_password(request: Request) -> Response:
        form = await _form(request)
        try:
            secrets = await run(sessions.change_password, form.get("old", ""), _new_password(form))
        except InputError as error:
            return sheet("account", _status(error), str(error), who=actor())
        done = sheet("account", who=actor(), done="The password is changed, and your other sessions have ended")
        return Site(settings.url, request).hand_over(done, secrets)

    if not settings.oidc:
        return routes
    from fedtwin_ui.access.provider import Provider  # Authlib takes a while to load.

    provider = Provider(plant, settings.oidc)

    async def failed(cause: str, wanted: str, status: int = 400, told: str = "") -> Response:
        """The cause is not shown: it may tell of the network, or hold a stranger's words."""
        _log.warning("Single sign-on failed: %s", cause := cause[:_LONGEST_CAUSE])
        with suppress(InputError):
            await run(note_failed_sign_on, cause)
        return login_sheet(status, told or "single sign-on failed; an administrator finds why in the audit log", wanted)

    async def broken(error: Exception, wanted: str) -> Response:
        return await failed(f"{type(error).__name__}: {first_line(error)}", wanted, 502)

    @routes.get("/login/sso")
    @public
    async def to_provider(request: Request, wanted: _Next = "/") -> Response:
        site, seed = Site(settings.url, request), token_urlsafe(32)
        # On a shared computer, the next person must not be taken for the one before, whom the provider still knows.
        shared = any(site.cookie(name) for name in (_LEFT, Purpose.SESSION, Purpose.DISPLAY))
        try:
            url = await provider.begin(seed, f"{site.address}/login/callback", anew=shared)
        except Exception as error:  # The provider's answers can be wrong in any way.
            return await broken(error, wanted)
        site.set_cookie(response := RedirectResponse(url, 303), _FLOW, f"{seed}.{quote(wanted[:500], '')}", _FLOW_S)
        return response

    @routes.get("/login/callback")
    @public
    async def from_provider(request: Request) -> Response:
        site, answer = Site(settings.url, request), request.query_params
        seed, _, wanted = unquote(site.cookie(_FLOW)).partition(".")
        if not provider.began(seed, answer):
            return await failed(_STRAY, wanted, told=f"{_STRAY}: try again")
        if "code" not in answer:
            said = [answer.get(name, "") for name in ("error", "error_description")]
            return await failed(f"the browser came back with {said}", wanted, told="the provider did not sign you in")
        try:
            person = await provider.finish(seed, f"{site.address}/login/callback", answer["code"])
        except Exception as error:
            return await broken(error, wanted)
        try:
            secrets = await run(sessions.by_provider, person.subject, person.name, person.groups, site.held)
        except InputError as error:
            return login_sheet(503, str(error), wanted)
        response = enter(site, secrets, wanted)
        for name in (_FLOW, _LEFT):
            site.set_cookie(response, name, "", 0)
        return response

    return routes


async def _form(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await request.body()).decode(errors="replace"), keep_blank_values=True))


def _new_password(form: dict[str, str]) -> str:
    if form.get("password") != form.get("again"):
        raise InputError("the two new passwords differ")
    return form.get("password", "")


def _status(error: InputError) -> int:
    return 429 if isinstance(error, TooManyError) else 400
