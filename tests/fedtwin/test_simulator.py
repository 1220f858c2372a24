import subprocess
import sys
from itertools import islice, pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedtwin.simulator import SHOPS, Furnace, Ladle, fixed_kwh, future_heats, ladle_history, melt, plant_history, treat
from fedtwin_twins.events import HOUR_MS, concat_events

SMALL, GOOD, LARGE = SHOPS
shops, seeds = st.sampled_from(SHOPS), st.integers(0, 10**6)


def test_the_seed_decides_the_history():
    pd.testing.assert_frame_equal(ladle_history(SMALL, 0, seed=1), ladle_history(SMALL, 0, seed=1))
    assert not ladle_history(SMALL, 0, seed=1).equals(ladle_history(SMALL, 0, seed=2))


def test_fresh_heats_follow_the_history_and_each_other():
    past = plant_history(SMALL, -2 * HOUR_MS)
    fresh = [heat.events for pair in islice(future_heats(SMALL, 0), 5) for heat in pair]
    for unit in (SMALL.eaf.unit, SMALL.unit):
        events = concat_events([past, *fresh]).query("unit == @unit")
        spans = events.groupby("heat", observed=True)["time_ms"].agg(["min", "max"]).sort_values("min")
        assert all(before[1] < after[0] for before, after in pairwise(spans.to_numpy())), unit
        assert len(spans) == SMALL.history_heats + 5


@given(shops, seeds)
def test_the_tapped_steel_goes_to_the_ladle_under_its_number(shop, seed):
    furnace, ladle = next(future_heats(shop, 0, seed))
    assert (ladle.heat, ladle.mass_t) == (furnace.heat, furnace.tapped.mass_t)
    assert furnace.now_ms == ladle.events["time_ms"].min() == 0
    assert set(ladle.events["text"]) == {"", furnace.grade}


@given(shops, seeds)
def test_a_melt_is_as_a_shop_knows_it(shop, seed):
    furnace = melt(Furnace(shop, "1", 0, seed))
    assert 340 < furnace.energy_kwh / furnace.tapped.mass_t < 470
    assert 0.82 < furnace.tapped.mass_t / furnace.charged_t < 1
    assert 1580 < furnace.tapped.temperature_c < 1720
    assert furnace.scrap_t == 0
    assert 0.025 < furnace.carbon_pct < 0.15
    analyses = furnace.events.query("name in ['C', 'P', 'Cu']")
    assert (analyses["received_ms"] - analyses["time_ms"]).min() >= 2 * 60_000


def test_unweighed_scrap_spreads_a_fixed_practice_around_the_aim():
    tapped_c = np.array([melt(Furnace(GOOD, str(n), 0, 0), fixed_kwh).tapped.temperature_c for n in range(100)])
    assert abs(tapped_c.mean() - 1630) < 10
    assert 15 < tapped_c.std() < 40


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
    twins = ("fedtwin_twins.lf", "fedtwin_twins.eaf")
    code = f"import sys, fedtwin.simulator; print([name for name in sys.modules if name.startswith({twins})])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
