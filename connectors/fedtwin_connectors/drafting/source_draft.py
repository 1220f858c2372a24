"""The draft of one source: what each of its columns is taken for, and the TOML that says so."""

import json
import re
from dataclasses import dataclass, field, replace
from typing import Final, Literal

import numpy as np

from fedtwin_connectors.measurement_units import unit_conversion
from fedtwin_connectors.text_cells import Floats

Keys = dict[str, object]  # the keys of one event in plant.toml
Stage = Literal["before", "after", ""]  # of a reading in a table that has one row for each heat

NOT_RECOGNISED: Final = "not recognised"


@dataclass(frozen=True)
class ColumnGuess:
    """The event that a column probably gives."""

    kind: str
    name: str
    keys: Keys = field(default_factory=dict)  # further keys of its mapping
    doubt: str = ""  # if given, why the event is commented out in the draft
    confirm: str = ""  # what the engineer should check
    stage: Stage = ""

    @property
    def factor(self) -> float:
        """The factor that converts the table's unit to the event's."""
        return (unit_conversion(str(self.keys.get("given_in")), self.kind, self.name) or (1, 0))[0]

    def corrected(self, answer: "ColumnGuess | None") -> "ColumnGuess":
        """Return a person's answer in place of the guess. If it is the same signal, the other keys are kept."""
        if answer is None:
            return self
        if answer.doubt:
            return replace(self, doubt=answer.doubt)
        is_same = (answer.kind, answer.name) == (self.kind, self.name) or (answer.kind == self.kind and not self.name)
        kept = {key: it for key, it in self.keys.items() if is_same and not (key == "given_in" and isinstance(it, str))}
        return replace(answer, name=self.name if is_same else answer.name, keys=kept | answer.keys)

    def doubted(self, reason: str) -> "ColumnGuess":
        """Return the guess commented out for this reason, unless it has an earlier reason or this one is empty."""
        return replace(self, doubt=self.doubt or reason)


@dataclass(frozen=True)
class DraftedColumn:
    """A column, or a tag of a long table, with the guess and the keys of its line."""

    header: str
    guess: ColumnGuess
    keys: Keys
    values: Floats

    @property
    def value_range(self) -> str:
        """The lowest, highest and median value in words, or "" for a column of text."""
        missing = np.array(self.keys.get("missing", ()))
        if not len(values := self.values[np.isfinite(self.values) & ~np.isin(self.values, missing)]):
            return ""
        numbers = values.min(), values.max(), np.median(values)
        low, high, median = (np.format_float_positional(each, 4, fractional=False, trim="-") for each in numbers)
        return f"{low} to {high}, median {median}"

    def toml_line(self) -> str:
        """Return the event's line, which is commented out if the guess is in doubt."""
        remark = "; ".join(filter(None, [self.guess.doubt or self.guess.confirm, self.value_range]))
        return f"    {'# ' if self.guess.doubt else ''}{toml_value(self.keys)},{remark and f'  # {remark}'}"


@dataclass
class SourceDraft:
    """One file or sheet as a source of `plant.toml`."""

    name: str
    lines: list[str]  # the keys above `events`, as TOML
    columns: list[DraftedColumn] = field(default_factory=list)
    markers: list[Keys] = field(default_factory=list)
    is_native: bool = False
    remark: str = ""  # why nothing of it is mapped, if that is known

    @property
    def is_mapped(self) -> bool:
        """Whether an import would read any event from it."""
        return self.is_native or bool(self.markers) or any(not column.guess.doubt for column in self.columns)

    def toml_text(self) -> str:
        """Return the source's table, which is commented out whole if nothing in it is mapped."""
        events = [column.toml_line() for column in self.columns] + [f"    {toml_value(it)}," for it in self.markers]
        lines = [f"[sources.{toml_key(self.name)}]", *self.lines]
        lines += [] if self.is_native else ["events = [", *events, "]"]
        if not self.is_mapped:
            lines = [f"# {line}" for line in (self.remark or "Nothing here is mapped yet.", *lines)]
        # A header or a file's name inside a comment must not begin a line of its own.
        return "\n".join(re.sub(r"[\x00-\x1f\x7f]", " ", line) for line in lines)


def toml_value(value: object) -> str:
    """Return a text, number, list or dictionary as a TOML value on one line."""
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{toml_key(key)} = {toml_value(each)}' for key, each in value.items())} }}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def toml_key(name: str) -> str:
    """Return the name as a TOML key, in quotes if it needs them."""
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml_value(name)
