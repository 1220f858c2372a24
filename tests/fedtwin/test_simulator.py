import subprocess
import sys
from itertools import islice, pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedtwin.simulator import SHOPS, Ladle, fresh_heats, history, treat

SMALL, GOOD, LARGE = SHOPS
shops, seeds = st.sampled_from(SHOPS), st.integers(0, 10**6)


def test_the_seed_decides_the_history():
    pd.testing.assert_frame_equal(history(SMALL, 0, seed=1), history(SMALL, 0, seed=1))
    assert not history(SMALL, 0, seed=1).equals(history(SMALL, 0, seed=2))


def test_fresh_heats_follow_the_history_and_each_other():
    tables = [history(SMALL, 0), *islice(fresh_heats(SMALL, 0), 3)]
    assert all(before["end_ms"].max() < after["time_ms"].min() for before, after in pairwise(tables))
    assert len({heat for table in tables for heat in table["heat"]}) == SMALL.history_heats + 3


@given(shops, seeds)
def test_cooling_and_heating_are_as_a_shop_knows_them(shop, seed):
    held, heated = Ladle(shop, "1", 0, seed), Ladle(shop, "1", 0, seed)
    start_c = held.bath_c
    heated.arc(10 * heated.mass_t)
    minutes = heated.now_ms / 60_000
    held.wait(minutes)
    assert 0.3 < (start_c - held.bath_c) / minutes < 2
    assert 15 < heated.bath_c - held.bath_c < 28  # for 10 kWh/t
    assert (heated.bath_c - start_c) / minutes < 6


@given(shops, seeds)
def test_a_heat_leaves_at_its_aim_time(shop, seed):
    ladle = treat(Ladle(shop, "1", 0, seed))
    assert ladle.events["name"].iloc[-1] == "end"
    assert ladle.now_ms == pytest.approx(ladle.aim_ms, abs=120_000)
    assert ladle.events["received_ms"].is_monotonic_increasing


def test_the_operator_meets_the_aim_less_well_with_bad_probes():
    def misses_k(shop):
        return np.array([(ladle := treat(Ladle(shop, str(n), 0, 0))).bath_c - ladle.aim_c for n in range(100)])

    good, large = misses_k(GOOD), misses_k(LARGE)
    assert abs(good.mean()) < 2
    assert good.std() < 4 < large.std() < 12


def test_it_does_not_know_the_twin():
    code = "import sys, fedtwin.simulator; print([name for name in sys.modules if name.startswith('twins.lf')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
