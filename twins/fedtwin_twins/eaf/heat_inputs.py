"""Reconstruct all that went into one arc furnace heat up to some moment, from the events that were known by then.

Real heats report their inputs late, in part or not at all. This module combines the reported flows and charge with
what the furnace's nominal practice says must have gone in too. The result is a list of segments, each of which is one
amount over one period, marked as reported or as assumed.

Much depends on how the electricity is known: with times (`TIMED`), only as a total for the heat (`TOTALS`), or not
usably at all (`UNMETERED`). An unmetered heat is melted by the practice until a reading shows a *flat* bath, which is
one without solid scrap. From then on it is *steered*: the melter is assumed to take it towards the usual levels.
"""

from typing import Final, NamedTuple

import numpy as np

from fedtwin_twins.contract import Mask
from fedtwin_twins.eaf import charged_materials, metered_flows
from fedtwin_twins.eaf import event_arrays as events
from fedtwin_twins.eaf.event_arrays import EafEvents
from fedtwin_twins.eaf.input_segments import (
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
    Segment,
    add_within,
    amount_spent,
    no_segments,
    time_of_kwh,
)
from fedtwin_twins.eaf.material_feeds import HOT_METAL, SCRAP
from fedtwin_twins.eaf.nominal_practice import NominalPractice, with_baskets
from fedtwin_twins.numba_compilation import compiled

# How the electricity is known. A heat is UNMETERED if it has no report with a usable time, or its record begins in
# the middle of the heat.
TIMED, TOTALS, UNMETERED = range(3)
MELTING_KWH_PER_T: Final = 355.0  # the usual electricity per tonne of solid charge, until the tap
_SILENT_MIN: Final = 10.0  # After this long without a report of electricity, the heat is taken to have none.
_CHARGING_MIN, _TAPPING_MIN = 2.0, 2.0  # how long the first charge and the tap take
# The shares of the melting energy at which a heat is well under way, can first be flat, and is nearly molten.
_UNDER_WAY, _SOONEST_FLAT, _MOLTEN = 0.3, 0.6, 0.85
# A heat without a start or a charge that has a reading before this share was recorded only from its middle.
_PARTIAL_RECORD_SHARE: Final = 0.4
_FLAT_C: Final = 1585.0  # A dip above this shows a flat bath, since standing scrap keeps a bath colder.
# Electricity per tonne of a basket, from its charging: burners off, lance on, and in the last basket injection on.
_BURNERS_KWH_PER_T, _LANCE_KWH_PER_T, _INJECTION_KWH_PER_T = 200.0, 100.0, 215.0


class HeatInputs(NamedTuple):
    """All that went into one heat up to some moment. Times are in minutes from the heat's first event."""

    segments: list[Segment]
    anomalies: list[Segment]  # what was odd in the data, to tell the operator
    known: Mask  # the events that were used
    began_min: float
    at_min: float  # the moment asked for, or the tap if that came first
    flat_min: float  # where the electricity has no times: the first reading of a flat bath
    electricity: int  # TIMED, TOTALS or UNMETERED
    kwh_per_min: float  # while arcing


@compiled
def slice_heat(log: EafEvents, first: int, stop: int) -> EafEvents:
    """Return the events from `first` up to `stop`, which are those of one heat."""
    return EafEvents(
        log.start_min[first:stop], log.end_min[first:stop], log.value[first:stop], log.received_ms[first:stop],
        log.until_ms[first:stop], log.role[first:stop], log.form[first:stop], log.signal[first:stop],
        log.material[first:stop], log.untimed[first:stop], log.material_class, log.feeds,
    )  # fmt: skip


