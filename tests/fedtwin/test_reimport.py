"""Importing again: after a mended mapping, a kill or a full disk."""

import random
import resource
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from fedtwin.importing import staged_source
from fedtwin.importing.file_and_sql_import import import_
from fedtwin.importing.import_history import imports
from fedtwin.plant import open_plant
from fedtwin_connectors import table_reader
from fedtwin_twins.errors import InputError
from tests.messages import read_messages

PLANT = 'name = "p"\ntimezone = "UTC"\n[units.LF1]\nprocess = "lf"\nsteel_mass_t = 100\n'
ARC = """[sources.arc]
file = "arc.csv"
unit = "LF1"
heat = "no"
time = "at"
kind = "input"
name = "electricity_kwh"
value = "e"
"""
ROWS = "key,no,at,e,other\n1,7,2026-03-01 10:00,1.1,5\n2,7,2026-03-01 10:10,0,6\n3,8,2026-03-01 11:00,0.9,7\n"
NATIVE = "time,unit,heat,kind,name,value\n2026-03-01 10:00,LF1,7,input,electricity_kwh,1.1\n"


def plant_with(folder, toml, **files):
    folder.mkdir(exist_ok=True)
    (folder / "plant.toml").write_text(toml)
    for name, text in files.items():
        (folder / f"{name}.csv").write_text(text)
    return folder


def stored(folder):
    """The events, and the table of heats that follows from them."""
    with open_plant(folder) as plant, plant.store.engine.connect() as connection:
        heats = connection.exec_driver_sql("SELECT unit, heat, start_ms, last_ms FROM heats WHERE start_ms > 0").all()
        return sorted(plant.store.events().astype(object).fillna("").to_numpy().tolist()), sorted(heats)


def values(folder):
    with open_plant(folder) as plant:
        return sorted(plant.store.events()["value"])


def as_released(folder):
    """As the migration leaves a store that noted no sources."""
    with closing(sqlite3.connect(folder / "plant.sqlite")) as database, database:
        database.execute("UPDATE events SET source = '', row_key = 0, import_number = 0")
        database.execute("DELETE FROM import_runs")
        database.execute("INSERT INTO import_runs VALUES (0, '', '', 0, 0, 0, true, false)")


MAPPINGS = [
    PLANT + ARC,
    PLANT + ARC + 'given_in = "MWh"',
    PLANT + ARC + "missing = [0]",
    PLANT + ARC + 'id = "key"',
    PLANT + ARC + 'id = "key"\nscale = 10',
    PLANT + ARC.replace('"e"', '"other"'),
    PLANT + ARC.replace('"no"', '"key"'),
    PLANT + ARC.replace('heat = "no"', ""),
    PLANT + ARC.replace("sources.arc", "sources.energy") + 'id = "key"',
    PLANT.replace("UTC", "Asia/Tokyo") + ARC,
]


@pytest.mark.slow
def test_the_last_mapping_alone_counts(tmp_path):
    clean = []
    for number, toml in enumerate(MAPPINGS):
        import_(folder := plant_with(tmp_path / str(number), toml, arc=ROWS))
        clean.append(stored(folder))
    for number in random.Random(1).sample(2 * [*range(len(MAPPINGS))], 2 * len(MAPPINGS)):
        import_(plant_with(tmp_path, MAPPINGS[number], arc=ROWS))
        assert stored(tmp_path) == clean[number]
    assert import_(tmp_path).removed == 0


@pytest.mark.slow
def test_a_mend_is_previewed_and_reaches_the_worker(tmp_path, database_toml):
    import_(plant_with(tmp_path, f'{PLANT}{ARC}id = "key"\n{database_toml}', arc=ROWS))
    with open_plant(tmp_path) as plant:
        position = plant.store.position()
    plant_with(tmp_path, f'{PLANT}{ARC}id = "key"\nonly.no = "7"\nscale = 10\n{database_toml}')
    preview = import_(tmp_path, dry_run=True)
    assert (preview.removed, preview.sources[0].new, values(tmp_path)) == (2, 1, [0, 0.9, 1.1])
    assert [row["value"] for row in preview.first_events] == [11, 0]
    assert (import_(tmp_path).removed, values(tmp_path)) == (2, [0, 11])
    with open_plant(tmp_path) as plant:
        assert plant.store.changes(position).heats == [("LF1", "7"), ("LF1", "8")]
        assert plant.store.latest_heat("LF1") == "7"


