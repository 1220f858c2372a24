from dataclasses import replace

import pytest

from fedtwin.heat_advice import advise_open_plant
from fedtwin.installed_twins import load_twin
from fedtwin.learning.evaluating import evaluate
from fedtwin.learning.savings_back_test import back_test_savings
from fedtwin.learning.training_examples import load_examples
from fedtwin.model_versions import version_in_use
from fedtwin.progress import no_progress
from fedtwin_twins.events import event_table
from fedtwin_ui.evaluation_text import summary
from tests.shop import SHOP, awaiting_alloys


def test_only_what_follows_the_first_sample_and_is_steered_counts(tmp_path):
    plant, ladle, clock = awaiting_alloys(tmp_path, replace(SHOP, history_heats=1))
    twin, own = load_twin("lf-chemistry"), {"unit": "LF1", "heat": ladle.heat}
    with plant:
        answer = advise_open_plant(plant, "LF1", ladle.heat, at=clock.now_ms - 1000)
        doses = next(each.advice.doses for each in answer.twins if each.twin == twin.name)
        names, masses_kg = [dose.material for dose in doses], [dose.mass_kg for dose in doses]
        added = {"name": [*names, "FeMn MC", "Al wire", "Lime"], "value": [*masses_kg, 100, 50, 300]}
        plant.store.append(event_table(time_ms=[clock.now_ms] * (len(doses) + 3), kind="addition", **own, **added))
        plant.store.append(
            event_table(time_ms=[clock.now_ms + 600_000], kind="measurement", name="Mn", value=1.4, **own)
        )
        examples = load_examples(plant, twin)
        found = back_test_savings(
            plant, twin, version_in_use(plant, twin).model, examples.take(examples.heat == ladle.heat), no_progress
        )
    mass_t = ladle.reading("steel_mass_t")
    assert (found.heats, found.skipped) == (1, {})
    assert found.cost_per_t.saved * mass_t == pytest.approx(100 * 1.70)
    assert found.kg_co2e_per_t.saved * mass_t == pytest.approx(100 * (2.8 + 0.1 * 0.015 * 3.664))


@pytest.mark.slow
def test_evaluate_labels_the_savings_as_an_estimate(tmp_path):
    with awaiting_alloys(tmp_path, replace(SHOP, history_heats=20))[0]:
        found = evaluate(tmp_path, "lf-chemistry")
    assert found.savings.heats + sum(found.savings.skipped.values()) == found.scored_heats
    assert found.savings.cost_per_t.saved > 0  # The simulated operator alloys to the middle, with dear FeMn.
    assert "The model's estimate" in " ".join(summary(found))
