import numpy as np
import pytest

from fedtwin_twins.heat_treatment.steel.random_effects import RandomEffect, fit_random_effects


def test_a_group_keeps_more_of_its_mean_the_more_readings_it_has():
    measured, group = np.array([0.5, 0.7, 0.6, -0.4]), np.array([0, 0, 0, 1])
    found = fit_random_effects([RandomEffect(np.array([2.0]), group)], lambda by: by[0] - measured)
    assert found[0] == pytest.approx([0.6 * 12 / 13] * 3 + [-0.4 * 4 / 5], abs=1e-5)


def test_a_wild_reading_pulls_no_harder_than_one_of_a_standard_deviation():
    measured = np.array([0, 0, 0, 0, 50.0])
    found = fit_random_effects([RandomEffect(np.ones(1), np.zeros(5, int))], lambda by: by[0] - measured)
    assert found[0, 0] == pytest.approx(1 / 5, abs=0.01)
