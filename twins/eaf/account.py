"""One heat until some moment, as it was known at some time: all that went in, reported or assumed."""

from typing import Final, NamedTuple

import numpy as np
from numba import njit

from twins.contract import Mask
from twins.eaf import charge, meters
from twins.eaf import log as events
from twins.eaf.log import Log
from twins.eaf.materials import HOT_METAL, SCRAP
from twins.eaf.pieces import (
    AMOUNT,
    ASSUMED,
    GAS,
    INJECTION,
    LANCE,
    NEVER_MIN,
    POWER,
    SOURCE,
    START,
    STEERED,
    TOTAL,
    Piece,
    add_within,
    no_pieces,
    spent,
    time_of_kwh,
)
from twins.eaf.practice import Nominal

# How the electricity is known. A heat is BLIND if it has no report with a usable time, or begins in the middle.
TIMED, TOTALS, BLIND = range(3)
MELTING_KWH_PER_T: Final = 355.0  # of solid charge, until the tap
_SILENT_MIN: Final = 10.0  # so long without a word of the power, and it is not reported
_CHARGING_MIN: Final = 2.0
# Electricity per tonne of a basket, from its charging: burners off, lance on, and in the last basket injection on.
_BURNERS_KWH_PER_T, _LANCE_KWH_PER_T, _INJECTION_KWH_PER_T = 200.0, 100.0, 215.0


class Account(NamedTuple):
    pieces: list[Piece]
    known: Mask
    began_min: float
    at_min: float  # the moment asked for, or the tap if that came first
    first_reading_min: float
    electricity: int
    kwh_per_min: float  # while arcing


@njit(cache=True)
def one_heat(log: Log, first: int, stop: int) -> Log:
    return Log(
        log.start_min[first:stop], log.end_min[first:stop], log.value[first:stop], log.received_ms[first:stop],
        log.until_ms[first:stop], log.role[first:stop], log.form[first:stop], log.material[first:stop],
        log.untimed[first:stop], log.material_class, log.feeds,
    )  # fmt: skip


@njit(cache=True)
def recount(heat: Log, nominal: Nominal, at_min: float, known_ms: int, reading: bool, usual_kwh: bool) -> Account:
    """From the events before `at_min` that had arrived by `known_ms`. With `reading`, one is being taken just then.

    With `usual_kwh`, the arcs keep their times but spend the practice's energy: nothing then depends on the real one.
    """
    known = np.empty(len(heat.role), np.bool_)
    first_min = began_min = over_min = at_min
    read_min, started, marked = at_min if reading else NEVER_MIN, False, False
    for event in range(len(known)):
        role, time_min = heat.role[event], heat.start_min[event]
        known[event] = heat.received_ms[event] <= known_ms < heat.until_ms[event] and time_min < at_min
        if not known[event] or role in (events.HEEL, events.OTHER):
            continue
        first_min = min(first_min, time_min)
        over_min = min(over_min, time_min) if role == events.OVER else over_min
        read_min = min(read_min, time_min) if events.DIP <= role <= events.CARBON else read_min
        began_min = min(began_min, time_min) if role == events.START else began_min
        started, marked = started or role == events.START, marked or role == events.POWER_ON
    at_min, read_min = over_min, min(read_min, over_min) if read_min < NEVER_MIN else read_min
    began_min = min(began_min if started else first_min, read_min, at_min)

    found, reported = meters.reports(heat, known, POWER, nominal.most_per_min[POWER], first_min)
    arcs, kwh_per_min = meters.metered(heat, known, POWER, found, at_min), nominal.per_min[POWER]
    electricity = TOTALS if len(arcs) and arcs[0][SOURCE] == TOTAL else TIMED if reported or marked else BLIND
    if electricity == TIMED:
        kwh_per_min = kwh_per_min if nominal.rated else meters.usual_kwh_per_min(found, kwh_per_min)
        arcs = meters.with_unreported_arcs(arcs, heat, known, found, kwh_per_min, at_min)
    melting_kwh, steered_min = MELTING_KWH_PER_T * (nominal.charge_t - nominal.hot_metal_t), NEVER_MIN
    began_min = min(began_min, arcs[0][START]) if len(arcs) and not started else began_min
    scale, reported_arcs, arcs = 1.0, arcs, no_pieces()
    if usual_kwh:
        scale, kwh_per_min = melting_kwh / max(spent(reported_arcs, POWER, NEVER_MIN), 1.0), nominal.per_min[POWER]
    for start_min, end_min, what, kwh, source in reported_arcs:  # what ran before the start is another heat's
        add_within(arcs, (start_min, end_min, what, scale * kwh, source), began_min, NEVER_MIN)
    pieces = charge.weighed(heat, known, nominal, began_min, at_min)
    roofs = charge.roof_openings(heat, known, began_min, at_min)

    if electricity == BLIND and (read_min < NEVER_MIN or at_min - began_min > _SILENT_MIN):
        on_min, steered_min = began_min + _CHARGING_MIN, read_min
        usual = (on_min, on_min + melting_kwh / kwh_per_min, POWER, melting_kwh, ASSUMED)
        add_within(arcs, usual, began_min, min(read_min, at_min))
    elif read_min < NEVER_MIN and not started and not charge.mass_t(pieces, heat, SCRAP, HOT_METAL):
        electricity = BLIND if spent(arcs, POWER, read_min) < 0.4 * melting_kwh else electricity
    flat_min = NEVER_MIN if electricity == TIMED else read_min
    charge.complete(pieces, heat, known, nominal, arcs, roofs, (began_min, flat_min, at_min))

    baskets = charge.baskets(pieces, heat, nominal)
    full = charge.mass_t(pieces, heat, SCRAP, HOT_METAL) >= charge.FULL_SHARE * (nominal.charge_t - nominal.dri_t)
    for what in range(GAS, INJECTION + 1):
        found, reported = meters.reports(heat, known, what, nominal.most_per_min[what], first_min)
        for piece in meters.metered(heat, known, what, found, at_min):
            add_within(pieces, piece, began_min, steered_min)
        if not reported:
            _run_as_usual(pieces, what, nominal.per_min[what] / kwh_per_min, arcs, baskets, full)
    if steered_min < at_min:
        pieces.append((steered_min, at_min, STEERED, at_min - steered_min, ASSUMED))
    return Account(pieces + arcs + roofs, known, began_min, at_min, read_min, electricity, kwh_per_min)


@njit(cache=True)
def _run_as_usual(
    pieces: list[Piece], what: int, per_kwh: float, arcs: list[Piece], baskets: list[Piece], full: bool
) -> None:
    """A flow that is not reported runs beside the arc, in its part of each basket's melting."""
    windows = [(-NEVER_MIN, NEVER_MIN)][: int(not len(baskets) and what != GAS)]
    for index, basket in enumerate(baskets):
        last = index == len(baskets) - 1
        next_min, kwh = NEVER_MIN if last else baskets[index + 1][START], spent(arcs, POWER, basket[START])
        if what == GAS:
            windows.append((basket[START], min(time_of_kwh(arcs, kwh + _BURNERS_KWH_PER_T * basket[AMOUNT]), next_min)))
        elif what == LANCE or (last and full):
            after_kwh = (_LANCE_KWH_PER_T if what == LANCE else _INJECTION_KWH_PER_T) * basket[AMOUNT]
            windows.append((time_of_kwh(arcs, kwh + after_kwh), next_min))
    for from_min, to_min in windows:
        for start_min, end_min, _, kwh, _ in arcs:
            add_within(pieces, (start_min, end_min, what, per_kwh * kwh, ASSUMED), from_min, to_min)
