"""The example mappings of the two public arc furnace data sets import the events that the data hold."""

import shutil
from pathlib import Path

import pytest

import fedtwin


def imported(example, folder, data, monkeypatch):
    """Import the real data with an example's plant.toml, and return the stored events."""
    monkeypatch.setenv("FEDTWIN_DATA", str(data.resolve()))
    shutil.copy(Path(__file__).parents[2] / "examples" / example / "plant.toml", folder)
    fedtwin.import_(folder)
    with fedtwin.open_plant(folder) as plant:
        return plant.store.events()


def test_no_dip_sees_what_has_no_time_of_its_own(tmp_path, real_data, monkeypatch):
    events = imported("eaf-arc-furnace", tmp_path, real_data, monkeypatch)
    assert events["heat"].nunique() == 20827
    assert not events.loc[events["name"] == "oxygen_ppm", "value"].isin([0, 9999]).any()
    is_dip = events["name"].isin(["temperature_c", "oxygen_ppm"])
    last_dip_ms = events["time_ms"].where(is_dip).groupby(events["heat"]).transform("max")
    assert (events["received_ms"] > last_dip_ms).equals(~is_dip)


def test_the_log_sheet_adds_up(tmp_path, real_data, monkeypatch):
    events = imported("eaf-hotmetal-dri", tmp_path, real_data, monkeypatch)
    assert events["heat"].nunique() == 2059
    assert events["untimed"].all()
    heat = events[events["heat"] == "44664"]
    charge = heat[(heat["kind"] == "addition") & ~heat["name"].isin(["lime", "dolomite"])]
    assert charge["value"].sum() == pytest.approx(63632.85)  # the sheet's own Total Charge
    assert heat.loc[heat["name"] == "oxygen_nm3", "value"].sum() == pytest.approx(1028.966 + 803.6121 + 814.6359)
    assert set(heat.loc[heat["kind"].isin(["input", "measurement"]), "received_ms"]) == {heat["time_ms"].max()}


def test_the_dri_report_counts_a_repeated_row_once_and_ends_a_heat_after_midnight(tmp_path, real_data, monkeypatch):
    events = imported("eaf-dri", tmp_path, real_data, monkeypatch)
    assert events["heat"].nunique() == 5182
    repeated = events[events["heat"] == "4024681"].groupby("name", observed=True)["value"].sum()
    assert repeated[["electricity_kwh", "hot DRI"]].tolist() == pytest.approx([94944.61, 173_500])
    over_midnight = events[events["heat"] == "4024675"]  # from 23:59 to 01:05
    assert over_midnight["end_ms"].max() - over_midnight["time_ms"].min() == 66 * 60_000
