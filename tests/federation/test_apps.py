import os
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from flwr.app import ConfigRecord, Context, Message, RecordDict
from hypothesis import given
from hypothesis import strategies as st

from examples.cooling_twin import TWIN, CoolingTwin, cooled_c
from fedtwin_federation import messages
from fedtwin_federation.messages import CoordinatorRequest, PlantReply
from fedtwin_federation.plant_client import PLANT_FAILED, client_app
from fedtwin_twins.contract import Parameter
from fedtwin_twins.errors import InputError
from fedtwin_twins.learning.least_squares import LeastSquaresProblem, fit
from tests.federation.plants import Plant, examples, hold


def rate(plants, strategy="information"):
    hold(plants, strategy)
    return plants[0].received["shared"][0]


def honest():
    return [Plant(examples(20, seed=seed)) for seed in range(3)]


def spoilt(change):
    class Spoilt(CoolingTwin):
        def update(self, shared, examples, asked):
            return change(super().update(shared, examples, asked))

    return Plant(examples(20, seed=9), Spoilt())


def test_information_gives_the_pooled_fit():
    plants = [examples(20, 10.0, 0.3, seed=1), examples(60, 45.0, 0.3, seed=2)]
    parameters = (TWIN.parameters[0], Parameter("first", 25, 20), Parameter("second", 25, 20))

    def equation(values):
        inputs = [own.inputs for own in plants]
        return np.hstack([cooled_c(values[[0, n]], it["before_c"], it["minutes"]) for n, it in enumerate(inputs, 1)])

    pooled = fit(LeastSquaresProblem(parameters, np.hstack([own.measured for own in plants]), equation, 1.0))
    assert rate([Plant(own) for own in plants]) == pytest.approx(pooled.values[0], rel=1e-5)


@pytest.mark.parametrize(("weights", "shares"), [((None, None), [1, 3]), ((9, 1), [9, 1]), ((1e9, 1), [10, 1])])
def test_fedavg_weighs_by_samples_or_by_hand_up_to_the_cap(weights, shares):
    plants = [examples(10, noise_k=9, seed=1), examples(30, noise_k=9, seed=2)]
    own = [TWIN.fit(each, 0).arrays["values"][0] for each in plants]
    found = rate([Plant(each, weight=weight) for each, weight in zip(plants, weights, strict=True)], "fedavg")
    assert found == pytest.approx(np.average(own, weights=shares), rel=1e-9)


def test_the_order_of_the_plants_changes_no_bit():
    assert rate(honest()) == rate(honest()[::-1])


class Newer(CoolingTwin):
    version = 2


def test_another_version_is_left_out_and_a_newcomer_gets_the_model():
    plants = [Plant(good := examples(20)), Plant(examples(20, seed=3), Newer()), Plant(good.without(good.groups))]
    first = hold(plants).rounds[0]
    assert plants[2].received["shared"] == rate([Plant(good)])
    assert (first.shares, first.without_update, plants[1].received) == ({"0": 1}, ["2"], None)
    assert "version 2" in first.dropped["1"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda it: replace(it, gradient=it.gradient * np.nan), "not finite"),
        (lambda it: replace(it, information=it.information * 1e300), "not finite"),
        (lambda it: replace(it, information=np.eye(2)), "wrong shape"),
        (lambda it: replace(it, information=-it.information), "negative"),
        (lambda it: replace(it, gradient=it.gradient.astype(np.complex64)), "cannot be read"),
        (lambda it: 1 / 0, PLANT_FAILED),
    ],
)
def test_a_bad_plant_is_dropped_with_a_reason_and_the_rest_get_their_own_result(change, reason):
    run = hold(plants := [*honest(), spoilt(change)])
    assert run.finished
    assert [list(log.dropped) for log in run.rounds[:-1]] == [["3"]] * 6
    assert reason in run.rounds[1].dropped["3"]
    assert plants[0].received["shared"][0] == rate(honest())


