import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedtwin.treatment.optimise_schedule import parse_limits
from fedtwin_twins.contract import Prediction
from fedtwin_twins.errors import InputError
from fedtwin_twins.heat_treatment.optimisation_problem import Goal, ScheduleProblem, ScheduleVariable
from fedtwin_twins.heat_treatment.optimiser import solve


def rectangle(**changes):
    """The least perimeter for an area is the square's. The area is known to within 1."""

    def evaluate(sides):
        area = sides["a"] * sides["b"]
        return {"area": Prediction(area, area - 1, area + 1), "perimeter": 2 * (sides["a"] + sides["b"])}

    variables = (
        ScheduleVariable("a", "m", 1, 10, 0.01, known=(1, 4.5), why="the plot ends"),
        ScheduleVariable("b", "m", 1, 10, 0.01),
    )
    return ScheduleProblem(variables, {"area": "m2", "perimeter": "m"}, evaluate, Goal("perimeter"), **changes)


def test_the_optimum_keeps_its_interval_inside_the_specification():
    found = solve(rectangle(), {"area": (24, None)})
    assert found.feasible and found.margin == 1
    assert found.best.outputs["perimeter"].value == pytest.approx(20, abs=0.03)
    assert found.best.outputs["area"].chance == pytest.approx(0.95, abs=0.01)
    assert found.binding == ["the lower limit of area, 24"]
    assert "a = " in found.extrapolation[0]
    assert found.drivers[0].effects["perimeter"] == pytest.approx(1.8)
    assert solve(rectangle(), {"area": (24, None)}, margin=0).best.outputs["area"].value == pytest.approx(24, abs=0.1)


def test_a_window_narrower_than_the_interval_is_met_near_its_middle():
    found = solve(rectangle(), {"area": (24, 25)})
    assert found.feasible and 24.39 <= found.best.outputs["area"].value <= 24.6


def test_the_front_is_that_of_the_squares():
    found = solve(rectangle(trade_off=Goal("area", most=True)), {"area": (8, None)})
    perimeter, area = (np.array([each.outputs[name].value for each in found.front]) for name in ("perimeter", "area"))
    assert found.front[0] == found.best and area[-1] > 98
    assert (np.diff(perimeter) > 0).all() and (np.diff(area) > 0).all()
    assert np.median(area / (perimeter / 4) ** 2) > 0.99


def test_a_front_that_extrapolates_is_flagged():
    found = solve(rectangle(trade_off=Goal("area", most=True)), {"area": (8, None)})
    assert found.best.settings["a"] < 4.5 and found.extrapolation[0].startswith("part of the Pareto front has a")


def test_an_impossible_specification_is_told_with_the_nearest_schedule():
    found = solve(rectangle(trade_off=Goal("area", most=True)), {"area": (200, None)})
    assert not found.feasible and not found.front
    assert found.headline.startswith("No schedule meets") and found.best.outputs["area"].value > 95


def test_what_is_required_holds_whatever_is_asked():
    found = solve(rectangle(required={"perimeter": (None, 16)}), {"perimeter": (None, 30)}, goal=Goal("area", True))
    assert 15.9 < found.best.outputs["area"].value <= 16


def test_a_limit_on_cost_leaves_the_default_specification_in_force():
    problem = rectangle(specification={"area": (24, 40)}, secondary_outputs=("perimeter",))
    assert solve(problem, {"perimeter": (None, 30)}).best.outputs["area"].value >= 25
    assert solve(problem, {"area": (8, None)}).best.outputs["area"].value < 10
    assert solve(problem, goal=Goal("area", most=True)).best.outputs["area"].value > 98


def test_fixed_settings_are_only_simulated():
    found = solve(rectangle(), {"a": (2.345, 2.345), "b": (2, 2)})
    assert found.evaluations == 1 and found.best.outputs["area"].value == pytest.approx(4.69)
    with pytest.raises(InputError, match="within 1 to 10 m: the plot ends"):
        solve(rectangle(), {"a": (11, 12)})


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.floats(-5, 9), st.floats(6, 20), st.floats(0, 150))
def test_no_schedule_leaves_the_bounds(low, width, area):
    found = solve(rectangle(trade_off=Goal("area", most=True)), {"a": (low, low + width), "area": (area, None)})
    for schedule in (found.best, *found.front):
        assert max(low, 1) <= schedule.settings["a"] <= min(low + width, 10)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("30..34", (30, 34)),
        ("30-34", (30, 34)),
        ("30 to 34", (30, 34)),
        ("-5:", (-5, None)),
        ("..0.5", (None, 0.5)),
        ("1e-3", (0.001, 0.001)),
        (5, (5, 5)),
        ((None, 2), (None, 2)),
    ],
)
def test_limits_as_people_write_them(text, expected):
    assert parse_limits("x", text) == expected


@pytest.mark.parametrize("text", ["..", "nan", "4..3", "1..2..3", "1,5", "high", "1...5", (), (1, float("inf"))])
def test_what_is_no_limit_is_refused(text):
    with pytest.raises(InputError, match="x: "):
        parse_limits("x", text)
