"""The `[access]` table of `plant.toml`."""

import ipaddress
import re
from pathlib import Path
from typing import Final, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from fedtwin_connectors.credentials import Password
from fedtwin_twins.errors import InputError
from fedtwin_twins.plant import Section

_ORIGIN: Final = re.compile(r"(https?)://([a-z0-9._-]+|\[[0-9a-f:]+\])(:\d{1,5})?/?")
_USUAL_PORTS: Final = {"http": ":80", "https": ":443"}


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class OidcSettings(Section):
    issuer: str
    client_id: str = Field(min_length=1)
    client_secret_env: str | None = None
    client_secret_file: str | None = None
    ca_file: str | None = None
    scopes: tuple[str, ...] = ("profile", "email")  # beside "openid"
    groups_claim: str = "groups"
    roles: dict[str, list[str]] = Field(default_factory=dict)  # by group, such as ["viewer", "operator:LF1"]

    @field_validator("issuer")
    @classmethod
    def _encrypted(cls, text: str) -> str:
        parts = urlsplit(text)
        if not parts.hostname or parts.scheme not in ("https", *["http"] * is_loopback(parts.hostname)):
            raise ValueError("must be the provider's https address, such as https://login.example/realms/plant")
        return text.removesuffix("/.well-known/openid-configuration")

    @model_validator(mode="after")
    def _one_secret(self) -> Self:
        if bool(self.client_secret_env) == bool(self.client_secret_file):
            raise ValueError("give either `client_secret_env` or `client_secret_file`")
        return self

    def client_secret(self, folder: Path) -> str | None:
        named = Password(password_env=self.client_secret_env, password_file=self.client_secret_file)
        try:
            return named.password("access.oidc", folder)
        except InputError as error:
            raise InputError(str(error).replace("`password_", "`client_secret_")) from None


class AccessSettings(Section):
    url: str | None = None
    oidc: OidcSettings | None = None

    @field_validator("url")
    @classmethod
    def _origin(cls, text: str) -> str:
        """As a browser writes it in the Origin header."""
        if not (found := _ORIGIN.fullmatch(text.strip().lower())):
            raise ValueError("must look like https://twins.north.example, with no path")
        scheme, host, port = found.groups("")
        return f"{scheme}://{host}{port.removesuffix(_USUAL_PORTS[scheme])}"
