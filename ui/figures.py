"""The plots, as Plotly's plain dictionaries: building its objects would take longer than the twin does."""

import html
import math
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Final
from zoneinfo import ZoneInfo

from twins.events import MINUTE_MS

Figure = dict[str, Any]
_Record = Mapping[str, Any]
_Times = Callable[[Sequence[int]], list[str]]

_INK: Final = "#17191c"
_FAINT: Final = "#565b62"
_RULE: Final = "#d5d7da"
_ACTION: Final = "#0b4fa8"
_CLEAR: Final = "rgba(0,0,0,0)"
_TIME_STEP_MS: Final = 10 * MINUTE_MS
_SHORTEST_MS: Final = 45 * MINUTE_MS
_STEP_K: Final = 20
_ADDITION_LINES: Final = 3


def blank() -> Figure:
    hidden = {"visible": False}
    return {"data": [], "layout": {"xaxis": hidden, "yaxis": hidden, "paper_bgcolor": _CLEAR, "plot_bgcolor": _CLEAR}}


def ladle_course(
    course: _Record,
    *,
    start_ms: int,
    now_ms: int,
    aim_c: float | None,
    aim_ms: int | None,
    running: bool,
    timezone: str,
    key: str,
) -> Figure:
    """One heat's temperature, above a lane for arcing and one for additions. Zoom lasts while `key` stays."""
    # One offset for the whole heat, or the end of summer time would fold the curve.
    offset = datetime.fromtimestamp(now_ms / 1000, ZoneInfo(timezone)).utcoffset()
    offset_s = offset.total_seconds() if offset else 0

    def times(values_ms: Sequence[int]) -> list[str]:
        return [f"{datetime.fromtimestamp(ms / 1000 + offset_s, UTC):%Y-%m-%d %H:%M:%S}" for ms in values_ms]

    past, ahead = course["past"], course["ahead"] if running else None
    # The axes move in whole steps, so that they mostly stand still.
    last_ms = max([now_ms, *(ahead["time_ms"][-1:] if ahead else ())]) + 2 * MINUTE_MS
    span_ms = _SHORTEST_MS + _TIME_STEP_MS * max(math.ceil((last_ms - start_ms - _SHORTEST_MS) / _TIME_STEP_MS), 0)
    shown_c = [*past["temperature_c"], *(dip["temperature_c"] for dip in course["dips"] if dip["trusted"])]
    shown_c += ahead["temperature_c"] if ahead else []
    usual_c = aim_c or (shown_c[0] if shown_c else 1580)
    low_c = _STEP_K * math.floor(min(usual_c - 35, min(shown_c, default=usual_c) - 8) / _STEP_K)
    high_c = _STEP_K * math.ceil(max(usual_c + 20, max(shown_c, default=usual_c) + 8) / _STEP_K)

    data = _curve(past, times, "Calculated, 90 %", _INK, "solid", "rgba(60,64,70,0.18)")
    if ahead:
        data += _curve(ahead, times, "As advised", _ACTION, "dash", "rgba(11,79,168,0.10)")
    data += _dips(course["dips"], times, low_c + 4, high_c - 6)
    data += _arcs(course["arcs"], times)
    data += _additions(course["additions"], times, span_ms)
    shapes = []
    if aim_c is not None:
        shapes.append({"xref": "paper", "x0": 0, "x1": 1, "y0": aim_c, "y1": aim_c})
    if aim_c is not None and aim_ms is not None and start_ms <= aim_ms <= start_ms + span_ms:
        marker = {"symbol": "diamond-open", "size": 20, "color": _INK, "line": {"width": 3}}
        data.append({"name": "Aim", "x": times([aim_ms]), "y": [aim_c], "mode": "markers", "marker": marker})
    if running:
        (now,) = times([now_ms])
        shapes.append({"yref": "paper", "x0": now, "x1": now, "y0": 0, "y1": 1})

    # A `range` would undo the viewer's zoom whenever it changed, so the automatic ranges are steered: the
    # temperature's by limits, and the time's, which takes none, by an invisible line.
    limits, grid = {"minallowed": low_c, "maxallowed": high_c}, {"autorange": True, "gridcolor": _RULE}
    extent = {"x": times([start_ms - MINUTE_MS, start_ms + span_ms]), "y": [low_c, high_c], "mode": "lines"}
    data.append(extent | {"line": {"width": 0}, "hoverinfo": "skip", "showlegend": False})
    lanes = {"tickvals": [1.5, 3.6], "ticktext": ["Added", "Arc"], "showgrid": False, "zeroline": False}
    layout = {
        "uirevision": key,
        "xaxis": {"type": "date", "tickformat": "%H:%M", "hoverformat": "%H:%M:%S", "anchor": "y2"} | grid,
        "yaxis": {"domain": [0.3, 1], "ticksuffix": " °C", "tickformat": "d", "autorangeoptions": limits} | grid,
        "yaxis2": {"domain": [0, 0.28], "range": [0, 4.2], "fixedrange": True} | lanes,
        "shapes": [shape | {"type": "line", "line": {"color": _FAINT, "width": 1, "dash": "dot"}} for shape in shapes],
        "legend": {
            "orientation": "h",
            "font": {"size": 15},
            "y": 1,
            "yanchor": "bottom",
            "itemclick": False,
            "itemdoubleclick": False,
        },
        "font": {"family": "system-ui, sans-serif", "size": 17, "color": _INK},
        "margin": {"l": 90, "r": 20, "t": 34, "b": 34},
        "barmode": "overlay",
        "paper_bgcolor": _CLEAR,
        "plot_bgcolor": _CLEAR,
    }
    return {"data": data, "layout": layout}


