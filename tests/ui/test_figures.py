from datetime import datetime

from fedtwin_twins.lf import unit_trajectory
from fedtwin_twins.lf.temperature.result_types import TemperatureAdvice
from fedtwin_twins.lf.temperature.trajectory import LadleTemperatureCurve, LadleTemperatureTrajectory, PlottedDip
from fedtwin_twins.messages import Message
from fedtwin_twins.plot_data import Curve
from fedtwin_twins.trajectory import Lane, Level, Panel
from fedtwin_twins.twin_results import TwinResult, UnitResults
from fedtwin_ui.figures.trajectory import trajectory_plot

SUMMER_TIME_ENDS_MS = int(datetime.fromisoformat("2026-10-25T01:00Z").timestamp() * 1000)
TIMES_MS = [SUMMER_TIME_ENDS_MS + minutes * 60_000 for minutes in (-10, 0, 10)]


def drawn(panel, running=True):
    figure = trajectory_plot(
        panel, start_ms=TIMES_MS[0], now_ms=TIMES_MS[-1], running=running, timezone="Europe/Rome", key="heat"
    )
    return {trace.get("name"): trace for trace in figure["data"]}, figure["layout"]


def plot(dips, running=True):
    curve = LadleTemperatureCurve(TIMES_MS, [1580] * 3, [1575] * 3, [1585] * 3)
    bath = LadleTemperatureTrajectory(curve, curve, [PlottedDip(TIMES_MS[1], *dip) for dip in dips], [], [])
    advice = TemperatureAdvice("hold", Message("No arcing needed"), Message(""), aim_temperature_c=1590)
    twins = {"lf-temperature": TwinResult(None, None, advice, bath)}
    trajectory = unit_trajectory.trajectory(UnitResults(twins, None, TIMES_MS[-1], running, "Europe/Rome"))
    return drawn(trajectory.panels["temperature"], running)


def test_the_labels_of_levels_that_lie_close_stand_on_opposite_sides():
    def sides(*values):
        levels = tuple(Level(value, Message("Basket")) for value in values)
        _, layout = drawn(Panel(lanes=(Lane(Message("Meltdown"), Curve(), levels=levels, axis_range=(0, 105)),)))
        return [(label["y"], label["yanchor"]) for label in layout["annotations"]]

    assert sides(60, 70) == [(70, "bottom"), (60, "top")]
    assert sides(70, 70) == [(70, "bottom"), (70, "top")]
    assert sides(20, 70) == [(70, "bottom"), (20, "bottom")]


def test_the_end_of_summer_time_does_not_fold_the_curve():
    traces, _ = plot([])
    assert [time[11:16] for time in traces["Calculated, 90 %"]["x"]] == ["01:50", "02:00", "02:10"]


def test_a_distrusted_dip_has_its_own_mark_and_leaves_the_axis_alone():
    traces, layout = plot([(1580, True), (1200, False)])
    good, bad = traces["Dip, measured"], traces["Dip, distrusted"]
    assert bad["marker"]["symbol"] != good["marker"]["symbol"]
    assert bad["text"] == ["1200?"]
    assert bad["y"][0] > layout["yaxis"]["autorangeoptions"]["minallowed"]
    assert layout["yaxis"] == plot([])[1]["yaxis"]


def test_only_a_running_heat_shows_a_way_ahead():
    assert "As advised" in plot([])[0]
    assert "As advised" not in plot([], running=False)[0]
