"""Files to tables of text."""

import csv
import json
import re
from collections.abc import Collection, Container, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Final

import numpy as np
import pyarrow as pa
from charset_normalizer import from_bytes
from pyarrow import csv as arrow_csv

from connectors.cells import Cells, Integers, Mask, as_cells, constant, filled
from connectors.names import fold
from connectors.spelling import Spelling
from connectors.workbook import column_cells, read_sheets
from twins.errors import InputError

_SEPARATORS: Final = "\t;|,"  # A header often has commas of its own, as in "Mass, t", so the comma comes last.
_LINE: Final = re.compile(r"([^\r\n]*)(?:\r\n?|\n|$)")
_ONE_LIST: Final = re.compile(r"\s*\[(?!.*\]\s*\n\s*\S)")  # and not a list on each line
_MOST_TITLE_LINES: Final = 50
_JSON: Final = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


@dataclass(frozen=True)
class SetAside:
    """How many rows were not used for one reason, and the first of them."""

    reason: str
    count: int
    file: str
    line: int
    value: str

    def __str__(self) -> str:
        return f"{self.reason}: {self.count}, first in {self.file}, line {self.line}: {self.value!r}"


@dataclass(frozen=True)
class Table:
    file: str
    columns: dict[str, Cells]  # by folded name
    lines: Integers  # where each row is in the file
    spelling: Spelling
    set_aside: tuple[SetAside, ...] = ()  # lines that did not make a row

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, name: str) -> Cells:
        """A column by any spelling of its name. One that is not there is empty."""
        return self.columns[fold(name)] if fold(name) in self.columns else constant(None, len(self))

    @property
    def rows_read(self) -> int:
        return len(self) + sum(each.count for each in self.set_aside)

    def only(self, rows: Mask) -> "Table":
        if rows.all():
            return self
        columns = {name: cells.filter(rows) for name, cells in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[rows])

    def aside(self, rows: Mask, reason: str, shown: Cells) -> list[SetAside]:
        """The entry for these rows in a report, if there are any."""
        if not rows.any():
            return []
        first = int(rows.argmax())
        return [SetAside(reason, int(rows.sum()), self.file, int(self.lines[first]), (shown[first].as_py() or "")[:80])]


def read_table(path: Path, needed: Collection[str], spelling: Spelling, optional: Collection[str] = ()) -> Table:
    """CSV or JSON Lines, plain or compressed, Parquet, or a sheet of a workbook.

    The header is the line that names the needed columns. A JSON row leaves out the keys that it has no use for.
    """
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    try:
        if suffixes & {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}:
            return _sheet_table(path, needed, spelling, optional)
        if suffixes & {".parquet", ".pq"}:
            from pyarrow import parquet

            return typed_table(path.name, parquet.read_table(path), needed, spelling, optional)
        if suffixes & {".jsonl", ".ndjson", ".json"}:
            text = read_text(path, spelling.encoding)
            documents = [text] if _ONE_LIST.match(text) else (line[1] for line in _LINE.finditer(text))
            return json_table(path.name, documents, [*needed, *optional], spelling)
        return _csv_table(path, needed, spelling, optional)
    except (OSError, pa.ArrowException, csv.Error) as error:
        raise InputError(f"{path} cannot be read: {error if path.exists() else 'there is no such file'}") from None


def read_text(path: Path, encoding: str | None = None) -> str:
    with pa.input_stream(path) as stream:
        text = from_bytes(stream.read(), cp_isolation=[encoding] if encoding else None, threshold=1.0).best()
    if text is None:
        raise InputError(f"{path.name} is not {encoding or 'readable'} text: check the file, or set `encoding`")
    return str(text)


def typed_table(
    file: str, arrow: Any, needed: Collection[str], spelling: Spelling, optional: Collection[str] = ()
) -> Table:
    """From an Arrow table, whose rows count as lines."""
    _check_header(file, arrow.column_names, needed, optional)
    wanted = {fold(name) for name in [*needed, *optional]}
    columns = {
        fold(name): as_cells(column, spelling.decimal) if fold(name) in wanted else constant(None, len(arrow))
        for name, column in zip(arrow.column_names, arrow.columns, strict=True)
    }
    return Table(file, columns, np.arange(1, len(arrow) + 1), spelling.model_copy(update={"separator": None}))


def json_table(file: str, documents: Iterable[str | bytes], keys: Sequence[str], spelling: Spelling) -> Table:
    """From documents that each hold one row or a list of rows. Each counts as a line."""
    columns: dict[str, list[bytes | None]] = {fold(key): [] for key in keys}
    lines: list[int] = []
    broken: list[tuple[int, str | bytes]] = []
    folded: dict[str, str] = {}
    for line, document in enumerate(documents, 1):
        if not document.strip():
            continue
        try:
            parsed = _JSON.decode(document.decode("utf-8-sig") if isinstance(document, bytes) else document)
            rows = [
                {folded.get(key) or folded.setdefault(key, fold(key)): cell for key, cell in row.items()}
                for row in (parsed if isinstance(parsed, list) else [parsed])
            ]
            cells = [[_json_cell(row.get(key)) for row in rows] for key in columns]
        except (ValueError, AttributeError, RecursionError):
            broken.append((line, document))
            continue
        for column, more in zip(columns.values(), cells, strict=True):
            column += more
        lines += [line] * len(rows)
    arrays = {key: as_cells(pa.array(column, pa.string())) for key, column in columns.items()}
    arrays |= {key: constant(None, len(lines)) for key in folded.values() if key not in arrays and key.isprintable()}
    spelling = spelling.model_copy(update={"separator": None, "decimal": "."})
    return Table(file, arrays, np.array(lines, np.int64), spelling, _broken("not a JSON row", file, broken))