def test_what_lies_beyond_the_edges_stays_until_the_source_is_taken_out(tmp_path):
    import_(plant_with(tmp_path, PLANT + ARC, arc=ROWS))
    newer = "key,no,at,e,other\n3,8,2026-03-01 11:00,0.9,7\n4,9,2026-03-01 12:00,2,7\n"
    report = import_(plant_with(tmp_path, PLANT + ARC.replace("arc.csv", "april.csv"), april=newer))
    assert (report.removed, report.stale, values(tmp_path)) == (0, {}, [0, 0.9, 1.1, 2])
    report = import_(plant_with(tmp_path, PLANT + ARC.replace("arc.csv", "april.csv") + "scale = 10"))
    assert (report.stale, values(tmp_path)) == ({"arc": 2}, [0, 1.1, 9, 20])
    assert (import_(tmp_path, replace=["arc"]).removed, values(tmp_path)) == (0, [0, 1.1, 9, 20])
    import_(plant_with(tmp_path, PLANT), replace=["arc"])
    assert values(tmp_path) == []
    with pytest.raises(InputError, match="no source 'ark'"):
        import_(tmp_path, replace=["ark"])


@pytest.mark.slow
@pytest.mark.parametrize("way", ["file", "message"])
@pytest.mark.parametrize("first", [True, False])
def test_an_event_that_also_came_from_elsewhere_stays(tmp_path, way, first):
    def elsewhere():
        if way == "file":
            return import_(tmp_path, [tmp_path / "native.csv"])
        row = dict(zip(*(line.split(",") for line in NATIVE.splitlines()), strict=True))
        rows = read_messages(row).rows
        with open_plant(tmp_path) as plant:
            plant.store.append(rows)

    plant_with(tmp_path, PLANT + ARC, arc=ROWS, native=NATIVE)
    for step in [elsewhere, lambda: import_(tmp_path)][:: 1 if first else -1]:
        step()
    import_(plant_with(tmp_path, PLANT + ARC + "scale = 10"), replace=["arc"])
    assert values(tmp_path) == [0, 1.1, 9, 11]


def test_a_native_file_after_the_time_zone_was_mended(tmp_path):
    import_(plant_with(tmp_path, PLANT, native=NATIVE), [tmp_path / "native.csv"])
    report = import_(plant_with(tmp_path, PLANT.replace("UTC", "Europe/Rome")), [tmp_path / "native.csv"])
    assert (report.removed, report.first_time, values(tmp_path)) == (1, "2026-03-01T09:00:00Z", [1.1])


def test_a_changed_query(tmp_path):
    with closing(sqlite3.connect(tmp_path / "l2.db")) as database, database:
        database.execute("CREATE TABLE arc AS SELECT 7 AS no, '2026-03-01 10:00' AS at, 1.1 AS mwh")
    for value in ("mwh AS e", "1000 * mwh AS e, mwh"):
        query = f'url = "sqlite:///l2.db"\nquery = "SELECT no, at, {value} FROM arc"'
        import_(plant_with(tmp_path, PLANT + ARC.replace('file = "arc.csv"', query)))
    assert values(tmp_path) == [1100]


