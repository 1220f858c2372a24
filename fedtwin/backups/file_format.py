"""Write and read a backup file.

A backup is a ZIP file with these members:

- `fedtwin-backup` holds the number of the format.
- `files/NAME` are the files from the plant's folder, and `elsewhere/` has those from outside it.
- `tables/NAME.arrows` is one table of the database, as a compressed Arrow stream.
- `backup.json` is the manifest, which describes the backup and has a checksum for each other member.
"""

import hashlib
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Final, cast
from zipfile import BadZipFile, ZipExtFile, ZipFile

import pyarrow as pa
from pydantic import BaseModel, ValidationError
from sqlalchemy import Table

from fedtwin.store.database import require_known_revision
from fedtwin.store.database_copy import DatabaseContents, arrow_schema
from fedtwin_twins.errors import InputError

FORMAT: Final = 1
_MANIFEST: Final = "backup.json"
# The first member of the ZIP file holds the format's number. Its name identifies a backup even if the file is cut off.
_MARKER: Final = "fedtwin-backup"
_MARKER_OFFSET: Final = 30  # In a ZIP file, the name of the first member begins at this byte.


class BackupManifest(BaseModel):
    """The contents of `backup.json`."""

    plant: str
    created_ms: int
    program: str  # the version of fedtwin that wrote the backup
    revision: str  # of the database's tables
    origin: str = ""  # the database's random id; empty for revisions before 0009
    position: int = 0  # the position of the last event in the event log
    counters: dict[str, int]  # for each table, the last automatic key that was given out
    rows: dict[str, int] = {}  # the number of rows in each table
    files: dict[str, str] = {}  # for each file, as plant.toml names it, its member in the ZIP file
    left_out: list[str] = []  # the keys of plant.toml that name secrets, which are not backed up
    sha256: dict[str, str] = {}  # the checksum of each member

    def is_replaceable_by(self, other: "BackupManifest") -> bool:
        """Return whether the other backup is of the same database, and at least as recent."""
        return self.origin in ("", other.origin) and self.position <= other.position


def write_backup_file(
    file: IO[bytes],
    initial_manifest: BackupManifest,
    contents: DatabaseContents,
    files: Mapping[str, bytes],
    progress: Callable[[str], None],
) -> BackupManifest:
    """Write the database and the files as a backup, and return the manifest with its counts and checksums filled in."""
    manifest, options = (
        initial_manifest.model_copy(deep=True),
        pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False),
    )
    with ZipFile(file, "w") as archive:
        archive.writestr(_MARKER, str(FORMAT))
        for number, (name, data) in enumerate(files.items()):
            manifest.files[name] = (
                f"files/{name}" if is_inside_folder(name) else f"elsewhere/{number}-{Path(name).name}"
            )
            archive.writestr(manifest.files[name], data)
        for table in contents.tables:
            manifest.rows[table.name] = 0
            with (
                archive.open(_table_member(table), "w", force_zip64=True) as member,
                pa.ipc.new_stream(member, arrow_schema(table), options=options) as stream,
            ):
                for batch in contents.batches(table):
                    stream.write_batch(batch)
                    manifest.rows[table.name] += len(batch)
                    if table.name == "events":
                        manifest.position = max(manifest.position, int(batch["position"].to_numpy().max()))
                    elif table.name == "origin":
                        manifest.origin = batch["id"][0].as_py()
                    progress(f"Copying {table.name}: {manifest.rows[table.name]:,}")
        manifest.sha256 = {name: _sha256(archive, name) for name in archive.namelist()}
        archive.writestr(_MANIFEST, manifest.model_dump_json(indent=2))
    return manifest


def is_inside_folder(name: str) -> bool:
    """Return whether this path is relative and stays inside the plant's folder."""
    return not Path(name).anchor and ".." not in Path(name).parts


@dataclass(frozen=True)
class BackupFile:
    """A backup file that is open for reading."""

    path: Path
    manifest: BackupManifest
    _zip: ZipFile

    def verify_and_read(self) -> tuple[DatabaseContents, dict[str, bytes]]:
        """Verify every checksum, and return the database's contents and the files by name."""
        manifest = self.manifest
        require_known_revision(manifest.revision, self.path)
        contents = DatabaseContents(manifest.revision, manifest.counters, self._batches)
        with _explain_read_errors(self.path):
            for name in (*map(_table_member, contents.tables), *manifest.files.values()):
                if _sha256(self._zip, name) != manifest.sha256[name]:
                    raise BadZipFile(f"the checksum of {name} is wrong")
            return contents, {name: self._zip.read(member) for name, member in manifest.files.items()}

    def _batches(self, table: Table) -> Iterator[pa.RecordBatch]:
        """Yield the rows of one table, after checking that it has the expected columns."""
        with (
            _explain_read_errors(self.path),
            self._zip.open(_table_member(table)) as member,
            pa.ipc.open_stream(member) as stream,
        ):
            if stream.schema != arrow_schema(table):
                raise BadZipFile(f"{table.name} lacks the columns of revision {self.manifest.revision}")
            yield from stream


@contextmanager
def open_backup_file(path: Path) -> Iterator[BackupFile]:
    """Open a backup and read its manifest. Raise `InputError` if it is no backup, damaged or of another format."""
    with _explain_read_errors(path):
        with path.open("rb") as file:
            start = file.read(_MARKER_OFFSET + len(_MARKER))
        if start[_MARKER_OFFSET:] != _MARKER.encode():
            raise InputError(f"{path} is {'not a backup from `fedtwin backup`' if start else 'empty'}")
        try:
            archive = ZipFile(path)
        except BadZipFile:
            raise InputError(f"{path} is cut off or damaged at its end: copy it again, or take another") from None
    with archive:
        with _explain_read_errors(path):
            if (found := int(archive.read(_MARKER))) != FORMAT:
                raise InputError(f"{path} is of format {found}, and this fedtwin reads {FORMAT}: upgrade fedtwin")
            manifest = BackupManifest.model_validate_json(archive.read(_MANIFEST))
        yield BackupFile(path, manifest, archive)


@contextmanager
def _explain_read_errors(path: Path) -> Iterator[None]:
    """Turn any failure to read the backup into an `InputError` that names the file."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}") from None
    except (BadZipFile, KeyError, ValueError, EOFError, RuntimeError, zlib.error) as error:
        cause = f"{_MANIFEST} is not valid" if isinstance(error, ValidationError) else error
        raise InputError(f"{path} is damaged: {cause}") from None


def _table_member(table: Table) -> str:
    """Return the name of a table's member in the ZIP file."""
    return f"tables/{table.name}.arrows"


def _sha256(archive: ZipFile, name: str) -> str:
    with archive.open(name) as member:
        return hashlib.file_digest(cast(ZipExtFile, member), "sha256").hexdigest()