def _json_cell(cell: Any) -> bytes | None:
    """Raises for a nested value, and for half a surrogate pair, which Arrow would refuse along with all other rows."""
    return None if cell is None else (str(cell) if isinstance(cell, bool) else cell).encode()


def _csv_table(path: Path, needed: Collection[str], spelling: Spelling, optional: Collection[str]) -> Table:
    text = read_text(path, spelling.encoding)
    if not text or text.isspace():
        raise InputError(f"{path.name} is empty")
    top = list(islice(_LINE.finditer(text), _MOST_TITLE_LINES))
    _, title_lines = _header([fold(match[1]) for match in top], needed)
    header = top[title_lines]
    separator = spelling.separator or _separator(header[1])
    names = next(csv.reader([header[1]], delimiter=separator, skipinitialspace=True), [])
    _check_header(path.name, names, needed, optional)

    body = memoryview(text.encode())[len(text[: header.end()].encode()) :]
    del text, top, header  # A large file should be in memory only once.
    ragged: list[tuple[int, str]] = []

    def skip(row: Any) -> str:
        ragged.append((title_lines + 1 + row.number, row.text))
        return "skip"

    positions = [str(position) for position in range(len(names))]
    arrow = arrow_csv.read_csv(
        pa.BufferReader(body or b"\n"),
        arrow_csv.ReadOptions(column_names=positions, use_threads=False),  # Threads would lose the line numbers.
        arrow_csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=skip
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.string())),
    )
    del body
    lines = np.arange(len(arrow) + len(ragged)) + title_lines + 2
    table = Table(
        path.name,
        {fold(name): as_cells(column) for name, column in zip(names, arrow.columns, strict=True)},
        np.delete(lines, [line - title_lines - 2 for line, _ in ragged]),
        spelling.model_copy(update={"separator": separator}),
        _broken(
            "not as many cells as the header", path.name, [row for row in ragged if row[1].strip(f" {_SEPARATORS}")]
        ),
    )
    return _without_empty_rows(table)


def _sheet_table(path: Path, needed: Collection[str], spelling: Spelling, optional: Collection[str]) -> Table:
    sheets = {name: rows for name, rows in read_sheets(path, spelling.sheet).items() if rows}
    if not sheets:
        raise InputError(f"{path.name} is empty")
    headers = {
        name: _header([{fold(str(cell)) for cell in row} for row in rows[:_MOST_TITLE_LINES]], needed)
        for name, rows in sheets.items()
    }
    if len(fitting := [name for name, (named, _) in headers.items() if named == len(needed)]) > 1:
        raise InputError(f"{path.name} has these columns on the sheets {', '.join(fitting)}: set `sheet` in plant.toml")
    sheet = max(headers, key=lambda name: headers[name][0])
    _, title_lines = headers[sheet]
    columns = list(zip(*sheets[sheet][title_lines:], strict=True))
    arrow = pa.table(
        [column_cells(column[1:], spelling.decimal) for column in columns],
        names=column_cells([column[0] for column in columns], None).fill_null("").to_pylist(),
    )
    table = typed_table(f"{path.name} (sheet {sheet})", arrow, needed, spelling, optional)
    return _without_empty_rows(replace(table, lines=table.lines + title_lines + 1))


def _header(top: Sequence[Container[str]], needed: Collection[str]) -> tuple[int, int]:
    """The most needed columns that one of these folded lines names, and the number of lines above it."""
    named = [sum(fold(name) in line for name in needed) for line in top]
    return max(named), named.index(max(named))


def _without_empty_rows(table: Table) -> Table:
    return table.only(np.any([filled(cells) for cells in table.columns.values()], axis=0))


def _separator(header: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        return sniffer.sniff(header, _SEPARATORS).delimiter
    except csv.Error:
        return ","  # The check of the header says what is missing.


def _check_header(file: str, names: Sequence[str], needed: Collection[str], optional: Collection[str]) -> None:
    folded = [fold(name) for name in names]
    if missing := [name for name in needed if fold(name) not in folded]:
        hint = " (if these are several, set `separator`)" if len(names) == 1 else ""
        raise InputError(
            f"{file} has no column {', '.join(map(repr, missing))}. "
            f"Its columns are {', '.join(map(repr, names))[:400]}{hint}"
        )
    if twice := [name for name in [*needed, *optional] if folded.count(fold(name)) > 1]:
        raise InputError(f"{file} has more than one column {twice[0]!r}")


def _broken(reason: str, file: str, lines: Sequence[tuple[int, str | bytes]]) -> tuple[SetAside, ...]:
    if not lines:
        return ()
    line, text = lines[0]
    shown = text.decode(errors="replace") if isinstance(text, bytes) else text
    return (SetAside(reason, len(lines), file, line, shown[:80]),)
