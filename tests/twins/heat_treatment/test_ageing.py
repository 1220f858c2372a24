import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fedtwin
from fedtwin.treatment.optimise_schedule import build_request_for_model, model_in_use, solve_request
from fedtwin_twins.errors import InputError
from fedtwin_twins.events import MINUTE_MS, concat_events, event_table
from fedtwin_twins.heat_treatment import t6_simulation
from fedtwin_twins.heat_treatment.ageing import SCHEDULE_SETTINGS, TWIN, Casting, casting_setup
from fedtwin_twins.heats import heat_at
from tests.support.t6_reference import by_lines
from tests.twins.heat_treatment.trial_plants import batch_events, examples_from, plant_of

PRIORS = model_in_use(TWIN, None)[0]
USUAL = {"solution_c": 540, "solution_h": 6, "ageing_c": 170, "ageing_h": 6}


def isothermal(hours, ageing_c, mg_pct=0.3, quench_factor=0.0):
    hours = np.atleast_1d(hours).astype(float)
    inputs = {"aged_h": hours, "ageing_c": ageing_c, "solute_pct": mg_pct, "quench_factor": quench_factor}
    return TWIN.predict_results(PRIORS, inputs | {"rounding": 5.0, "grade": np.full(len(hours), "")})


def simulated(**changes):
    found = fedtwin.optimise(TWIN, {"mass_kg": 5} | USUAL | changes)
    return {name: each.value for name, each in found.best.outputs.items()}


def test_solvus_and_dissolution():
    assert [t6_simulation.solvus_pct(c) for c in (475.0, 500.0, 540.0)] == pytest.approx([0.30, 0.39, 0.55], abs=0.005)
    assert 1 / t6_simulation.dissolving_per_s(540.0, 40.0) == pytest.approx(150, rel=0.01)


@pytest.mark.parametrize(
    ("k_per_s", "factor", "mpa"), [(100, 1.1, 257), (20, 5.6, 255), (5, 22.5, 247), (0.5, 225, 171)]
)
def test_quench_factor(k_per_s, factor, mpa):
    found = sum(t6_simulation.quench_factor_per_s(c) for c in np.arange(20.5, 540)) / k_per_s
    assert found == pytest.approx(factor, rel=0.03)
    assert isothermal(4, 180, quench_factor=found)["yield_mpa"].value == pytest.approx(mpa, abs=0.6)
    assert 1 / t6_simulation.quench_factor_per_s(349.0) == pytest.approx(0.84, abs=0.01)


@pytest.mark.parametrize(
    ("ageing_c", "mpa", "peak_h"),
    [
        (155, [105, 147, 167, 192, 220, 255], 34),
        (170, [105, 190, 219, 245, 258, 241], 8.9),
        (180, [105, 225, 249, 258, 247, 216], 3.8),
        (200, [105, 257, 242, 222, 202, 170], 0.8),
    ],
)
def test_ageing_curves(ageing_c, mpa, peak_h):
    found = isothermal([0, 1, 2, 4, 8, 24], ageing_c)
    assert found["yield_mpa"].value == pytest.approx(mpa, abs=0.6)
    assert found["hardness_hv"].value == pytest.approx(23 + 0.33 * found["yield_mpa"].value)
    assert (found["tensile_mpa"].value > found["yield_mpa"].value).all()
    hours = np.geomspace(0.1, 100, 1000)
    assert hours[isothermal(hours, ageing_c)["yield_mpa"].value.argmax()] == pytest.approx(peak_h, rel=0.04)


@pytest.mark.parametrize(("mg_pct", "mpa"), [(0.27, 248), (0.30, 258), (0.40, 289)])
def test_peak_strength(mg_pct, mpa):
    assert isothermal(np.linspace(3, 5, 50), 180, mg_pct)["yield_mpa"].value.max() == pytest.approx(mpa, abs=0.6)


@pytest.mark.slow
@settings(max_examples=10)
@given(st.floats(0.1, 500), st.sampled_from(list(t6_simulation.QUENCHANTS)), st.floats(2, 10), st.floats(150, 210))
def test_the_cycle_is_that_of_the_method_of_lines(mass_kg, quench, hours, ageing_c):
    rig, schedule = casting_setup(Casting(mass_kg=mass_kg, quench=quench).model_dump()), (540.0, hours, ageing_c, hours)
    found = t6_simulation.simulate_cycles(rig, np.array([schedule]))[0, :4]
    assert found == pytest.approx(by_lines(rig, schedule, "LSODA", 1e-6), rel=0.02)


def test_size_and_quench_act_as_in_a_shop():
    small, large, air = simulated(mass_kg=0.5), simulated(mass_kg=100), simulated(quench="Air")
    assert small["core_soak_h"] > large["core_soak_h"] and small["time_h"] < large["time_h"]
    assert small["quench_loss_pct"] < large["quench_loss_pct"] < air["quench_loss_pct"]
    assert air["yield_mpa"] < 0.8 * small["yield_mpa"]
    assert simulated(solution_h=5)["energy_kwh"] < simulated()["energy_kwh"]
    assert simulated(load_kg=1000)["energy_kwh"] > 1000 * 0.139


