"""The plots of heat treatment: a schedule's curves, the trade-off between two goals, and a batch in the furnace."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Final

from fedtwin_twins.errors import InputError
from fedtwin_ui import look
from fedtwin_ui.figures import parts
from fedtwin_ui.figures.parts import ACTION, FAINT, INK, RULE, Figure, Record, panel, tint

if TYPE_CHECKING:
    from fedtwin_twins.heat_treatment.optimise import Optimum, Schedule
    from fedtwin_twins.heat_treatment.problem import Curve, Goal

_STYLES: Final = (
    (INK, "solid"),
    (ACTION, "solid"),
    (FAINT, "dash"),
    (ACTION, "dot"),
    (INK, "dashdot"),
    (FAINT, "solid"),
)
_WIDE_RATIO: Final = 300  # An axis is logarithmic if its largest value is over this many times its smallest.


def curve_panels(curves: Sequence[Curve]) -> list[Figure]:
    """Return one plot for each pair of axis labels, with each curve's 90 % interval as a band."""
    panels = []
    for axes in dict.fromkeys((curve.x_label, curve.y_label) for curve in curves):
        on_these_axes, traces = [curve for curve in curves if (curve.x_label, curve.y_label) == axes], list[Figure]()
        for curve, (colour, dash) in zip(on_these_axes, cycle(_STYLES), strict=False):
            if curve.low and curve.high:
                band = {
                    "x": curve.x + curve.x[::-1],
                    "y": curve.low + curve.high[::-1],
                    "fillcolor": tint(colour, 0.14),
                }
                traces.append(band | {"fill": "toself", "mode": "none", "hoverinfo": "skip", "showlegend": False})
            line = {"name": escape(curve.name), "line": {"color": colour, "dash": dash, "width": 2.5}}
            traces.append(line | {"x": curve.x, "y": curve.y, "mode": "lines"})
        x = [value for curve in on_these_axes for value in curve.x]
        panels.append(panel(traces, *axes, log_x=0 < _WIDE_RATIO * min(x, default=0) < max(x, default=0)))
    return panels


def trade_off(optimum: Optimum) -> Figure | None:
    """Plot the Pareto front with the chosen schedule marked, or return None if there is no front.

    The front is the set of schedules in which one goal can only be improved at the cost of the other. Hovering over a
    point shows its settings.
    """
    if not (second_goal := optimum.trade_off) or len(optimum.front) < 2:
        return None
    units = {each.name: each.unit for each in optimum.variables} | {
        n: it.unit for n, it in optimum.best.outputs.items()
    }

    def points(name: str, schedules: list[Schedule], style: Figure) -> Figure:
        x, y = ([_value(each, goal) for each in schedules] for goal in (optimum.goal, second_goal))
        hover_texts = [
            "<br>".join(escape(f"{key} {value:g}") for key, value in each.settings.items()) for each in schedules
        ]
        return {"name": name, "x": x, "y": y, "text": hover_texts, "hoverinfo": "text+x+y"} | style

    traces = [
        points("trade-off", optimum.front, {"mode": "lines+markers", "line": {"color": FAINT}}),
        points("chosen", [optimum.best], {"mode": "markers", "marker": {"color": ACTION, "size": 15}}),
    ]
    x_label, y_label = (", ".join(filter(None, [each.name, units[each.name]])) for each in (optimum.goal, second_goal))
    return panel(traces, x_label, y_label)


def soak_course(soak: Record, key: str, timezone: str) -> Figure:
    """Plot the furnace, surface and core temperatures so far, and dashed as forecast at the set point."""
    times = parts.local_times(soak["as_of_ms"], timezone)
    x, past_points = times(soak["times_ms"]), sum(time_ms <= soak["as_of_ms"] for time_ms in soak["times_ms"])
    traces = []
    for name, colour, width in (("furnace", FAINT, 2), ("surface", INK, 1.5), ("core", INK, 3.5)):
        y, line = soak[f"{name}_course_c"], {"color": colour, "width": width}
        label = f"{name.capitalize()}, {'measured' if name == 'furnace' else 'calculated'}"
        traces.append({"name": label, "x": x[:past_points], "y": y[:past_points], "mode": "lines", "line": line})
        ahead = {
            "name": f"{name}, ahead",
            "x": x[max(past_points - 1, 0) :],
            "y": y[max(past_points - 1, 0) :],
            "mode": "lines",
        }
        traces.append(ahead | {"line": line | {"dash": "dash"}, "showlegend": False})
    layout = parts.layout(key, [parts.level(soak["set_point_c"]), parts.moment(x[max(past_points - 1, 0)])])
    layout["xaxis"]["anchor"] = "y"
    return {"data": traces, "layout": layout | {"yaxis": {"title": {"text": "°C"}, "gridcolor": RULE}}}


def write_curves(curves: Sequence[Curve], path: Path, title: str) -> None:
    """Write plots of the curves to an HTML file that needs no network."""
    from fedtwin.learning.predicting import write_text

    if not curves:
        raise InputError("one cooling rate gives no curve to plot: use --cct, --jominy or --bar-mm")
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the plot is a web page, so the name {path} must end in .html")
    body = f'<body class="sheet"><h1>{escape(title)}</h1>{look.plots(curve_panels(curves))}'
    write_text(path, look.head(title) + body, path.parent)


def _value(schedule: Schedule, goal: Goal) -> float:
    """Return a schedule's value of a goal, which is either a result or a setting."""
    return schedule.outputs[goal.name].value if goal.name in schedule.outputs else schedule.settings[goal.name]
