"""No twin's predictions or advice change unnoticed. `answers.py` says how to renew them on purpose."""

import json

import pytest

from tests.frozen.answers import FOLDER, TWINS, answers_of

# Networks compute in single precision, which differs between processors, and a fit enlarges such differences.
RELATIVE_TOLERANCE = 1e-4


def flattened(value, path=""):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {inner: leaf for key, each in items for inner, leaf in flattened(each, f"{path}/{key}").items()}
    return {path: value}


@pytest.mark.parametrize("twin", TWINS)
def test_predictions_and_advice_are_the_frozen_ones(twin, tmp_path):
    frozen = flattened(json.loads((FOLDER / f"{twin}.json").read_text()))
    answers = flattened(answers_of(twin, tmp_path))
    assert answers.keys() == frozen.keys()
    expected = {
        path: pytest.approx(value, rel=RELATIVE_TOLERANCE, abs=1e-7) if isinstance(value, float) else value
        for path, value in frozen.items()
    }
    assert {path: (answers[path], frozen[path]) for path in frozen if answers[path] != expected[path]} == {}