def test_a_total_counts_once_when_its_heat_grows_or_it_is_corrected(tmp_path):
    gas = '[sources.gas]\nfile = "gas.csv"\nunit = "LF1"\nheat = "no"\nwhen = "during"\nkind = "input"\n'
    toml = f'{PLANT}{ARC}{gas}columns = ["argon_nm3"]'
    import_(plant_with(tmp_path, toml, arc=ROWS, gas="no,argon_nm3\n7,12\n8,13\n"))
    import_(plant_with(tmp_path, toml, arc=ROWS + "4,7,2026-03-01 10:30,2,7\n", gas="no,argon_nm3\n7,12\n8,14\n"))
    assert values(tmp_path) == [0, 0.9, 1.1, 2, 12, 14]
    # The log has moved on, and the file of totals has not.
    import_(
        plant_with(
            tmp_path, toml + "\nmissing = [0]", arc="no,at,e\n9,2026-03-02 10:00,3\n", gas="no,argon_nm3\n7,12\n9,15\n"
        )
    )
    assert values(tmp_path) == [0, 0.9, 1.1, 2, 3, 12, 14, 15]


def test_a_released_store_learns_its_sources_from_one_unchanged_import(tmp_path):
    import_(plant_with(tmp_path, PLANT + ARC, arc=ROWS))
    import_(plant_with(tmp_path, PLANT + ARC, native=NATIVE.replace("10:00", "10:05")), [tmp_path / "native.csv"])
    as_released(tmp_path)
    assert import_(tmp_path).sources[0].new == 0
    import_(plant_with(tmp_path, PLANT + ARC.replace("electricity_kwh", "argon_nm3") + "scale = 10"))
    assert values(tmp_path) == [0, 1.1, 9, 11]


def test_a_released_store_is_not_doubled_by_a_mapping_that_was_mended_before(tmp_path):
    import_(plant_with(tmp_path, PLANT + ARC, arc=ROWS))
    import_(plant_with(tmp_path, PLANT + ARC, native=NATIVE.replace("10:00", "10:05")), [tmp_path / "native.csv"])
    as_released(tmp_path)
    assert import_(plant_with(tmp_path, PLANT + ARC + "scale = 10")).removed == 2
    assert values(tmp_path) == [0, 1.1, 9, 11]


def many_rows(count):
    """Dates that only the last rows settle, and records whose rows lie far apart."""
    lines = [
        f"{row % (count // 3)},{row // 50},{1 + 14 * row // count:02}/02/2026 "
        f'{row // 60 % 24}:{row % 60:02},{row},"a\nb"'
        for row in range(count)
    ]
    return "key,no,at,e,other\n" + "\n".join(lines)


def test_pieces_give_what_the_whole_gives(tmp_path, monkeypatch):
    toml, rows = PLANT + ARC + 'id = "key"', many_rows(300) + "\ncut,off\n"
    whole = import_(plant_with(tmp_path / "whole", toml, arc=rows))
    monkeypatch.setattr(table_reader, "BYTES_PER_PIECE", 2000)
    monkeypatch.setattr(staged_source, "ROWS_AT_ONCE", 40)
    assert import_(plant_with(tmp_path / "pieces", toml, arc=rows)) == whole
    assert stored(tmp_path / "pieces") == stored(tmp_path / "whole")
    assert (whole.sources[0].new, whole.sources[0].set_aside[0].line, whole.replaced_records) == (300, 302, 0)


def test_sources_that_are_stored_in_step_give_the_same_store(tmp_path, monkeypatch):
    gas = (
        ARC.replace("sources.arc", "sources.gas").replace("electricity_kwh", "argon_nm3").replace("arc.csv", "gas.csv")
    )
    lines = [
        f"{row},{row % 40},2026-03-01 {row % 40 // 4:02}:{row % 4 * 15 + row // 40:02},{row},0" for row in range(200)
    ]
    files = {"arc": "\n".join([ROWS.split()[0], *lines]), "gas": "\n".join([ROWS.split()[0], *lines[::-3]])}
    whole = import_(plant_with(tmp_path / "whole", PLANT + ARC + gas, **files))
    monkeypatch.setattr(staged_source, "ROWS_AT_ONCE", 50)
    assert import_(plant_with(tmp_path / "steps", PLANT + ARC + gas, **files)) == whole
    assert stored(tmp_path / "steps") == stored(tmp_path / "whole")
    with closing(sqlite3.connect(tmp_path / "steps" / "plant.sqlite")) as database:
        assert len(database.execute("SELECT DISTINCT name FROM events WHERE position < 100").fetchall()) == 2


