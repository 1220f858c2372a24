"""Work out the flows of electricity, gas, oxygen and carbon into an arc furnace heat, from its meters and markers.

A meter's *reports* are rows of a start, an end and an amount. A *scanning* meter is one that is read again and again,
so that its reports are short. An *arc* is a segment of electricity. This module turns the reports into segments, and
adds arcs where they have gaps. Times are in minutes from the heat's first event, and the mask `known` marks the
events that may be used.
"""

from typing import Final

import numpy as np
from numpy.typing import NDArray

from fedtwin_twins.contract import Floats, Mask
from fedtwin_twins.eaf import event_arrays as events
from fedtwin_twins.eaf.event_arrays import EafEvents
from fedtwin_twins.eaf.input_segments import (
    ASSUMED,
    END,
    GAS,
    LANCE,
    LEFT_OUT,
    NEVER_MIN,
    POWER,
    REPORTED,
    START,
    TOTAL,
    UNEXPLAINED,
    Segment,
    add_within,
    no_segments,
    note_anomaly,
)
from fedtwin_twins.eaf.material_feeds import HOT_METAL, SCRAP
from fedtwin_twins.eaf.process import AMOUNTS
from fedtwin_twins.flow_amounts import (
    ARC_OFF,
    COUNTER_SCAN_MIN,
    NONE,
    SLACK_MIN,
    longest_scan_min,
    next_signal_min,
    plausible_spans,
    unreported_arcs,
)
from fedtwin_twins.numba_compilation import compiled
from fedtwin_twins.process import FlowLimit

_STEADY: Final = 0.75  # Above this ratio two powers count as the same, and a flow as having filled a gap.
_LONGEST_ARC_MIN: Final = AMOUNTS.longest_arc_min


@compiled
def next_marker(heat: EafEvents, known: Mask, roles: tuple[int, int], after_min: float) -> float:
    """Return the time of the first known event after `after_min` that has one of these roles, or `NEVER_MIN`."""
    for event in range(len(known)):
        if known[event] and heat.start_min[event] > after_min and heat.role[event] in roles:
            return float(heat.start_min[event])
    return NEVER_MIN


@compiled
def plausible_reports(
    heat: EafEvents, known: Mask, input_id: int, limit: FlowLimit, anomalies: list[Segment]
) -> tuple[Floats, bool]:
    """Return the plausible reports of one flow as rows of (start, end, amount), and whether it is metered at all."""
    form = _forms_of(heat, input_id)
    accepted, rejected = plausible_spans(form, known, heat.start_min, heat.end_min, heat.value, heat.signal, limit)
    if len(rejected):
        note_anomaly(anomalies, LEFT_OUT)
    has_events = False
    for event in range(len(known)):
        has_events |= known[event] and form[event] != NONE
    return accepted, has_events and (len(accepted) > 0 or not len(rejected))


@compiled
def _forms_of(heat: EafEvents, input_id: int) -> NDArray[np.int8]:
    """Return the form of each event that reports this flow, and NONE for the others."""
    form = heat.form.copy()
    for event in range(len(form)):
        form[event] = form[event] if heat.role[event] == input_id else NONE
    return form


@compiled
def metered_segments(heat: EafEvents, known: Mask, input_id: int, flow_reports: Floats, at_min: float) -> list[Segment]:
    """Convert a flow's reports to segments until `at_min`.

    A scanning meter's last flow is taken to run on for up to two more scans, unless the power goes off before.
    """
    segments, source = no_segments(), REPORTED
    for event in range(len(known)):
        if known[event] and heat.role[event] == input_id and heat.untimed[event]:
            source = TOTAL
    for row in range(len(flow_reports)):
        add_within(
            segments,
            (flow_reports[row, 0], flow_reports[row, 1], input_id, flow_reports[row, 2], source),
            -NEVER_MIN,
            at_min,
        )
    length_min = flow_reports[-1, 1] - flow_reports[-1, 0] if len(flow_reports) else 0.0
    if 0 < length_min <= longest_scan_min(_forms_of(heat, input_id), known):
        off_min = next_signal_min(known, heat.start_min, heat.signal, ARC_OFF, flow_reports[-1, 0])
        continued = (
            flow_reports[-1, 1],
            flow_reports[-1, 1] + 2 * length_min,
            input_id,
            2 * flow_reports[-1, 2],
            source,
        )
        add_within(segments, continued, -NEVER_MIN, min(at_min, off_min))
    return segments


