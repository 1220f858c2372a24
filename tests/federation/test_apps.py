import os

import numpy as np
import pytest

from examples.cooling_twin import TWIN, CoolingTwin, cooled_c
from federation.client import Participant, client_app
from federation.grid import run_in_process
from federation.server import server_app
from tests.cooling import cooling
from twins.contract import Parameter
from twins.heats import gather_heats
from twins.learning.least_squares import Problem, fit


def examples(*arguments, **options):
    return TWIN.prepare(gather_heats(cooling(*arguments, **options), ["Bed"], TWIN.longest_gap_ms), None)


def run(plants, strategy="information", twins=(TWIN, TWIN, TWIN), weights=(None, None, None)):
    received, logs = [], []
    nodes = {
        node: Participant(twin, own, lambda shared, _: received.append(shared["shared"][0]), weight)
        for node, (own, twin, weight) in enumerate(zip(plants, twins, weights, strict=False), 2)
    }
    client = client_app(lambda context: nodes[context.node_id])
    run_in_process(server_app(TWIN, strategy, 0, logs.append), client, list(nodes))
    return received, logs


def test_information_gives_the_pooled_fit():
    plants = [examples(5, 10.0, 0.3, seed=1), examples(60, 45.0, 0.3, seed=2)]
    parameters = (TWIN.parameters[0], Parameter("first", 25, 20), Parameter("second", 25, 20))

    def equation(values):
        inputs = [own.inputs for own in plants]
        return np.hstack([cooled_c(values[[0, n]], it["before_c"], it["minutes"]) for n, it in enumerate(inputs, 1)])

    pooled = fit(Problem(parameters, np.hstack([own.measured for own in plants]), equation, 1.0))
    assert run(plants)[0] == pytest.approx([pooled.values[0]] * 2, rel=1e-5)


@pytest.mark.parametrize(("weights", "shares"), [((None, None), [1, 3]), ((9, 1), [9, 1])])
def test_fedavg_weighs_by_samples_or_by_hand(weights, shares):
    plants = [examples(10, noise_k=9, seed=1), examples(30, noise_k=9, seed=2)]
    own = [TWIN.fit(each, 0).arrays["values"][0] for each in plants]
    assert run(plants, "fedavg", weights=weights)[0][0] == pytest.approx(np.average(own, weights=shares))


class Newer(CoolingTwin):
    version = 2


def test_a_failing_plant_is_left_out_and_a_newcomer_gets_the_model():
    good = examples(20)
    received, logs = run([good, examples(20, seed=3), good.without(good.groups)], twins=(TWIN, Newer(), TWIN))
    assert received == run([good])[0] * 2
    assert "version 2" in logs[0].dropped[3]


def test_flower_makes_no_outside_call():
    assert (os.environ["FLWR_TELEMETRY_ENABLED"], os.environ["FLWR_DISABLE_UPDATE_CHECK"]) == ("0", "1")