CUT_SHORT = """
import os, signal, sys
import fedtwin.importing.file_and_sql_import as importer
import fedtwin.importing.import_writer as writer
import fedtwin.importing.staged_source as staging
from sqlalchemy import Engine, event

staging.ROWS_AT_ONCE = writer.WITHDRAWN_AT_ONCE = 100
for kills in range(100):
    if child := os.fork():
        if os.waitpid(child, 0)[1] == 0:
            sys.exit(print(kills))
        continue
    written = []

    @event.listens_for(Engine, "commit")
    def kill(connection):
        written.extend([1] * (connection.connection.driver_connection.total_changes > 0))
        if len(written) > 2:
            os.kill(os.getpid(), signal.SIGKILL)

    importer.import_(sys.argv[1])
    os._exit(0)
"""


@pytest.mark.slow
def test_an_import_that_is_killed_again_and_again_ends_as_a_clean_one(tmp_path):
    """Each run dies within its third transaction that writes, so that it withdraws or stores one piece."""
    import_(plant_with(tmp_path / "killed", PLANT + ARC, arc=many_rows(300)))
    for name in ("killed", "clean"):
        plant_with(tmp_path / name, PLANT + ARC + "scale = 7", arc=many_rows(300))
    kills = int(subprocess.check_output([sys.executable, "-c", CUT_SHORT, tmp_path / "killed"]))
    import_(tmp_path / "clean")
    assert kills >= 5
    assert stored(tmp_path / "killed") == stored(tmp_path / "clean")


@pytest.mark.slow
@pytest.mark.parametrize("room", [100_000, 700_000])  # for the rows that wait on disk; for some of the transactions
def test_a_full_disk_loses_nothing(tmp_path, monkeypatch, room):
    monkeypatch.setattr(staged_source, "ROWS_AT_ONCE", 1000)
    for name in ("full", "clean"):
        import_(plant_with(tmp_path / name, PLANT + ARC, arc=many_rows(6000), a=NATIVE), [tmp_path / name / "a.csv"])
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(InputError, match="Nothing is lost"):
            import_(tmp_path / "full")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert 1.1 in values(tmp_path / "full")
    for name in ("full", "clean"):
        import_(tmp_path / name)
    assert stored(tmp_path / "full") == stored(tmp_path / "clean")


LOG = '[sources.{}]\nfile = "log.csv"\nunit = "LF1"\nheat = "no"\ntime = "at"\nvalue = "v"\n'
DOSES = LOG.format("log") + 'kind = "addition"\nname = { column = "what" }\n'
TOTALS = DOSES + 'when = "during"\nduration_min = 40\n'
UNRELATED = '[units.LF2]\nprocess = "lf"\nsteel_mass_t = 90\n'


def log(*rows):
    return "\n".join(["no,at,what,v", *(f"7,2026-03-01 10:00,{row}" for row in rows)])


@pytest.mark.slow
@pytest.mark.parametrize("mapping", [DOSES, TOTALS])
@pytest.mark.parametrize(
    ("later", "added"),
    [(["Lime,1"], []), (["SiMn,3"], []), (["Lime,2", "SiMn,3", "Al,4"], [4]), (["Al,4"], [4])],
    ids=["cut short", "rolled", "rolled and grown", "only what is new"],
)
def test_an_export_may_begin_or_end_among_the_rows_of_one_moment(tmp_path, mapping, later, added):
    import_(plant_with(tmp_path, PLANT + mapping, log=log("Lime,1", "Lime,2", "SiMn,3")))
    for plant in (PLANT, PLANT + UNRELATED):
        assert import_(plant_with(tmp_path, plant + mapping, log=log(*later))).removed == 0
    assert values(tmp_path) == [1, 2, 3, *added]


