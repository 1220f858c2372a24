"""The plot of a ladle furnace's heat: its temperature over time, with the arcing and the additions below."""

import html
import math
from collections.abc import Sequence
from typing import Final

from fedtwin_ui.figures import common
from fedtwin_ui.figures.common import BLANK_COLOUR, MUTED_COLOUR, TEXT_COLOUR, Figure, Record, TimeFormatter

_MIN_SPAN_MIN: Final = 45  # the least that the time axis shows
_AXIS_STEP_K: Final = 20
_ADDITION_LINES: Final = 3  # the most lines in the label of a group of additions
_TYPICAL_BATH_C: Final = 1580  # places the axis while there is neither an aim nor a temperature


def ladle_course(
    course: Record,
    *,
    start_ms: int,
    now_ms: int,
    aim_c: float | None,
    aim_ms: int | None,
    running: bool,
    timezone: str,
    key: str,
) -> Figure:
    """Plot a heat's calculated temperature with its dips and its aim, above lanes for arcing and additions.

    A dip is a temperature measurement. While the heat is `running`, the plot also shows the forecast if the advice is
    followed. The viewer's zoom is kept for as long as `key` stays the same.
    """
    times = common.time_formatter(now_ms, timezone)
    past, ahead = course["past"], course["ahead"] if running else None
    span_ms = common.time_span_ms(start_ms, max([now_ms, *(ahead["time_ms"][-1:] if ahead else ())]), _MIN_SPAN_MIN)
    shown_c = [*past["temperature_c"], *(dip["temperature_c"] for dip in course["dips"] if dip["trusted"])]
    shown_c += ahead["temperature_c"] if ahead else []
    reference_c = aim_c or (shown_c[0] if shown_c else _TYPICAL_BATH_C)
    # The axis covers the aim and every temperature with some room, and moves in whole steps.
    low_c = _AXIS_STEP_K * math.floor(min(reference_c - 35, min(shown_c, default=reference_c) - 8) / _AXIS_STEP_K)
    high_c = _AXIS_STEP_K * math.ceil(max(reference_c + 20, max(shown_c, default=reference_c) + 8) / _AXIS_STEP_K)

    data = []
    for curve, planned in ((past, False), (ahead, True)):
        if curve:
            data += common.curve_with_band(
                times(curve["time_ms"]), curve["temperature_c"], curve["low_c"], curve["high_c"], planned
            )
    dips = [dip | {"value": dip["temperature_c"]} for dip in course["dips"]]
    data += common.reading_markers(dips, times, "Dip", ".0f", low_c + 4, high_c - 6)
    data += _arc_bars(course["arcs"], times)
    data += _addition_markers(course["additions"], times, span_ms)
    shapes = []
    if aim_c is not None:
        shapes.append(common.horizontal_line(aim_c))
    if aim_c is not None and aim_ms is not None and start_ms <= aim_ms <= start_ms + span_ms:
        marker = {"symbol": "diamond-open", "size": 20, "color": TEXT_COLOUR, "line": {"width": 3}}
        data.append({"name": "Aim", "x": times([aim_ms]), "y": [aim_c], "mode": "markers", "marker": marker})
    if running:
        shapes.append(common.vertical_line(*times([now_ms])))

    data.append(common.extent_trace(times, start_ms, span_ms, low_c, high_c))
    # The lower axis has no unit. Its numbers only place the bars of the arcing above the marks of the additions.
    lanes = {"tickvals": [1.5, 3.6], "ticktext": ["Added", "Arc"], "showgrid": False, "zeroline": False}
    axes = {
        "yaxis": {"domain": [0.36, 1], "ticksuffix": " °C", "tickformat": "d"} | common.axis_between(low_c, high_c),
        "yaxis2": {"domain": [0, 0.33], "range": [0, 4.2], "fixedrange": True} | lanes,
    }
    return {"data": data, "layout": common.time_layout(key, shapes) | axes}


def _arc_bars(arcs: Sequence[Record], times: TimeFormatter) -> list[Figure]:
    """Return a bar for each period of arcing. It is hollow until its energy has been reported."""
    kinds = {
        "Arc, reported": (True, {"color": MUTED_COLOUR}),
        "Arc, not yet reported": (False, {"color": BLANK_COLOUR, "line": {"color": MUTED_COLOUR, "width": 2}}),
    }
    return [
        {
            "name": name,
            "type": "bar",
            "yaxis": "y2",
            "x": times([(arc["start_ms"] + arc["end_ms"]) // 2 for arc in chosen]),
            "width": [max(arc["end_ms"] - arc["start_ms"], 5000) for arc in chosen],
            "y": [1.1] * len(chosen),
            "base": 3.05,
            "text": [f"{'' if reported else '≈ '}{arc['energy_kwh']:.0f} kWh" for arc in chosen],
            "textposition": "inside",
            "insidetextanchor": "middle",
            "textangle": 0,
            "marker": marker,
            "hovertemplate": "%{text}<extra></extra>",
        }
        for name, (reported, marker) in kinds.items()
        if (chosen := [arc for arc in arcs if arc["reported"] == reported])
    ]


def _addition_markers(additions: Sequence[Record], times: TimeFormatter, span_ms: int) -> list[Figure]:
    """Return a marker for each addition. Those close together share one label, since theirs would overlap."""
    groups: list[list[Record]] = []
    for addition in sorted(additions, key=lambda addition: addition["time_ms"]):
        if not groups or addition["time_ms"] - groups[-1][0]["time_ms"] > span_ms / 6:
            groups.append([])
        groups[-1].append(addition)
    if not groups:
        return []

    def line(addition: Record, letters: int = 200) -> str:
        name = addition["material"]
        name = name if len(name) <= letters else f"{name[: letters - 1]}…"
        return f"{html.escape(name, quote=False)}: {addition['mass_kg']:.0f} kg"  # Plotly reads tags in its labels.

    def label(group: list[Record]) -> str:
        named = group if len(group) <= _ADDITION_LINES else group[: _ADDITION_LINES - 1]
        rest = [f"and {len(group) - len(named)} more"] if len(named) < len(group) else []
        return "<br>".join([line(addition, 14) for addition in named] + rest)

    lane = {"yaxis": "y2", "showlegend": False}
    marks = {
        "name": "Additions",
        "x": times([addition["time_ms"] for group in groups for addition in group]),
        "y": [2.6] * len(additions),
        "mode": "markers",
        "marker": {"symbol": "triangle-up", "size": 12, "color": MUTED_COLOUR},
        "hovertext": ["<br>".join(map(line, group)) for group in groups for _ in group],
        "hoverinfo": "text",
    }
    labels = {
        "x": times([group[0]["time_ms"] for group in groups]),
        "y": [2.3] * len(groups),
        "text": [label(group) for group in groups],
        "mode": "text",
        "textposition": "bottom right",
        "textfont": {"size": 14},
        "cliponaxis": False,
        "hoverinfo": "skip",
    }
    return [lane | marks, lane | labels]
