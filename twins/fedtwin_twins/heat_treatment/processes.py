"""The processes of heat treatment, each with the twin of its name and the results that it reads."""

from typing import Final

from fedtwin_twins.events import PLACES
from fedtwin_twins.process import Process, Reading
from fedtwin_twins.unit_settings import UnitWithOptions


def _result(name: str, label: str, unit: str, low: float, high: float) -> Reading:
    """Return a laboratory's result, which counts whatever its `where` is."""
    return Reading(name, label, unit, low, high, places=PLACES)


def _batch_process(name: str, title: str, *results: Reading) -> Process:
    return Process(name, title, settings=UnitWithOptions, twins=(name,), readings=results)


QUENCH: Final = _batch_process(
    "quench",
    "Hardening",
    _result("hardness_hv", "hardness", "HV", 60, 1100),
    _result("hardness_hrc", "hardness", "HRC", 0, 72),
    _result("martensite_fraction", "martensite", "", 0, 1),
    _result("bainite_fraction", "bainite", "", 0, 1),
    _result("ferrite_pearlite_fraction", "ferrite and pearlite", "", 0, 1),
)
TEMPER: Final = _batch_process(
    "temper",
    "Tempering",
    _result("hardness_hrc", "hardness", "HRC", 0, 72),
    _result("hardness_hv", "hardness", "HV", 100, 1100),
)
AGEING: Final = _batch_process(
    "ageing",
    "Aluminium T6",
    _result("yield_mpa", "yield strength", "MPa", 40, 450),
    _result("tensile_mpa", "tensile strength", "MPa", 60, 500),
    _result("hardness_hv", "hardness", "HV", 30, 170),
    _result("elongation_pct", "elongation", "%", 0, 40),
)
RECRYSTALLISATION: Final = _batch_process(
    "recrystallisation",
    "Annealing",
    _result("recrystallised_pct", "recrystallised", "%", -5, 105),
    _result("grain_size_um", "grain size", "µm", 0.05, 1e4),
)
RECIPE: Final = _batch_process("recipe", "Recipe")  # Its results are whatever the plant measures.
