import numpy as np
import pytest

from fedtwin_twins.events import concat_events
from tests.twins.eaf.heats import advice_at, course_at, event, ms, reference


def dips(minute, temperature_c):
    return [event(minute + later, "measurement", "temperature_c", temperature_c) for later in (0, 0.1)]


def test_the_steps_of_a_heat_come_in_order():
    assert advice_at(event(0, "marker", "start"), 0).headline == "Charge basket 1"
    events = reference(*dips(45, 1631), event(46, "marker", "tap"))
    steps = {5: "melt", 18.9: "charge", 25: "melt", 42.5: "refine", 44.5: "dip", 45.2: "tap", 46: "ended"}
    assert {minute: advice_at(events, minute, basket_meltdown=0.7).action for minute in steps} == steps


def test_the_times_for_the_basket_and_the_burners_meet_their_set_points():
    events = reference(event(1, "setting", "basket_meltdown", 0.65), event(1, "setting", "burner_meltdown", 0.4))
    advice, ahead = advice_at(events, 10), course_at(events, 10).ahead
    before = np.array(ahead.time_ms) < advice.charge_ms - 10_000
    melted = np.array(ahead.meltdown.value)
    assert np.interp(advice.burners_off_ms, np.array(ahead.time_ms)[before], melted[before]) == pytest.approx(
        0.4, abs=0.01
    )
    assert melted[np.argmax(np.diff(melted) < -0.3)] == pytest.approx(0.65, abs=0.002)
    assert advice.charge_in_kwh == pytest.approx((advice.charge_ms - ms(10)) / 3.6e6 * 74_000, abs=260)
    assert advice_at(events, 43).burners_off_ms is None


def test_the_energy_and_oxygen_that_it_asks_for_reach_the_aims():
    advice = advice_at(events := reference(), 38, aim_carbon_pct=0.055)
    minutes = advice.energy_kwh / 74_000 * 60
    lance = event(38.001, "rate", "oxygen_nm3", advice.oxygen_nm3 / minutes * 60)
    past = course_at(concat_events([events[events["time_ms"] <= ms(38)], lance]), 38 + minutes).past
    assert past.temperature_c.value[-1] == pytest.approx(1630, abs=2.5)
    assert past.carbon_pct.value[-1] == pytest.approx(0.055, rel=0.03)
    assert past.meltdown.value[-1] == 1
    assert abs(advice.tap_ms - ms(38 + minutes)) <= 15_000
    assert not advice.conflicts


def test_it_holds_steady_between_events():
    events = reference()
    advices = [advice_at(events, minute) for minute in np.arange(34, 43, 1 / 12)]
    assert np.ptp([advice.tap_ms for advice in advices]) <= 10_000
    assert (np.diff([advice.energy_kwh for advice in advices]) <= 0).all()


def test_an_oxygen_aim_stands_for_a_carbon_aim():
    advice = advice_at(reference(), 30, aim_oxygen_ppm=1100)
    assert advice.tap_oxygen_ppm.value == pytest.approx(1100, rel=0.03)
    assert not advice.conflicts


@pytest.mark.parametrize(
    ("minute", "keys", "said"),
    [
        (30, {"aim_carbon_pct": 0.06, "aim_oxygen_ppm": 400}, "ppm oxygen, not 400"),
        (43, {"aim_carbon_pct": 0.2}, "recarburise"),
        (44.5, {"aim_carbon_pct": 0.028}, "above its aim"),
        (30, {"arc_power_mw": 3, "practice": {"oxygen_nm3_per_h": 0}}, "does not reach"),
    ],
)
def test_it_says_when_the_aims_cannot_all_be_met(minute, keys, said):
    assert said in " ".join(advice_at(reference(), minute, **keys).conflicts)


def test_it_warns_of_a_sample_outside_the_grade():
    samples = [event(41, "measurement", name, pct, received=44) for name, pct in {"P": 0.05, "Cu": 0.3}.items()]
    events = reference(event(0, "setting", "grade", text="B500B"), *samples, *dips(45, 1631))
    assert not advice_at(events, 43).warnings
    advice = advice_at(events, 45.2)
    assert advice.headline == "On aim, but outside the grade"
    assert advice.warnings == ["P is 0.05 %, above the 0.04 % of B500B. Blow on under fresh lime, or regrade."]


def test_a_hot_bath_waits_and_a_missing_aim_is_asked_for():
    assert advice_at(reference(*dips(45, 1665)), 45.2).action == "wait"
    assert advice_at(reference(), 30, aim_temperature_c=None).headline == "Set an aim"
    assert advice_at(reference(event(1, "setting", "aim_temperature_c", 163)), 30).headline == "Check the aim"


def test_hot_metal_and_dri_are_planned_and_save_electricity():
    start = event(0, "marker", "start")
    advice = advice_at(start, 0, practice={"baskets_t": [60], "dri_t": 30, "hot_metal_t": 52})
    assert advice.tap_temperature_c.value == pytest.approx(1630, abs=1)
    assert 150 * 130 < advice.energy_kwh < advice_at(start, 0).energy_kwh - 80 * 130
