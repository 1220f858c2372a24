"""The course of an arc furnace's heat, and its energy balance."""

import math
from collections.abc import Sequence
from typing import Final, NamedTuple

from fedtwin_ui.figures import parts
from fedtwin_ui.figures.parts import FAINT, HOLLOW, INK, Figure, Record, Times

_SHORTEST_MIN: Final = 55


class _Lane(NamedTuple):
    title: str
    reading: str
    form: str
    suffix: str
    low: float  # The axis shows this much at least, and grows by whole steps.
    high: float
    step: float
    set_points: dict[str, str]
    factor: float = 1.0


_LANES: Final = {
    "temperature_c": _Lane("Bath", "temperature_c", ".0f", " °C", 1475, 1675, 25, {"aim_temperature_c": "Tap"}),
    "meltdown": _Lane(
        "Meltdown", "", ".0f", " %", 0, 105, 5, {"basket_meltdown": "Basket", "burner_meltdown": "Burners off"}, 100
    ),
    "carbon_pct": _Lane("Carbon", "C", ".3f", " %", 0, 0.3, 0.1, {"aim_carbon_pct": "Tap"}),
    "oxygen_ppm": _Lane("Oxygen", "oxygen_ppm", ".0f", " ppm", 0, 1250, 250, {"aim_oxygen_ppm": "Tap"}),
}


def furnace_course(
    course: Record,
    set_points: Record,
    lanes: tuple[str, str],
    *,
    start_ms: int,
    now_ms: int,
    running: bool,
    timezone: str,
    key: str,
) -> Figure:
    """Two of the course's curves, one above the other, each with its readings and set-points."""
    times = parts.local_times(now_ms, timezone)
    curves = [course["past"], *[course["ahead"]] * running]
    span_ms = parts.span_ms(start_ms, max([now_ms, *curves[-1]["time_ms"][-1:]]), _SHORTEST_MIN)
    data, axes, labels = [], {}, []
    shapes = [parts.moment(*times([now_ms]))] * running
    split = 0.38 if lanes[1] == "meltdown" else 0.5
    for name, number, domain in zip(lanes, ("", "2"), ([split + 0.03, 1], [0, split - 0.03]), strict=True):
        lane, axis = _LANES[name], f"y{number}"
        levels = {
            text: lane.factor * at for aim, text in lane.set_points.items() if (at := set_points[aim]) is not None
        }
        taken = [reading for reading in course["readings"] if reading["name"] == lane.reading]
        # Carbon peaks in the first small pool, and room for that would flatten the tap's range.
        since = -1 if name == "carbon_pct" else 0
        shown = [lane.factor * value for curve in curves for value in curve[name]["value"][since:] if value]
        shown += [*levels.values(), *(reading["value"] for reading in taken if reading["trusted"])]
        low = lane.step * math.floor(min([lane.low, *shown]) / lane.step)
        high = lane.step * math.ceil(max([lane.high, *(value + lane.step / 2 for value in shown)]) / lane.step)
        traces = [parts.extent(times, start_ms, span_ms, low, high)]
        for planned, curve in enumerate(curves):
            band = curve[name]
            rows = [row for row, y in enumerate(band["value"]) if y is not None]  # An empty furnace has no bath.
            value, lows, highs = ([lane.factor * band[part][row] for row in rows] for part in ("value", "low", "high"))
            traces += parts.curve(times([curve["time_ms"][row] for row in rows]), value, lows, highs, bool(planned))
        margin = (high - low) / 25
        readings = parts.readings(taken, times, "Reading", lane.form, low + margin / 4, high - margin)
        # Dips come within a minute or two of each other, on a steep curve.
        traces += [
            trace | {"textposition": "middle left" if name == "temperature_c" else "bottom center"}
            for trace in readings
        ]
        data += [trace | {"yaxis": axis} for trace in traces]
        shapes += [parts.level(at, axis) for at in levels.values()]
        corner = {"xref": "paper", "x": 1, "xanchor": "right", "yref": axis, "yanchor": "bottom", "showarrow": False}
        labels += [
            corner | {"y": at, "text": text, "font": {"size": 14, "color": FAINT}} for text, at in levels.items()
        ]
        marks = {"domain": domain, "ticksuffix": lane.suffix, "tickformat": "~f", "zeroline": False}
        axes[f"yaxis{number}"] = marks | {"title": {"text": lane.title}, "automargin": True} | parts.between(low, high)
    data += _baskets(course["baskets"], times) if lanes[1] == "meltdown" else []
    named = set()
    for trace in data:  # Both lanes share one legend.
        trace["showlegend"] = "name" in trace and trace["name"] not in named
        named.add(trace.get("name"))
    return {"data": data, "layout": parts.layout(f"{key} {lanes}", shapes) | axes | {"annotations": labels}}


def energy_balance(balance: Record, mass_t: float) -> Figure:
    """What came in, above where it went, per tonne tapped."""
    data = [
        {
            "type": "bar",
            "orientation": "h",
            "name": f"{side}: {sum(terms.values()) / mass_t:.0f} kWh/t",
            "y": [f"{name.replace('_', ' ').capitalize()}{' ' * (side == 'Out')}" for name in terms],  # kept distinct
            "x": [kwh / mass_t for kwh in terms.values()],
            "texttemplate": "%{x:.0f}",
            "textposition": "outside",
            "cliponaxis": False,
            "marker": {"color": colour, "line": {"color": INK, "width": 1}},
            "hoverinfo": "skip",
        }
        for side, all_terms, colour in (("In", balance["in_kwh"], FAINT), ("Out", balance["out_kwh"], HOLLOW))
        if (terms := {name: kwh for name, kwh in all_terms.items() if kwh})
    ]
    layout = {
        "xaxis": {"visible": False, "fixedrange": True},
        "yaxis": {"autorange": "reversed", "automargin": True, "fixedrange": True, "dtick": 1, "ticklabelstandoff": 6},
        "font": parts.FONT | {"size": 15},
        "legend": parts.LEGEND | {"xref": "container", "x": 0, "yref": "container", "yanchor": "top"},
        "margin": {"l": 10, "r": 40, "t": 34, "b": 10},
    }
    return {"data": data, "layout": parts.LOOK | layout}


def _baskets(baskets: Sequence[Record], times: Times) -> list[Figure]:
    kinds = {"Basket": (True, "triangle-down"), "Basket, assumed": (False, "triangle-down-open")}
    return [
        {
            "name": name,
            "yaxis": "y2",
            "x": times([basket["time_ms"] for basket in chosen]),
            "y": [92] * len(chosen),
            "text": [f"{'' if weighed else '≈ '}{basket['mass_t']:.1f} t" for basket in chosen],
            "mode": "markers+text",
            "textposition": "middle right",
            "marker": {"symbol": symbol, "size": 16, "color": FAINT},
            "hoverinfo": "x+text",
        }
        for name, (weighed, symbol) in kinds.items()
        if (chosen := [basket for basket in baskets if basket["weighed"] == weighed])
    ]
