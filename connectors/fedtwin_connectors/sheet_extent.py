"""Refuse a sheet that reaches too far, before it is loaded.

The workbook reader fills the whole rectangle around a sheet's values. So one stray cell in the last row would take
gigabytes. The extent that a file states of itself is no help, since it may be missing or count cells that are only
formatted. This module therefore goes through the stored cells once, and notes only where they are.
"""

import re
import struct
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import IO, Any, Final
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

from fedtwin_connectors.size_limits import MAX_CELL_BYTES, MAX_EMPTY_SHEET_CELLS, MAX_SHEET_CELLS
from fedtwin_twins.errors import InputError

_CHUNK_BYTES: Final = 8 * MAX_CELL_BYTES  # XML may take several bytes to write one.
# The column and row of a cell of an .xlsx sheet that has content. Its tag is neither closed at once nor left empty.
_XLSX_CELL: Final = re.compile(
    rb"""<(?:\w+:)?c\s(?:[^>]*?\s)??r=["']([A-Z]{1,7})(\d{1,10})["'][^>]*+(?<!/)>(?!\s*</)"""
)
# The types of records in an .xlsb file.
_XLSB_ROW: Final = 0
_XLSB_CELLS_WITH_VALUE: Final = range(2, 12)
_XLSB_SHEET_NAME: Final = 156
_LETTERS: Final = 26


@dataclass
class SheetExtent:
    """Which rows and columns of a sheet hold a value. Both are counted from 1."""

    file: str
    sheet: str
    _rows: set[int] = field(default_factory=set)
    _columns: set[int] = field(default_factory=set)
    _lowest: tuple[int, int] = (0, 0)  # row and column
    _rightmost: tuple[int, int] = (0, 0)  # column and row

    def add(self, row: int, column: int) -> None:
        """Note a cell that holds a value, and raise `InputError` if the sheet has become too large."""
        if row in self._rows and column in self._columns:
            return
        self._rows.add(row)
        self._columns.add(column)
        self._lowest, self._rightmost = max(self._lowest, (row, column)), max(self._rightmost, (column, row))
        if self._cell_count > MAX_SHEET_CELLS:
            raise self._refusal(f"at most {MAX_SHEET_CELLS:,} can be read")

    def check_for_stray_cells(self) -> None:
        """Raise `InputError` if too much of the sheet lies in rows and columns that are wholly empty."""
        if self._cell_count - len(self._rows) * len(self._columns) > MAX_EMPTY_SHEET_CELLS:
            raise self._refusal(f"more than {MAX_EMPTY_SHEET_CELLS:,} of them lie in empty rows and columns")

    @property
    def _cell_count(self) -> int:
        return self._lowest[0] * self._rightmost[0]

    def _refusal(self, reason: str) -> InputError:
        farthest = dict.fromkeys([_cell_name(*self._lowest), _cell_name(*reversed(self._rightmost))])
        return InputError(
            f"{self.file} (sheet {self.sheet}) reaches to the cell {' and to '.join(farthest)}. That spans "
            f"{self._cell_count:,} cells, and {reason}. Delete what lies outside the table, or save the table as CSV"
        )


def check_excel_sheets(file: str, archive: ZipFile, sheets: Container[str]) -> None:
    """Raise `InputError` if one of these sheets of an .xlsx, .xlsm or .xlsb file reaches too far."""
    for sheet, part in _sheet_parts(archive):
        if sheet in sheets:
            extent = SheetExtent(file, sheet)
            with archive.open(part) as stream:
                for row, column in _xlsb_cells(stream) if part.endswith(".bin") else _xlsx_cells(file, stream):
                    extent.add(row, column)
            extent.check_for_stray_cells()


def check_shared_texts(file: str, archive: ZipFile) -> None:
    """Raise `InputError` if a text that an .xlsx file keeps apart from its sheets is too long for a cell."""
    for part in archive.namelist():
        if part.lower().endswith("sharedstrings.xml"):
            with archive.open(part) as stream:
                for _ in _xml_chunks(file, stream):
                    pass


def check_open_document(file: str, archive: ZipFile) -> None:
    """Raise `InputError` if any sheet of an .ods file reaches too far. The reader loads them all at once."""
    extent, rows, last_column = SheetExtent(file, ""), range(1, 1), 0

    def on_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal extent, rows, last_column
        if tag == "table:table":
            extent.check_for_stray_cells()
            extent, rows = SheetExtent(file, attributes.get("table:name", "")), range(1, 1)
        elif tag == "table:table-row":
            rows, last_column = range(rows.stop, rows.stop + int(attributes.get("table:number-rows-repeated", 1))), 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            first_column = last_column + 1
            last_column += int(attributes.get("table:number-columns-repeated", 1))
            if "office:value-type" in attributes:
                for column in range(first_column, last_column + 1):
                    extent.add(rows.start, column)
                for row in rows[1:]:
                    extent.add(row, last_column)

    parser = expat.ParserCreate()
    parser.StartElementHandler = on_element
    with archive.open("content.xml") as stream:
        for chunk in _xml_chunks(file, stream):
            parser.Parse(chunk)
    extent.check_for_stray_cells()


