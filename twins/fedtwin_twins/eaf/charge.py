"""What a heat was charged with: as weighed, and from the nominal practice where that cannot be all."""

from typing import Final

import numpy as np

from fedtwin_twins.compilation import compiled
from fedtwin_twins.contract import Floats, Mask
from fedtwin_twins.eaf import log as events
from fedtwin_twins.eaf.log import Log
from fedtwin_twins.eaf.materials import CARBON, DRI, HEEL, HOT_METAL, LIME, SCRAP
from fedtwin_twins.eaf.meters import next_marker
from fedtwin_twins.eaf.pieces import (
    AMOUNT,
    ASSUMED,
    BOOKED_LATE,
    END,
    LEFT_OUT,
    MATERIAL,
    NEVER_MIN,
    POWER,
    REPORTED,
    ROOF,
    SOURCE,
    START,
    TOTAL,
    WHAT,
    Piece,
    add_within,
    doubt,
    no_pieces,
    spent,
    time_of_kwh,
)
from fedtwin_twins.eaf.practice import Nominal

FULL_SHARE: Final = 0.9  # of the nominal charge: no further basket would fit
SHORT_SHARE: Final = 0.8
_SAME_BASKET_MIN: Final = 3.0
_SMALLEST_BASKET, _MOST_METAL, _MOST_LIME, _MOST_CARBON = 0.04, 2.0, 0.25, 0.06  # of the tapped mass
_LONGEST_OPENING_MIN: Final = 15.0
# Electricity per tonne in the furnace: when the first basket must be in, when the next is due, and when it is overdue.
_BEGUN_KWH_PER_T, _DUE_KWH_PER_T, _OVERDUE_KWH_PER_T = 10.0, 280.0, 450.0


@compiled
def weighed(heat: Log, known: Mask, nominal: Nominal, began_min: float, doubts: list[Piece]) -> list[Piece]:
    """The heel and the additions, in tonnes. A negative booking is taken off the latest ones of its material."""
    pieces, heel_t = no_pieces(), nominal.heel_t
    for event in range(len(known)):
        if known[event] and heat.role[event] == events.HEEL and heat.value[event] <= nominal.steel_t:
            heel_t = heat.value[event]
        mass_t, what = heat.value[event] / 1000, MATERIAL + heat.material[event]
        if not known[event] or heat.role[event] != events.ADDITION:
            continue
        kind = heat.material_class[heat.material[event]]
        if mass_t > nominal.steel_t * (_MOST_CARBON if kind == CARBON else _MOST_LIME if kind == LIME else _MOST_METAL):
            doubt(doubts, LEFT_OUT)
            continue
        start_min, end_min = max(heat.start_min[event], began_min), max(heat.end_min[event], began_min)
        add_within(pieces, (start_min, end_min, what, mass_t, REPORTED), -NEVER_MIN, NEVER_MIN)
    for event in range(len(known)):
        owed_t = -heat.value[event] / 1000 if known[event] and heat.role[event] == events.ADDITION else 0.0
        for row in range(len(pieces) - 1, -1, -1) if owed_t > 0 else range(0):
            start_min, end_min, what, mass_t, source = pieces[row]
            if what == MATERIAL + heat.material[event] and start_min <= max(heat.start_min[event], began_min):
                pieces[row] = (start_min, end_min, what, max(mass_t - owed_t, 0.0), source)
                owed_t = max(owed_t - mass_t, 0.0)
    pieces.append((began_min, began_min, MATERIAL + HEEL, heel_t, REPORTED))
    return pieces


@compiled
def placed(
    booked: list[Piece], heat: Log, nominal: Nominal, period_min: tuple[float, float, float, float], doubts: list[Piece]
) -> tuple[list[Piece], Floats]:
    """The bookings until now, with each total moved to when it went in; and the baskets that the heat must have had.

    `period_min` is when the heat began, was well under way, was all but molten, and now. A total is most of a class's
    usual amount, none of which was booked while it could still go in.
    """
    began_min, under_way_min, molten_min, at_min = period_min
    pieces, baskets_t, late = no_pieces(), nominal.baskets_t.copy(), np.zeros(HEEL + 1, np.bool_)
    usual_t = (baskets_t.sum(), nominal.dri_t, nominal.hot_metal_t, nominal.lime_t, nominal.charge_carbon_t)
    for kind in range(HEEL):
        total_t = mass_t(booked, heat, kind, kind)
        in_time_t = mass_t(booked, heat, kind, kind, under_way_min if kind == SCRAP else molten_min)
        late[kind] = total_t >= SHORT_SHARE * usual_t[kind] > 0 and not in_time_t
        if late[kind]:
            doubt(doubts, BOOKED_LATE)
            baskets_t *= total_t / usual_t[SCRAP] if kind == SCRAP else 1.0
    for piece in booked:
        kind = heat.material_class[piece[WHAT] - MATERIAL]
        if not late[kind]:
            add_within(pieces, piece, -NEVER_MIN, at_min + 1e-9)
        elif kind != SCRAP:
            end_min = min(molten_min, at_min) if kind == DRI else began_min
            pieces.append((began_min, end_min, piece[WHAT], piece[AMOUNT], TOTAL))
    return pieces, baskets_t


