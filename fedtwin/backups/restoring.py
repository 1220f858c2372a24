"""`fedtwin restore`."""

import os
import shlex
import tomllib
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from pydantic import BaseModel
from sqlalchemy import func, insert, select

from fedtwin.backups import people
from fedtwin.backups.archive import Manifest, is_inside, open_archive
from fedtwin.clock import utc_text, wall_ms
from fedtwin.config import FILE_NAME, load_config
from fedtwin.plant import place_of
from fedtwin.progress import Progress, quiet
from fedtwin.store.copying import filled_tables, refill, take_over
from fedtwin.store.database import name_of, require_unserved, revision_of, transaction, unmigrated
from fedtwin.store.recovery import restores
from fedtwin.store.schema import REVISION
from fedtwin.store.settings import DatabaseSettings
from fedtwin_twins.errors import InputError

_ELSEWHERE: Final = (
    "If only the folder was lost, restore nothing: unzip what the backup has in files/ into {}. "
    "To delete the database for the backup takes a plant.toml in that folder, and --replace"
)


@dataclass(frozen=True)
class RestoreReport:
    plant: str
    created: str  # the backup
    database: str
    found: str  # the backup's revision
    revision: str
    rows: dict[str, int]  # by table
    files: list[str]  # that were written
    notes: list[str]


class _Outline(BaseModel):
    """What a restore needs of plant.toml. The rest cannot be read before the files that it names are back."""

    name: str
    database: DatabaseSettings | None = None
    kafka: object = None
    mqtt: object = None


def restore(
    file: str | Path, directory: str | Path = ".", *, replace: bool = False, progress: Progress = quiet
) -> RestoreReport:
    """All of the backup or nothing, into the database that the folder's plant.toml names, or else the backup's.

    Only `replace` lets it delete what that database holds. It never overwrites a file.
    """
    folder, own = Path(directory), (Path(directory) / FILE_NAME).exists()
    with open_archive(Path(file)) as archive, ExitStack() as undo:
        progress("Checking the backup")
        (contents, files), manifest = archive.verified(), archive.manifest
        outline = _outline(folder, None if own else files[FILE_NAME])
        if outline.name != manifest.plant:
            raise InputError(
                f"{file} is a backup of {manifest.plant!r}, and {folder / FILE_NAME} describes {outline.name!r}"
            )
        try:
            place = place_of(folder, outline.database)
        except InputError as error:
            shown = f". `unzip -p {shlex.quote(str(file))} files/{FILE_NAME}` shows what it names" * (not own)
            raise InputError(f"{error}{shown}") from None
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{folder} cannot be made: {error.strerror}") from None
        with unmigrated(place, "was left as it is") as engine:
            with engine.connect() as connection:
                require_unserved(engine, revision_of(connection))
            with transaction(engine, write=True) as connection:
                take_over(connection)
                # A trial in another folder must not wipe the production database that the backup's plant.toml names.
                named = own or not outline.database
                if (filled := filled_tables(connection)) and not (replace and named):
                    way = "To delete that for the backup takes --replace" if named else _ELSEWHERE.format(folder)
                    raise InputError(
                        f"{name_of(engine)} is not empty, and was left as it is: it has {', '.join(filled)}. {way}"
                    )
                replaced = people.people_in(connection, manifest.created_ms)
                rows = refill(connection, contents, progress)
                access = people.settle(connection, manifest.created_ms, replaced)
                latest_ms = connection.scalar(select(func.max(restores.c.restored_ms))) or 0
                mark = {"restored_ms": max(wall_ms(), latest_ms + 1), "backup_ms": manifest.created_ms}
                connection.execute(insert(restores), mark)
                written, notes = _put_back(folder, manifest, files, undo)
            undo.pop_all()
    created, notes = utc_text(manifest.created_ms), notes + access + _consequences(manifest, outline)
    return RestoreReport(manifest.plant, created, name_of(engine), manifest.revision, REVISION, rows, written, notes)


def _outline(folder: Path, text: bytes | None) -> _Outline:
    try:
        text = text or (folder / FILE_NAME).read_bytes()
        return _Outline.model_validate(tomllib.loads(text.decode("utf-8-sig").replace("\u00a0", " ")))
    except (OSError, ValueError):
        load_config(folder)  # It names the cause.
        raise


def _put_back(
    folder: Path, manifest: Manifest, files: Mapping[str, bytes], undo: ExitStack
) -> tuple[list[str], list[str]]:
    """The files that were written, and notes. Nothing is written outside the folder, which may be read-only."""
    written, notes = [], []
    for name, data in files.items():
        if _holds(path := folder / name, data):
            continue
        state = "differs from the backup's, and was kept" if os.path.lexists(path) else "is missing"
        if aside := os.path.lexists(path) or not is_inside(name):
            own_name = name if is_inside(name) else Path(manifest.files[name]).name
            path = folder / f"from-backup-{manifest.created_ms // 1000}" / own_name
        try:
            if not _holds(path, data):
                path.parent.mkdir(parents=True, exist_ok=True)
                mode = 0o600 if path.suffix in (".key", ".toml") else 0o666
                with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                    undo.callback(path.unlink)
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                written.append(str(path))
            notes += [f"{name} {state}. The backup's is {path}."] * aside
        except OSError as error:
            if os.access(folder, os.W_OK) and not isinstance(error, PermissionError | FileExistsError):
                raise InputError(f"nothing was restored, since {path} cannot be written: {error.strerror}") from None
            notes.append(f"{name} {state}. The folder takes no file: unzip {manifest.files[name]} from the backup.")
    return written, notes


def _holds(path: Path, data: bytes) -> bool:
    try:
        return path.read_bytes() == data
    except OSError:
        return False


def _consequences(manifest: Manifest, outline: _Outline) -> list[str]:
    notes = [f"A backup holds no secret of these keys: {', '.join(manifest.left_out)}."] * bool(manifest.left_out)
    if outline.kafka:
        since = "where the backup ends" if manifest.rows.get("offsets") else "its beginning"
        notes.append(
            f"Kafka is read again from {since}, whatever the group has committed. "
            "Only messages that the broker has deleted meanwhile are lost."
        )
    if outline.mqtt:
        notes.append("MQTT does not send again what it delivered after the backup: import that from its source.")
    return [*notes, "What people entered after the backup is lost. Running servers stop, and must be started again."]
