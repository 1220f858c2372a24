"""What the data of a process usually look like.

A process declares this so that fedtwin can recognise a plant's own tables, and can notice amounts in a wrong unit.
The ranges are wide on purpose: they hold for the median heat of any plant, and are not limits for a single heat.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Final, Literal

Range = tuple[float, float]

CHARGE_CLASSES: Final = ("scrap", "dri", "hot_metal")  # the classes of material that become the steel
STEEL_MASS_RANGE_T: Final = (0.5, 500.0)
CHARGE_PER_TONNE_TAPPED: Final = (0.8, 1.6)


@dataclass(frozen=True)
class TypicalHeat:
    """A usual heat of a process that treats liquid steel."""

    inputs_per_t: Mapping[str, Range]  # by a name such as `electricity_kwh`, the total of a heat for each tonne
    most_addition_kg_per_t: float  # of one material that is not part of the charge
    aim_temperature_c: float
    _: KW_ONLY
    melts_charge: bool = False  # If so, a heat begins without a bath, and ends with an oxidised one.
    end_marker: str = "end"
    header_words: str = ""  # a regular expression of the words that name the process in a header or a file's name
    draft_remarks: str = ""  # comment lines for the unit in a drafted plant.toml


@dataclass(frozen=True)
class BatchColumn:
    """A column that a table of heat-treatment batches may have."""

    name: str  # of its events
    role: Literal["setting", "result"]
    header_words: str  # a regular expression, in which `~` stands for the edge of a word
    low: float  # The median of the column lies between `low` and `high`, in the unit of the name.
    high: float
    _: KW_ONLY
    required: bool = False


@dataclass(frozen=True)
class TypicalBatches:
    """A usual table of heat-treatment batches, with one row for each."""

    columns: tuple[BatchColumn, ...]  # in the order in which they choose their header, the more particular first
    header_words: str = ""  # the words that name the process; without them it is never guessed
    _: KW_ONLY
    needs_steel: bool = False  # whether each batch needs a grade or an analysis
    takes_any_column: bool = False  # whether every other column of numbers is a setting under its own name