@compiled
def roof_openings(heat: Log, known: Mask, began_min: float, at_min: float) -> list[Piece]:
    pieces, closed_min = no_pieces(), -NEVER_MIN
    for event in range(len(known)):
        open_min = heat.start_min[event]
        if known[event] and heat.role[event] == events.ROOF_OPEN and open_min >= closed_min:
            closed_min = next_marker(heat, known, (events.ROOF_CLOSED, events.POWER_ON), open_min)
            closed_min = min(closed_min, open_min + _LONGEST_OPENING_MIN)
            add_within(pieces, (open_min, closed_min, ROOF, closed_min - open_min, REPORTED), began_min, at_min)
    return pieces


@compiled
def mass_t(pieces: list[Piece], heat: Log, first_class: int, last_class: int, until_min: float = NEVER_MIN) -> float:
    total_t = 0.0
    for start_min, _, what, amount, _ in pieces:
        if what >= MATERIAL and first_class <= heat.material_class[what - MATERIAL] <= last_class:
            total_t += amount if start_min <= until_min else 0.0
    return total_t


@compiled
def baskets(pieces: list[Piece], heat: Log, nominal: Nominal) -> list[Piece]:
    """The scrap by basket, in time order. Each has the source of its first piece."""
    found, after_min = no_pieces(), -NEVER_MIN
    while True:
        first_min, source, basket_t = NEVER_MIN, REPORTED, 0.0
        for piece in pieces:
            scrap = piece[WHAT] >= MATERIAL and heat.material_class[piece[WHAT] - MATERIAL] == SCRAP
            if scrap and after_min < piece[START] < first_min:
                first_min, source = piece[START], piece[SOURCE]
        if first_min == NEVER_MIN:
            return found
        basket_t = mass_t(pieces, heat, SCRAP, SCRAP, first_min + _SAME_BASKET_MIN)
        basket_t -= mass_t(pieces, heat, SCRAP, SCRAP, after_min)
        after_min = first_min + _SAME_BASKET_MIN
        if basket_t >= _SMALLEST_BASKET * nominal.steel_t:
            found.append((first_min, first_min, MATERIAL + SCRAP, basket_t, source))


@compiled
def complete(
    pieces: list[Piece],
    heat: Log,
    known: Mask,
    nominal: Nominal,
    arcs: list[Piece],
    roofs: list[Piece],
    period_min: tuple[float, float, float],
) -> None:
    """Add what the nominal practice charges and the events lack.

    `period_min` is when the heat began, when its whole charge must have been in (if that is known), and now.
    """
    began_min, flat_min, at_min = period_min
    flat, kwh = flat_min < NEVER_MIN, spent(arcs, POWER, NEVER_MIN)
    weighed_t = mass_t(pieces, heat, SCRAP, HOT_METAL)
    if weighed_t < SHORT_SHARE * nominal.charge_t and (flat or kwh > _OVERDUE_KWH_PER_T * weighed_t):
        for material, usual_t in ((DRI, nominal.dri_t), (HOT_METAL, nominal.hot_metal_t)):
            if usual_t and not mass_t(pieces, heat, material, material):
                pieces.append((began_min, began_min, MATERIAL + material, usual_t, ASSUMED))

    begun_min = time_of_kwh(arcs, _BEGUN_KWH_PER_T * nominal.steel_t)
    for roof in roofs:
        if roof[END] < at_min or roof[AMOUNT] > _SAME_BASKET_MIN:
            _add_basket(pieces, heat, nominal, roof[START], roof[END])
    if (flat or begun_min < NEVER_MIN) and not mass_t(pieces, heat, SCRAP, SCRAP, begun_min):
        _add_basket(pieces, heat, nominal, began_min, began_min)
    # Where baskets leave no trace, each is taken to come when it is due; else only once it is plainly missing.
    missed_kwh_per_t = _OVERDUE_KWH_PER_T if weighed_t or len(roofs) else _DUE_KWH_PER_T
    for count in range(len(baskets(pieces, heat, nominal)), len(nominal.baskets_t)):
        metal_t = mass_t(pieces, heat, SCRAP, HOT_METAL)
        if metal_t < SHORT_SHARE * nominal.charge_t and (flat or kwh > missed_kwh_per_t * metal_t > 0):
            due_min = min(time_of_kwh(arcs, _DUE_KWH_PER_T * metal_t), flat_min)
            pieces.append((due_min, due_min, MATERIAL + SCRAP, nominal.baskets_t[count], ASSUMED))

    metal = [p for p in pieces if heat.material_class[p[WHAT] - MATERIAL] <= HOT_METAL]
    for material, usual_t in ((LIME, nominal.lime_t), (CARBON, nominal.charge_carbon_t)):
        booked = False
        for event in range(len(known)):
            if known[event] and heat.role[event] == events.ADDITION:
                booked |= heat.material_class[heat.material[event]] == material
        for piece in metal if usual_t and not booked else metal[:0]:
            share = piece[AMOUNT] / nominal.charge_t
            pieces.append((piece[START], piece[END], MATERIAL + material, usual_t * share, ASSUMED))


@compiled
def _add_basket(pieces: list[Piece], heat: Log, nominal: Nominal, from_min: float, to_min: float) -> None:
    """The practice's next basket, unless one is known at about this time or there is no room for it."""
    found, earlier = baskets(pieces, heat, nominal), 0
    for basket in found:
        if from_min - _SAME_BASKET_MIN <= basket[START] <= to_min + _SAME_BASKET_MIN:
            return
        earlier += basket[START] < from_min
    if len(found) < len(nominal.baskets_t) and mass_t(pieces, heat, SCRAP, HOT_METAL) < FULL_SHARE * nominal.charge_t:
        pieces.append((from_min, from_min, MATERIAL + SCRAP, nominal.baskets_t[earlier], ASSUMED))
