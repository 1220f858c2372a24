"""The address under which the server is opened: which requests are its own, and its cookies."""

import re
from dataclasses import dataclass
from typing import Final

from starlette.requests import HTTPConnection
from starlette.responses import Response

from fedtwin.access.secrets import Purpose
from fedtwin.access.sessions import Secrets
from fedtwin.access_settings import is_loopback

_HOST: Final = re.compile(r"([a-z0-9._-]+|\[[0-9a-f:]+\])(?::(\d{1,5}))?")
_KEPT_S: Final = 400 * 86_400
_LASTS_S: Final = {Purpose.SESSION: None, Purpose.DISPLAY: _KEPT_S, Purpose.BROWSER: _KEPT_S}  # None: until it closes


@dataclass(frozen=True)
class Site:
    url: str | None  # access.url
    request: HTTPConnection

    @property
    def address(self) -> str:
        return self.url or f"http://{self._host}"

    @property
    def secure(self) -> bool:
        return self.address.startswith("https:")

    @property
    def is_own_host(self) -> bool:
        """Or another site could point its own name at this server."""
        if not (found := _HOST.fullmatch(self._host)):
            return False
        own = _HOST.fullmatch(self.url.partition("://")[2]) if self.url else None
        return is_loopback(found[1].strip("[]")) or bool(own and own[1] == found[1])

    @property
    def is_own_origin(self) -> bool:
        """Another site may link to a page, and no more. Safari names an origin even then, after a provider's form."""
        headers, name = self.request.headers, self._host.rpartition(":")[0] or self._host
        own = [None, self.url, *[f"http://{self._host}"] * (not self.url or is_loopback(name.strip("[]")))]
        # Without https, browsers send no Sec-Fetch headers.
        mode = headers.get("sec-fetch-mode", "navigate" if "text/html" in headers.get("accept", "") else "")
        linked = self.request.scope.get("method") == "GET" and mode == "navigate"
        foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        return linked or (headers.get("origin") in own and not foreign)

    @property
    def held(self) -> Secrets:
        return {purpose: secret for purpose in _LASTS_S if (secret := self.cookie(purpose))}

    def cookie(self, name: str) -> str:
        return self.request.cookies.get(self._named(name), "")

    def set_cookie(self, response: Response, name: str, value: str, lasts_s: int | None) -> None:
        response.set_cookie(self._named(name), value, lasts_s, secure=self.secure, httponly=True, samesite="lax")

    def hand_over(self, response: Response, secrets: Secrets) -> Response:
        for purpose, secret in secrets.items():
            self.set_cookie(response, purpose, secret, _LASTS_S[purpose] if secret else 0)
        return response

    @property
    def _host(self) -> str:
        return self.request.headers.get("host", "").lower()

    def _named(self, name: str) -> str:
        """The prefix keeps a neighbouring host from setting it. Cookies know no ports, so the name tells them apart."""
        port = re.search(r":(\d+)$", self.address)
        return f"{'__Host-' * self.secure}fedtwin-{name}{f'-{port[1]}' if port else ''}"