def test_corrected_totals_replace_the_old_in_a_long_table_and_in_a_wide_one(tmp_path):
    for rows in (["Lime,1", "Lime,2", "SiMn,3"], ["Lime,1", "Lime,5"]):
        import_(plant_with(tmp_path / "long", PLANT + TOTALS, log=log(*rows)))
    assert values(tmp_path / "long") == [1, 3, 5]
    toml = PLANT + TOTALS.replace('name = { column = "what" }', 'columns = ["what", "v"]')
    for row in ("1,2", "1,"):
        import_(plant_with(tmp_path / "wide", toml, log=log(row)))
    assert values(tmp_path / "wide") == [1]


def test_a_source_that_is_taken_out_keeps_its_events_though_another_reads_its_file(tmp_path):
    lime, simn = (f'{LOG.format(name)}kind = "addition"\nname = "{name}"\nonly.what = "{name}"\n' for name in "ab")
    for mapping in (lime, lime + simn, simn, simn + "scale = 10"):
        import_(plant_with(tmp_path, PLANT + mapping, log=log("a,1", "b,2")))
    assert values(tmp_path) == [1, 20]
    assert (import_(tmp_path, replace=["a"]).removed, values(tmp_path)) == (1, [20])


def test_a_query_with_ids_is_renamed_and_purged(tmp_path):
    def run(sql, name):
        with closing(sqlite3.connect(tmp_path / "l2.db")) as database, database:
            database.executescript(sql)
        query = 'url = "sqlite:///l2.db"\nquery = "SELECT * FROM arc"\nid = "key"'
        import_(plant_with(tmp_path, PLANT + ARC.replace('file = "arc.csv"', query).replace(".arc", f".{name}")))
        return values(tmp_path)

    rows = "(1, 7, '2026-03-01 10:00', 1), (NULL, 7, '2026-03-01 10:05', 2), (NULL, 7, '2026-03-01 10:10', 3)"
    assert run(f"CREATE TABLE arc (key, no, at, e); INSERT INTO arc VALUES {rows}", "arc") == [1, 2, 3]
    assert run("", "energy") == [1, 2, 3]
    assert run("DELETE FROM arc WHERE e = 2", "energy") == [1, 3]
    assert run("DELETE FROM arc WHERE e = 1", "energy") == [1, 3]


@pytest.mark.parametrize("slip", [('"b" }', '"B2" }'), ('value = "v", only = { what = "b" }', 'columns = ["empty"]')])
def test_a_slip_that_finds_nothing_is_reported_and_can_be_undone(tmp_path, slip):
    lime = '{ name = "Lime", value = "v", only = { what = "b" } }'
    toml = PLANT + LOG.format("log") + 'kind = "addition"\nevents = [{ name = "Al", only = { what = "a" } }, %s]'
    import_(plant_with(tmp_path, toml % lime, log=log("a,1,", "b,2,").replace(",v", ",v,empty")))
    report = import_(plant_with(tmp_path, toml % lime.replace(*slip)))
    assert [(each.name, each.before, each.after) for each in report.changes] == [("Lime", 2, None)]
    imports(tmp_path, undo=report.number)
    assert values(tmp_path) == [1, 2]
    assert (import_(plant_with(tmp_path, toml % "")).removed, values(tmp_path)) == (1, [1])


def test_next_month_s_totals_do_not_pass_for_a_correction(tmp_path):
    def month(first, count=12):
        return "\n".join(["Lime", *map(str, range(first, first + count))])

    toml = f'{PLANT}[sources.t]\nfile = "t.csv"\nunit = "LF1"\nduration_min = 40\nwhen = "during"\nkind = "addition"\n'
    import_(plant_with(tmp_path, toml := toml + 'columns = ["Lime"]', t=month(100)))
    with pytest.raises(InputError, match="other rows in the lines that gave 12 stored events"):
        import_(plant_with(tmp_path, toml, t=month(200)))
    import_(plant_with(tmp_path, toml, t=month(100, 14).replace("105", "99")))
    assert values(tmp_path) == [99, *range(100, 105), *range(106, 114)]
    import_(plant_with(tmp_path, toml, t=month(200)), replace=["t"])
    assert values(tmp_path) == [*range(200, 212)]
