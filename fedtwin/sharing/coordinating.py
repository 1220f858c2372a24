"""A coordinator: a folder with its settings, its certificates, the plants' public keys and its runs."""

import fcntl
import re
import time
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any, Final

import httpx
from pydantic import ValidationError
from safetensors.numpy import load_file

from fedtwin.catalogue import load_twin
from fedtwin_federation import keys, mailbox
from fedtwin_federation.gateway import gateway
from fedtwin_federation.internals import Link
from fedtwin_federation.runs import Run, checkpoint_path, new_run, read_runs, save_checkpoint
from fedtwin_federation.server import server_app
from fedtwin_federation.settings import CoordinatorSettings
from fedtwin_twins.contract import Arrays, Strategy, Twin
from fedtwin_twins.errors import InputError

_FILE_NAME: Final = "coordinator.toml"
_NAME: Final = re.compile(r"[a-z0-9][a-z0-9_-]{0,62}")
_RUNS_SEARCHED: Final = 100  # for one to resume
_KEYS_READ_S: Final = 2.0


@dataclass(frozen=True)
class EnrolledPlant:
    name: str
    state: str  # "online", "offline" or "revoked"
    fingerprint: str


@dataclass(frozen=True)
class CoordinatorStatus:
    address: str
    serving: bool
    plants: list[EnrolledPlant]
    runs: list[Run]  # the newest first


