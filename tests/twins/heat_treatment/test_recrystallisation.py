import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import fedtwin
from fedtwin.treatment.optimise_schedule import build_request_for_model, model_in_use, solve_request
from fedtwin_twins.errors import InputError
from fedtwin_twins.events import MINUTE_MS, concat_events, event_table
from fedtwin_twins.heat_treatment.annealing import jmak
from fedtwin_twins.heat_treatment.recrystallisation import TWIN
from fedtwin_twins.heats import heat_at
from tests.twins.heat_treatment.trial_plants import batch_events, examples_from, plant_of

PRIORS = model_in_use(TWIN, None)[0]


def equivalent_h(hours, course_c, reference_c):
    history = jmak.condense_history(np.array(hours, float), np.array(course_c, float))
    return jmak.equivalent_h(history[None], np.array([reference_c]), np.array([250e3]))[0]


def test_the_textbook_values():
    assert jmak.recrystallised_fraction(np.array([0.390, 1, 1.823]), 2) == pytest.approx([0.1, 0.5, 0.9], abs=1e-3)
    assert jmak.recrystallised_fraction(np.array([0.3, 1]), 2, 0.4) == pytest.approx([0, 0.5])
    assert equivalent_h([0, 1], [926.85] * 2, 876.85) == pytest.approx(2.97, abs=0.005)
    assert jmak.astm_number(22.4 * 2 / np.sqrt(np.pi)) == pytest.approx(8, abs=0.02)


@given(st.lists(st.tuples(st.floats(0.01, 5), st.floats(20, 900)), min_size=2, max_size=8))
def test_a_condensed_history_does_what_the_whole_one_does(points):
    hours, course_c = np.cumsum([0.1] + [each[0] for each in points]), [600] + [each[1] for each in points]
    fine = np.linspace(hours[0], hours[-1], 200_000)
    rate = np.exp(-250e3 / 8.314 * (1 / (np.interp(fine, hours, course_c) + 273.15) - 1 / 973.15))
    assert equivalent_h(hours, course_c, 700) == pytest.approx(np.trapezoid(rate, fine), rel=0.01)


def test_grain_size_falls_and_then_rises():
    asked = TWIN.examples_for({"anneal_c": 620, "anneal_min": np.geomspace(1, 1e5, 50)}, "grain_size_um")
    size = TWIN.predict(PRIORS, asked).value
    lowest = size.argmin()
    assert size[0] == pytest.approx(50) and size[lowest] < 25 < size[-1]
    assert (np.diff(size[: lowest + 1]) <= 0).all() and (np.diff(size[lowest:]) > 0).all()


def specimens(count, seed):
    """Two grades: half of one recrystallises in 3 minutes at 650 °C, and half of the other in 50 hours."""
    rng = np.random.default_rng(seed)
    grade, anneal_c = rng.choice(["DC04", "HSLA"], count), rng.choice([620.0, 650, 680], count)
    half_min = np.where(grade == "DC04", 3, 3000) * np.exp(300e3 / 8.314 * (1 / (anneal_c + 273.15) - 1 / 923.15))
    half_times = np.exp(rng.uniform(-1.5, 1.2, count))
    fraction = 100 * jmak.recrystallised_fraction(half_times, 2) + rng.normal(0, 1.5, count)
    given = {"grade": grade, "anneal_c": anneal_c, "anneal_min": half_times * half_min}
    return batch_events(given, {"recrystallised_pct": fraction})


@pytest.mark.slow
def test_conformance():
    fedtwin.check_twin(TWIN, specimens(24, 0), plant_of(TWIN))


def test_grades_far_from_the_priors_are_learnt_apart():
    model, unseen = TWIN.fit(examples_from(TWIN, specimens(50, 0)), 0), examples_from(TWIN, specimens(100, 1))
    assert np.abs(TWIN.predict(model, unseen).value - unseen.measured).mean() < 2.5
    found = solve_request(
        build_request_for_model(TWIN, model, "", {"grade": "dc04", "anneal_c": 650, "recrystallised_pct": "90.."}),
        margin=0,
    )
    assert found.best.settings["anneal_min"] == pytest.approx(3 * 1.823, rel=0.1) and not found.cautions
    assert build_request_for_model(TWIN, model, "", {}).part["grade"] in ("dc04", "hsla")
    assert (
        "no batches of the grade dp600"
        in solve_request(build_request_for_model(TWIN, model, "", {"grade": "DP600"})).cautions[0]
    )


