"""Every line of a CSV file is stored or reported, whatever quotation marks it holds."""

import csv
import gzip
import io
from unittest.mock import patch

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import fedtwin
from fedtwin_connectors import table_reader
from fedtwin_connectors.event_names import PlantVocabulary
from fedtwin_connectors.format_settings import Spelling
from fedtwin_connectors.material_and_grade_files import read_materials
from fedtwin_connectors.native_files import read_native
from fedtwin_connectors.table_reader import read_table

PLANT = """name = "p"
timezone = "UTC"
[units.LF1]
process = "lf"
steel_mass_t = 100
[sources.dips]
file = "dips.csv"
unit = "LF1"
heat = "Heat"
time = "Time"
kind = "measurement"
name = "temperature_c"
value = "T"
"""
HEATS = [f"A{row}" for row in range(20)]
REMARKS = {
    "never closed": {9: '"cold ladle'},
    "in the first and the last row": {0: '"cold', 19: '"cold'},
    "ditto marks apart": {3: '"', 12: '"'},
    "ditto marks in a run": dict.fromkeys(range(2, 9), '"'),
    "closed by inches": {3: '"cold', 12: 'lance 5"'},
    "before a quoted cell": {3: '"cold', 4: '"late; cold"', 7: '"two\nlines; one cell"'},
    "no stray mark": {3: '"a ""cold"" ladle;\n\nlate"', 4: '"cold" ladle', 5: '5" lance'},
}
SEPARATORS, LINE_ENDS = st.sampled_from(";,\t|"), st.sampled_from(["\n", "\r\n", "\r"])
PIECE_SIZES = st.sampled_from([40, 70, 4_000_000])


def dips(remarks, header="Heat;Time;T;Remark", row="{heat};{time};1570;{remark}"):
    """Return a CSV text with a dip for each heat. `remarks` has the raw remark of some rows, by their index."""
    rows = (
        row.format(heat=heat, time=f"2026-03-01 {hour:02}:00:00", remark=remarks.get(hour, "ok"))
        for hour, heat in enumerate(HEATS)
    )
    return "\n".join([header, *rows]) + "\n"


def read(folder, text, needed, bytes_per_piece=4_000_000):
    """Write the text to a file, and read it as a table in pieces of this size."""
    (folder / "a.csv").write_bytes(text.encode())
    with patch.object(table_reader, "BYTES_PER_PIECE", bytes_per_piece):
        return read_table(folder / "a.csv", needed, Spelling())


@pytest.mark.parametrize("case", ["never closed", "ditto marks apart"])
def test_an_import_stores_every_row(tmp_path, case):
    (tmp_path / "plant.toml").write_text(PLANT)
    (tmp_path / "dips.csv").write_text(dips(REMARKS[case]))
    fedtwin.import_(tmp_path)
    with fedtwin.open_plant(tmp_path) as plant:
        assert plant.store.events()["heat"].tolist() == HEATS


@pytest.mark.parametrize("case", REMARKS)
@pytest.mark.parametrize("bytes_per_piece", [60, 4_000_000])
def test_a_compressed_native_file_gives_every_row(tmp_path, monkeypatch, case, bytes_per_piece):
    monkeypatch.setattr(table_reader, "BYTES_PER_PIECE", bytes_per_piece)
    text = dips(REMARKS[case], "time;unit;remark;heat;kind;name;value", "{time};LF1;{remark};{heat};marker;tap;")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(text.encode()))
    reading = read_native(tmp_path / "a.csv.gz", PlantVocabulary("UTC", ["LF1"]), Spelling())
    assert (reading.rows["heat"].tolist(), reading.set_aside) == (HEATS, ())


@pytest.mark.slow
@pytest.mark.parametrize("case", REMARKS)
def test_a_draft_finds_the_header_and_sees_the_last_row(tmp_path, case):
    (tmp_path / "dips.csv").write_text(dips(REMARKS[case]).replace("19:00:00;1570", "19:00:00;1600"))
    fedtwin.init(tmp_path / "plant", [tmp_path / "dips.csv"])
    drafted = (tmp_path / "plant" / "plant.toml").read_text()
    assert 'heat = "Heat"' in drafted and "1570 to 1600" in drafted


@pytest.mark.parametrize("header", ['Heat;Time;T;"Remark', '"Dips of March\nHeat;Time;T;Remark'])
def test_a_stray_mark_in_the_header_or_the_title_takes_no_rows(tmp_path, header):
    table = read(tmp_path, dips({2: 'lance 5"'}, header), ["Heat", "T"])
    assert (table["Heat"].to_pylist(), table.set_aside) == (HEATS, ())


def test_a_list_of_materials_is_refused_with_the_line(tmp_path):
    (tmp_path / "a.csv").write_text('material;Mn;remark\nSiMn;65;"\nFeMn;78;dry\nMn metal;99;"\n')
    with pytest.raises(fedtwin.InputError, match=r"stray quotation mark: 2, first in a\.csv, line 2"):
        read_materials(tmp_path / "a.csv", Spelling())


def test_a_ditto_mark_in_a_column_that_is_used_is_reported(tmp_path):
    table = read(tmp_path, dips({}).replace("A3;", '";').replace("A5;", '";'), ["Heat", "T"])
    assert [(each.reason, each.count, each.line) for each in table.set_aside] == [("stray quotation mark", 2, 5)]
    assert len(table) == 18


@pytest.mark.slow
@seed(1)
@settings(max_examples=300, deadline=None)
@given(st.data(), SEPARATORS, LINE_ENDS, PIECE_SIZES, st.booleans())
def test_every_line_is_stored_or_reported(tmp_path_factory, data, separator, line_end, bytes_per_piece, last_end):
    remark = st.text('"" x' + separator, max_size=4)
    remarks = data.draw(st.lists(st.tuples(remark, remark, remark), min_size=1, max_size=12))
    rows = [separator.join([first, f"A{row}", second, third]) for row, (first, second, third) in enumerate(remarks)]
    text = line_end.join([separator.join(["a", "heat", "b", "c"]), *rows]) + line_end * last_end
    table = read(tmp_path_factory.getbasetemp(), text, ["heat"], bytes_per_piece)
    assert table.rows_read == len(rows)
    plain = {row + 2: f"A{row}" for row, cells in enumerate(remarks) if not set("".join(cells)) & {'"', separator}}
    assert plain.items() <= dict(zip(table.lines.tolist(), table["heat"].to_pylist(), strict=True)).items()


@pytest.mark.slow
@seed(1)
@settings(max_examples=300, deadline=None)
@given(st.data(), SEPARATORS, LINE_ENDS, PIECE_SIZES, st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_quoted_cells_come_back_as_written(tmp_path_factory, data, separator, line_end, bytes_per_piece, quoting):
    # With three separators in its cells, two lines of a row could be rows of their own.
    remark = st.lists(st.sampled_from(['"', "x", separator, line_end]), max_size=8).map("".join)
    remark = remark.filter(lambda text: text.count(separator) < 2)
    remarks = data.draw(st.lists(st.tuples(remark, remark), min_size=1, max_size=12))
    rows = [[first, f"A{row}", "1570", last] for row, (first, last) in enumerate(remarks)]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting).writerows([[*"ahtb"], *rows])
    table = read(tmp_path_factory.getbasetemp(), text.getvalue(), [*"ahtb"], bytes_per_piece)
    assert not table.set_aside and table.lines.tolist() == list(range(2, len(rows) + 2))
    for column, name in enumerate("ahtb"):
        assert table[name].to_pylist() == [row[column].strip() or None for row in rows]
