"""Absurd numbers, silent meters and doubtful dips."""

import pytest

from fedtwin_twins.eaf.twin import TWIN
from tests.twins.eaf.heats import PRIORS, advice_at, event, examples_of, reference

ELECTRICITY = ("electricity_kwh",)


def dip(minute, celsius):
    return event(minute, "measurement", "temperature_c", celsius)


def by_the_minute(last=45, at_39=1233):
    minutes = [minute for minute in range(2, last) if minute not in (19, 20)]
    return [
        event(minute, "input", "electricity_kwh", at_39 if minute == 39 else 1233, minute + 1) for minute in minutes
    ]


def predicted(events, name="temperature_c"):
    examples = examples_of(events)
    return TWIN.predict(PRIORS, examples).value[examples.name == name][0]


def test_the_energy_that_a_heat_needs_does_not_depend_on_what_it_got():
    flows = ("electricity_kwh", "gas_nm3", "oxygen_nm3", "carbon_kg")
    heats = [reference(event(2, "input", flows[0], kwh, 45), dip(45, 1630), without=flows) for kwh in (40_000, 50_000)]
    assert predicted(heats[0], flows[0]) == pytest.approx(predicted(heats[1], flows[0]), rel=1e-4)


@pytest.mark.parametrize(
    "spoilt",
    [
        reference(*by_the_minute(at_39=99_999), without=ELECTRICITY),
        reference(event(30, "rate", "oxygen_nm3", 99_999), event(31, "rate", "oxygen_nm3", 6900)),
        reference(event(30, "addition", "carbon", 99_999)),
        reference(event(30, "addition", "lime", 99_999)),
    ],
)
def test_a_sentinel_is_not_believed(spoilt):
    clean = predicted(reference(dip(45, 1630)))
    assert predicted(reference(spoilt, dip(45, 1630), without=set(spoilt["name"]))) == pytest.approx(clean, abs=35)


def test_a_rate_left_over_from_the_heat_before_does_not_count():
    left_over = event(-7, "rate", "electricity_kwh", 74_000, heat="")
    assert predicted(reference(left_over, dip(45, 1630))) == pytest.approx(predicted(reference(dip(45, 1630))), abs=1)


@pytest.mark.parametrize(
    ("events", "minute", "headline"),
    [
        (reference(dip(43, 1700)), 43, "Dip again"),
        (reference(dip(44.5, 1520)), 44.5, "Dip again"),
        (reference(*by_the_minute(last=29), without=ELECTRICITY), 45, "No advice: meter silent"),
        (reference(event(45.1, "rate", "electricity_kwh", 74_000)), 55, "Power off and dip"),
    ],
)
def test_doubt_is_said(events, minute, headline):
    assert advice_at(events, minute).headline == headline


def test_a_mistyped_year_is_not_simulated():
    assert advice_at(reference(), 36 * 525_600) == advice_at(reference(), 45 + 180)


def test_without_a_lance_the_carbon_aim_is_a_conflict_and_does_not_hold_up_the_tap():
    samples = [event(minute, "measurement", "C", 0.4) for minute in (43, 44)]
    heat = reference(*samples, dip(44, 1620), dip(45, 1630), without=("oxygen_nm3",))
    practice = {"baskets_t": [85, 57], "oxygen_nm3_per_h": 0}
    advice = advice_at(heat, 45, aim_carbon_pct=0.06, practice=practice)
    assert advice.tap_temperature_c.value == pytest.approx(1630, abs=10)
    assert "Carbon ends at" in advice.conflicts[0]
