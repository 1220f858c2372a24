import numpy as np
import pytest

from fedtwin_twins.eaf.twin import TWIN
from tests.twins.eaf.heats import PRIORS, advice_at, course_at, event, examples_of, reference


def dip(minute, temperature_c, **more):
    return event(minute, "measurement", "temperature_c", temperature_c, **more)


def now(course, curve="temperature_c"):
    band = getattr(course.past, curve)
    return band.value[-1], band.high[-1] - band.low[-1]


def test_a_dip_moves_the_curve_and_narrows_its_interval():
    (before_c, wide_k), (after_c, narrow_k) = (now(course_at(reference(*more), 44)) for more in ([], [dip(44, 1620)]))
    assert before_c < 1605
    assert 1616 < after_c < 1620
    assert narrow_k < wide_k / 2


def test_a_stray_dip_is_distrusted_and_two_that_agree_are_believed():
    good = dip(44, 1600), dip(44.5, 1615)
    expected_c, _ = now(course_at(reference(*good), 45))
    stray = course_at(events := reference(*good, dip(45, 1540)), 45)
    assert [reading.trusted for reading in stray.readings] == [True, True, False]
    assert now(stray)[0] == pytest.approx(expected_c, abs=3)
    assert advice_at(events, 45).headline == "Dip again"
    assert now(course_at(reference(*good, dip(45, 1540), dip(45.5, 1541)), 45.5))[0] < 1555


def test_a_dip_beside_standing_scrap_counts_little():
    plain, dipped = course_at(reference(), 30), course_at(reference(dip(30, 1600)), 30)
    assert now(dipped, "meltdown")[0] - now(plain, "meltdown")[0] < 0.05
    assert now(dipped)[0] < 1550


@pytest.mark.parametrize("sentinel", [0, 999, 9999])
def test_a_sentinel_is_shown_but_changes_nothing(sentinel):
    course = course_at(reference(dip(44, sentinel)), 45)
    assert [reading.trusted for reading in course.readings] == [False]
    assert now(course) == now(course_at(reference(), 45))


def test_a_late_result_counts_from_its_sample_once_it_has_arrived():
    late, prompt = (reference(event(41, "measurement", "C", 0.09, received=minute)) for minute in (44, 41))
    assert course_at(late, 43.9).past == course_at(reference(), 43.9).past
    assert course_at(late, 44).past == course_at(prompt, 44).past
    assert now(course_at(late, 44), "carbon_pct")[0] > 1.15 * now(course_at(reference(), 44), "carbon_pct")[0]


def test_a_back_test_sees_what_the_operator_saw():
    oxygen = [event(minute, "measurement", "oxygen_ppm", 900) for minute in (42, 43, 44, 45)]
    events = reference(*oxygen, event(41, "measurement", "C", 0.09, received=43.5), dip(43.2, 1580))
    examples = examples_of(events)
    found = TWIN.predict(PRIORS, examples).value[examples.name == "oxygen_ppm"]
    live = [now(course_at(events, minute - 1e-4), "oxygen_ppm")[0] for minute in (42, 43, 44, 45)]
    np.testing.assert_allclose(found, live, rtol=0.005)


def test_an_oxygen_reading_corrects_the_carbon():
    plain, read = course_at(reference(), 44), course_at(reference(event(44, "measurement", "oxygen_ppm", 800)), 44)
    assert 800 < now(read, "oxygen_ppm")[0] < 900 < now(plain, "oxygen_ppm")[0]
    assert now(read, "carbon_pct")[0] > now(plain, "carbon_pct")[0]
