"""`join`: a plant dials its coordinator and answers, with its installed code and within its policy."""

import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final

import httpx

from fedtwin.catalogue import load_twin
from fedtwin.config import FILE_NAME, load_config
from fedtwin.learning.history import examples_of
from fedtwin.plant import Plant, open_plant
from fedtwin.sharing.membership import Member
from fedtwin.sharing.outbox import replies_today
from fedtwin.stop_signals import until_stopped
from fedtwin.store.database import SupersededError, require_current
from fedtwin_federation import keys
from fedtwin_federation.client import Outgoing, RefusedError, client_app
from fedtwin_federation.internals import dialled
from fedtwin_federation.settings import Policy
from fedtwin_twins.contract import Twin
from fedtwin_twins.errors import InputError

Say = Callable[[str], None]

_LONGEST_WAIT_S: Final = 10.0
_REFUSED: Final = (
    "the coordinator refuses this plant: its key is not enrolled or was revoked, another `join` with it is running or"
    " was killed in the last 20 s, or this machine's clock is wrong"
)


def join(directory: str | Path = ".", *, check: bool = False, say: Say = lambda text: print(text, flush=True)) -> None:
    """Answer the coordinator until Ctrl-C or SIGTERM, and dial again whenever the line breaks.

    With `check`, dial once and hang up. A refusal is then an `InputError`.
    """
    with until_stopped(), open_plant(directory) as plant:
        policy = plant.config.federation
        if policy is None or policy.coordinator is None:
            raise InputError(f'{plant.directory / FILE_NAME} needs a [federation] table with coordinator = "HOST:PORT"')
        key, public_file = keys.private_key(plant.directory / "federation.key"), plant.directory / "federation.pub"
        public = keys.public_text(key.public_key())
        say(f"The fingerprint of this plant's key is {keys.fingerprint(public)}.")
        with suppress(OSError):  # The folder may be read-only, with the key put there beforehand.
            public_file.write_bytes(public)
            say(f"The coordinator enrols it by {public_file}.")
        trusted, address = keys.trusting(plant.directory / policy.ca_file), policy.coordinator
        for name in policy.twins:
            _require_unit(plant, load_twin(name))
        member = _Guarded(plant, address, lambda name: member.allowed(name), examples_of, unattended=True, say=say)
        app, said, wait_s, connected = client_app(lambda _: member), "", 0.0, False
        while True:
            require_current(plant.store.engine)
            try:
                with dialled(address, trusted, key) as answer:
                    sharing = ", ".join(policy.twins) or "nothing, since `twins` in [federation] names none"
                    say(said := f"Connected to {address}, sharing {sharing}.")
                    if check:
                        return
                    wait_s, connected = 0.0, True
                    answer(app, lambda: require_current(plant.store.engine))
            except SupersededError:
                raise
            except Exception as error:  # Nothing that a coordinator sends may end the process.
                why = _why(error, address, policy)
                if check or (_distrusted(error) and not connected):
                    raise InputError(why) from None
                if said != (said := f"Not connected: {why}. Trying again."):
                    say(said)
            time.sleep(wait_s := min(2 * wait_s + 0.25, _LONGEST_WAIT_S))


@dataclass
class _Guarded(Member):
    say: Say = print

    def allowed(self, name: str) -> Twin:
        # Read for every request, so that a stricter policy holds at once.
        self.plant = replace(self.plant, config=load_config(self.plant.directory))
        policy = self.plant.config.federation or Policy()
        if name not in policy.twins or policy.coordinator != self.recipient:
            raise RefusedError("the plant does not share this twin")
        if replies_today(self.plant, name, self.recipient) >= policy.max_replies_per_day:
            raise RefusedError("the plant has given as many replies in a day as its policy allows")
        return load_twin(name)

    def record(self, outgoing: Outgoing) -> None:
        super().record(outgoing)
        if outgoing.reply.refused:
            self.say(f"Refused a request: {outgoing.cause or outgoing.reply.refused}.")
            # Refusals are logged too, and a flood of them must not fill the disk.
            if replies_today(self.plant, outgoing.twin, self.recipient) > Policy().max_replies_per_day:
                time.sleep(_LONGEST_WAIT_S)
        elif done := self.outcome:
            verdict = "adopted" if done.adopted else "not adopted"
            self.say(f"{outgoing.twin} {done.version}, {verdict}: {done.reason}. In use: {done.in_use}.")
            self.outcome = None
        else:
            sent = f"an update from {outgoing.heats:,} heats" if outgoing.arrays else "no update, for too few heats"
            self.say(f"{outgoing.twin}, {outgoing.step}: sending {sent}.")


def _require_unit(plant: Plant, twin: Twin) -> None:
    if not plant.config.units_of(twin.process):
        raise InputError(f'[federation] names {twin.name}, which needs a unit with process = "{twin.process}"')


def _distrusted(error: BaseException | None) -> bool:
    return error is not None and (
        isinstance(error, ssl.SSLCertVerificationError) or _distrusted(error.__cause__ or error.__context__)
    )


def _why(error: Exception, address: str, policy: Policy) -> str:
    if _distrusted(error):
        return f"{address} has no certificate for that name from the authority in {policy.ca_file} ({error})"
    if isinstance(error, httpx.HTTPStatusError):
        path, status = error.request.url.path, error.response.status_code
        refused = status == httpx.codes.UNAUTHORIZED or (path.endswith("activate-node") and _is_flowers(error.response))
        return _REFUSED if refused else f"{address} answers {path} with status {status}"
    if isinstance(error, httpx.TransportError):
        return f"{address} cannot be reached ({error or type(error).__name__})"
    return f"a request failed ({str(error)[:200]!r})"


def _is_flowers(response: httpx.Response) -> bool:
    """And not a proxy's."""
    return "json" in response.headers.get("content-type", "")
