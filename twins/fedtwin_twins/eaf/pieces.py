"""A piece is one amount that went into a heat, evenly over a time or at an instant."""

from typing import Final

import numpy as np

from fedtwin_twins.compilation import compiled
from fedtwin_twins.contract import Floats
from fedtwin_twins.flows import share_within

# What it is, in the order of a schedule's cells. A material is MATERIAL plus its index.
POWER, GAS, LANCE, POST_COMBUSTION, INJECTION, ROOF, STEERED, MATERIAL = range(8)
# Where it comes from.
REPORTED, TOTAL, ASSUMED = range(3)
BOOKED_LATE, LEFT_OUT, UNEXPLAINED = range(3, 6)  # not amounts, but doubts to tell the operator

Piece = tuple[float, float, int, float, int]  # start_min, end_min, what, amount, source
START: Final = 0
END: Final = 1
WHAT: Final = 2
AMOUNT: Final = 3
SOURCE: Final = 4
NEVER_MIN: Final = 1e9


@compiled
def no_pieces() -> list[Piece]:
    return [(0.0, 0.0, 0, 0.0, 0)][:0]


@compiled
def doubt(doubts: list[Piece], source: int) -> None:
    doubts.append((0.0, 0.0, ROOF, 0.0, source))


@compiled
def add_within(pieces: list[Piece], piece: Piece, from_min: float, to_min: float) -> None:
    """Add the part of a piece that lies in this period, if any does."""
    start_min, end_min, what, amount, source = piece
    amount *= share_within(start_min, end_min, from_min, to_min)
    if amount > 0:
        pieces.append((max(start_min, from_min), min(end_min, to_min), what, amount, source))


@compiled
def spent(pieces: list[Piece], what: int, until_min: float) -> float:
    total = 0.0
    for piece in pieces:
        if piece[WHAT] == what:
            total += piece[AMOUNT] * share_within(piece[START], piece[END], -NEVER_MIN, until_min)
    return total


@compiled
def time_of_kwh(arcs: list[Piece], kwh: float) -> float:
    """When these arcs, which are in time order, had spent so much."""
    for start_min, end_min, _, amount, _ in arcs:
        if kwh <= amount:
            return start_min + (end_min - start_min) * kwh / amount
        kwh -= amount
    return NEVER_MIN


@compiled
def as_table(pieces: list[Piece]) -> Floats:
    table = np.empty((len(pieces), 5))
    for row, (start_min, end_min, what, amount, source) in enumerate(pieces):
        table[row, START], table[row, END], table[row, AMOUNT] = start_min, end_min, amount
        table[row, WHAT], table[row, SOURCE] = what, source
    return table
