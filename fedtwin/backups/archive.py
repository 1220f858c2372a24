"""The backup's format: a ZIP file with `backup.json`, `tables/NAME.arrows` and `files/NAME`."""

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

from fedtwin.store.copying import Contents, arrow_schema
from fedtwin.store.database import require_known
from fedtwin_twins.errors import InputError

FORMAT: Final = 1
_MANIFEST: Final = "backup.json"
_FIRST: Final = "fedtwin-backup"  # The first member has the format, and tells ours from other files even when cut off.
_FIRST_NAME_AT: Final = 30


class Manifest(BaseModel):
    plant: str
    created_ms: int
    program: str  # its version
    revision: str
    origin: str = ""  # of the database, since revision 0009
    position: int = 0  # of the log
    counters: dict[str, int]
    rows: dict[str, int] = {}  # by table
    files: dict[str, str] = {}  # by the name that plant.toml gives, the member
    left_out: list[str] = []  # the secrets that plant.toml refers to
    sha256: dict[str, str] = {}  # by member

    def is_behind(self, other: "Manifest") -> bool:
        """Whether the other is of a later state of the same database, and so can take this one's place."""
        return self.origin in ("", other.origin) and self.position <= other.position


def write_archive(
    file: IO[bytes], head: Manifest, contents: Contents, files: Mapping[str, bytes], progress: Callable[[str], None]
) -> Manifest:
    manifest, options = head.model_copy(deep=True), pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with ZipFile(file, "w") as archive:
        archive.writestr(_FIRST, str(FORMAT))
        for number, (name, data) in enumerate(files.items()):
            manifest.files[name] = f"files/{name}" if is_inside(name) else f"elsewhere/{number}-{Path(name).name}"
            archive.writestr(manifest.files[name], data)
        for table in contents.tables:
            manifest.rows[table.name] = 0
            with (
                archive.open(_member(table), "w", force_zip64=True) as member,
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


def is_inside(name: str) -> bool:
    """Whether this path stays in the plant's folder."""
    return not Path(name).anchor and ".." not in Path(name).parts


@dataclass(frozen=True)
class Archive:
    path: Path
    manifest: Manifest
    _zip: ZipFile

    def verified(self) -> tuple[Contents, dict[str, bytes]]:
        """The database and the files, once every checksum has been found right."""
        manifest = self.manifest
        require_known(manifest.revision, self.path)
        contents = Contents(manifest.revision, manifest.counters, self._batches)
        with _reading(self.path):
            for name in (*map(_member, contents.tables), *manifest.files.values()):
                if _sha256(self._zip, name) != manifest.sha256[name]:
                    raise BadZipFile(f"the checksum of {name} is wrong")
            return contents, {name: self._zip.read(member) for name, member in manifest.files.items()}

    def _batches(self, table: Table) -> Iterator[pa.RecordBatch]:
        with _reading(self.path), self._zip.open(_member(table)) as member, pa.ipc.open_stream(member) as stream:
            if stream.schema != arrow_schema(table):
                raise BadZipFile(f"{table.name} lacks the columns of revision {self.manifest.revision}")
            yield from stream


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    with _reading(path):
        with path.open("rb") as file:
            start = file.read(_FIRST_NAME_AT + len(_FIRST))
        if start[_FIRST_NAME_AT:] != _FIRST.encode():
            raise InputError(f"{path} is {'not a backup from `fedtwin backup`' if start else 'empty'}")
        try:
            archive = ZipFile(path)
        except BadZipFile:
            raise InputError(f"{path} is cut off or damaged at its end: copy it again, or take another") from None
    with archive:
        with _reading(path):
            if (found := int(archive.read(_FIRST))) != FORMAT:
                raise InputError(f"{path} is of format {found}, and this fedtwin reads {FORMAT}: upgrade fedtwin")
            manifest = Manifest.model_validate_json(archive.read(_MANIFEST))
        yield Archive(path, manifest, archive)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}") from None
    except (BadZipFile, KeyError, ValueError, EOFError, RuntimeError, zlib.error) as error:
        cause = f"{_MANIFEST} is not valid" if isinstance(error, ValidationError) else error
        raise InputError(f"{path} is damaged: {cause}") from None


def _member(table: Table) -> str:
    return f"tables/{table.name}.arrows"


def _sha256(archive: ZipFile, name: str) -> str:
    with archive.open(name) as member:
        return hashlib.file_digest(cast(ZipExtFile, member), "sha256").hexdigest()
