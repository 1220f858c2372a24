"""The faults of real plant data, from the file to the twin's prediction. Each must give what the clean heat gives."""

import shutil

import pandas as pd
import pyarrow as pa
import pytest

import fedtwin
from fedtwin_connectors import table_reader
from fedtwin_connectors.format_settings import Spelling
from fedtwin_connectors.time_parsing import parse_times
from fedtwin_twins.events import MINUTE_MS
from fedtwin_twins.heats import gather_heats

PLANT = """name = "p"
timezone = "Europe/Rome"
units.LF1 = { process = "lf", steel_mass_t = 100, arc_power_mw = 15 }
materials.SiMn = { class = "alloy" }
aliases = { FeSiMn = "SiMn", "SiMn 65/17" = "SiMn", 202007 = "SiMn", "Pfannenofen 1" = "LF1" }
"""
HEADER = "time,end,kind,name,value,id,received,heat,unit"
FIRST, LAST = "10:00,,measurement,temperature_c,1570", "10:10,,measurement,temperature_c,1585"
ARC, DOSE = "10:02,10:06,input,electricity_kwh,1000", "10:03,,addition,SiMn,200"
CLEAN = [FIRST, ARC, DOSE, LAST]
SCANS = '[sources.scans]\nfile = "scans.csv"\nunit = "LF1"\ntime = "at"\n'


def native(rows, day="2026-03-01"):
    lines = [HEADER]
    for row in rows:
        cells = [*row.split(","), *[""] * 9][:9]
        cells[7:] = cells[7] or "001234", cells[8] or "LF1"
        lines.append(",".join(f"{day} {cell}" if ":" in cell and "-" not in cell else cell for cell in cells))
    return "\n".join(lines)


def scans(header, *rows, day="2026-03-01"):
    return "\n".join([f"at,{header}", *(f"{day} {row}" for row in rows)])


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    empty = tmp_path_factory.mktemp("empty")
    (empty / "plant.toml").write_text(PLANT)
    with fedtwin.open_plant(empty):
        pass

    def load(rows=None, mapping="", text="", day="2026-03-01"):
        folder = shutil.copytree(empty, tmp_path_factory.mktemp("plant"), dirs_exist_ok=True)
        log = '[sources.log]\nfile = "log.csv"\nnative = true\n' if rows else ""
        (folder / "plant.toml").write_text(PLANT + log + (SCANS + mapping if mapping else ""))
        (folder / "log.csv").write_text(native(rows or [], day))
        (folder / "scans.csv").write_text(text)
        return folder, fedtwin.import_(folder)

    return load


def predicted(folder):
    """Of the last dip."""
    return fedtwin.predict(folder, "lf-temperature", folder / "out.csv")["predicted"].iloc[-1]


def events(folder):
    with fedtwin.open_plant(folder) as plant:
        return plant.store.events()


def utc(folder, column="time_ms"):
    """In the order of the values."""
    return pd.to_datetime(events(folder).sort_values("value")[column], unit="ms").dt.strftime("%H:%M").tolist()


@pytest.fixture(scope="module")
def clean(load):
    found = predicted(load(CLEAN)[0])
    assert 20 < found - predicted(load([FIRST, DOSE, LAST])[0]) < 1000 / 22.9  # kWh over the bath's kWh/K
    assert 2 < predicted(load([FIRST, ARC, LAST])[0]) - found < 6  # 2 kg/t of alloy
    return found


def counter(*readings):
    rows = [f"10:0{minute},{value}" for minute, value in readings]
    return [FIRST, DOSE, LAST], 'kind = "counter"\ncolumns = { e = "electricity_kwh" }', scans("e", *rows)


