"""The lint rule that keeps the names of processes out of the core."""

import pytest

from scripts.check_process_names import faults_in


@pytest.mark.parametrize(
    ("source", "faults"),
    [
        ('if unit.process == "eaf": pass', ["names 'eaf'"]),
        ('TWIN = {"lf-chemistry": 1}', ["names 'lf-chemistry'"]),
        ("from fedtwin_twins import lf", ["imports fedtwin_twins.lf"]),
        ("def late():\n    import fedtwin_twins.heat_treatment.temper", ["imports fedtwin_twins.heat_treatment"]),
        ('"""Fit a twin, such as "eaf"."""\nfrom fedtwin_twins.heats import Heats', []),
    ],
)
def test_a_name_or_an_import_of_a_process_is_found(source, faults):
    assert [fault for _, fault in faults_in(source)] == faults
