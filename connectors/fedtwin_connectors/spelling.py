"""How a source spells things. Each key is needed only where the data leave it open."""

import codecs
from typing import Literal

from pydantic import Field, field_validator

from fedtwin_twins.plant import Section


class Spelling(Section):
    separator: str | None = Field(None, pattern=r"^[\t -~]$")
    encoding: str | None = None
    sheet: str | None = None  # of a workbook
    decimal: Literal[".", ","] | None = None
    thousands: bool = True  # whether 1,234.5 is a number
    dates: Literal["day-first", "month-first", "year-first", "spreadsheet", "unix-s", "unix-ms"] | None = None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"{name!r} is not an encoding; examples are utf-8, cp1252 and cp1251") from None

    def over(self, general: "Spelling") -> "Spelling":
        """The general spelling, with the keys that are set here in place of its own."""
        return general.model_copy(update=self.model_dump(include=self.model_fields_set & set(Spelling.model_fields)))


class Shape(Section):
    """What a JSON document holds."""

    native: bool = False  # rows of the event table, or FIWARE entities
    rows: str | None = None  # the path of a list whose items are the rows


class Ambiguous(ValueError):
    """A cell reads in two ways, and neither the other cells nor the spelling say which."""

    def __init__(self, row: int, remedy: str) -> None:
        super().__init__(remedy)
        self.row = row
