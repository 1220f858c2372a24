"""`fedtwin backup`."""

import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import IO, Final

from pydantic import BaseModel

from fedtwin.backups.archive import Manifest, open_archive, write_archive
from fedtwin.clock import utc_text, wall_ms
from fedtwin.config import FILE_NAME, PlantConfig, load_config
from fedtwin.plant import place_of
from fedtwin.progress import Progress, quiet
from fedtwin.store.copying import snapshot
from fedtwin.store.database import unmigrated
from fedtwin_twins.errors import InputError

# These are taken if they are there.
_UNNAMED: Final = ("federation.key", "federation.pub", "ca.crt", "vickers.safetensors", "micrographs.csv")
_NEEDED: Final = ("materials_file", "grades_file", "ca_file", "cert_file")
_SECRET: Final = re.compile(r"(password|secret)_(file|env)$|^key_file$")
_DATED: Final = r"-\d{8}T\d{6}\.\d{3}Z\.zip"
_ABANDONED_S: Final = 3600
_AHEAD: Final = "has events that the database lacks, or is of a database that this one has replaced"


@dataclass(frozen=True)
class BackupReport:
    file: str
    plant: str
    created: str
    revision: str
    size_bytes: int
    rows: dict[str, int]  # by table
    files: list[str]
    deleted: list[str]  # older backups
    notes: list[str]


def backup(
    directory: str | Path, output: str | Path, *, keep: int | None = None, progress: Progress = quiet
) -> BackupReport:
    """One state of the plant, which may be running. In a folder it gets a dated name, and the newest `keep` stay."""
    folder, path = Path(directory), Path(output)
    config = load_config(folder)
    if keep is not None and keep < 1:
        raise InputError("at least one backup must be kept")
    if isinstance(place := place_of(folder, config.database), Path) and not place.exists():
        raise InputError(f"there is no {place} to back up")
    files, notes = _files(folder, config)
    stem, now_ms = re.sub(r"\W+", "-", config.name).strip("-")[:60] or "plant", wall_ms()
    with _writing(path):
        if path.is_dir() or str(output).endswith(("/", os.sep)) or keep:
            if path.is_file() or (path.suffix == ".zip" and not path.exists()):
                raise InputError(f"{path} is the name of a file, and a folder is needed")
            path.mkdir(0o700, parents=True, exist_ok=True)
            path /= f"{stem}-{time.strftime('%Y%m%dT%H%M%S', time.gmtime(now_ms // 1000))}.{now_ms % 1000:03}Z.zip"
        if (before := _of_plant(path, config.name)) is None and path.exists():
            raise InputError(f"{path} exists and is no backup of {config.name}, so it was left as it is")
        with (
            _atomically(path, stem) as file,
            unmigrated(place, "cannot be read") as engine,
            snapshot(engine) as contents,
        ):
            head = Manifest(
                plant=config.name, created_ms=now_ms, program=version("fedtwin"), revision=contents.revision,
                counters=dict(contents.counters), left_out=[key for key, _ in _keys(config) if _is_secret(key)],
            )  # fmt: skip
            manifest = write_archive(file, head, contents, files, progress)
            if before and not before.is_behind(manifest):
                raise InputError(f"{path} {_AHEAD}, so it was left as it is")
        deleted = _prune(path, stem, manifest, keep, notes) if keep else []
        size = path.stat().st_size
        if isinstance(place, Path) and place.stat().st_dev == path.stat().st_dev:  # as when a share is not mounted
            notes.append("It is on the same disk as the database: copy it to another.")
    return BackupReport(
        str(path), config.name, utc_text(now_ms), manifest.revision, size, manifest.rows, [*files], deleted, notes
    )


def _keys(section: object, path: str = "") -> Iterator[tuple[str, str]]:
    """Each text in plant.toml with its dotted key."""
    if isinstance(section, BaseModel | dict):
        for key, value in dict(section).items():
            yield from _keys(value, f"{path}.{key}" if path else key)
    elif isinstance(section, str):
        yield path, section


def _is_secret(key: str) -> bool:
    return bool(_SECRET.search(key.rpartition(".")[2]))


def _files(folder: Path, config: PlantConfig) -> tuple[dict[str, bytes], list[str]]:
    """The files by the names that plant.toml gives them, and notes on those that cannot be had."""
    keys, files, notes = dict(_keys(config)), {}, []
    needed = [FILE_NAME, *(name for key, name in keys.items() if key.rpartition(".")[2] in _NEEDED)]
    needed += ["federation.key"] * ("federation.coordinator" in keys)
    secrets = {(folder / name).resolve() for key, name in keys.items() if _is_secret(key)}
    for name in dict.fromkeys([*needed, *(name for name in _UNNAMED if (folder / name).exists())]):
        try:
            if (folder / name).resolve() not in secrets:  # One file may hold a certificate and its key.
                files[name] = (folder / name).read_bytes()
        except OSError as error:  # A backup without it is better than none.
            notes.append(f"{name} is not in the backup: {error.strerror}.")
    for key, url in keys.items():
        if key.endswith(".url") and re.search(r"(?i)://[^/@]*:[^@]+@|pwd|password", url):
            notes.append(f"The password in {key} is in the backup with plant.toml: name it by `password_file` instead.")
    return files, notes


def _of_plant(path: Path, name: str) -> Manifest | None:
    if path.is_file():
        with suppress(InputError), open_archive(path) as archive:
            return archive.manifest if archive.manifest.plant == name else None
    return None


def _prune(new: Path, stem: str, manifest: Manifest, keep: int, notes: list[str]) -> list[str]:
    dated = [path for path in new.parent.iterdir() if re.fullmatch(re.escape(stem) + _DATED, path.name) and path != new]
    older = [(path, found) for path in sorted(dated, reverse=True) if (found := _of_plant(path, manifest.plant))]
    deleted = []
    for path, found in older[keep - 1 :]:
        # Or the nightly backups of a database that was lost and made anew would push out those that can restore it.
        if not found.is_behind(manifest):
            notes.append(f"{path.name} stays until you delete it, since it {_AHEAD}.")
        else:
            path.unlink(missing_ok=True)
            deleted.append(str(path))
    return deleted


@contextmanager
def _atomically(path: Path, stem: str) -> Iterator[IO[bytes]]:
    """The file appears whole and on the disk, or not at all, and only its owner can read it."""
    prefix, suffix = f".{stem}.", ".partial-backup"
    for left in path.parent.glob(f"{prefix}*{suffix}"):  # by a process that was killed
        with suppress(OSError):
            if time.time() - left.stat().st_mtime > _ABANDONED_S:
                left.unlink()
    handle, name = tempfile.mkstemp(suffix, prefix, path.parent)
    try:
        with os.fdopen(handle, "w+b") as file:
            yield file
            file.flush()
            os.fsync(handle)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)
    with suppress(OSError):  # Windows and some network file systems cannot.
        entries = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(entries)
        finally:
            os.close(entries)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}") from None