@compiled
def with_unreported_arcs(
    arcs: list[Segment], heat: EafEvents, known: Mask, flow_reports: Floats, kwh_per_min: float, at_min: float
) -> list[Segment]:
    """Add an arc for each time between `power_on` and `power_off` that no report covers, and sort the arcs by time."""
    reported_min = -NEVER_MIN
    for arc in arcs:
        reported_min = max(reported_min, arc[END])
    form = _forms_of(heat, POWER)
    scan_min, last_report_min = longest_scan_min(form, known), flow_reports[-1, 1] if len(flow_reports) else NEVER_MIN
    gaps = unreported_arcs(form, known, heat.start_min, heat.signal, flow_reports, _LONGEST_ARC_MIN, at_min)
    for row in range(len(gaps)):
        from_min, to_min = gaps[row, 0], gaps[row, 1]
        if from_min >= last_report_min:
            from_min = max(from_min, reported_min)  # The last report may have been continued.
        if to_min > from_min:
            # A running arc whose report is not due yet does not count as an assumption.
            source = ASSUMED if to_min < at_min or to_min - from_min > scan_min else REPORTED
            arcs.append((from_min, to_min, POWER, kwh_per_min * (to_min - from_min), source))
    # This is an insertion sort. The arcs are nearly in order, and it compiles much faster than `sort`.
    for position in range(1, len(arcs)):
        while position and arcs[position][START] < arcs[position - 1][START]:
            arcs[position - 1], arcs[position] = arcs[position], arcs[position - 1]
            position -= 1
    return arcs


@compiled
def arcs_in_report_gaps(
    heat: EafEvents,
    known: Mask,
    flow_reports: Floats,
    other_flows: list[Segment],
    at_min: float,
    anomalies: list[Segment],
) -> list[Segment]:
    """Return arcs for the gaps in a scanning meter's reports during which the arc must have burnt on.

    This is for heats without power markers. Some meters are silent while the power is off, so a gap counts as arcing
    only if all of these hold:

    - The scans before and after it show about the same power.
    - Nothing was done in it that needs the power off.
    - The meter is one that also reports zeros, or gas or oxygen ran on.
    """
    arcs, scan_min, reports_zeros = no_segments(), longest_scan_min(_forms_of(heat, POWER), known), False
    for row in range(len(flow_reports)):
        reports_zeros |= flow_reports[row, 2] == 0 or scan_min == COUNTER_SCAN_MIN
    for row in range(1, len(flow_reports)):
        from_min, to_min = flow_reports[row - 1, 1], flow_reports[row, 0]
        before_min, after_min = from_min - flow_reports[row - 1, 0], flow_reports[row, 1] - to_min
        if not (0 < before_min <= scan_min and 0 < after_min <= scan_min and to_min - from_min > before_min / 2):
            continue
        power_before, power_after = flow_reports[row - 1, 2] / before_min, flow_reports[row, 2] / after_min
        if not (power_before or power_after) or _arc_was_stopped(heat, known, from_min, to_min):
            continue
        blowing_min = 0.0
        for start_min, end_min, input_id, _, _ in other_flows:
            blowing_min += max(min(end_min, to_min) - max(start_min, from_min), 0.0) * (input_id in (GAS, LANCE))
        if min(power_before, power_after) > _STEADY * max(power_before, power_after) and (
            reports_zeros or blowing_min > _STEADY * (to_min - from_min)
        ):
            add_within(
                arcs,
                (from_min, to_min, POWER, (power_before + power_after) / 2 * (to_min - from_min), ASSUMED),
                -NEVER_MIN,
                at_min,
            )
        else:
            note_anomaly(anomalies, UNEXPLAINED)
    return arcs


@compiled
def _arc_was_stopped(heat: EafEvents, known: Mask, from_min: float, to_min: float) -> bool:
    """Return whether the furnace was opened, charged, switched off or tapped in this period."""
    for event in range(len(known)):
        role = heat.role[event]
        if known[event] and from_min - SLACK_MIN <= heat.start_min[event] <= to_min:
            charged = role == events.ADDITION and heat.material_class[heat.material[event]] in (SCRAP, HOT_METAL)
            if charged or heat.signal[event] >= ARC_OFF:
                return True
    return False


@compiled
def usual_kwh_per_min(flow_reports: Floats, otherwise: float) -> float:
    """Return the mean power of the reports, weighted by their energy, or `otherwise` if too little is reported."""
    weighted, total = 0.0, 0.0
    for row in range(len(flow_reports)):
        if flow_reports[row, 2] > 0:
            weighted += flow_reports[row, 2] ** 2 / (flow_reports[row, 1] - flow_reports[row, 0])
            total += flow_reports[row, 2]
    return weighted / total if total > 2 * otherwise else otherwise
