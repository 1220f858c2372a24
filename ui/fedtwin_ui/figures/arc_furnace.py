"""Plots of an arc furnace's heat: its calculated course over time, and its energy balance."""

import math
from collections.abc import Sequence
from typing import Final, NamedTuple

from fedtwin_ui.figures import common
from fedtwin_ui.figures.common import BLANK_COLOUR, MUTED_COLOUR, TEXT_COLOUR, Figure, Record, TimeFormatter

_MIN_SPAN_MIN: Final = 55  # the least that the time axis shows
_BASKET_HEIGHT_PCT: Final = 92  # where baskets are marked in the lane of the meltdown


class _Lane(NamedTuple):
    """How one quantity is drawn in its lane of the plot."""

    title: str
    reading: str  # the name of the measurements that are drawn with the curve
    form: str  # their number format
    suffix: str
    low: float  # The axis shows this much at least, and grows by whole steps.
    high: float
    step: float
    set_points: dict[str, str]  # the label of each set-point that is drawn as a dotted line
    factor: float = 1.0  # from the twin's unit to the one shown


_LANES: Final = {
    "temperature_c": _Lane("Bath", "temperature_c", ".0f", " °C", 1475, 1675, 25, {"aim_temperature_c": "Tap"}),
    "meltdown": _Lane(
        "Meltdown", "", ".0f", " %", 0, 105, 5, {"basket_meltdown": "Basket", "burner_meltdown": "Burners off"}, 100
    ),
    "carbon_pct": _Lane("Carbon", "C", ".3f", " %", 0, 0.3, 0.1, {"aim_carbon_pct": "Tap"}),
    "oxygen_ppm": _Lane("Oxygen", "oxygen_ppm", ".0f", " ppm", 0, 1250, 250, {"aim_oxygen_ppm": "Tap"}),
}