@compiled
def reconstruct_inputs(
    heat: EafEvents, nominal: NominalPractice, at_min: float, known_ms: int, reading_now: bool, use_usual_kwh: bool
) -> HeatInputs:
    """Reconstruct a heat's inputs from its events before `at_min` that had arrived by `known_ms`.

    `reading_now` says that a reading is being taken at `at_min`, which is itself a sign of a flat bath. With
    `use_usual_kwh`, the arcs keep their times but spend the practice's energy, so that nothing depends on the real one.
    """
    # Find the usable events, and the times of the heat's start, first reading, first hot dip and tap.
    known = np.empty(len(heat.role), np.bool_)
    first_min = began_min = at_min
    tap_min = end_min = first_hot_min = NEVER_MIN
    first_reading_min, has_start, has_power_markers = at_min if reading_now else NEVER_MIN, False, False
    for event in range(len(known)):
        role, time_min = heat.role[event], heat.start_min[event]
        known[event] = heat.received_ms[event] <= known_ms < heat.until_ms[event] and time_min < at_min
        if not known[event] or role in (events.HEEL, events.OTHER):
            continue
        first_min = min(first_min, time_min)
        tap_min = min(tap_min, time_min) if role == events.TAP else tap_min
        end_min = min(end_min, time_min) if role == events.END else NEVER_MIN if role == events.START else end_min
        if events.DIP <= role <= events.CARBON:
            first_reading_min = min(first_reading_min, time_min)
        first_hot_min = min(first_hot_min, time_min) if _is_hot_dip(heat, event) else first_hot_min
        began_min = min(began_min, time_min) if role == events.START else began_min
        has_start, has_power_markers = has_start or role == events.START, has_power_markers or role == events.POWER_ON
    tap_min = min(tap_min, end_min)  # An `end` counts as the tap, unless a later `start` has taken it back.
    at_min = min(at_min, tap_min)
    first_reading_min = min(first_reading_min, at_min) if first_reading_min < NEVER_MIN else first_reading_min
    began_min = min(began_min if has_start else first_min, first_reading_min, at_min)

    # Read the meters. `[0][:0]` is an empty list whose type Numba can tell.
    anomalies, other_flows, unreported = no_segments(), no_segments(), [0][:0]
    for input_id in range(GAS, INJECTION + 1):
        flow_reports, reported = metered_flows.plausible_reports(
            heat, known, input_id, nominal.limits[input_id], anomalies
        )
        other_flows += metered_flows.metered_segments(heat, known, input_id, flow_reports, at_min)
        if not reported:
            unreported.append(input_id)
    flow_reports, reported = metered_flows.plausible_reports(heat, known, POWER, nominal.limits[POWER], anomalies)
    arcs, kwh_per_min = metered_flows.metered_segments(heat, known, POWER, flow_reports, at_min), nominal.per_min[POWER]
    if len(arcs) and arcs[0][SOURCE] == TOTAL:
        electricity = TOTALS
    else:
        electricity = TIMED if reported or has_power_markers else UNMETERED
    if electricity == TIMED:
        kwh_per_min = kwh_per_min if nominal.rated else metered_flows.usual_kwh_per_min(flow_reports, kwh_per_min)
        if not has_power_markers:
            arcs += metered_flows.arcs_in_report_gaps(heat, known, flow_reports, other_flows, at_min, anomalies)
        arcs = metered_flows.with_unreported_arcs(arcs, heat, known, flow_reports, kwh_per_min, at_min)
    melting_kwh, steered_min = MELTING_KWH_PER_T * (nominal.charge_t - nominal.hot_metal_t), NEVER_MIN
    began_min = min(began_min, arcs[0][START]) if len(arcs) and not has_start else began_min
    scale, reported_arcs, arcs = 1.0, arcs, no_segments()
    if use_usual_kwh:
        scale, kwh_per_min = (
            melting_kwh / max(amount_spent(reported_arcs, POWER, NEVER_MIN), 1.0),
            nominal.per_min[POWER],
        )
    for start_min, end_min, input_id, kwh, source in reported_arcs:  # What ran before the start is another heat's.
        add_within(arcs, (start_min, end_min, input_id, scale * kwh, source), began_min, NEVER_MIN)

    # Read the charge. How far the melting had come at each booking tells whether it was booked late.
    melting_min, before_tap_min = melting_kwh / kwh_per_min, tap_min - _TAPPING_MIN
    under_way_min, molten_min = time_of_kwh(arcs, _UNDER_WAY * melting_kwh), time_of_kwh(arcs, _MOLTEN * melting_kwh)
    if electricity == UNMETERED:
        molten_min = began_min + _CHARGING_MIN + _MOLTEN * melting_min
        under_way_min = min(molten_min, first_hot_min if has_start else first_reading_min)
    period_min = began_min, min(under_way_min, before_tap_min), min(molten_min, first_hot_min, before_tap_min), at_min
    booked = charged_materials.booked_charge(heat, known, nominal, began_min, anomalies)
    segments, baskets_t = charged_materials.retime_late_bookings(booked, heat, nominal, period_min, anomalies)
    nominal, roofs = with_baskets(nominal, baskets_t), charged_materials.roof_openings(heat, known, began_min, at_min)

    # Without timed electricity, find when the bath was flat. Then assume the charge that is missing.
    flat_min, uncharged = NEVER_MIN, not has_start and not charged_materials.mass_t(segments, heat, SCRAP, HOT_METAL)
    if electricity != TIMED:
        baskets = charged_materials.group_baskets(segments, heat, nominal)
        soonest_min = min(_soonest_flat_min(baskets, nominal, began_min, has_start, melting_min), tap_min)
        flat_min = _first_flat_min(heat, known, baskets, soonest_min, at_min, reading_now)
        if electricity == UNMETERED and (first_reading_min < NEVER_MIN or at_min - began_min > _SILENT_MIN):
            on_min, steered_min = began_min + _CHARGING_MIN, flat_min
            usual_arc = (on_min, on_min + melting_min, POWER, melting_kwh, ASSUMED)
            add_within(arcs, usual_arc, began_min, min(flat_min, at_min))
    elif (
        first_reading_min < NEVER_MIN
        and uncharged
        and amount_spent(arcs, POWER, first_reading_min) < _PARTIAL_RECORD_SHARE * melting_kwh
    ):
        electricity, flat_min = UNMETERED, first_reading_min
    charged_materials.add_assumed_charge(segments, heat, known, nominal, arcs, roofs, (began_min, flat_min, at_min))

    # Add the other flows, as reported or as usual, and the period in which the melter steers.
    baskets = charged_materials.group_baskets(segments, heat, nominal)
    metal_t = charged_materials.mass_t(segments, heat, SCRAP, HOT_METAL)
    fully_charged = metal_t >= charged_materials.FULL_SHARE * (nominal.charge_t - nominal.dri_t)
    for segment in other_flows:
        add_within(segments, segment, began_min, steered_min)
    for input_id in unreported:
        _add_assumed_flow(segments, input_id, nominal.per_min[input_id] / kwh_per_min, arcs, baskets, fully_charged)
    if steered_min < at_min:
        segments.append((steered_min, at_min, STEERED, at_min - steered_min, ASSUMED))
    return HeatInputs(segments + arcs + roofs, anomalies, known, began_min, at_min, flat_min, electricity, kwh_per_min)


