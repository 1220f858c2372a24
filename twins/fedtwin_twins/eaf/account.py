"""One heat until some moment, as it was known at some time: all that went in, reported or assumed."""

from typing import Final, NamedTuple

import numpy as np

from fedtwin_twins.compilation import compiled
from fedtwin_twins.contract import Mask
from fedtwin_twins.eaf import charge, meters
from fedtwin_twins.eaf import log as events
from fedtwin_twins.eaf.log import Log
from fedtwin_twins.eaf.materials import HOT_METAL, SCRAP
from fedtwin_twins.eaf.pieces import (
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
from fedtwin_twins.eaf.practice import Nominal, with_baskets

# How the electricity is known. A heat is BLIND if it has no report with a usable time, or begins in the middle.
TIMED, TOTALS, BLIND = range(3)
MELTING_KWH_PER_T: Final = 355.0  # of solid charge, until the tap
_SILENT_MIN: Final = 10.0  # so long without a word of the power, and it is not reported
_CHARGING_MIN, _TAPPING_MIN = 2.0, 2.0
_UNDER_WAY, _SOONEST_FLAT, _MOLTEN = 0.3, 0.6, 0.85  # shares of the melting energy
_FLAT_C: Final = 1585.0  # standing scrap keeps a bath colder
# Electricity per tonne of a basket, from its charging: burners off, lance on, and in the last basket injection on.
_BURNERS_KWH_PER_T, _LANCE_KWH_PER_T, _INJECTION_KWH_PER_T = 200.0, 100.0, 215.0


class Account(NamedTuple):
    pieces: list[Piece]
    doubts: list[Piece]
    known: Mask
    began_min: float
    at_min: float  # the moment asked for, or the tap if that came first
    flat_min: float  # where the electricity has no times: the first reading of a flat bath
    electricity: int
    kwh_per_min: float  # while arcing


@compiled
def one_heat(log: Log, first: int, stop: int) -> Log:
    return Log(
        log.start_min[first:stop], log.end_min[first:stop], log.value[first:stop], log.received_ms[first:stop],
        log.until_ms[first:stop], log.role[first:stop], log.form[first:stop], log.material[first:stop],
        log.untimed[first:stop], log.material_class, log.feeds,
    )  # fmt: skip


@compiled
def recount(heat: Log, nominal: Nominal, at_min: float, known_ms: int, reading: bool, usual_kwh: bool) -> Account:
    """From the events before `at_min` that had arrived by `known_ms`. With `reading`, one is being taken just then.

    With `usual_kwh`, the arcs keep their times but spend the practice's energy: nothing then depends on the real one.
    """
    known = np.empty(len(heat.role), np.bool_)
    first_min = began_min = at_min
    over_min = hot_min = NEVER_MIN
    read_min, started, marked = at_min if reading else NEVER_MIN, False, False
    for event in range(len(known)):
        role, time_min = heat.role[event], heat.start_min[event]
        known[event] = heat.received_ms[event] <= known_ms < heat.until_ms[event] and time_min < at_min
        if not known[event] or role in (events.HEEL, events.OTHER):
            continue
        first_min = min(first_min, time_min)
        over_min = min(over_min, time_min) if role == events.OVER else over_min
        read_min = min(read_min, time_min) if events.DIP <= role <= events.CARBON else read_min
        hot_min = min(hot_min, time_min) if _hot(heat, event) else hot_min
        began_min = min(began_min, time_min) if role == events.START else began_min
        started, marked = started or role == events.START, marked or role == events.POWER_ON
    at_min = min(at_min, over_min)
    read_min = min(read_min, at_min) if read_min < NEVER_MIN else read_min
    began_min = min(began_min if started else first_min, read_min, at_min)

    doubts, blown, unreported = no_pieces(), no_pieces(), [0][:0]
    for what in range(GAS, INJECTION + 1):
        found, reported = meters.reports(heat, known, what, nominal.most_per_min[what], first_min, doubts)
        blown += meters.metered(heat, known, what, found, at_min)
        if not reported:
            unreported.append(what)
    found, reported = meters.reports(heat, known, POWER, nominal.most_per_min[POWER], first_min, doubts)
    arcs, kwh_per_min = meters.metered(heat, known, POWER, found, at_min), nominal.per_min[POWER]
    electricity = TOTALS if len(arcs) and arcs[0][SOURCE] == TOTAL else TIMED if reported or marked else BLIND
    if electricity == TIMED:
        kwh_per_min = kwh_per_min if nominal.rated else meters.usual_kwh_per_min(found, kwh_per_min)
        if not marked:
            arcs += meters.lost_arcs(heat, known, found, blown, at_min, doubts)
        arcs = meters.with_unreported_arcs(arcs, heat, known, found, kwh_per_min, at_min)
    melting_kwh, steered_min = MELTING_KWH_PER_T * (nominal.charge_t - nominal.hot_metal_t), NEVER_MIN
    began_min = min(began_min, arcs[0][START]) if len(arcs) and not started else began_min
    scale, reported_arcs, arcs = 1.0, arcs, no_pieces()
    if usual_kwh:
        scale, kwh_per_min = melting_kwh / max(spent(reported_arcs, POWER, NEVER_MIN), 1.0), nominal.per_min[POWER]
    for start_min, end_min, what, kwh, source in reported_arcs:  # what ran before the start is another heat's
        add_within(arcs, (start_min, end_min, what, scale * kwh, source), began_min, NEVER_MIN)

    melting_min, late_min = melting_kwh / kwh_per_min, over_min - _TAPPING_MIN
    under_way_min, molten_min = time_of_kwh(arcs, _UNDER_WAY * melting_kwh), time_of_kwh(arcs, _MOLTEN * melting_kwh)
    if electricity == BLIND:
        molten_min = began_min + _CHARGING_MIN + _MOLTEN * melting_min
        under_way_min = min(molten_min, hot_min if started else read_min)
    period_min = began_min, min(under_way_min, late_min), min(molten_min, hot_min, late_min), at_min
    booked = charge.weighed(heat, known, nominal, began_min, doubts)
    pieces, baskets_t = charge.placed(booked, heat, nominal, period_min, doubts)
    nominal, roofs = with_baskets(nominal, baskets_t), charge.roof_openings(heat, known, began_min, at_min)

    flat_min, uncharged = NEVER_MIN, not started and not charge.mass_t(pieces, heat, SCRAP, HOT_METAL)
    if electricity != TIMED:
        baskets = charge.baskets(pieces, heat, nominal)
        soonest_min = min(_soonest_flat_min(baskets, nominal, began_min, started, melting_min), over_min)
        flat_min = _first_flat_min(heat, known, baskets, soonest_min, at_min, reading)
        if electricity == BLIND and (read_min < NEVER_MIN or at_min - began_min > _SILENT_MIN):
            on_min, steered_min = began_min + _CHARGING_MIN, flat_min
            usual = (on_min, on_min + melting_min, POWER, melting_kwh, ASSUMED)
            add_within(arcs, usual, began_min, min(flat_min, at_min))
    elif read_min < NEVER_MIN and uncharged and spent(arcs, POWER, read_min) < 0.4 * melting_kwh:
        electricity, flat_min = BLIND, read_min
    charge.complete(pieces, heat, known, nominal, arcs, roofs, (began_min, flat_min, at_min))

    baskets = charge.baskets(pieces, heat, nominal)
    full = charge.mass_t(pieces, heat, SCRAP, HOT_METAL) >= charge.FULL_SHARE * (nominal.charge_t - nominal.dri_t)
    for piece in blown:
        add_within(pieces, piece, began_min, steered_min)
    for what in unreported:
        _run_as_usual(pieces, what, nominal.per_min[what] / kwh_per_min, arcs, baskets, full)
    if steered_min < at_min:
        pieces.append((steered_min, at_min, STEERED, at_min - steered_min, ASSUMED))
    return Account(pieces + arcs + roofs, doubts, known, began_min, at_min, flat_min, electricity, kwh_per_min)


@compiled
def _soonest_flat_min(
    baskets: list[Piece], nominal: Nominal, began_min: float, started: bool, melting_min: float
) -> float:
    """By the start and the last basket. One booking of all the scrap says nothing of when it went in."""
    soonest_min = began_min + _SOONEST_FLAT * melting_min
    if not len(baskets) or baskets[0][AMOUNT] >= charge.SHORT_SHARE * nominal.baskets_t.sum():
        return soonest_min if started else -NEVER_MIN
    return max(soonest_min, baskets[-1][START] + _SOONEST_FLAT * melting_min * baskets[-1][AMOUNT] / nominal.charge_t)


@compiled
def _first_flat_min(
    heat: Log, known: Mask, baskets: list[Piece], soonest_min: float, at_min: float, reading: bool
) -> float:
    """The first reading that speaks of a flat bath: one from `soonest_min` on, or a hot dip after the last basket."""
    charged_min = baskets[-1][START] if len(baskets) else -NEVER_MIN
    for event in range(len(known)):
        time_min = heat.start_min[event]
        flat = time_min >= soonest_min or heat.untimed[event] or (_hot(heat, event) and time_min >= charged_min)
        if flat and known[event] and events.DIP <= heat.role[event] <= events.CARBON:
            return min(float(time_min), at_min)
    return at_min if reading and at_min >= soonest_min else NEVER_MIN


@compiled
def _hot(heat: Log, event: int) -> bool:
    return bool(heat.role[event] == events.DIP and heat.value[event] > _FLAT_C)


@compiled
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
