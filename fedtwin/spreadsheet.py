"""Text for files that people open in a spreadsheet."""

import pandas as pd


def as_text(cells: "pd.Series[str]") -> "pd.Series[str]":
    """A spreadsheet would run a cell that begins like a formula."""
    return cells.str.replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
