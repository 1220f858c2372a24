from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedtwin_federation.aggregation import aggregate, gradient_is_reversed, outlying_updates, update_fault
from fedtwin_twins.contract import Parameter, Round, Stage, Update

SHARED = {"w": np.zeros(2), "other": np.ones(1)}
UPDATES = [Update({"w": np.array([1.0, 2])}, 10, np.array(3.0)), Update({"w": np.array([5.0, 6])}, 30, np.array(1.0))]


def asked(strategy, *parameters):
    return Round(Stage("w", 1, parameters), 0, strategy, 0)


@pytest.mark.parametrize(("strategy", "expected"), [("fedavg", [4, 5]), ("information", [2, 3])])
def test_weights_by_hand(strategy, expected):
    found = aggregate(SHARED, UPDATES, asked(strategy))
    assert (found["w"].tolist(), found["other"].tolist()) == (expected, [1])


def test_least_squares_adds_the_prior_once():
    # The plants' data say 4 and 10, three times and once as surely as the prior says 0.
    updates = [
        Update({}, 1, np.array([[weight]]), np.array([-weight * says])) for weight, says in ((3.0, 4), (1.0, 10))
    ]
    found = aggregate({"w": np.zeros(1)}, updates, asked("information", Parameter("w", 0, 1)))
    assert found["w"] == pytest.approx([22 / 5])


def test_no_weight_leaves_the_model_as_it_was():
    assert aggregate(SHARED, [replace(UPDATES[0], samples=0)], asked("fedavg"))["w"].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"values": {"w": np.array([np.nan, 1])}}, "not finite"),
        ({"values": {"w": np.ones(1)}}, "do not match"),
        ({"values": {"v": np.ones(2)}}, "do not match"),
        ({"information": np.eye(2)}, "wrong shape"),
        ({"samples": -5}, "negative"),
    ],
)
def test_a_bad_update_is_named(change, cause):
    assert update_fault(SHARED, UPDATES[0], asked("information")) is None
    assert cause in update_fault(SHARED, replace(UPDATES[0], **change), asked("information"))


def test_least_squares_caps_a_plant_at_ten_times_the_next():
    updates = [
        Update({}, 1, np.array([[weight]]), np.array([-weight * says])) for weight, says in ((1e9, 4), (2.0, 10))
    ]
    found = aggregate({"w": np.zeros(1)}, updates, asked("information", Parameter("w", 0, 1)))
    assert found["w"] == pytest.approx([(20 * 4 + 2 * 10) / 23])


@pytest.mark.parametrize(
    ("values", "cause"), [({"w": np.array([1e6, 0])}, "times as long"), ({"other": np.ones(1)}, "the others sent")]
)
def test_the_odd_one_of_three_is_left_out(values, cause):
    updates = {"odd": replace(UPDATES[0], values=values), "a": UPDATES[0], "b": UPDATES[1]}
    ((name, why),) = outlying_updates(SHARED, updates, asked("fedavg")).items()
    assert (name, cause in why) == ("odd", True)


def test_a_huge_gradient_is_left_out_although_its_weight_is_modest():
    slopes = {"a": 0, "b": 9, "odd": 1e6}
    updates = {name: Update({}, 1, np.array([[5.0]]), np.array([slope])) for name, slope in slopes.items()}
    ask = asked("information", Parameter("w", 0, 1, -3, 3))
    assert list(outlying_updates(SHARED, updates, ask)) == ["odd"]
    assert not outlying_updates(SHARED, updates | {"odd": replace(updates["a"], gradient=np.array([-90.0]))}, ask)


@pytest.mark.parametrize(
    ("moved", "change", "found"),
    [
        (0.5, [-1.9, 0.1], True),
        (0.5, [2, 0], False),
        (0.5, [-1, 3], False),
        (0.1, [-0.4, 0], False),
        (2, [-4, 9], True),
    ],
)
def test_after_a_short_move_only_the_mirror_image_of_the_expected_change_counts_as_reversed(moved, change, found):
    stage, before = (
        Stage("w", 2, (Parameter("a", 0, 1), Parameter("b", 0, 1))),
        Update({}, 1, 4 * np.eye(2), np.zeros(2)),
    )
    assert (
        gradient_is_reversed(stage, np.array([moved, 0]), before, replace(before, gradient=np.array(change))) == found
    )


@given(st.lists(st.lists(st.floats(), min_size=5, max_size=5), min_size=1, max_size=3), st.booleans())
def test_whatever_passes_the_checks_gives_a_model_within_bounds(claims, by_gradient):
    ask = asked("information" if by_gradient else "fedavg", Parameter("a", 0, 1, -3, 3), Parameter("b", 0, 1, -3, 3))
    updates = [
        Update({"w": np.zeros(2)}, 1, np.array([[abs(a), b], [b, abs(c)]]), np.array([d, e]))
        if by_gradient
        else Update({"w": np.array([a, b])}, c, np.zeros(()))
        for a, b, c, d, e in claims
    ]
    found = aggregate(SHARED, [update for update in updates if not update_fault(SHARED, update, ask)], ask)
    assert (np.abs(found["w"]) <= 3).all()
