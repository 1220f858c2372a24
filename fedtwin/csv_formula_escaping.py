"""Escape text in exported CSV files, so that a spreadsheet does not run it as a formula."""

import pandas as pd


def escape_formulas(cells: "pd.Series[str]") -> "pd.Series[str]":
    """Put an apostrophe before each text that begins like a formula: with =, +, -, @, a tab or a carriage return.

    The same is done after each semicolon. A spreadsheet whose separator is the semicolon begins a new cell there,
    whatever quotes surround it.
    """
    return cells.str.replace(r'(^|;)("*[=+\-@\t\r])', r"\1'\2", regex=True)
