"""What Kafka and MQTT have in common: the keys of their tables, and how a batch of messages is handed over."""

from collections.abc import Callable
from pathlib import Path
from threading import Event, Timer
from typing import Annotated, Final, NamedTuple, Self

from pydantic import Field, model_validator

from fedtwin_connectors.credentials import Password
from fedtwin_twins.errors import InputError

Message = tuple[str, bytes | None, int]  # topic, payload, and when it was sent in ms
Name = Annotated[str, Field(min_length=1)]
Report = Callable[[str | None], object]  # takes what is wrong, or None when all is well

_RETRY_S: Final = 1.0
_SLOW_S: Final = 5.0  # A long import keeps other writers waiting, and the advice then lacks the newest events.


class Batch(NamedTuple):
    messages: list[Message]
    place: Callable[[int], str]  # where the broker has the message of this index


class BrokerSettings(Password):
    topics: list[Name] = Field(min_length=1)
    silence_s: float | None = Field(None, ge=3)  # This long without any message is a fault.
    username: Name | None = None
    tls: bool | None = None
    ca_file: Name | None = None
    cert_file: Name | None = None
    key_file: Name | None = None

    @model_validator(mode="after")
    def _whole_login(self) -> Self:
        if bool(self.username) != bool(self.password_env or self.password_file):
            raise ValueError("`username` goes together with `password_env` or `password_file`")
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("`cert_file` goes together with `key_file`")
        if self.tls is False and (self.ca_file or self.cert_file):
            raise ValueError("a certificate has no use with `tls = false`")
        return self

    @property
    def encrypted(self) -> bool:
        """A password goes in the clear only where `tls = false` says so."""
        return bool(self.username or self.ca_file or self.cert_file) if self.tls is None else self.tls

    def certificates(self, table: str, folder: Path) -> dict[str, str]:
        """The paths that are given, by key."""
        paths = {key: folder / name for key in ("ca_file", "cert_file", "key_file") if (name := getattr(self, key))}
        for key, path in paths.items():
            try:
                path.open("rb").close()
            except OSError as error:
                raise InputError(f"{table}: the file that `{key}` names cannot be read: {error.strerror}") from None
        return {key: str(path) for key, path in paths.items()}


def handled(batch: Batch, handle: Callable[[Batch], None], report: Report, stop: Event) -> bool:
    """Try until it works, or until `stop`."""
    while True:
        (slow := Timer(_SLOW_S, report, ["Events wait for the database, which is busy"])).start()
        try:
            handle(batch)
            return True
        except Exception as error:
            report(f"Events cannot be stored: {getattr(error, 'orig', None) or error}")
        finally:
            slow.cancel()
        if stop.wait(_RETRY_S):
            return False