def arc_furnace_course(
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
    """Plot two quantities of a heat, one above the other, each with its readings and set-points.

    `lanes` names the two, by their keys in `_LANES`. While the heat is `running`, the plot also shows the forecast if
    the advice is followed. The viewer's zoom is kept for as long as `key` stays the same.
    """
    times = common.time_formatter(now_ms, timezone)
    curves = [course["past"], *[course["ahead"]] * running]
    span_ms = common.time_span_ms(start_ms, max([now_ms, *curves[-1]["time_ms"][-1:]]), _MIN_SPAN_MIN)
    data, axes, labels = [], {}, []
    shapes = [common.vertical_line(*times([now_ms]))] * running
    lane_border = 0.38 if lanes[1] == "meltdown" else 0.5
    for name, number, domain in zip(lanes, ("", "2"), ([lane_border + 0.03, 1], [0, lane_border - 0.03]), strict=True):
        lane, axis = _LANES[name], f"y{number}"
        levels = {
            text: lane.factor * height
            for aim, text in lane.set_points.items()
            if (height := set_points[aim]) is not None
        }
        lane_readings = [reading for reading in course["readings"] if reading["name"] == lane.reading]
        # Carbon peaks in the first small pool, and room for that would flatten the tap's range.
        first_point = -1 if name == "carbon_pct" else 0
        values_to_fit = [
            lane.factor * value for curve in curves for value in curve[name]["value"][first_point:] if value
        ]
        values_to_fit += [*levels.values(), *(reading["value"] for reading in lane_readings if reading["trusted"])]
        low = lane.step * math.floor(min([lane.low, *values_to_fit]) / lane.step)
        high = lane.step * math.ceil(max([lane.high, *(value + lane.step / 2 for value in values_to_fit)]) / lane.step)
        traces = [common.extent_trace(times, start_ms, span_ms, low, high)]
        for planned, curve in enumerate(curves):
            band = curve[name]
            rows = [row for row, y in enumerate(band["value"]) if y is not None]  # An empty furnace has no bath.
            value, lows, highs = ([lane.factor * band[part][row] for row in rows] for part in ("value", "low", "high"))
            traces += common.curve_with_band(
                times([curve["time_ms"][row] for row in rows]), value, lows, highs, bool(planned)
            )
        margin = (high - low) / 25
        readings = common.reading_markers(lane_readings, times, "Reading", lane.form, low + margin / 4, high - margin)
        # Dips come within a minute or two of each other, on a steep curve.
        traces += [
            trace | {"textposition": "middle left" if name == "temperature_c" else "bottom center"}
            for trace in readings
        ]
        data += [trace | {"yaxis": axis} for trace in traces]
        shapes += [common.horizontal_line(height, axis) for height in levels.values()]
        corner = {"xref": "paper", "x": 1, "xanchor": "right", "yref": axis, "yanchor": "bottom", "showarrow": False}
        labels += [
            corner | {"y": height, "text": text, "font": {"size": 14, "color": MUTED_COLOUR}}
            for text, height in levels.items()
        ]
        axis_style = {"domain": domain, "ticksuffix": lane.suffix, "tickformat": "~f", "zeroline": False}
        axes[f"yaxis{number}"] = (
            axis_style | {"title": {"text": lane.title}, "automargin": True} | common.axis_between(low, high)
        )
    data += _basket_markers(course["baskets"], times) if lanes[1] == "meltdown" else []
    in_legend = set()
    for trace in data:  # Both lanes share one legend.
        trace["showlegend"] = "name" in trace and trace["name"] not in in_legend
        in_legend.add(trace.get("name"))
    return {"data": data, "layout": common.time_layout(f"{key} {lanes}", shapes) | axes | {"annotations": labels}}


def energy_balance(balance: Record, mass_t: float) -> Figure:
    """Plot the energy that came in above where it went, as bars in kWh per tonne tapped."""
    data = [
        {
            "type": "bar",
            "orientation": "h",
            "name": f"{side}: {sum(terms.values()) / mass_t:.0f} kWh/t",
            "y": [
                f"{name.replace('_', ' ').capitalize()}{' ' * (side == 'Out')}" for name in terms
            ],  # A space keeps equal names apart.
            "x": [kwh / mass_t for kwh in terms.values()],
            "texttemplate": "%{x:.0f}",
            "textposition": "outside",
            "cliponaxis": False,
            "marker": {"color": colour, "line": {"color": TEXT_COLOUR, "width": 1}},
            "hoverinfo": "skip",
        }
        for side, all_terms, colour in (
            ("In", balance["in_kwh"], MUTED_COLOUR),
            ("Out", balance["out_kwh"], BLANK_COLOUR),
        )
        if (terms := {name: kwh for name, kwh in all_terms.items() if kwh})
    ]
    layout = {
        "xaxis": {"visible": False, "fixedrange": True},
        "yaxis": {"autorange": "reversed", "automargin": True, "fixedrange": True, "dtick": 1, "ticklabelstandoff": 6},
        "font": common.FONT | {"size": 15},
        "legend": common.LEGEND | {"xref": "container", "x": 0, "yref": "container", "yanchor": "top"},
        "margin": {"l": 10, "r": 40, "t": 34, "b": 10},
    }
    return {"data": data, "layout": common.BASE_LAYOUT | layout}


def _basket_markers(baskets: Sequence[Record], times: TimeFormatter) -> list[Figure]:
    """Return a marker for each scrap basket. It is hollow if the mass was assumed and not weighed."""
    kinds = {"Basket": (True, "triangle-down"), "Basket, assumed": (False, "triangle-down-open")}
    return [
        {
            "name": name,
            "yaxis": "y2",
            "x": times([basket["time_ms"] for basket in chosen]),
            "y": [_BASKET_HEIGHT_PCT] * len(chosen),
            "text": [f"{'' if weighed else '≈ '}{basket['mass_t']:.1f} t" for basket in chosen],
            "mode": "markers+text",
            "textposition": "middle right",
            "marker": {"symbol": symbol, "size": 16, "color": MUTED_COLOUR},
            "hoverinfo": "x+text",
        }
        for name, (weighed, symbol) in kinds.items()
        if (chosen := [basket for basket in baskets if basket["weighed"] == weighed])
    ]
