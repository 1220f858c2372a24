import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedtwin_twins.contract import Parameter
from fedtwin_twins.errors import NotConvergedError
from fedtwin_twins.learning.least_squares import LeastSquaresProblem, fit

X = np.linspace(0, 10, 200)


def line(measured, high=np.inf):
    parameters = (Parameter("slope", 0, 100, high=high, shared=True), Parameter("offset", 0, 100))
    return LeastSquaresProblem(parameters, measured, lambda values: values[0] * X + values[1], 0.1)


@given(st.floats(-5, 5), st.floats(-20, 20))
def test_a_line_is_found_despite_wild_readings(slope, offset):
    measured = slope * X + offset + np.where(np.arange(200) % 13 == 6, 500, 0)
    assert fit(line(measured)).values == pytest.approx([slope, offset], abs=0.03)


def test_one_reading_is_weighed_against_the_prior():
    problem = LeastSquaresProblem((Parameter("mean", 10, 1),), np.array([11.0]), lambda values: values, 1.0)
    assert fit(problem).values == pytest.approx([10.5], abs=0.01)  # a fit ends within 1 % of an sd


def test_bounds_hold_and_shared_values_stay():
    assert fit(line(2 * X, high=1)).values[0] == pytest.approx(1)
    assert fit(line(2 * X + 3), shared=np.array([2.0])).values == pytest.approx([2, 3], abs=1e-3)


def test_failure_is_loud():
    with pytest.raises(NotConvergedError):
        fit(line(X * np.nan))