def test_a_plant_whose_updates_are_reversed_is_found_out_and_not_asked_again():
    plants = [*honest(), spoilt(lambda it: replace(it, gradient=-it.gradient))]
    run = hold(plants, shared={"shared": np.array([0.048])})
    assert [list(log.dropped) for log in run.rounds[:-1]] == [[]] + [["3"]] * 5
    assert ("reversed" in run.rounds[1].dropped["3"], len(plants[3].sent)) == (True, 3)
    assert plants[0].received["shared"][0] == pytest.approx(rate(honest()), rel=1e-5)


def test_a_failure_keeps_its_words_at_home():
    def fail(_):
        raise ValueError("heat A1042")

    run = hold(plants := [*honest(), spoilt(fail)])
    assert "A1042" not in repr(run)
    assert "A1042" in plants[3].sent[0].cause


def test_below_the_quorum_a_run_stops_and_its_last_checkpoint_leads_to_the_same_result():
    plants, saved = honest(), []

    def save(run, shared):
        saved.append((deepcopy(run), shared))
        if len(saved) == 2:
            plants[1].twin = Newer()

    with pytest.raises(InputError, match=r"round 3 misses the quorum of 3, with 2; 1: .*version 2"):
        hold(plants, save=save, quorum=3)
    hold(plants := honest(), run=saved[-1][0], shared=saved[-1][1], quorum=3)
    assert (plants[0].received["shared"][0], len(plants[0].sent)) == (rate(honest()), 5)


def answer(plant, content):
    hold([])  # gives the process its identity
    context = Context(1, 2, {}, RecordDict(), {})
    return messages.unpack(PlantReply, client_app(lambda _: plant)(Message(content, 2, "train"), context).content)


REQUEST = CoordinatorRequest(run="1", twin="cooling", version=1, seed=0, strategy="information", stage="shared")


@pytest.mark.parametrize(
    ("change", "shared", "reason"),
    [
        ({"number": 6}, [0.03], "no such round"),
        ({"stage": "heats"}, [0.03], "no such round"),
        ({}, [np.nan], "not finite"),
        ({}, [0.03, 1], "do not match"),
        ({"stage": None}, [7.0], "physical range"),
        ({}, None, "another release"),
    ],
)
def test_a_plant_refuses_what_a_coordinator_should_not_ask(change, shared, reason):
    plant, arrays = Plant(examples(5)), {} if shared is None else {"shared": np.array(shared)}
    reply, update = answer(plant, messages.pack(REQUEST.model_copy(update=change), arrays))
    assert reason in reply.refused
    assert (update, plant.received, len(plant.sent)) == ({}, None, 1)


@given(st.sampled_from([REQUEST.model_dump_json()[:-1] + ',"heats":[3]}', "", 7]) | st.text(), st.binary())
def test_a_request_with_a_further_field_or_of_any_other_form_is_refused(header, arrays):
    for block in (arrays, messages.to_safetensors(TWIN.start(0))):
        content = RecordDict({"fedtwin": ConfigRecord({"header": header, "arrays": block})})
        assert answer(Plant(None), content) == (PlantReply(refused="the plant cannot read the request"), {})


def test_the_coordinator_does_not_know_the_seed_that_draws_a_plants_batches():
    seeds = []

    class Spy(CoolingTwin):
        def update(self, shared, examples, asked):
            seeds.append(asked.seed)
            return super().update(shared, examples, asked)

    for data in (1, 1, 2):
        answer(Plant(examples(5, seed=data), Spy()), messages.pack(REQUEST, TWIN.start(0)))
    assert REQUEST.seed != seeds[0] == seeds[1] != seeds[2]


def test_flower_makes_no_outside_call():
    assert (os.environ["FLWR_TELEMETRY_ENABLED"], os.environ["FLWR_DISABLE_UPDATE_CHECK"]) == ("0", "1")
