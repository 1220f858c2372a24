"""Every model that a release stored reaches its twin in today's format."""

from dataclasses import replace

import numpy as np
import pytest

import fedtwin
from fedtwin.installed_twins import load_twin
from fedtwin.learning.training_examples import load_examples
from fedtwin.model_versions import version_in_use
from tests.releases.test_releases import each_release, unpacked


def layout(model):
    return {name: array.shape for name, array in model.arrays.items()}, set(model.notes.get("furnace", ()))


@pytest.mark.slow
@each_release
@pytest.mark.parametrize("name", ["eaf", "lf-temperature"])
def test_a_stored_model_has_the_layout_of_a_new_one_and_can_be_refitted(release, name, tmp_path):
    twin = load_twin(name)
    with fedtwin.open_plant(unpacked(release, tmp_path)) as plant:
        stored, examples = version_in_use(plant, twin), load_examples(plant, twin, lambda _: None)
    assert stored.origin == "federated"
    assert layout(stored.model) == layout(twin.fit(examples.of(examples.groups[:0]), 0))
    if "0.1.0" not in release.name:  # That release did not keep the shared part.
        assert layout(replace(stored.model, arrays=stored.shared))[0] == {
            key: array.shape for key, array in twin.start(0).items()
        }
        assert np.isfinite(twin.predict(twin.adapt(stored.shared, examples, 0), examples).value).all()
