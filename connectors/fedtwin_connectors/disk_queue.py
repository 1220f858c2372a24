"""A queue that keeps its items in a temporary file, so that a large source need not fit in memory."""

import os
import pickle
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Generic, TypeVar

Item = TypeVar("Item")


class DiskQueue(Generic[Item]):
    """A queue that is filled first and then read once.

    Its file has no name, so nothing else can write to it, and a crash leaves nothing behind.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder if folder and os.access(folder, os.W_OK) else None  # In a pod, only /tmp takes files.
        self._first: list[Item] = []  # A small source never touches the disk.
        self._file: IO[bytes] | None = None
        self._written = 0

    def add(self, item: Item) -> None:
        """Append an item. The first stays in memory, and the others are written to the file."""
        if not self._first:
            self._first.append(item)
            return
        self._file = self._file or TemporaryFile(dir=self._folder)  # noqa: SIM115
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
        self._written += 1

    def __iter__(self) -> Iterator[Item]:
        if self._first:
            yield self._first.pop()
        if self._file:
            with self._file as file:
                file.seek(0)
                for _ in range(self._written):
                    yield pickle.load(file)
