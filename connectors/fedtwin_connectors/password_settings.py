"""The keys with which `plant.toml` says where to find a server's password. It never holds the password itself."""

import os
from pathlib import Path
from typing import Self

from pydantic import model_validator

from fedtwin_twins.errors import InputError
from fedtwin_twins.unit_settings import Section


class PasswordSettings(Section):
    """Where a password is kept. At most one of the keys may be given.

    Attributes
    ----------
    password_env
        The name of the environment variable that holds the password.
    password_file
        The path of a text file that holds the password and nothing else.
    """

    password_env: str | None = None
    password_file: str | None = None

    @model_validator(mode="after")
    def _check_only_one_key(self) -> Self:
        if self.password_env and self.password_file:
            raise ValueError("give either `password_env` or `password_file`")
        return self

    def password(self, table: str, folder: Path) -> str | None:
        """Return the password from the file or the environment, or None if neither key is given.

        An error names `table`, but leaves out the key's value, since people paste the password itself there.
        """
        if self.password_file:
            try:
                return (folder / self.password_file).read_text("utf-8-sig").rstrip("\r\n")
            except (OSError, ValueError) as error:
                cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
                raise InputError(f"{table}: the file that `password_file` names cannot be read: {cause}") from None
        if self.password_env and self.password_env not in os.environ:
            raise InputError(f"{table}: the environment variable that `password_env` names is not set")
        return os.environ[self.password_env] if self.password_env else None
