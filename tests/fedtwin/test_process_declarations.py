"""The core takes a plug-in's laboratory results and advised amounts from what its process declares."""

import pytest

import fedtwin
from fedtwin.shop.advice_adherence import advice_followed
from fedtwin.store.advice_log import ShownAdvice, log_advice
from fedtwin.store.heat_index import unit_activity
from fedtwin_twins.events import MINUTE_MS, REUSE_GAP_MS, event_table
from fedtwin_twins.heat_state import is_process_event
from fedtwin_twins.heats import gather_heats
from fedtwin_twins.installed_processes import laboratory_results
from tests.plug_ins import install_package
from tests.shop import NOON

PYPROJECT = """
[project]
name = "holding"
version = "1"
[project.entry-points."fedtwin.processes"]
holding = "holding:PROCESS"
broken = "no_such_module:PROCESS"
"""
MODULE = """
import fedtwin

DIP = fedtwin.Reading("temperature_c", "last dip", "°C", 1300, 1600)
NODULARITY = fedtwin.Reading("nodularity_pct", "nodularity", "%", 0, 100, from_laboratory=True)
PROCESS = fedtwin.Process(
    "holding", "Holding furnace", readings=(DIP, NODULARITY), advised_kwh=lambda shown: shown[0]["reheat_kwh"]
)
"""
TOML = """
name = "foundry"
timezone = "UTC"
units.H1 = { process = "holding", steel_mass_t = 10 }
"""


@pytest.fixture
def plant(tmp_path, monkeypatch):
    (package := tmp_path / "package").mkdir()
    (package / "pyproject.toml").write_text(PYPROJECT)
    (package / "holding.py").write_text(MODULE)
    install_package(package, tmp_path / "site", monkeypatch)
    (tmp_path / "plant.toml").write_text(TOML)
    with fedtwin.open_plant(tmp_path) as opened:
        yield opened


def events(*rows):
    minute, heat, kind, name, value = map(list, zip(*rows, strict=True))
    time_ms = [NOON + each * MINUTE_MS for each in minute]
    return event_table(time_ms=time_ms, unit="H1", heat=heat, kind=kind, name=name, value=value)


def test_a_plug_in_s_laboratory_result_neither_begins_a_heat_nor_keeps_it_alive(plant):
    table = events(
        (0, "1", "measurement", "temperature_c", 1450),
        (80, "1", "measurement", "nodularity_pct", 85),
        (85, "2", "measurement", "nodularity_pct", 90),
    )
    assert is_process_event(gather_heats(table, ["H1"], REUSE_GAP_MS).labels).tolist() == [True, False, False]
    plant.store.append(table)
    with plant.store.engine.connect() as connection:
        assert unit_activity(connection) == {"H1": ("1", NOON)}


def test_the_built_in_processes_declare_their_laboratory_results():
    tests_of_parts = {"hardness_hv", "quenched_hrc", "yield_mpa", "grain_size", "start_grain_um", "sdas_um"}
    assert laboratory_results() >= {"C", "Mn", "FeO", *tests_of_parts}
    assert not laboratory_results() & {"temperature_c", "oxygen_ppm", "steel_mass_t"}


@pytest.mark.parametrize(("spent_kwh", "followed"), [(210, True), (400, False)])
def test_a_plug_in_s_advice_is_judged_by_its_own_keys(plant, spent_kwh, followed):
    table = events(
        (0, "1", "measurement", "temperature_c", 1450),
        (2, "1", "counter", "electricity_kwh", 1000),
        (6, "1", "counter", "electricity_kwh", 1000 + spent_kwh),
    )
    with plant.store.engine.begin() as connection:
        log_advice(connection, ShownAdvice("H1", "1", "reheat", "v1", NOON, 0, {"reheat_kwh": 200}))
    assert advice_followed(plant, gather_heats(table, ["H1"], REUSE_GAP_MS), 10) == (followed, None)