@pytest.mark.slow
@settings(max_examples=5)
@given(st.floats(0.5, 200), st.floats(0, 10), st.sampled_from([0.1, 3.0]))
def test_no_schedule_nears_melting_or_skips_the_soak(mass_kg, tolerance_k, copper):
    part = {"mass_kg": mass_kg, "tolerance_k": tolerance_k, "Cu": copper}
    found = fedtwin.optimise(TWIN, part | {"solution_c": (480, 600), "yield_mpa": "200.."})
    assert found.feasible
    for each in (found.best, *found.front):
        assert each.settings["solution_c"] + tolerance_k <= (548 if copper < 1 else 498)
        assert each.outputs["core_soak_h"].value >= 2 and each.outputs["yield_mpa"].value >= 200
    assert all(np.isfinite(curve.y).all() and len(curve.x) == len(curve.y) > 20 for curve in found.curves)


@pytest.mark.parametrize(
    ("given", "told"),
    [
        ({}, "mass_kg: is missing"),
        ({"mass_kg": 5, "solution_c": 560}, "starts to melt"),
        ({"mass_kg": 5, "shape": "wheel"}, "shape: Input should be"),
        ({"mass_kg": 5, "yield": "200.."}, "yield_mpa"),
        ({"mass_kg": 5, "yield_mpa": 200}, "give a range"),
        ({"mass_kg": 5, "MASS_KG": 6}, "twice"),
        ({"mass_kg": 5, "load_kg": 1}, "less than one part"),
    ],
)
def test_bad_questions(given, told):
    with pytest.raises(InputError, match=told):
        fedtwin.optimise(TWIN, given)


def foundry(count, seed):
    """Its alloy ages twice as slowly as the priors', and to 20 MPa less."""
    rng = np.random.default_rng(seed)
    ranges = ((0.5, 10), (530, 545), (3, 8), (155, 195), (1, 12))
    given = {
        name: rng.uniform(*each, count) for name, each in zip(("mass_kg", *SCHEDULE_SETTINGS), ranges, strict=True)
    }
    truth = TWIN.predict_results(
        PRIORS, TWIN.examples_for(given | {"ageing_h": given["ageing_h"] / 2}, "yield_mpa").inputs
    )
    strength = truth["yield_mpa"].value - 20
    noise = rng.normal(size=(2, count))
    return batch_events(given, {"yield_mpa": strength + 4 * noise[0], "hardness_hv": 20 + 0.33 * strength + noise[1]})


@pytest.mark.slow
def test_conformance():
    fedtwin.check_twin(TWIN, foundry(20, 0), plant_of(TWIN))


def test_a_fit_learns_the_plant_and_its_intervals_hold():
    model, unseen = TWIN.fit(examples_from(TWIN, foundry(30, 0)), 0), examples_from(TWIN, foundry(200, 1))
    unseen = unseen.take(unseen.name == "yield_mpa")
    before, after = TWIN.predict(PRIORS, unseen), TWIN.predict(model, unseen)
    assert np.abs(after.value - unseen.measured).mean() < 4.5 < 15 < np.abs(before.value - unseen.measured).mean()
    assert np.mean((after.low < unseen.measured) & (unseen.measured < after.high)) > 0.85
    assert np.mean(after.high - after.low) < np.mean(before.high - before.low) / 2


def test_a_plant_that_stays_cool_is_not_sent_hotter_unasked():
    given = {name: [value] * 3 for name, value in (USUAL | {"mass_kg": 5, "solution_c": 495}).items()}
    model = TWIN.fit(examples_from(TWIN, batch_events(given, {"yield_mpa": [250] * 3})), 0)
    found = solve_request(build_request_for_model(TWIN, model, "", {"mass_kg": 5}))
    assert found.variables[0].high == 495 and "give solution_c=..545" in found.cautions[-1]
    assert (
        "no quench = air, only water"
        in build_request_for_model(TWIN, model, "", {"mass_kg": 5, "quench": "air"}).problem.cautions({})[0]
    )


def test_an_unknown_quenchant_is_not_taken_for_water():
    given = {name: [value] * 3 for name, value in (USUAL | {"mass_kg": 5}).items()}
    events = batch_events(given | {"quench": ["Hot Water", "brine", "water"]}, {"yield_mpa": [250] * 3})
    assert examples_from(TWIN, events).heat.tolist() == ["B0", "B2"]


def test_a_running_batch_is_told_when_its_soak_is_done():
    plan = batch_events({name: [value] for name, value in (USUAL | {"mass_kg": 10}).items()}, {})
    minutes = np.arange(0, 121, 4)
    times_ms = plan["time_ms"][0] + MINUTE_MS * minutes
    log = {"kind": "measurement", "name": "temperature_c", "value": np.minimum(20 + 10 * minutes, 540)}
    events = concat_events([plan, event_table(time_ms=times_ms, unit="F1", heat="B0", where="furnace", **log)])
    now_ms = int(times_ms[-1])
    state = TWIN.follow(PRIORS, heat_at(events, "F1", "B0", now_ms, TWIN.longest_gap_ms), plant_of(TWIN), now_ms)
    assert state.soak.core_c == pytest.approx(540, abs=3)
    assert (state.soak.done_ms - times_ms[0]) / MINUTE_MS == pytest.approx(52 + 360, abs=3)
    assert state.advice.expected[0].name == "yield_mpa"
