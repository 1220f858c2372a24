"""What version 0.3 imported keeps its source, so that it can be imported again and corrected."""

from sqlalchemy import create_engine, text

import fedtwin
from fedtwin.store.database import run_migrations
from tests.fedtwin.test_import_corrections import DOSES, load, row, values

# Version 0.3 stored these from LOG, then from NATIVE, and the last from Python: heat, minute, material, kg and digest.
EVENTS = [
    ("1", 0, "SiMn", 10, -8102962227098680102),
    ("1", 5, "SiMn", 350, 556537306255552707),
    ("2", 60, "SiMn", 30, 7853097849610415784),
    ("1", 1, "Lime", 7, 3593902535168227143),
    ("1", 5, "SiMn", 3, 2611203162155763055),
]
LOG_CLAIMS = (
    "9918458FC90CA1DB770BD8A270D67D34D52951F52E37F89F956D55114806B323CB829AC2525943DC5B18E9EB66C77E8E"
    "CE2CAF54C2E0A3B4E4493240E73BF6FED3409D1F012CCE29"
)
NATIVE_CLAIMS = "4295952E37452406770BD8A270D67D34D52951F52E37F89F9B4DD984ABC4C4493441B338274D947A7EE3E563DF74DB8F"
LOG = [row(1, 1, 0, 10), row(2, 1, 5, 350), row(3, 2, 60, 30)]
NATIVE = """time,unit,heat,kind,name,value
2026-03-01T08:00:00Z,LF1,1,addition,SiMn,10
2026-03-01T08:01:00Z,LF1,1,addition,Lime,7
"""


def write_as_released(folder):
    engine = create_engine(f"sqlite:///{folder / 'plant.sqlite'}")
    with engine.begin() as connection:
        run_migrations(connection, "0009")
        for heat, minute, material, kg, digest in EVENTS:
            times = ", ".join(3 * [str(1_772_352_000_000 + 60_000 * minute)])
            cells = f"'LF1', '{heat}', {times}, 0, 'addition', '{material}', 'bath', {kg}, '', 0, '', 0, {digest}"
            connection.execute(text(f"INSERT INTO events VALUES (NULL, {cells})"))
        connection.execute(text(f"INSERT INTO imports VALUES (2, 'log', 'ca3b32d066bc3f01', 0, 3, X'{LOG_CLAIMS}')"))
        connection.execute(text(f"INSERT INTO imports VALUES (3, '(files)', 'd27050f9', 3, 4, X'{NATIVE_CLAIMS}')"))
    engine.dispose()
    (folder / "a.csv").write_text(NATIVE)


def test_the_same_files_double_nothing(tmp_path):
    write_as_released(tmp_path)
    reports = load(tmp_path, DOSES, LOG), fedtwin.import_(tmp_path, [tmp_path / "a.csv"])
    assert [(report.sources[0].new, report.removed) for report in reports] == [(0, 0), (0, 0)]
    assert values(tmp_path) == [3, 7, 10, 30, 350]


def test_the_first_import_after_the_upgrade_corrects_only_its_own_events(tmp_path):
    write_as_released(tmp_path)
    load(tmp_path, DOSES + "scale = 2", [LOG[0], row(2, 1, 6, 305), LOG[2]])
    (tmp_path / "a.csv").write_text(NATIVE.replace("Lime,7", "Lime,8"))
    fedtwin.import_(tmp_path, [tmp_path / "a.csv"])
    assert values(tmp_path) == [3, 8, 10, 20, 60, 610]