@compiled
def _soonest_flat_min(
    baskets: list[Segment], nominal: NominalPractice, began_min: float, has_start: bool, melting_min: float
) -> float:
    """Return the earliest time at which the bath can be flat, going by the heat's start and its last basket.

    A single booking of nearly all the scrap says nothing of when it went in, so its time is not used.
    """
    soonest_min = began_min + _SOONEST_FLAT * melting_min
    if not len(baskets) or baskets[0][AMOUNT] >= charged_materials.SHORT_SHARE * nominal.baskets_t.sum():
        return soonest_min if has_start else -NEVER_MIN
    return max(soonest_min, baskets[-1][START] + _SOONEST_FLAT * melting_min * baskets[-1][AMOUNT] / nominal.charge_t)


@compiled
def _first_flat_min(
    heat: EafEvents, known: Mask, baskets: list[Segment], soonest_min: float, at_min: float, reading_now: bool
) -> float:
    """Return the time of the first reading that shows a flat bath, or `NEVER_MIN`.

    That is a reading from `soonest_min` on, one without a real time, or a hot dip after the last basket.
    """
    charged_min = baskets[-1][START] if len(baskets) else -NEVER_MIN
    for event in range(len(known)):
        time_min = heat.start_min[event]
        flat = time_min >= soonest_min or heat.untimed[event] or (_is_hot_dip(heat, event) and time_min >= charged_min)
        if flat and known[event] and events.DIP <= heat.role[event] <= events.CARBON:
            return min(float(time_min), at_min)
    return at_min if reading_now and at_min >= soonest_min else NEVER_MIN


@compiled
def _is_hot_dip(heat: EafEvents, event: int) -> bool:
    """Return whether the event is a dip that is too hot for a bath in which scrap still stands."""
    return bool(heat.role[event] == events.DIP and heat.value[event] > _FLAT_C)


@compiled
def _add_assumed_flow(
    segments: list[Segment],
    input_id: int,
    per_kwh: float,
    arcs: list[Segment],
    baskets: list[Segment],
    fully_charged: bool,
) -> None:
    """Add segments for a flow that the heat does not report, at `per_kwh` for each kWh of the arc.

    The burners run early in the melting of each basket, and the lance later. Carbon is injected only late in the last
    basket, and only if the furnace is `fully_charged`.
    """
    # These are the periods in which the flow runs. Without baskets, lance and injection run all the time.
    windows = [(-NEVER_MIN, NEVER_MIN)][: int(not len(baskets) and input_id != GAS)]
    for index, basket in enumerate(baskets):
        last = index == len(baskets) - 1
        next_min, kwh = NEVER_MIN if last else baskets[index + 1][START], amount_spent(arcs, POWER, basket[START])
        if input_id == GAS:
            windows.append((basket[START], min(time_of_kwh(arcs, kwh + _BURNERS_KWH_PER_T * basket[AMOUNT]), next_min)))
        elif input_id == LANCE or (last and fully_charged):
            after_kwh = (_LANCE_KWH_PER_T if input_id == LANCE else _INJECTION_KWH_PER_T) * basket[AMOUNT]
            windows.append((time_of_kwh(arcs, kwh + after_kwh), next_min))
    for from_min, to_min in windows:
        for start_min, end_min, _, kwh, _ in arcs:
            add_within(segments, (start_min, end_min, input_id, per_kwh * kwh, ASSUMED), from_min, to_min)
