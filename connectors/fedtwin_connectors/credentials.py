"""The keys with which `plant.toml` says how to log in to a server. It names a password, and never holds one."""

import os
from pathlib import Path
from typing import Self

from pydantic import model_validator

from fedtwin_twins.errors import InputError
from fedtwin_twins.plant import Section


class Password(Section):
    password_env: str | None = None
    password_file: str | None = None

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.password_env and self.password_file:
            raise ValueError("give either `password_env` or `password_file`")
        return self

    def password(self, table: str, folder: Path) -> str | None:
        """A message leaves out what the key says, since people paste the password itself there."""
        if self.password_file:
            try:
                return (folder / self.password_file).read_text("utf-8-sig").rstrip("\r\n")
            except (OSError, ValueError) as error:
                cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
                raise InputError(f"{table}: the file that `password_file` names cannot be read: {cause}") from None
        if self.password_env and self.password_env not in os.environ:
            raise InputError(f"{table}: the environment variable that `password_env` names is not set")
        return os.environ[self.password_env] if self.password_env else None
