"""The `[database]` table of `plant.toml`."""

from pathlib import Path

from pydantic import field_validator
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from fedtwin_connectors.credentials import Password


class DatabaseSettings(Password):
    url: str

    @field_validator("url")
    @classmethod
    def _postgresql(cls, text: str) -> str:
        try:
            url = make_url(text)
        except (ArgumentError, ValueError):
            url = None
        if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
            raise ValueError("must look like postgresql://user@host/database; for SQLite, leave [database] out")
        if url.password is not None or any("password" in key for key in url.query):
            raise ValueError("must not hold the password: name it with `password_env` or `password_file`")
        return text

    def address(self, folder: Path) -> URL:
        return make_url(self.url).set("postgresql+psycopg", password=self.password("database", folder))
