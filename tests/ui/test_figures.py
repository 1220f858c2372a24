from datetime import datetime

from fedtwin_ui.figures import ladle_course

SUMMER_TIME_ENDS_MS = int(datetime.fromisoformat("2026-10-25T01:00Z").timestamp() * 1000)


def plot(dips, running=True):
    times_ms = [SUMMER_TIME_ENDS_MS + minutes * 60_000 for minutes in (-10, 0, 10)]
    curve = {"time_ms": times_ms, "temperature_c": [1580] * 3, "low_c": [1575] * 3, "high_c": [1585] * 3}
    dips = [{"time_ms": times_ms[1], "temperature_c": value, "trusted": trusted} for value, trusted in dips]
    course = {"past": curve, "ahead": curve, "dips": dips, "arcs": [], "additions": []}
    figure = ladle_course(
        course, start_ms=times_ms[0], now_ms=times_ms[-1], aim_c=1590, aim_ms=None, running=running,
        timezone="Europe/Rome", key="heat",
    )  # fmt: skip
    return {trace.get("name"): trace for trace in figure["data"]}, figure["layout"]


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
