"""Promoting and rolling back a twin's versions."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from examples.cooling_twin import TWIN
from fedtwin import model_versions
from tests.live import empty_plant

BACK = "back"


@pytest.mark.slow
@given(st.lists(st.sampled_from(["v1", "v2", "v3", BACK]), max_size=8))
@example(["v1", "v2", "v1", BACK, BACK])
def test_a_rollback_returns_to_the_version_that_was_announced_and_in_use_before(tmp_path_factory, steps):
    with empty_plant(tmp_path_factory.mktemp("plant")) as plant:
        model, used = model_versions.version_in_use(plant, TWIN).model, ["priors"]
        for _ in range(3):
            model_versions.store_version(plant, TWIN, "local", model, model_versions.Provenance(), adopt=False)
        for step in steps:
            if step != BACK:
                model_versions.list_or_switch_versions(plant, promote=step)
                used += [step] if step != used[-1] else []
            elif len(used) > 1:
                assert model_versions.rollback_labels(plant, TWIN.name) == (used.pop(), used[-1])
                model_versions.list_or_switch_versions(plant, rollback=TWIN.name)
            assert model_versions.version_in_use(plant, TWIN).label == used[-1]