class Coordinator:
    """Each method is the command of the same name. The keys in `plants/` are the truth, and the SuperLink follows."""

    def __init__(self, directory: str | Path = ".") -> None:
        self.folder = Path(directory)

    def init(self, address: str, listen: str | None = None) -> Path:
        """Make the folder and its certificate authority. Returns the file that every plant needs."""
        if taken := [name for name in (_FILE_NAME, "ca.key", "ca.crt") if (self.folder / name).exists()]:
            raise InputError(f"{self.folder / taken[0]} exists already, and was left as it is")
        host, _, port = _checked({"address": address, "listen": listen or address}, "").address.rpartition(":")
        everywhere = {"localhost": "127.0.0.1", "127.0.0.1": host, "[::1]": host}.get(
            host, "[::]" if "[" in host else "0.0.0.0"
        )
        chosen = _checked({"address": address, "listen": listen or f"{everywhere}:{port}"}, "")
        template = Template(files("fedtwin_federation").joinpath(_FILE_NAME).read_text("utf-8"))
        with _writing():
            for part in ("plants", "revoked", "runs"):
                (self.folder / part).mkdir(parents=True, exist_ok=True)
            keys.make_authority(self.folder)
            text = template.substitute(ADDRESS=chosen.address, LISTEN=chosen.listen)
            (self.folder / _FILE_NAME).write_text(text, "utf-8")
        return self.folder / "ca.crt"

    def enrol(self, name: str, key_file: str | Path) -> EnrolledPlant:
        """Let the plant that holds the private half of this key connect."""
        link, path, key = self.link, self._key_path(name), keys.read_public(Path(key_file))
        if key in self._keys("revoked").values():
            raise InputError("this key was revoked: the plant gets a new one by deleting its federation.key")
        for other, known in self._enrolled().items():
            if (other == path.stem) != (known == key):
                fault = "another key" if known != key else "this key"
                raise InputError(f"{other} is enrolled with {fault} already: revoke it first")
        with _writing():
            _keep(path, key)
        self._tell(link)
        return EnrolledPlant(path.stem, "offline", keys.fingerprint(key))

    def revoke(self, name: str) -> EnrolledPlant:
        """Cut a plant off at once. Its key can never be enrolled again."""
        link, path = self.link, self._key_path(name)
        if not path.exists():
            raise InputError(f"no plant {name!r} is enrolled; `fedtwin coordinator status` lists them")
        mark = keys.fingerprint(key := keys.read_public(path))
        with _writing():
            _keep(self.folder / "revoked" / f"{path.stem}.{mark.replace(' ', '')}.pub", key)
        with suppress(OSError):  # In Kubernetes the folder is a Secret, where the key stays, and no longer counts.
            path.unlink()
        self._tell(link)
        return EnrolledPlant(path.stem, "revoked", mark)

    def serve(self, on_ready: Callable[[str], None] = lambda at: print(f"Plants can dial {at}", flush=True)) -> None:
        """Run the SuperLink and nginx, and hold the runs that are requested, until Ctrl-C or SIGTERM."""
        from fedtwin.stop_signals import until_stopped  # with a plant's libraries, which no other command here needs

        settings, link, requests = self.settings, self.link, self.folder / "requests"
        with _writing():
            requests.mkdir(exist_ok=True)
        with (
            until_stopped(),
            self._alone("serve"),
            gateway(self.folder, settings, lambda: self._tell(link)) as check,
            mailbox.answering(requests, lambda it: self.run(it.twin, strategy=it.strategy, seed=it.seed)),
        ):
            on_ready(settings.address)
            while True:
                time.sleep(_KEYS_READ_S)
                check()
                with suppress(InputError):  # A damaged file must not cut off the others. `status` names it.
                    self._tell(link)

    def run(
        self,
        twin: str | Twin,
        *,
        strategy: Strategy = "information",
        seed: int = 0,
        progress: Callable[[str], None] = lambda _: None,
    ) -> Run:
        """Hold the rounds and deliver the result, or go on with this twin's last run if that was cut short."""
        chosen, link, folder = load_twin(twin), self.link, self.folder / "runs"

        def save(run: Run, shared: Arrays) -> None:
            with _writing():
                folder.mkdir(exist_ok=True)
                save_checkpoint(folder, run, shared)
            progress(run.next_step)

        def plants() -> dict[str, int]:
            return {name: node for name, (node, _) in self._nodes().items()}

        with self._alone("run"):
            past = read_runs(folder, _RUNS_SEARCHED)
            run = new_run(chosen, strategy, seed, past[0].number + 1 if past else 1)
            if not self.status(0).serving:
                raise InputError("the coordinator is not serving: start `fedtwin coordinator serve` on this machine")
            if (count := len(self._enrolled())) < max(self.settings.quorum, 1):
                raise InputError(f"{count} plants are enrolled, and the quorum is {max(self.settings.quorum, 1)}")
            last = next((each for each in past if each.twin == run.twin), None)
            # One that missed its quorum starts afresh: the cause may be the model that it had come to.
            if last and not last.finished and not last.stopped and _terms(last) == _terms(run):
                run = last
            else:
                save(run, chosen.start(seed))
            heard_s = time.monotonic()
            while not run.finished:
                done, path = len(run.rounds), checkpoint_path(folder, run.number)
                try:
                    self._gather(progress)
                    progress(run.next_step)
                    link.run(server_app(chosen, run, load_file(path), plants, self.settings, save))
                except InputError as error:
                    run.stopped = str(error)
                    save(run, load_file(path))
                    raise
                except httpx.HTTPError as error:
                    heard_s = time.monotonic() if len(run.rounds) > done else heard_s
                    if time.monotonic() - heard_s > self.settings.timeout_s:
                        raise InputError(f"the SuperLink does not answer ({error}); the next `run` resumes") from None
                    progress("waiting for the SuperLink")
                    time.sleep(1)
        return run

    def request(self, twin: str, *, strategy: Strategy = "information", seed: int = 0) -> Run:
        """Have `serve` do a `run`, and wait for it. Of the folder, this needs only `requests/`."""
        if not (folder := self.folder / "requests").is_dir():
            raise InputError(f"{self.folder} has no requests/: name the folder of a `coordinator serve`")
        with _writing():
            return mailbox.ask(folder, mailbox.Request(twin, strategy, seed))

    def status(self, runs: int = 10) -> CoordinatorStatus:
        """The plants, and the newest `runs`."""
        try:
            nodes = self.link.nodes()
        except httpx.HTTPError:
            nodes = None
        online = {key for key, (_, connected) in (nodes or {}).items() if connected}
        states = [(name, "online" if key in online else "offline", key) for name, key in self._enrolled().items()]
        states += [(name.partition(".")[0], "revoked", key) for name, key in self._keys("revoked").items()]
        plants = [EnrolledPlant(name, state, keys.fingerprint(key)) for name, state, key in states]
        return CoordinatorStatus(
            self.settings.address, nodes is not None, plants, read_runs(self.folder / "runs", runs)
        )

    @cached_property
    def settings(self) -> CoordinatorSettings:
        path = self.folder / _FILE_NAME
        try:
            return _checked(tomllib.loads(path.read_text("utf-8-sig")), f"{path}: ")
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{self.folder} has no {_FILE_NAME}: name its folder, or run `coordinator init`") from None
        except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
            raise InputError(f"{path} cannot be read: {error}") from None

    @cached_property
    def link(self) -> Link:
        return Link(self.settings.link_port, keys.trusting(self.folder / "ca.crt"))

    def _keys(self, part: str) -> dict[str, bytes]:
        return {path.stem: keys.read_public(path) for path in sorted((self.folder / part).glob("*.pub"))}

    def _enrolled(self) -> dict[str, bytes]:
        """Files also come here past `enrol`. A revoked key does not count, and no key counts twice."""
        revoked, names = self._keys("revoked").values(), dict[bytes, str]()
        for name, key in self._keys("plants").items():
            names.setdefault(key, name)
        return {name: key for key, name in names.items() if key not in revoked}

    def _nodes(self) -> dict[str, tuple[int, bool]]:
        """By plant, its node and whether that is online. A SuperLink that has just started knows none yet."""
        known = self.link.nodes()
        return {name: known.get(key, (0, False)) for name, key in self._enrolled().items()}

    def _key_path(self, name: str) -> Path:
        if not _NAME.fullmatch(name.lower()):
            raise InputError(f"{name!r} cannot name a plant here: use letters from a to z, digits, - and _")
        return self.folder / "plants" / f"{name.lower()}.pub"

    def _tell(self, link: Link) -> None:
        with suppress(httpx.TransportError):  # It is not serving, and will read the keys when it starts.
            link.admit_only(lambda: self._enrolled().values())

    def _gather(self, progress: Callable[[str], None]) -> None:
        until_s = time.monotonic() + self.settings.gather_s
        while (away := sum(not online for _, online in self._nodes().values())) and time.monotonic() < until_s:
            progress(f"waiting for {away} of the plants")
            time.sleep(0.25)

    @contextmanager
    def _alone(self, command: str) -> Iterator[None]:
        with _writing():
            lock = (self.folder / f"{command}.lock").open("w")
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"another `coordinator {command}` is at work in {self.folder}") from None
            yield


def _keep(path: Path, key: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    path.with_suffix(".new").write_bytes(key)
    path.with_suffix(".new").replace(path)


def _terms(run: Run) -> tuple[object, ...]:
    return run.version, run.strategy, run.seed, run.planned_rounds


def _checked(values: dict[str, Any], source: str) -> CoordinatorSettings:
    try:
        return CoordinatorSettings.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        text = "is not a key" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, ")
        raise InputError(f"{source}{fault['loc'][0]}: {text}") from None


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename or 'the folder'} cannot be written: {error.strerror}") from None