def test_one_material_lends_another_neither_its_melting_point_nor_its_range():
    given = {"grade": ["A", "A", "B"], "metal": "copper", "anneal_c": [240, 260, 400], "anneal_min": [60, 60, 1]}
    model = TWIN.fit(examples_from(TWIN, batch_events(given, {"recrystallised_pct": [35, 70, 80]})), 0)
    assert build_request_for_model(TWIN, model, "", {"grade": "new"}).part["metal"] == "copper"
    assert build_request_for_model(TWIN, model, "", {"grade": "A"}).problem.variables[0].known == (240, 260)
    with pytest.raises(InputError, match="knows copper only"):
        build_request_for_model(TWIN, model, "", {"metal": "aluminium"})
    assert TWIN.usual_part(model, {"metal": "aluminium"}) == {}
    assert build_request_for_model(TWIN, PRIORS, "", {"metal": "aluminium"}).problem.variables[0].high == 450
    assert build_request_for_model(TWIN, PRIORS, "", {"melting_c": 1450}).problem.variables[0].high == 720
    assert fedtwin.optimise(TWIN, {"metal": "ferritic_stainless"}).variables[0].high == 850


def test_intervals_allow_for_errors_that_a_whole_temperature_shares():
    anneal_c, half_times = np.repeat([600.0, 620, 640, 660], 8), np.tile(np.geomspace(0.4, 2.5, 8), 4)
    half_min, widths = 60 * np.exp(260e3 / 8.314 * (1 / (anneal_c + 273.15) - 1 / 893.15)), []
    asked = TWIN.examples_for({"anneal_c": 620, "anneal_min": 60}, "recrystallised_pct")
    for off in (0, 0.3):
        fraction = 100 * jmak.recrystallised_fraction(half_times * np.exp(np.repeat([off, -off, -off, off], 8)), 2)
        events = batch_events(
            {"anneal_c": anneal_c, "anneal_min": half_times * half_min}, {"recrystallised_pct": fraction}
        )
        found = TWIN.predict(TWIN.fit(examples_from(TWIN, events), 0), asked)
        widths.append(found.high[0] - found.value[0])
    assert widths[0] < 12 and widths[1] > 30


def test_a_logged_history_equals_the_same_one_given_as_text():
    minutes, course_c = np.array([0, 30, 60, 90]), [20, 640, 640, 20]
    plan = batch_events({"metal": ["Steel"] * 2}, {"recrystallised_pct": [50] * 2})
    times_ms = plan["time_ms"][0] + MINUTE_MS * minutes
    log = event_table(
        time_ms=times_ms, unit="F1", heat="B0", kind="measurement", name="temperature_c", where="part", value=course_c
    )
    events, now_ms = concat_events([plan, log]), int(times_ms[-1])
    logged = TWIN.predict(PRIORS, examples_from(TWIN, events)).value
    told = fedtwin.optimise(TWIN, {"history": "0:20,30:640,60:640,90:20"}).best.outputs["recrystallised_pct"].value
    live = TWIN.advise(PRIORS, heat_at(events, "F1", "B0", now_ms, TWIN.longest_gap_ms), plant_of(TWIN), now_ms)
    assert 20 < told < 90 and logged == pytest.approx([told]) and live.expected[0].value == pytest.approx(told, abs=0.1)


@pytest.mark.slow
def test_a_thick_plate_takes_longer_and_steel_stays_ferritic():
    thin, thick = (fedtwin.optimise(TWIN, {"thickness_mm": mm, "anneal_c": "600..900"}).best for mm in (1, 100))
    assert thick.settings["anneal_min"] > thin.settings["anneal_min"] + 60 and thick.settings["anneal_c"] <= 720


@pytest.mark.parametrize("history", ["700", "0:20", "10:700,5:700", "0:20;30:700", "0:nan,5:700", "0:700,5:inf"])
def test_a_bad_history_is_refused(history):
    with pytest.raises(InputError, match="history"):
        fedtwin.optimise(TWIN, {"history": history})


def test_the_nearest_micrograph_is_retrieved_and_labelled(tmp_path):
    rows = [(f"{pct}.png", pct, um) for pct, um in [(0, 50), (30, 33), (70, 26), (100, 24), (99, 80)]]
    for name, pct, _ in rows:
        Image.new("L", (40, 30), 50 + pct).save(tmp_path / name)
    index = tmp_path / "index.csv"
    pd.DataFrame(rows, columns=["Image", "recrystallised_pct", "grain_size_um"]).to_csv(index, sep=";", index=False)
    found = fedtwin.optimise(TWIN, micrographs=index).extras["micrograph"]
    assert found["image"].endswith("100.png") and found["label"].startswith("Retrieved") and found["similar"]
    assert found["expected_statistics"]["mean_intensity"][0] == pytest.approx(150 / 255, abs=0.03)
    (tmp_path / "30.png").write_text("no image")
    with pytest.raises(InputError, match=r"30\.png cannot be read"):
        fedtwin.optimise(TWIN, micrographs=index)