def check_loaded_sheet(file: str, sheet: str, rows: Iterable[list[Any]]) -> None:
    """Raise `InputError` if a sheet that has been loaded reaches too far. Its empty cells are empty texts."""
    extent = SheetExtent(file, sheet)
    for row, values in enumerate(rows, 1):
        if values.count("") < len(values):
            for column, value in enumerate(values, 1):
                if value != "":
                    extent.add(row, column)
    extent.check_for_stray_cells()


def _sheet_parts(archive: ZipFile) -> Iterator[tuple[str, str]]:
    """Yield the name of each sheet of an Excel file, with the name of the archive's member that holds its cells."""
    members = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
    books = (name for name in members if PurePosixPath(name).name in ("workbook.xml", "workbook.bin"))
    book = next(books, "xl/workbook.xml")
    folder, book_name = PurePosixPath(book).parent, PurePosixPath(book).name
    relations = ElementTree.fromstring(archive.read(members[str(folder / "_rels" / f"{book_name}.rels")]))
    targets = {each.get("Id"): str(folder / each.get("Target", "").lower()).lstrip("/") for each in relations}
    with archive.open(members[book]) as stream:
        for sheet, relation in _xlsb_sheet_names(stream) if book.endswith(".bin") else _xlsx_sheet_names(stream):
            if part := members.get(targets.get(relation, "")):
                yield sheet, part


def _xlsx_sheet_names(stream: IO[bytes]) -> Iterator[tuple[str, str]]:
    for sheet in ElementTree.parse(stream).iterfind(".//{*}sheet"):
        yield sheet.get("name", ""), next((value for key, value in sheet.items() if key.endswith("}id")), "")


def _xlsx_cells(file: str, stream: IO[bytes]) -> Iterator[tuple[int, int]]:
    """Yield the row and column of each cell with content. A pattern is several times faster than an XML parser."""
    numbers: dict[bytes, int] = {}
    for chunk in _xml_chunks(file, stream):
        for letters, row in _XLSX_CELL.findall(chunk):
            if letters not in numbers:
                numbers[letters] = _column_number(letters)
            yield int(row), numbers[letters]


def _xml_chunks(file: str, stream: IO[bytes]) -> Iterator[bytes]:
    """Yield XML in chunks that are cut before a tag. Raise `InputError` at a text that is far too long for a cell."""
    rest = b""
    while chunk := stream.read(_CHUNK_BYTES):
        whole_tags, bracket, last_tag = (rest + chunk).rpartition(b"<")
        if len(rest := bracket + last_tag) >= _CHUNK_BYTES:
            raise InputError(
                f"{file} has a cell of more than {MAX_CELL_BYTES:,} bytes, which is the most that can be read"
            )
        yield whole_tags
    yield rest


def _xlsb_sheet_names(stream: IO[bytes]) -> Iterator[tuple[str, str]]:
    for kind, data in _xlsb_records(stream):
        if kind == _XLSB_SHEET_NAME:
            # Two numbers come first. Then follow two texts in UTF-16, each after the count of its characters.
            relation_end = 12 + 2 * struct.unpack_from("<I", data, 8)[0]
            yield data[relation_end + 4 :].decode("utf-16-le"), data[12:relation_end].decode("utf-16-le")


def _xlsb_cells(stream: IO[bytes]) -> Iterator[tuple[int, int]]:
    row = 0
    for kind, data in _xlsb_records(stream):
        if kind == _XLSB_ROW:
            row = struct.unpack_from("<I", data)[0] + 1
        elif kind in _XLSB_CELLS_WITH_VALUE:
            yield row, struct.unpack_from("<I", data)[0] + 1


def _xlsb_records(stream: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield the type and the data of each record. A record begins with its type and its length."""

    def read_number() -> int | None:
        """Read a number that has seven bits in each byte. The eighth says that another byte follows."""
        number = shift = 0
        while byte := stream.read(1):
            number |= (byte[0] & 0x7F) << shift
            shift += 7
            if byte[0] < 0x80:
                return number
        return None

    while (kind := read_number()) is not None:
        yield kind, stream.read(read_number() or 0)


def _column_number(letters: Iterable[int]) -> int:
    number = 0
    for letter in letters:
        number = _LETTERS * number + letter - ord("A") + 1
    return number


def _cell_name(row: int, column: int) -> str:
    """Return a cell's name as a spreadsheet shows it, such as AB12."""
    letters = ""
    while column:
        column, letter = divmod(column - 1, _LETTERS)
        letters = chr(ord("A") + letter) + letters
    return f"{letters}{row}"
