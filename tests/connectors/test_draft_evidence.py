"""A draft is right or it asks: the values of a column must bear its header out. All tables here are made up."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fedtwin
from fedtwin.importing.drafted_plant_toml import CheckedDraft
from fedtwin_connectors.drafting.plant_draft import draft_plant, read_samples

HEATS = 40


def ladle_log(seed=0):
    random = np.random.default_rng(seed)
    energy_kwh, alloy_kg = random.uniform(1500, 5000, HEATS).round(), random.uniform(100, 500, HEATS).round()
    first_c, first_mn = random.normal(1560, 12, HEATS).round(), random.normal(0.5, 0.03, HEATS).round(3)
    return pd.DataFrame({
        "heat": np.arange(7001, 7001 + HEATS),
        "energy": energy_kwh,
        "alloy": alloy_kg,
        "first_c": first_c,
        "last_c": (first_c - 30 + energy_kwh / 60 + random.normal(0, 3, HEATS)).round(),
        "first_mn": first_mn,
        "last_mn": (first_mn + alloy_kg * 0.0006).round(3),
    })  # fmt: skip


def arc_furnace_log():
    random = np.random.default_rng(1)
    heavy, light = random.uniform(30, 50, (2, HEATS)).round(1)
    return pd.DataFrame({
        "Heat": np.arange(501, 501 + HEATS),
        "Scrap (t)": heavy + light,
        "Energy kWh": (390 * (heavy + light) + random.normal(0, 500, HEATS)).round(),
        "Tap temp": random.normal(1635, 12, HEATS).round(),
        "Tap weight (t)": (0.9 * (heavy + light)).round(1),
    }), heavy, light  # fmt: skip


def drafted(folder, table, process=None):
    (folder / "log.csv").write_text(table.to_csv(index=False))
    return draft_plant(read_samples({"log.csv": folder / "log.csv"}), process, {})


def live(draft):
    """Return the name, the place in the heat and the unit of each column that an import would read."""
    columns = [column for source in draft.sources for column in source.columns if not column.guess.doubt]
    return {it.header: (it.keys["name"], it.keys.get("when"), it.keys.get("given_in")) for it in columns}


def renamed(headers):
    return ladle_log().set_axis(headers.split(";"), axis=1)


@pytest.mark.parametrize(
    "headers",
    [
        "Heat;Energy kWh;SiMn kg;Entry temp;Exit temp;Mn%;F-Mn%",
        "Schmelze;Energie;FeMn;T ein;T aus;Mn Anfang;Mn Ende",
        "Colada;Energía;Mn HC;Temp 1;Temp 2;Mn1;Mn2",
        "炉号;电耗;硅锰;进站温度;出站温度;进站Mn;出站Mn",
        # Here only the values tell the heat, the alloy, and which reading came first.
        "Sulatus;kWh;Seos;Temp X;Temp Y;Mn;Mn loppu",
    ],
)
def test_pairs_of_before_and_after(tmp_path, headers):
    names = headers.split(";")
    table = renamed(headers)
    if names[0] == "Sulatus":
        table = table.assign(S=0.03, **{"S loppu": 0.01})
    found = live(drafted(tmp_path, table))
    assert [found[name][:2] for name in names[1:]] == [
        ("electricity_kwh", "during"),
        (names[2], "during"),
        *[(name, when) for name in ("temperature_c", "Mn") for when in ("before", "after")],
    ]


@pytest.mark.slow
def test_group_headers_above_equal_headers_with_units_and_a_row_of_sums(tmp_path):
    rows = ladle_log()[["heat", "energy", "first_c", "first_mn", "last_c", "last_mn"]].to_csv(index=False, header=False)
    header = "Ladle furnace 2\nHeat,Energy,On arrival,,On leaving,\n,,Temp,Mn,Temp,Mn\n,kWh,°C,%,°C,%\n"
    (tmp_path / "log.csv").write_text(f"{header}{rows}Total,130000,,,,\n")
    fedtwin.init(tmp_path / "plant", [tmp_path / "log.csv"])
    assert fedtwin.import_(tmp_path / "plant").heats == HEATS
    predicted = fedtwin.predict(tmp_path / "plant", "lf-temperature")
    assert predicted["measured"].tolist() == ladle_log()["last_c"].tolist()


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("Liquidus temp", lambda log: 1500 + log["first_c"] / 100),
        ("Temp L", lambda log: (1500 + log["first_c"] / 100).round(1)),
        ("Tundish temp", lambda log: log["last_c"] - 35),
        ("CAC2_INJ_TIME", lambda log: log["alloy"] // 40),
        ("Alloy type", lambda log: log["heat"] % 2),
        ("Wire (m)", lambda log: log["energy"] // 10 + log["heat"] % 7),
        ("Power MW", lambda log: 12 + log["heat"] % 5 / 10),
        ("Argon meter", lambda log: log["alloy"].cumsum()),
        ("Mn max", lambda log: 0.9),
        ("Mn recovery", lambda log: 0.9 + log["alloy"] / 1e4),
        ("Electrodes kg", lambda log: log["energy"] // 100 + log["heat"] % 3),
        ("FeMn again", lambda log: log["alloy"] / 1000),
    ],
)
def test_a_column_that_its_values_or_words_do_not_bear_out_is_never_live(tmp_path, header, values):
    table = renamed("Heat;Energy kWh;SiMn kg;Entry temp;Exit temp;first Mn;last Mn")
    assert live(drafted(tmp_path, table.assign(**{header: values(ladle_log())}))) == live(drafted(tmp_path, table))


def test_headers_that_contradict_the_values_are_asked_about(tmp_path):
    found = live(drafted(tmp_path, renamed("Heat;Energy kWh;SiMn kg;Entry temp;Exit temp;last Mn;first Mn")))
    assert "first Mn" not in found and "last Mn" not in found


@given(order=st.permutations(range(7)), in_mwh=st.booleans(), in_tonnes=st.booleans(), twice=st.booleans())
def test_neither_order_nor_unit_nor_repeats_change_the_meaning(tmp_path_factory, order, in_mwh, in_tonnes, twice):
    table = renamed("Heat;Energy;SiMn;T in;T out;Mn in;Mn out")
    table = table.assign(Energy=table["Energy"] / 1000**in_mwh, SiMn=table["SiMn"] / 1000**in_tonnes).iloc[:, order]
    assert live(drafted(tmp_path_factory.mktemp("log"), pd.concat([table] * (1 + twice)))) == {
        "Energy": ("electricity_kwh", "during", "MWh" if in_mwh else None),
        "SiMn": ("SiMn", "during", "t" if in_tonnes else None),
        "T in": ("temperature_c", "before", None),
        "T out": ("temperature_c", "after", None),
        "Mn in": ("Mn", "before", None),
        "Mn out": ("Mn", "after", None),
    }


def test_falling_heat_numbers_are_the_newest_first(tmp_path):
    table = renamed("Heat;Energy;SiMn;T in;T out;Mn in;Mn out")
    assert "newest_first = true" in drafted(tmp_path, table[::-1]).sources[0].toml_text()
    assert "newest_first" not in drafted(tmp_path, table).sources[0].toml_text()


def test_an_arc_furnace_counts_its_charge_once_and_takes_no_sample_of_the_ladle(tmp_path):
    table, heavy, light = arc_furnace_log()
    table.insert(1, "E3", heavy)
    table.insert(2, "Shredded", light)
    table = table.assign(OPEN_C=0.3 + heavy / 1000, **{"LF C": 0.2 + light / 1000, "LF Si": 0.2 + heavy / 1000})
    draft = drafted(tmp_path, table)
    assert list(live(draft)) == ["Scrap (t)", "Energy kWh", "Tap temp", "Tap weight (t)"]
    assert draft.units["EAF1"].name == "eaf"


@pytest.mark.slow
def test_the_check_of_the_draft_comments_out_a_charge_in_pounds(tmp_path):
    table = arc_furnace_log()[0]
    table.assign(Scrap=(table.pop("Scrap (t)") * 2204.6).round()).to_csv(tmp_path / "log.csv", index=False)
    text = fedtwin.init(tmp_path / "plant", [tmp_path / "log.csv"]).read_text()
    assert '# { columns = ["Scrap"]' in text and "look like lb" in text and "eaf can use 40 of 40 heats" in text


def test_heat_treatment_and_trials(tmp_path):
    random = np.random.default_rng(0)
    tempers = pd.DataFrame({
        "Werkstoff": "42CrMo4", "Härtetemperatur": 850, "Anlasstemperatur °C": random.choice([500, 600], 20),
        "Anlassdauer (h)": 2, "Härte HRC": random.normal(33, 3, 20),
    })  # fmt: skip
    assert live(drafted(tmp_path, tempers)) == {
        "Werkstoff": ("grade", "before", None),
        "Anlasstemperatur °C": ("temper_c", "before", None),
        "Anlassdauer (h)": ("temper_min", "before", "h"),
        "Härte HRC": ("hardness_hrc", "after", None),
    }
    trials = pd.DataFrame({"Run": range(20), "Speed": random.choice([1, 2], 20), "UTS": random.normal(300, 9, 20)})
    draft = drafted(tmp_path, trials)
    assert live(draft) == {"Speed": ("Speed", "before", None), "UTS": ("tensile_mpa", "after", None)}
    assert [process.name for process in draft.units.values()] == ["recipe"]
    with pytest.raises(fedtwin.InputError, match=r"no process 'banana'.*temper"):
        drafted(tmp_path, trials, process="banana")


@pytest.mark.parametrize(
    "text",
    [
        "Invoice,Customer,Amount\n1,Acme,1200.5\n2,Bolt,80\n",
        "time,billet_weight,alloy_type,steel_temperature,C\n2026-03-13 10:00,156,0,1557,0.19\n",
    ],
)
def test_a_file_that_is_no_log_is_called_so(tmp_path, text):
    (tmp_path / "other.csv").write_text(text)
    with pytest.raises(fedtwin.InputError, match="no log of any process"):
        fedtwin.init(tmp_path / "plant", [tmp_path / "other.csv"])
    assert not (tmp_path / "plant").exists()


def test_lists_of_alloys_prices_and_grades_become_tables_of_the_plant(tmp_path):
    files = {
        "alloys.csv": "Code,Material,Mn,Si,Moisture\n202007,SiMn,0.65,0.17,0.01\n202008,FeSi,0,0.75,0\n",
        "prices.csv": "Material,Price (EUR/t)\nSIMN,1050\n",
        "grades.csv": "Grade,Limit,Mn\nB500,Min,0.7\nB500,Max,0.9\n",
        "log.csv": renamed("Heat;Energy;mat_202007;T in;T out;Mn in;Mn out").to_csv(index=False),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    draft = draft_plant(read_samples({name: tmp_path / name for name in files}), None, {})
    written = tomllib.loads(CheckedDraft(draft, []).toml_text("plant", tmp_path))
    assert written["materials"]["SiMn"] == {
        "class": "alloy",
        "analysis_pct": {"Mn": 65, "Si": 17},
        "price_per_kg": 1.05,
    }
    assert written["grades"] == {"B500": {"min_pct": {"Mn": 0.7}, "max_pct": {"Mn": 0.9}}}
    assert live(draft)["mat_202007"][0] == "SiMn" and list(written["sources"]) == ["log"]


def test_a_header_cannot_write_a_line_of_the_draft(tmp_path):
    table = renamed("Heat;Energy;SiMn;T in;T out;Mn in;Mn out").assign(**{'Total lime"]\n[units.X]\x0b': 500.5})
    written = tomllib.loads(CheckedDraft(drafted(tmp_path, table), ["a\n[units.Y]"]).toml_text("plant", tmp_path))
    assert list(written["units"]) == ["LF1"]


@pytest.mark.parametrize(
    ("data_set", "expected"),
    [
        ("eaf-dri", {"DRI [t]", "HDRI(T)", "C [kg]", "CaO [kg]", "MgO [kg]"}),
        ("eaf-arc-furnace", {"MnSi17A", "FeSi65-4", "FeCr 850A", "KRS-65 briquets", "Secondary aluminum AV 87"}),
    ],
)
def test_the_additions_of_real_files(real_data, data_set, expected):
    files = {path.name: path for path in sorted((real_data / data_set).glob("*.csv*"))}
    sources = draft_plant(read_samples(files), None, {}).sources
    guesses = [column.guess for source in sources for column in source.columns if not column.guess.doubt]
    assert {guess.name for guess in guesses if guess.kind == "addition"} == expected
    assert not any(guess.name == "Mn" for guess in guesses)  # The one has none, and the other those of the ladle.


@pytest.mark.parametrize(("spelling", "order"), [("%d/%m/%Y %H:%M", "day-first"), ("%m/%d/%Y %H:%M", "month-first")])
def test_the_order_of_day_and_month_is_the_one_in_which_the_rows_run_through_midnight(tmp_path, spelling, order):
    table = renamed("Heat;Energy kWh;SiMn kg;Entry temp;Exit temp;Mn%;F-Mn%")
    day_and_night = pd.date_range("2025-03-04 06:00", periods=HEATS, freq="2h")
    lines = drafted(tmp_path, table.assign(Start=day_and_night.strftime(spelling))).sources[0].lines
    assert tomllib.loads("\n".join(lines))["dates"] == order

    day_shifts = [f"0{1 + heat // 8}/03/2025 {8 + heat % 8}:00" for heat in range(HEATS)]
    lines = drafted(tmp_path, table.assign(Start=day_shifts)).sources[0].lines
    assert "dates" not in tomllib.loads("\n".join(lines))


@pytest.mark.parametrize("headers", [("Soll [kg]", "Ist [kg]"), ("Target kg", "Weight kg")])
def test_a_planned_amount_beside_the_weighed_one_is_not_read(tmp_path, headers):
    planned_kg = np.random.default_rng(0).integers(10, 50, 3 * HEATS) * 10
    table = pd.DataFrame({
        "Heat": np.repeat(np.arange(7001, 7001 + HEATS), 3),
        "Time": pd.date_range("2025-03-04 06:00", periods=3 * HEATS, freq="20min"),
        "Material": ["Lime", "SiMn", "FeSi"] * HEATS,
        headers[0]: planned_kg,
        headers[1]: planned_kg + np.arange(3 * HEATS) % 7,
    })  # fmt: skip
    assert set(live(drafted(tmp_path, table))) == {headers[1]}


def test_an_unnamed_second_time_before_the_next_heat_is_the_end(tmp_path):
    starts = pd.date_range("2025-03-04 06:00", periods=HEATS, freq="70min")
    table = arc_furnace_log()[0].assign(Alku=starts, Loppu=starts + pd.Timedelta("62min"))
    assert tomllib.loads("\n".join(drafted(tmp_path, table).sources[0].lines))["end"] == "Loppu"


def test_an_unnamed_column_of_liquid_steel_is_a_dip_only_if_it_changes_within_heats(tmp_path):
    random = np.random.default_rng(0)
    minutes = np.cumsum(random.integers(6, 40, 3 * HEATS))
    table = pd.DataFrame({
        "Heat": np.repeat(np.arange(7001, 7001 + HEATS), 3),
        "Time": pd.Timestamp("2025-03-04") + pd.to_timedelta(minutes, "min"),
        "Lukema": random.normal(1570, 12, 3 * HEATS).round(),
    })  # fmt: skip
    assert live(drafted(tmp_path, table))["Lukema"][0] == "temperature_c"
    assert not live(drafted(tmp_path, table.assign(Lukema=np.repeat(table["Lukema"][:HEATS].to_numpy(), 3))))
