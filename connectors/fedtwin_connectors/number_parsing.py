"""Parse cells as numbers, with a decimal point or a decimal comma, and with or without grouped thousands.

A cell such as 1.234 can be read in two ways. Other cells of the source, such as 1.5 or 1.234,5, usually show which
mark is the decimal one. If none does, the user is asked to set `decimal`.
"""

import re
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedtwin_connectors.format_settings import AmbiguousCellError, Spelling
from fedtwin_connectors.text_cells import Cells, Floats, Mask, blank_where, matches

_OTHER_MARK = {".": ",", ",": "."}
DECIMAL_REMEDY = 'decimal = "." or decimal = ","'  # the remedy that an error names


def parse_numbers(cells: Cells, spelling: Spelling, known_formats: set[str] | None = None) -> Floats:
    """Return the cells as numbers, with NaN where a cell is empty or not a number.

    `known_formats` holds the decimal marks that other cells of the source have shown, and gains those that these show.
    Raise `AmbiguousCellError` if the decimal mark stays open.
    """
    known_formats = set() if known_formats is None else known_formats
    # In a file with commas between its cells, or with typed cells, 1.234 is what it looks like.
    point_is_usual = spelling.separator in (None, ",")
    if spelling.decimal == "." or (spelling.decimal is None and point_is_usual):
        with suppress(pa.ArrowInvalid):
            return np.array(cells.cast(pa.float64()))
    encoded = cells.dictionary_encode(null_encoding="encode")  # Patterns are slow, so parse each text once.
    codes = np.asarray(encoded.indices)
    try:
        return np.asarray(_parse_formatted(encoded.dictionary, spelling, point_is_usual, known_formats)[codes])
    except AmbiguousCellError as doubt:
        raise AmbiguousCellError(int((codes == doubt.row).argmax()), DECIMAL_REMEDY) from None


def _parse_formatted(cells: Cells, spelling: Spelling, point_is_usual: bool, known_formats: set[str]) -> Floats:
    """Parse cells that may have a decimal comma, grouped thousands or an unusual minus sign."""
    cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\u2212", "-")
    cells = pc.replace_substring_regex(cells, r"^([\d.,]+)-$", r"-\1")  # as SAP writes a reversed booking
    readable = {mark: matches(cells, _pattern(mark, spelling.thousands)) for mark in _OTHER_MARK}
    values = np.where(matches(cells, r"(?i)^[+-]?inf(inity)?$"), np.inf, np.nan)
    mark = spelling.decimal or _decimal_mark(cells, readable, point_is_usual, known_formats)
    for tried_mark in [mark] if spelling.decimal else [_OTHER_MARK[mark], mark]:
        plain = pc.replace_substring_regex(
            blank_where(cells, ~readable[tried_mark]), f"[{_OTHER_MARK[tried_mark]} '\u2019]", ""
        )
        values = np.where(
            readable[tried_mark], np.asarray(pc.replace_substring(plain, ",", ".").cast(pa.float64())), values
        )
    return values


def ambiguous_numbers(texts: Collection[str], spelling: Spelling) -> list[str]:
    """Return the texts such as 1.234, whose point may group thousands, unless another shows that it is decimal."""
    with_point = [text for text in texts if re.fullmatch(r"[+-]?[\d,]*\.\d+", text)]
    if spelling.decimal or not spelling.thousands:
        return []
    return with_point if all(re.fullmatch(r"[+-]?[1-9]\d{0,2}\.\d{3}", text) for text in with_point) else []


def _pattern(mark: str, thousands: bool) -> str:
    """Return the regular expression for a number with this decimal mark, and with grouped `thousands` if allowed."""
    fraction = rf"[{mark}]\d*"
    plain = rf"(\d+({fraction})?|[{mark}]\d+)([eE][+-]?\d+)?"
    # Nobody groups thousands before an exponent, so the point in 1.570E+03 is a decimal one.
    grouped = rf"[1-9]\d{{0,2}}([{_OTHER_MARK[mark]} '\x{{2019}}]\d{{3}})+({fraction})?"
    return rf"^[+-]?({plain}|{grouped})$" if thousands else rf"^[+-]?{plain}$"


def _decimal_mark(cells: Cells, readable: dict[str, Mask], point_is_usual: bool, known_formats: set[str]) -> str:
    """Return the decimal mark for cells such as 1.234, taken from the cells that can be read in only one way."""
    doubtful = readable["."] & readable[","] & matches(cells, "[.,]")
    marks = {mark for mark, other in _OTHER_MARK.items() if (readable[mark] & ~readable[other]).any()}
    known_formats |= marks
    if not doubtful.any():
        return "."
    if point_is_usual and (doubtful & matches(cells, r"\.")).any():
        marks.add(".")
    marks = marks or known_formats & set(_OTHER_MARK)
    if len(marks) != 1:
        raise AmbiguousCellError(int(doubtful.argmax()), DECIMAL_REMEDY)
    return marks.pop()


def scale_and_round(values: Floats, scale: Floats, offset: Floats | float = 0.0) -> Floats:
    """Return `values * scale + offset`, rounded to 12 digits, so that 1.1 MWh is the same event as 1100 kWh."""
    with np.errstate(all="ignore"):
        product = values * scale + offset
        shift = 10.0 ** np.clip(11 - np.floor(np.log10(np.abs(product))), 0, 22)
        return np.where((scale == 1) & (offset == 0), values, np.rint(product * shift) / shift)
