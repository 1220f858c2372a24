"""Tell the quotation marks that enclose a CSV cell from stray ones, so that no line is lost inside a cell.

A CSV parser lets a cell that begins with a quotation mark run on to the next such mark, however far away it is. A
remark such as `"cold ladle`, or a ditto mark, would thus swallow the rows below it. So a quoted cell may run over
several lines only if all of this holds:

- a quotation mark at the end of a cell closes it;
- its row then has as many cells as the header;
- no two of the row's lines have enough separators to be rows of their own.

Any other mark that is left open at the end of its line is *stray*. It is escaped before the parser sees it, and so
becomes an ordinary character of its cell.
"""

import io
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import compress
from typing import Final, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from fedtwin_connectors.size_limits import MAX_LINE_CHARACTERS

_MAX_LINES_IN_A_ROW: Final = 1000


class CsvBlock(NamedTuple):
    """Whole rows of CSV text, in which every quoted cell is closed."""

    text: str
    # The lines with a stray mark in a column that is used, each with its row in the block, counted from 0.
    # An empty line stands for each in `text`.
    rejected: list[tuple[int, str]]


def split_lines(text: str) -> list[str]:
    """Return the lines with their ends. Unlike `str.splitlines`, break only where a CSV parser does."""
    return io.StringIO(text, newline="").readlines()


def holds_several_rows(lines: Iterable[str], separator: str, column_count: int) -> bool:
    """Return whether at least two of the lines have enough separators to be rows of their own."""
    return sum(line.count(separator) >= column_count - 1 for line in lines) > 1


class QuoteChecker:
    """Finds and escapes the stray quotation marks in CSV text with a given separator."""

    def __init__(self, separator: str) -> None:
        self._separator = separator
        # These patterns follow Arrow's parser: a mark opens a cell only as its first character, two marks within
        # the cell stand for one, and what follows the closing mark is plain text up to the next separator.
        between = rf"\x{ord(separator):02x}"
        plain = rf'(?:[^"{between}\r\n][^{between}\r\n]*)?'
        opened = r'"(?:[^"\r\n]|"")*'
        one_line_cell = rf'(?:{opened}")?{plain}'
        any_cell = rf'(?:{one_line_cell}|"(?:[^"]|"")*" *)'
        self._open_line = rf"(?:^|[\r\n])(?:{one_line_cell}{between})*{opened}(?:[\r\n]|$)"
        self._one_line_cell = re.compile(rf"{one_line_cell}(?={between}|[\r\n]|\Z)")
        self._cell = re.compile(rf"{any_cell}(?={between}|[\r\n]|\Z)")
        self._unclosed_cell = re.compile(r'"(?:[^"]|"")*+\Z')
        self._up_to_separator = re.compile(rf"[^{between}\r\n]*")

    def blocks(self, texts: Iterator[str], column_count: int, used_columns: Container[int]) -> Iterator[CsvBlock]:
        """Yield the texts, which are cut between lines, as blocks that are cut between rows.

        A line with a stray mark in one of the `used_columns` is rejected, since a ditto mark is no heat or material.
        """
        text = next(texts, None)
        while text is not None:
            block, unsettled = self._block(text, column_count, used_columns, is_last=False)
            if not unsettled:
                yield block
                text = next(texts, None)
            elif following := next(texts, None):
                yield block
                text = unsettled + following
            else:
                yield self._block(text, column_count, used_columns, is_last=True)[0]
                return

    def escape_stray_marks(self, line: str) -> tuple[str, list[int]]:
        """Return the line with the marks that it leaves open escaped, and the columns that have them."""
        cells: list[str] = []
        stray_columns = []
        position = 0
        while True:
            if match := self._one_line_cell.match(line, position):
                cells.append(match[0])
            else:
                match = self._up_to_separator.match(line, position)
                assert match
                stray_columns.append(len(cells))
                cells.append('"' + match[0].replace('"', '""') + '"')
            if not line.startswith(self._separator, match.end()):
                return self._separator.join(cells) + line[match.end() :], stray_columns
            position = match.end() + 1

    def _block(self, text: str, column_count: int, used_columns: Container[int], is_last: bool) -> tuple[CsvBlock, str]:
        """Return the whole rows of the text, and the rest, which only the next text can settle."""
        if '"' not in text or not self._leaves_open([text])[0]:
            return CsvBlock(text, []), ""
        lines = split_lines(text)
        rejected: list[tuple[int, str]] = []
        next_row_start = continuation_lines = 0
        for start in compress(range(len(lines)), self._leaves_open(lines)):
            if start < next_row_start:
                continue
            line_count = self._lines_of_row(lines, start, column_count)
            if line_count is None and not is_last:
                return CsvBlock("".join(lines[:start]), rejected), "".join(lines[start:])
            if line_count:
                next_row_start = start + line_count
                continuation_lines += line_count - 1
                continue
            escaped, stray_columns = self.escape_stray_marks(lines[start])
            if any(column in used_columns for column in stray_columns):
                rejected.append((start - continuation_lines, lines[start].rstrip("\r\n")))
                escaped = "\r\n"  # A lone \n would merge with a \r that ends the line before.
            lines[start] = escaped
        return CsvBlock("".join(lines), rejected), ""

    def _leaves_open(self, texts: Sequence[str]) -> Sequence[bool]:
        """Return for each text whether one of its lines ends within quotes. Arrow searches far faster than `re`."""
        found: list[bool] = pc.match_substring_regex(pa.array(texts, pa.string()), self._open_line).to_pylist()
        return found

    def _lines_of_row(self, lines: Sequence[str], start: int, column_count: int) -> int | None:
        """Return how many lines make up the row whose first line, `start`, ends within quotes.

        Return 0 if its mark is stray, and None if the lines run out before that is known.
        """
        rest, cell_count, full_lines = "", 0, 0  # `rest` begins with the first cell that is not counted yet.
        for index in range(start, start + _MAX_LINES_IN_A_ROW):
            if index == len(lines):
                return None
            full_lines += lines[index].count(self._separator) >= column_count - 1
            if full_lines > 1 or len(rest) > MAX_LINE_CHARACTERS:
                return 0
            rest += lines[index]
            if '"' not in lines[index]:
                continue
            while cell := self._cell.match(rest):
                cell_count += 1
                if not rest.startswith(self._separator, cell.end()):
                    return index + 1 - start if cell_count == column_count else 0
                rest = rest[cell.end() + 1 :]
            if not self._unclosed_cell.match(rest):
                return 0  # The mark that would close the cell stands in the middle of a text.
        return 0
