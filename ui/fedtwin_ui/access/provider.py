"""Single sign-on: OpenID Connect's code flow, with PKCE.

The flow's state, nonce and verifier all follow from one random cookie. So it can end in another process than it began
in, and a stranger who begins a million stores nothing.
"""

import ssl
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from hmac import compare_digest
from typing import Any, Final

from authlib.integrations.starlette_client import OAuth

from fedtwin.access.accounts import group_grants
from fedtwin.access.secrets import digest
from fedtwin.access_settings import OidcSettings
from fedtwin.plant import Plant
from fedtwin_connectors.names import tidy
from fedtwin_twins.errors import InputError

_NAME_CLAIMS: Final = ("preferred_username", "email", "name", "sub")
_LONGEST_NAME: Final = 54  # An author's name has at most 60 characters, with the number that tells namesakes apart.
_PATIENCE_S: Final = 10


@dataclass(frozen=True)
class Person:
    subject: str
    name: str
    groups: list[str]


class Provider:
    def __init__(self, plant: Plant, settings: OidcSettings) -> None:
        """Mistakes in the settings show now. The provider is first asked when somebody signs in."""
        group_grants(plant.config, settings.roles)
        try:
            trust = ssl.create_default_context(cafile=plant.directory / settings.ca_file if settings.ca_file else None)
        except OSError as error:
            raise InputError(f"access.oidc: `ca_file` cannot be read as PEM certificates: {error.strerror}") from None
        scope = " ".join(dict.fromkeys(["openid", *settings.scopes]))
        self._settings = settings
        self._client: Any = OAuth().register(
            "provider",
            client_id=settings.client_id,
            client_secret=settings.client_secret(plant.directory),
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": scope, "code_challenge_method": "S256", "verify": trust, "timeout": _PATIENCE_S},
        )

    async def begin(self, seed: str, back: str, anew: bool) -> str:
        """Where to send the browser. With `anew`, the provider is to ask who is there even if it thinks it knows."""
        await self._issuer()
        derived = {name: _derived(seed, name) for name in ("state", "nonce", "code_verifier")}
        asked = await self._client.create_authorization_url(back, **derived, **{"prompt": "login"} if anew else {})
        return str(asked["url"])

    def began(self, seed: str, answer: Mapping[str, str]) -> bool:
        return bool(seed) and compare_digest(answer.get("state", "").encode(), _derived(seed, "state").encode())

    async def finish(self, seed: str, back: str, code: str) -> Person:
        expected = {"iss": await self._issuer(), "aud": self._settings.client_id}
        token = await self._client.fetch_access_token(back, code=code, code_verifier=_derived(seed, "code_verifier"))
        options = {claim: {"essential": True, "values": [value]} for claim, value in expected.items()}
        if not (claims := await self._client.parse_id_token(token, _derived(seed, "nonce"), options)):
            raise InputError("it sent no ID token")
        if self._groups(claims) is None and "userinfo_endpoint" in self._client.server_metadata:
            claims = await self._client.userinfo(token=token | {"userinfo": claims}) | claims
        plain = (unicodedata.normalize("NFKC", str(claims.get(each) or "")).replace(":", " ") for each in _NAME_CLAIMS)
        names = (tidy(each)[:_LONGEST_NAME].strip() for each in plain)
        name = next((each for each in names if each and each.isprintable()), "unnamed")
        return Person(f"{expected['iss']} {claims['sub']}", name, self._groups(claims) or [])

    async def _issuer(self) -> str:
        stated = str((await self._client.load_server_metadata()).get("issuer"))
        if stated.rstrip("/") != self._settings.issuer.rstrip("/"):
            raise InputError(f"it calls itself {stated}, which is not the `issuer` in plant.toml")
        return stated

    def _groups(self, claims: Mapping[str, Any]) -> list[str] | None:
        """A claim's name may hold dots, or they may lead into it, as in realm_access.roles."""
        key = self._settings.groups_claim
        found: Any = claims
        for part in [key] if key in claims else key.split("."):
            found = found.get(part) if isinstance(found, Mapping) else None
        return None if found is None else [str(each) for each in (found if isinstance(found, list) else [found])]


def _derived(seed: str, name: str) -> str:
    return digest(f"{name} {seed}")