def _curve(curve: _Record, times: _Times, name: str, colour: str, dash: str, fill: str) -> list[Figure]:
    if not curve["time_ms"]:
        return []
    x = times(curve["time_ms"])
    band = {"x": x + x[::-1], "y": [*curve["low_c"], *curve["high_c"][::-1]], "fill": "toself", "fillcolor": fill}
    line = {"x": x, "y": curve["temperature_c"], "line": {"color": colour, "width": 3, "dash": dash}}
    return [
        band | {"mode": "none", "hoverinfo": "skip", "showlegend": False},
        line | {"name": name, "mode": "lines", "hoverinfo": "x+y"},
    ]


def _dips(dips: Sequence[_Record], times: _Times, low_c: float, high_c: float) -> list[Figure]:
    """A wild dip is drawn at the edge, with its reading, and does not stretch the axis."""
    kinds = {"Dip, measured": (True, "circle"), "Dip, distrusted": (False, "x-open")}
    return [
        {
            "name": name,
            "x": times([dip["time_ms"] for dip in chosen]),
            "y": [min(max(dip["temperature_c"], low_c), high_c) for dip in chosen],
            "text": [f"{dip['temperature_c']:.0f}{'' if trusted else '?'}" for dip in chosen],
            "mode": "markers+text",
            "textposition": "top center",
            "marker": {"symbol": symbol, "size": 14, "color": _INK},
            "hoverinfo": "x+text",
        }
        for name, (trusted, symbol) in kinds.items()
        if (chosen := [dip for dip in dips if dip["trusted"] == trusted])
    ]


def _arcs(arcs: Sequence[_Record], times: _Times) -> list[Figure]:
    kinds = {
        "Arc, reported": (True, {"color": _FAINT}),
        "Arc, not yet reported": (False, {"color": "white", "line": {"color": _FAINT, "width": 2}}),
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


def _additions(additions: Sequence[_Record], times: _Times, span_ms: int) -> list[Figure]:
    """A mark for each addition. Those close together share one label, since theirs would overlap."""
    groups: list[list[_Record]] = []
    for addition in sorted(additions, key=lambda addition: addition["time_ms"]):
        if not groups or addition["time_ms"] - groups[-1][0]["time_ms"] > span_ms / 6:
            groups.append([])
        groups[-1].append(addition)
    if not groups:
        return []

    def line(addition: _Record, letters: int = 200) -> str:
        name = addition["material"]
        name = name if len(name) <= letters else f"{name[: letters - 1]}…"
        return f"{html.escape(name, quote=False)}: {addition['mass_kg']:.0f} kg"  # Plotly reads tags in its labels.

    def label(group: list[_Record]) -> str:
        named = group if len(group) <= _ADDITION_LINES else group[: _ADDITION_LINES - 1]
        rest = [f"and {len(group) - len(named)} more"] if len(named) < len(group) else []
        return "<br>".join([line(addition, 14) for addition in named] + rest)

    lane = {"yaxis": "y2", "showlegend": False}
    marks = {
        "name": "Additions",
        "x": times([addition["time_ms"] for group in groups for addition in group]),
        "y": [2.6] * len(additions),
        "mode": "markers",
        "marker": {"symbol": "triangle-up", "size": 12, "color": _FAINT},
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
