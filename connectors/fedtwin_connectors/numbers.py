"""Cells to numbers."""

import re
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedtwin_connectors.cells import Cells, Floats, Mask, blank, matches
from fedtwin_connectors.spelling import Ambiguous, Spelling

_OTHER = {".": ",", ",": "."}
WHICH_MARK = 'decimal = "." or decimal = ","'


def parse_numbers(cells: Cells, spelling: Spelling, seen: set[str] | None = None) -> Floats:
    """NaN where a cell is empty or not a number. `seen` has the marks of the source's other cells, and takes these."""
    seen = set() if seen is None else seen
    # In a file with commas between its cells, or with typed cells, 1.234 is what it looks like.
    point_is_usual = spelling.separator in (None, ",")
    if spelling.decimal == "." or (spelling.decimal is None and point_is_usual):
        with suppress(pa.ArrowInvalid):
            return np.array(cells.cast(pa.float64()))
    encoded = cells.dictionary_encode(null_encoding="encode")  # Readings repeat, and patterns take their time.
    codes = np.asarray(encoded.indices)
    try:
        return np.asarray(_spelled(encoded.dictionary, spelling, point_is_usual, seen)[codes])
    except Ambiguous as doubt:
        raise Ambiguous(int((codes == doubt.row).argmax()), WHICH_MARK) from None


def _spelled(cells: Cells, spelling: Spelling, point_is_usual: bool, seen: set[str]) -> Floats:
    cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\u2212", "-")
    cells = pc.replace_substring_regex(cells, r"^([\d.,]+)-$", r"-\1")  # as SAP writes a reversed booking
    readable = {mark: matches(cells, _pattern(mark, spelling.thousands)) for mark in _OTHER}
    values = np.where(matches(cells, r"(?i)^[+-]?inf(inity)?$"), np.inf, np.nan)
    mark = spelling.decimal or _decimal_mark(cells, readable, point_is_usual, seen)
    for each in [mark] if spelling.decimal else [_OTHER[mark], mark]:
        plain = pc.replace_substring_regex(blank(cells, ~readable[each]), f"[{_OTHER[each]} '\u2019]", "")
        values = np.where(readable[each], np.asarray(pc.replace_substring(plain, ",", ".").cast(pa.float64())), values)
    return values


def doubtful_points(texts: Collection[str], spelling: Spelling) -> list[str]:
    """The texts such as 1.234, unless another one shows that the point is the decimal mark."""
    pointed = [text for text in texts if re.fullmatch(r"[+-]?[\d,]*\.\d+", text)]
    if spelling.decimal or not spelling.thousands:
        return []
    return pointed if all(re.fullmatch(r"[+-]?[1-9]\d{0,2}\.\d{3}", text) for text in pointed) else []


def _pattern(mark: str, thousands: bool) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_OTHER[mark]} '\x{{2019}}]\d{{3}})+)" if thousands else r"\d+"
    return rf"^[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"


def _decimal_mark(cells: Cells, readable: dict[str, Mask], point_is_usual: bool, seen: set[str]) -> str:
    """The mark for cells such as 1.234, taken from the cells that can be read in only one way."""
    doubtful = readable["."] & readable[","] & matches(cells, "[.,]")
    marks = {mark for mark, other in _OTHER.items() if (readable[mark] & ~readable[other]).any()}
    seen |= marks
    if not doubtful.any():
        return "."
    if point_is_usual and (doubtful & matches(cells, r"\.")).any():
        marks.add(".")
    marks = marks or seen & set(_OTHER)
    if len(marks) != 1:
        raise Ambiguous(int(doubtful.argmax()), WHICH_MARK)
    return marks.pop()


def scaled(values: Floats, scale: Floats, offset: Floats | float = 0.0) -> Floats:
    """The product to 12 digits, so that 1.1 MWh is the same event as 1100 kWh."""
    with np.errstate(all="ignore"):
        product = values * scale + offset
        shift = 10.0 ** np.clip(11 - np.floor(np.log10(np.abs(product))), 0, 22)
        return np.where((scale == 1) & (offset == 0), values, np.rint(product * shift) / shift)
