"""Tells the server's own requests from those of other web sites, and reads and sets its cookies.

Both depend on the address under which people open the server: `url` under `[access]` in `plant.toml`, or else
localhost.
"""

import re
from dataclasses import dataclass
from typing import Final

from starlette.requests import HTTPConnection
from starlette.responses import Response

from fedtwin.access.account_secrets import SecretPurpose
from fedtwin.access.sessions import HeldSecrets
from fedtwin.access_settings import is_loopback

_HOST_AND_PORT: Final = re.compile(r"([a-z0-9._-]+|\[[0-9a-f:]+\])(?::(\d{1,5}))?")
_LONG_LIFETIME_S: Final = 400 * 86_400  # the longest that browsers keep a cookie
# A cookie whose lifetime is None ends when the browser closes.
_COOKIE_LIFETIME_S: Final = {
    SecretPurpose.SESSION: None,
    SecretPurpose.DISPLAY: _LONG_LIFETIME_S,
    SecretPurpose.BROWSER: _LONG_LIFETIME_S,
}


@dataclass(frozen=True)
class RequestSite:
    """One request, together with the address at which the server is meant to be opened."""

    url: str | None  # `access.url` of plant.toml, if it is set
    request: HTTPConnection

    @property
    def address(self) -> str:
        """Return the server's base URL: the configured one, or else the one that the request used."""
        return self.url or f"http://{self._host}"

    @property
    def secure(self) -> bool:
        """Return whether the server is opened over https."""
        return self.address.startswith("https:")

    @property
    def is_own_host(self) -> bool:
        """Return whether the request names localhost or the configured host.

        Without this check, another site could point its own host name at this server and read its pages.
        """
        if not (requested := _HOST_AND_PORT.fullmatch(self._host)):
            return False
        configured = _HOST_AND_PORT.fullmatch(self.url.partition("://")[2]) if self.url else None
        return is_loopback(requested[1].strip("[]")) or bool(configured and configured[1] == requested[1])

    @property
    def is_own_origin(self) -> bool:
        """Return whether the request comes from the server's own pages or a program, or follows a link.

        Another site may link to a page, and nothing more. A link is accepted whatever its origin, because Safari names
        one after the form of an identity provider.
        """
        headers, host_name = self.request.headers, self._host.rpartition(":")[0] or self._host
        own_origins = [None, self.url]
        if not self.url or is_loopback(host_name.strip("[]")):
            own_origins.append(f"http://{self._host}")
        # Without https, browsers send no Sec-Fetch headers.
        mode = headers.get("sec-fetch-mode", "navigate" if "text/html" in headers.get("accept", "") else "")
        is_navigation = self.request.scope.get("method") == "GET" and mode == "navigate"
        foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        return is_navigation or (headers.get("origin") in own_origins and not foreign)

    @property
    def cookie_secrets(self) -> HeldSecrets:
        """Return the secrets in the request's cookies, by their purpose."""
        return {purpose: secret for purpose in _COOKIE_LIFETIME_S if (secret := self.cookie(purpose))}

    def cookie(self, name: str) -> str:
        """Return the value of one of the server's cookies, or an empty text."""
        return self.request.cookies.get(self._cookie_name(name), "")

    def set_cookie(self, response: Response, name: str, value: str, lifetime_s: int | None) -> None:
        """Set a cookie that scripts cannot read. A lifetime of 0 deletes it."""
        response.set_cookie(
            self._cookie_name(name), value, lifetime_s, secure=self.secure, httponly=True, samesite="lax"
        )

    def set_secret_cookies(self, response: Response, secrets: HeldSecrets) -> Response:
        """Put each secret into its cookie, and return the response. An empty secret deletes the cookie."""
        for purpose, secret in secrets.items():
            self.set_cookie(response, purpose, secret, _COOKIE_LIFETIME_S[purpose] if secret else 0)
        return response

    @property
    def _host(self) -> str:
        return self.request.headers.get("host", "").lower()

    def _cookie_name(self, name: str) -> str:
        """Return a cookie's full name.

        The prefix `__Host-` keeps a neighbouring host from setting it. Browsers share cookies between ports, so the
        port in the name keeps two servers on one host apart.
        """
        port = re.search(r":(\d+)$", self.address)
        return f"{'__Host-' * self.secure}fedtwin-{name}{f'-{port[1]}' if port else ''}"
