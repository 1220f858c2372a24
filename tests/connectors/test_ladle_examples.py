"""The example mapping of the public ladle alloying data, and the `per` key that it relies on."""

import shutil
from pathlib import Path

import pytest

import fedtwin


def test_a_value_may_be_divided_by_another_column(tmp_path):
    (tmp_path / "heats.csv").write_text("heat,alloy,pure\nA,200,130\nB,,0\nC,0,0\n")
    (tmp_path / "plant.toml").write_text(
        'name = "a"\ntimezone = "UTC"\nunits.LF1 = { process = "lf", steel_mass_t = 100 }\n[sources.heats]\n'
        'file = "heats.csv"\nunit = "LF1"\nheat = "heat"\nduration_min = 30\nwhen = "before"\nkind = "setting"\n'
        'name = "SiMn.Mn"\nvalue = "pure"\nper = "alloy"\nscale = 100\n'
    )
    fedtwin.import_(tmp_path)
    with fedtwin.open_plant(tmp_path) as plant:
        assert plant.store.events()[["heat", "value"]].to_numpy().tolist() == [["A", 65]]


def test_the_converters_heats_load_oldest_first(real_data, tmp_path, monkeypatch):
    monkeypatch.setenv("FEDTWIN_DATA", str(real_data))
    shutil.copy(Path(__file__).parents[2] / "examples" / "ladle-mathorcup2019" / "plant.toml", tmp_path)
    fedtwin.import_(tmp_path)
    carbon = fedtwin.predict(tmp_path, "lf-chemistry").query("name == 'C'").sort_values("time")
    assert (len(carbon), carbon["heat"].iloc[-1]) == (810, "7A06878")
    assert (carbon["predicted"] - carbon["measured"]).abs().median() == pytest.approx(0.01, abs=0.005)
