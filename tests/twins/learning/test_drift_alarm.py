import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedtwin_twins.learning.drift_alarm import detect_drift

USUAL = np.tile([[1.0], [-1.0]], (50, 1)) * np.sqrt(0.99)  # a mean of 0, and a standard deviation of 1


def test_levels_by_hand():
    # Each heat adds its error, 3 at most, less 0.75 and 1 / sqrt(100). The limit is 8.
    found = detect_drift(USUAL, np.array([[-2.0], [2.85], [np.nan], [50], [50], [50]]))
    assert 8 * found.levels == pytest.approx([0, 2, 2, 4.15, 6.3, 8.45])
    assert found.onset == 3


def test_three_wild_heats_raise_no_alarm_and_nor_does_a_short_past():
    assert detect_drift(USUAL, np.full((3, 1), 1e9)).onset is None
    assert detect_drift(USUAL[:19], np.full((30, 1), 1e9)).onset is None


@given(st.integers(0, 2**32), st.floats(-5, 5), st.floats(0.1, 10))
def test_a_twins_own_bias_and_scatter_raise_no_alarm_but_a_step_does(seed, bias, scatter):
    rows = bias + scatter * np.random.default_rng(seed).normal(size=(300, 3))
    assert detect_drift(rows[:200], rows[200:]).levels.max() < 1
    rows[270:, 1] += 3 * scatter
    assert detect_drift(rows[:200], rows[200:]).onset == pytest.approx(70, abs=5)


def test_a_large_step_is_dated_to_its_heat_although_one_of_many_sums_was_rising_by_chance():
    rng = np.random.default_rng(0)
    step = 6.0 * (np.arange(30) >= 20)[:, None]
    onsets = [detect_drift(rng.normal(size=(200, 6)), rng.normal(size=(30, 6)) + step).onset for _ in range(50)]
    assert onsets == [20] * 50
