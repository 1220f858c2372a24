"""The routes on which people sign in and out, and change their password.

There are three ways to sign in: with a password, with a one-time link from an administrator, and by single sign-on if
`plant.toml` sets it up. Each ends by giving the browser a cookie.
"""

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

_FLOW, _FLOW_S = "flow", 600  # keeps the seed and the next page during a single sign-on
_LEFT, _LEFT_S = "left", 86_400  # marks a browser on which somebody has signed out
_STRAY: Final = "this sign-in took too long, or began in another browser"
_LONGEST_CAUSE: Final = 400
_log: Final = logging.getLogger(__name__)


def router(plant: Plant) -> APIRouter:
    """Return the sign-in routes for this plant's accounts."""
    routes, settings = APIRouter(include_in_schema=False), plant.config.access
    hash_limiter = CapacityLimiter(2)  # Each hash takes 64 MB, and the screens need the other threads.

    async def in_thread(work: Callable[..., _T], *arguments: Any) -> _T:
        """Call `work(plant, *arguments)` on a thread, and turn a database fault into an `InputError`."""
        try:
            return await to_thread.run_sync(work, plant, *arguments, limiter=hash_limiter)
        except SQLAlchemyError as error:
            _log.warning("Nobody can sign in or out: %s", first_line(error))
            raise InputError("the database fails: try again later") from None

    def login_form(status: int = 200, refusal: str = "", next_path: str = "/", name: str = "") -> Response:
        return sheet(
            "login", status, refusal, next=next_path, name=name, provider=settings.oidc, plant=plant.config.name
        )

    def redirect_with_cookies(site: Site, secrets: Secrets, next_path: str = "/") -> Response:
        """Set the cookies, and send the browser on to `next_path` if that is a page of this server."""
        # Browsers read //host and /\host as another site.
        is_own_path = re.fullmatch(r"/(?![/\\])[^\x00-\x1f]*", next_path)
        return site.hand_over(RedirectResponse(next_path if is_own_path else "/", 303), secrets)

    @routes.get("/login")
    @public
    async def login_page(next_path: _Next = "/") -> Response:
        """Show the sign-in form."""
        return login_form(next_path=next_path)

    @routes.post("/login")
    @public
    async def login(request: Request) -> Response:
        """Sign in with a name and a password."""
        site, form = Site(settings.url, request), await _form(request)
        name, next_path = form.get("name", ""), form.get("next", "/")
        try:
            return redirect_with_cookies(
                site, await in_thread(sessions.by_password, name, form.get("password", ""), site.held), next_path
            )
        except InputError as error:
            return login_form(_status(error), str(error), next_path, name)

    @routes.post("/logout")
    @public
    async def logout(request: Request) -> Response:
        """End the session, and note in a cookie that somebody has signed out on this browser."""
        site = Site(settings.url, request)
        with suppress(InputError):  # While the database fails, the browser at least forgets the session.
            await in_thread(sessions.sign_out, site.cookie(Purpose.SESSION))
        response = redirect_with_cookies(site, {Purpose.SESSION: ""})
        site.set_cookie(response, _LEFT, "1", _LEFT_S)
        return response

    @routes.get("/link")
    @public
    async def link_page() -> Response:
        """Show the page of a one-time link. Its script posts the key, which follows the # in the URL."""
        return sheet("link")

    @routes.post("/link")
    @public
    async def link(request: Request) -> Response:
        """Use a one-time link. An invitation first shows a form, on which a person chooses their password."""
        site, form = Site(settings.url, request), await _form(request)
        key, invited = form.get("key", ""), None
        try:
            outcome = await in_thread(sessions.by_link, key, None, site.held)
            if isinstance(outcome, Invitation) and "password" in form:
                invited = outcome
                outcome = await in_thread(sessions.by_link, key, _new_password(form), site.held)
        except InputError as error:
            if invited:
                return sheet("invitation", 400, str(error), key=key, invited=invited)
            return sheet("refusal", 400, str(error), who=actor())
        return (
            sheet("invitation", key=key, invited=outcome)
            if isinstance(outcome, Invitation)
            else redirect_with_cookies(site, outcome)
        )

    @routes.get("/account")
    @signed_in
    async def account_page() -> Response:
        """Show the caller's roles, and the form for a new password."""
        return sheet("account", who=actor())

    @routes.post("/account")
    @signed_in
    async def change_password(request: Request) -> Response:
        """Change the caller's password, which ends their other sessions."""
        form = await _form(request)
        try:
            secrets = await in_thread(sessions.change_password, form.get("old", ""), _new_password(form))
        except InputError as error:
            return sheet("account", _status(error), str(error), who=actor())
        done = sheet("account", who=actor(), done="The password is changed, and your other sessions have ended")
        return Site(settings.url, request).hand_over(done, secrets)

    if not settings.oidc:
        return routes
    from fedtwin_ui.access.provider import Provider  # Authlib takes a while to load.

    provider = Provider(plant, settings.oidc)

    async def sso_failed(cause: str, next_path: str, status: int = 400, message: str = "") -> Response:
        """Log why single sign-on failed, and show the sign-in form again.

        The cause is not shown, because it may reveal the network or hold a stranger's words.
        """
        _log.warning("Single sign-on failed: %s", cause := cause[:_LONGEST_CAUSE])
        with suppress(InputError):
            await in_thread(note_failed_sign_on, cause)
        return login_form(
            status, message or "single sign-on failed; an administrator finds why in the audit log", next_path
        )

    async def provider_error(error: Exception, next_path: str) -> Response:
        return await sso_failed(f"{type(error).__name__}: {first_line(error)}", next_path, 502)

    @routes.get("/login/sso")
    @public
    async def to_provider(request: Request, next_path: _Next = "/") -> Response:
        """Begin single sign-on by sending the browser to the identity provider."""
        site, seed = Site(settings.url, request), token_urlsafe(32)
        # On a shared computer, the next person must not be taken for the one before, whom the provider still knows.
        shared = any(site.cookie(name) for name in (_LEFT, Purpose.SESSION, Purpose.DISPLAY))
        try:
            url = await provider.begin(seed, f"{site.address}/login/callback", force_login=shared)
        except Exception as error:  # The provider's answers can be wrong in any way.
            return await provider_error(error, next_path)
        site.set_cookie(response := RedirectResponse(url, 303), _FLOW, f"{seed}.{quote(next_path[:500], '')}", _FLOW_S)
        return response

    @routes.get("/login/callback")
    @public
    async def from_provider(request: Request) -> Response:
        """Finish single sign-on when the browser comes back from the identity provider."""
        site, answer = Site(settings.url, request), request.query_params
        seed, _, next_path = unquote(site.cookie(_FLOW)).partition(".")
        if not provider.began(seed, answer):
            return await sso_failed(_STRAY, next_path, message=f"{_STRAY}: try again")
        if "code" not in answer:
            provider_errors = [answer.get(name, "") for name in ("error", "error_description")]
            return await sso_failed(
                f"the browser came back with {provider_errors}", next_path, message="the provider did not sign you in"
            )
        try:
            person = await provider.finish(seed, f"{site.address}/login/callback", answer["code"])
        except Exception as error:
            return await provider_error(error, next_path)
        try:
            secrets = await in_thread(sessions.by_provider, person.subject, person.name, person.groups, site.held)
        except InputError as error:
            return login_form(503, str(error), next_path)
        response = redirect_with_cookies(site, secrets, next_path)
        for name in (_FLOW, _LEFT):
            site.set_cookie(response, name, "", 0)
        return response

    return routes


async def _form(request: Request) -> dict[str, str]:
    """Return the fields of a posted HTML form."""
    return dict(parse_qsl((await request.body()).decode(errors="replace"), keep_blank_values=True))


def _new_password(form: dict[str, str]) -> str:
    """Return the new password from a form, after checking that it was typed the same twice."""
    if form.get("password") != form.get("again"):
        raise InputError("the two new passwords differ")
    return form.get("password", "")


def _status(error: InputError) -> int:
    """Return 429 after too many attempts, and 400 for any other refused sign-in."""
    return 429 if isinstance(error, TooManyError) else 400