FAULTS = {
    "a row is sent again": ([*CLEAN, DOSE, ARC.replace("1000", "1000.0")],),
    "a record is sent again": ([FIRST, ARC, f"{DOSE},a1", f"{DOSE},a1", LAST],),
    "two equal doses have two ids": ([FIRST, ARC, *(f"10:03,,addition,SiMn,100,{key}" for key in "ab"), LAST],),
    "two hoppers give equal doses": (
        [FIRST, ARC, LAST],
        'kind = "addition"\ncolumns = { a = "SiMn", b = "SiMn" }',
        scans("a,b", "10:03,100,100"),
    ),
    "two hoppers share an id": (
        [FIRST, ARC, LAST],
        'id = "key"\nkind = "addition"\ncolumns = { a = "SiMn", b = "SiMn" }',
        scans("key,a,b", "10:03,1,150,50"),
    ),
    "ties and disorder": (["10:10,,marker,end", LAST, DOSE, ARC, FIRST, "10:00,,marker,start"][::-1],),
    "a dip is logged in the minute of the end, after it": (["10:10,,marker,end", *CLEAN[::-1]],),
    "a clock is ahead": (
        [FIRST, DOSE, LAST],
        'clock_ahead_s = 420\nend = "to"\nkind = "input"\ncolumns = { e = "electricity_kwh" }',
        scans("to,e", "10:09,2026-03-01 10:13,1000"),
    ),
    "sentinels": (
        [*CLEAN, *(f"10:08,,measurement,temperature_c,{value}" for value in (0, -1, 999, 9999, 32767, "<0.001"))],
    ),
    "a sentinel among real zeros": (
        [FIRST, ARC, LAST],
        'kind = "addition"\ncolumns = ["SiMn"]\nmissing = [999]',
        scans("SiMn", "10:02,0", "10:03,200", "10:04,999"),
    ),
    "a probe in the slag": ([*CLEAN, "10:07,,measurement,temperature_c,1310"],),
    "a heat number as a float": ([f"{row},,,1234{'.0' * (row == ARC)}" for row in CLEAN],),
    "a spreadsheet has dropped a heat number's zeros": (
        [FIRST, ARC, LAST],
        'heat = "no"\nheat_digits = 6\nkind = "addition"\ncolumns = ["SiMn"]',
        scans("no,SiMn", "10:03,1234.0,200"),
    ),
    "a heat number like another": ([*CLEAN, "10:04,,addition,SiMn,900,,,1234"],),
    "a heat number of last year": ([*CLEAN, "2025-03-01 10:04,,addition,SiMn,900"],),
    "a booking is reversed": ([*CLEAN, "10:04,,addition,SiMn,700", "10:05,,addition,SiMn,700-"],),
    "tonnes, MWh and Fahrenheit": (
        None,
        """heat = "no"
        events = [
            { kind = "addition", columns = ["SiMn"], given_in = "t" },
            { kind = "input", columns = { e = "electricity_kwh" }, given_in = "MWh", end = "to" },
            { kind = "measurement", columns = { T = "temperature_c" }, given_in = "°F" },
        ]""",
        scans("no,T,e,to,SiMn", "10:00,1,2858,,,", "10:02,1,,1,2026-03-01 10:06,", "10:03,1,,,,0.2", "10:10,1,2885,,,"),
    ),
    "a counter without a heat is reset": counter((0, 8000), (1, 0), (2, 0), (5, 750), ("5:00.001", 0), (6, 250)),
    "a counter overflows": counter((2, 65035), (4, 65535), ("4:00.001", 0), (6, 500)),
    "a counter drops out": counter((2, 7000), (3, 7250), (4, 0), (5, 7750), (6, 8000)),
    "power is sampled": (
        [FIRST, DOSE, LAST],
        'kind = "rate"\ncolumns = { p = "electricity_kwh" }\ngiven_in = "MW"',
        scans("p", "09:59,0", "10:02,15", "10:04,15", "10:06,0"),
    ),
    "a meter is frozen while the power is off": (
        [FIRST, DOSE, LAST],
        'kind = "rate"\ncolumns = { p = "electricity_kwh" }\ngiven_in = "MW"\nrunning = "breaker"',
        scans("p,breaker", "10:00,15,off", "10:02,15,on", "10:06,15,0", "10:08,15,FALSE"),
    ),
    "aliases": (
        [
            FIRST,
            f"{ARC},,,,pfannenofen 1",
            *(f"10:03,,addition,{dose}" for dose in ("fesimn,100", "SiMn 65/17,60", "202007.0,40")),
            LAST,
        ],
    ),
    "a dip is held": (
        [ARC, DOSE, "10:00,,marker,start"],
        'kind = "measurement"\ncolumns = { T = "temperature_c" }\nheld = true\nmissing = [0]',
        scans("T", "09:58,1611", "09:59,1611", "10:00,1570", "10:05,0", "10:09,1570", "10:10,1585", "10:11,1585"),
    ),
    "a result is revised in time": (
        [f"{FIRST},d,10:05", "10:00,,measurement,temperature_c,1540,d,10:01", ARC, DOSE, LAST],
    ),
    "a result arrives too late to count": ([*CLEAN, "10:08,,measurement,temperature_c,1620,,10:15"],),
    "the heat before has no end": ([*CLEAN, "09:00,,marker,start,,,,001233", "09:05,,marker,power_on,,,,001233"],),
    "a mistyped year": ([*CLEAN, "10:04,2062-03-01 10:05,input,electricity_kwh,500", "2206-03-01 10:04,,marker,end"],),
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_the_prediction_is_that_of_the_clean_heat(load, clean, fault):
    assert predicted(load(*FAULTS[fault])[0]) == pytest.approx(clean, abs=0.051)


@pytest.mark.parametrize(
    ("day", "clock"),
    [
        ("2026-03-29", ["01:56", "01:58", "03:02", "01:59", "03:06"]),
        ("2026-10-25", ["02:56", "02:58", "02:02", "02:59", "02:06"]),
    ],
)
def test_a_heat_across_a_change_of_daylight_saving(load, clean, day, clock):
    rows = "|".join(CLEAN)
    for old, new in zip(["10:00", "10:02", "10:06", "10:03", "10:10"], clock, strict=True):
        rows = rows.replace(old, new)
    folder, _ = load(rows.split("|"), day=day)
    assert utc(folder) == ["00:59", "00:58", "00:56", "01:06"]
    assert predicted(folder) == clean


@pytest.mark.parametrize(
    "text",
    [
        "13-MAR-26 10.02.00.000000 PM",
        "2026-03-13-22.02.00.000000",
        "13/03/2026 22.02.00",
        "20260313220200",
        "20260313T210200Z",
        "20260313 22:02:00",
        "2026年3月13日 22:02",
        "3/13/2026 10:02 p.m.",
        "2026-03-13 22:02:00:000",
    ],
)
def test_times_as_databases_write_them(text):
    times = parse_times(pa.array([text, None]), Spelling(), "Europe/Rome")
    assert times.ms[0] == pd.Timestamp("2026-03-13 21:02Z").value // 10**6
    assert not any(rows.any() for rows in times.faults.values())


def dips(load, *rows):
    text = scans("no,n", *(f"{row},{number}" for number, row in enumerate(rows)), day="2026-10-25")
    return load(None, 'heat = "no"\nkind = "measurement"\ncolumns = { n = "C" }', text)


@pytest.mark.parametrize("newest_first", [False, True])
def test_the_repeated_hour_is_settled_by_sequence(load, newest_first):
    step = -1 if newest_first else 1
    folder, _ = dips(load, *["01:50,", "02:10,", "02:40,", "02:10,", "02:50,", "03:10,"][::step])
    assert utc(folder)[::step] == ["23:50", "00:10", "00:40", "01:10", "01:50", "02:10"]


def test_in_a_file_sorted_by_the_clock_the_heats_settle_it_or_nothing_does(load):
    folder, report = dips(load, "01:55,A", "02:10,A", "02:20,B", "02:30,B", "02:45,C", "03:05,C")
    assert utc(folder) == ["23:55", "00:10", "01:45", "02:05"]
    assert [(each.reason[:17], each.count) for each in report.sources[0].set_aside] == [("time occurs twice", 2)]


def test_the_repeated_hour_and_held_values_across_the_pieces_of_a_file(load, monkeypatch):
    monkeypatch.setattr(table_reader, "BYTES_PER_PIECE", 1500)
    moments = pd.date_range("2026-10-24 23:00Z", periods=240, freq="min")
    rows = [f"{at:%H:%M},{minute // 7}" for minute, at in enumerate(moments.tz_convert("Europe/Rome"))]
    folder, _ = load(None, 'kind = "measurement"\ncolumns = ["C"]\nheld = true', scans("C", *rows, day="2026-10-25"))
    assert utc(folder) == list(moments[7::7].strftime("%H:%M"))


def test_what_is_doubtful_is_reported(load):
    doses = [f"10:03,,addition,X17,100,{key},,1234" for key in "ab"]
    _, report = load([*CLEAN, *doses, "10:04,,measurement,N,>0.03", "2162-03-01 10:04,,marker,end"])
    assert (report.equal_additions, report.unlisted_materials) == (1, ("X17",))
    assert report.unpadded_heats == (("1234", "001234"),)
    assert [each.reason for each in report.sources[0].set_aside] == [
        "beyond the range of the instrument",
        "time in the future",
    ]


def test_each_heat_sees_the_assay_of_the_last_delivery(load):
    starts = [f"2026-03-{day} 10:00,,marker,start,,,,{day}" for day in (12, 14, 16, 18)]
    mapping = 'material = { column = "what" }\ncolumns = ["MN"]\ngiven_in = "fraction"'
    folder, _ = load(starts, mapping, "at,what,MN\n13/03/2026,FeSiMn,0.65\n17/03/2026,simn,0.68")
    heats = gather_heats(events(folder), ["LF1"], 60 * MINUTE_MS)
    assert [heats.one(index).latest("setting", "SiMn.Mn") for index in range(4)] == [None, 65, 65, 68]
