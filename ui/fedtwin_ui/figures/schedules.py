"""The plots of heat treatment: a schedule's curves, its trade-off, and a batch in the furnace."""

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
    (INK, "solid"), (ACTION, "solid"), (FAINT, "dash"), (ACTION, "dot"), (INK, "dashdot"), (FAINT, "solid")
)  # fmt: skip
_WIDE_RATIO: Final = 300  # an axis that spans this is logarithmic


def curve_panels(curves: Sequence[Curve]) -> list[Figure]:
    """A plot for each pair of axes, with each curve's 90 % interval as a band."""
    panels = []
    for axes in dict.fromkeys((curve.x_label, curve.y_label) for curve in curves):
        own, traces = [curve for curve in curves if (curve.x_label, curve.y_label) == axes], list[Figure]()
        for curve, (colour, dash) in zip(own, cycle(_STYLES), strict=False):
            if curve.low and curve.high:
                band = {
                    "x": curve.x + curve.x[::-1],
                    "y": curve.low + curve.high[::-1],
                    "fillcolor": tint(colour, 0.14),
                }
                traces.append(band | {"fill": "toself", "mode": "none", "hoverinfo": "skip", "showlegend": False})
            line = {"name": escape(curve.name), "line": {"color": colour, "dash": dash, "width": 2.5}}
            traces.append(line | {"x": curve.x, "y": curve.y, "mode": "lines"})
        x = [value for curve in own for value in curve.x]
        panels.append(panel(traces, *axes, log_x=0 < _WIDE_RATIO * min(x, default=0) < max(x, default=0)))
    return panels


def trade_off(found: Optimum) -> Figure | None:
    """The Pareto front, with the chosen schedule marked. Each point tells its settings."""
    if not (other := found.trade_off) or len(found.front) < 2:
        return None
    units = {each.name: each.unit for each in found.variables} | {n: it.unit for n, it in found.best.outputs.items()}

    def points(name: str, schedules: list[Schedule], look: Figure) -> Figure:
        x, y = ([_value(each, goal) for each in schedules] for goal in (found.goal, other))
        told = ["<br>".join(escape(f"{key} {value:g}") for key, value in each.settings.items()) for each in schedules]
        return {"name": name, "x": x, "y": y, "text": told, "hoverinfo": "text+x+y"} | look

    traces = [
        points("trade-off", found.front, {"mode": "lines+markers", "line": {"color": FAINT}}),
        points("chosen", [found.best], {"mode": "markers", "marker": {"color": ACTION, "size": 15}}),
    ]
    x_label, y_label = (", ".join(filter(None, [each.name, units[each.name]])) for each in (found.goal, other))
    return panel(traces, x_label, y_label)


def soak_course(soak: Record, key: str, timezone: str) -> Figure:
    """Furnace, surface and core so far, and ahead if the furnace keeps its set point."""
    times = parts.local_times(soak["as_of_ms"], timezone)
    x, now = times(soak["times_ms"]), sum(time_ms <= soak["as_of_ms"] for time_ms in soak["times_ms"])
    traces = []
    for name, colour, width in (("furnace", FAINT, 2), ("surface", INK, 1.5), ("core", INK, 3.5)):
        y, line = soak[f"{name}_course_c"], {"color": colour, "width": width}
        label = f"{name.capitalize()}, {'measured' if name == 'furnace' else 'calculated'}"
        traces.append({"name": label, "x": x[:now], "y": y[:now], "mode": "lines", "line": line})
        ahead = {"name": f"{name}, ahead", "x": x[max(now - 1, 0) :], "y": y[max(now - 1, 0) :], "mode": "lines"}
        traces.append(ahead | {"line": line | {"dash": "dash"}, "showlegend": False})
    layout = parts.layout(key, [parts.level(soak["set_point_c"]), parts.moment(x[max(now - 1, 0)])])
    layout["xaxis"]["anchor"] = "y"
    return {"data": traces, "layout": layout | {"yaxis": {"title": {"text": "°C"}, "gridcolor": RULE}}}


def write_curves(curves: Sequence[Curve], path: Path, title: str) -> None:
    """A page that needs no network."""
    from fedtwin.learning.predicting import write_text

    if not curves:
        raise InputError("one cooling rate gives no curve to plot: use --cct, --jominy or --bar-mm")
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the plot is a web page, so the name {path} must end in .html")
    body = f'<body class="sheet"><h1>{escape(title)}</h1>{look.plots(curve_panels(curves))}'
    write_text(path, look.head(title) + body, path.parent)


def _value(schedule: Schedule, goal: Goal) -> float:
    return schedule.outputs[goal.name].value if goal.name in schedule.outputs else schedule.settings[goal.name]
