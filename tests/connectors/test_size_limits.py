"""A file beyond a limit is refused with its cause, and one within the limits is read."""

import gzip
import json
import struct
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pyarrow as pa
import pytest
from openpyxl.styles import Font
from pyarrow import parquet

from fedtwin_connectors import table_reader
from fedtwin_connectors.format_settings import Spelling
from fedtwin_connectors.number_parsing import parse_numbers
from fedtwin_connectors.sheet_extent import check_excel_sheets, check_loaded_sheet
from fedtwin_connectors.size_limits import MAX_CELL_BYTES, MAX_COLUMNS, MAX_LINE_CHARACTERS
from fedtwin_connectors.table_reader import read_table
from fedtwin_twins.errors import InputError


def heats_in(path, **spelling):
    return read_table(path, ["heat"], Spelling(**spelling))["heat"].to_pylist()


@pytest.mark.slow
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_an_endless_line_is_refused_without_being_read_to_its_end(tmp_path, end):
    packed = gzip.compress(f"heat,remark{end}A,fine{end}B,{'x' * 6 * MAX_LINE_CHARACTERS}".encode(), 1)
    (path := tmp_path / "log.csv.gz").write_bytes(packed[:-20])  # Reading its end would fail in another way.
    with pytest.raises(InputError, match="line 3: the line has more than 4,000,000 characters"):
        heats_in(path)


@pytest.mark.slow
@pytest.mark.parametrize(("suffix", "line"), [("csv", 3), ("jsonl", 2), ("parquet", 2)])
def test_a_cell_may_be_as_large_as_the_limit_and_no_larger(tmp_path, suffix, line):
    def written(size):
        rows, path = [{"heat": "A", "remark": "fine"}, {"heat": "B", "remark": "x" * size}], tmp_path / f"log.{suffix}"
        if suffix == "parquet":
            parquet.write_table(pa.Table.from_pylist(rows), path)
        else:
            lines = (
                ["heat,remark", *(",".join(row.values()) for row in rows)] if suffix == "csv" else map(json.dumps, rows)
            )
            path.write_text("\n".join(lines))
        return path

    assert heats_in(written(MAX_CELL_BYTES)) == ["A", "B"]
    with pytest.raises(InputError, match=f"line {line}: the cell in column 'remark'"):
        heats_in(written(MAX_CELL_BYTES + 1))


def test_too_many_columns(tmp_path):
    (path := tmp_path / "log.csv").write_text("heat" + ";x" * MAX_COLUMNS)
    with pytest.raises(InputError, match="16,385 columns"):
        heats_in(path)


def test_a_json_document_has_a_limit_and_json_lines_have_none(tmp_path, monkeypatch):
    monkeypatch.setattr(table_reader, "MAX_JSON_CHARACTERS", 100)
    (path := tmp_path / "log.json").write_text('{"heat": "A"}\n' * 20)
    assert heats_in(path) == ["A"] * 20
    path.write_text(json.dumps([{"heat": "A"}] * 20, indent=1))
    with pytest.raises(InputError, match="JSON Lines"):
        heats_in(path)


@pytest.mark.parametrize("cell", ["CP1048576", "XFD1048576", "C1048576", "XFD500"])
def test_a_far_cell_is_named_unless_it_is_only_formatted_or_on_another_sheet(tmp_path, cell):
    book, path = openpyxl.Workbook(), tmp_path / "log.xlsx"
    for sheet in (book.active, book.create_sheet("Dips & more")):
        sheet.append(["heat", "remark"])
        sheet.append(["A", "fine"])
        sheet[cell].font = Font(bold=True)
    book["Dips & more"][cell] = "x"
    book.save(path)
    assert heats_in(path, sheet="Sheet") == ["A"]
    with pytest.raises(InputError, match=rf"\(sheet Dips & more\) reaches to the cell {cell}\."):
        heats_in(path)


@pytest.mark.slow
@pytest.mark.parametrize("part", ["xl/sharedStrings.xml", "xl/worksheets/sheet1.xml"])
def test_a_huge_text_in_a_workbook_is_refused_before_it_is_loaded(tmp_path, part):
    book = openpyxl.Workbook()
    book.active.append(["heat"])
    book.save(tmp_path / "small.xlsx")
    with ZipFile(tmp_path / "small.xlsx") as small, ZipFile(tmp_path / "log.xlsx", "w", ZIP_DEFLATED) as huge:
        for name in {*small.namelist()} - {part}:
            huge.writestr(name, small.read(name))
        huge.writestr(part, f"<t>{'x' * 20 * MAX_CELL_BYTES}</t>")
    with pytest.raises(InputError, match="has a cell of more than 1,000,000 bytes"):
        heats_in(tmp_path / "log.xlsx")


def open_document(path, last_row):
    def cell(text):
        return f'<table:table-cell office:value-type="string"><text:p>{text}</text:p></table:table-cell>'

    spaces = " ".join(
        f'xmlns:{it}="urn:oasis:names:tc:opendocument:xmlns:{it}:1.0"' for it in ("office", "table", "text")
    )
    empty = '<table:table-cell table:number-columns-repeated="99"/>'
    rows = f"<table:table-row>{cell('heat')}</table:table-row><table:table-row>{cell('A')}</table:table-row>"
    rows += f'<table:table-row table:number-rows-repeated="999997">{empty}</table:table-row>'
    rows += f"<table:table-row>{empty}{cell(last_row) if last_row else ''}</table:table-row>"
    body = f'<office:body><office:spreadsheet><table:table table:name="Dips">{rows}</table:table></office:spreadsheet>'
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml", f"<office:document-content {spaces}>{body}</office:body></office:document-content>"
        )
    return path


def test_a_far_cell_in_an_open_document(tmp_path):
    assert heats_in(open_document(tmp_path / "log.ods", "")) == ["A"]
    with pytest.raises(InputError, match="cell CV1000000"):
        heats_in(open_document(tmp_path / "log.ods", "x"))


def test_a_far_cell_in_excels_binary_formats(tmp_path):
    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    sheet_name = bytes(8) + text("rId1") + text("Dips")
    with ZipFile(tmp_path / "log.xlsb", "w") as archive:
        archive.writestr("xl/workbook.bin", bytes([0x9C, 0x01, len(sheet_name)]) + sheet_name)
        archive.writestr("xl/_rels/workbook.bin.rels", '<all><one Id="rId1" Target="worksheets/sheet1.bin"/></all>')
        archive.writestr("xl/worksheets/sheet1.bin", struct.pack("<BBI BBIId", 0, 4, 999_999, 5, 16, 27, 0, 1.5))
        with pytest.raises(InputError, match="cell AB1000000"):
            check_excel_sheets("log.xlsb", archive, ["Dips"])
    with pytest.raises(InputError, match="cell IV9001"):
        check_loaded_sheet("log.xls", "Dips", [*[[""] * 256] * 9000, [""] * 255 + [0]])


@pytest.mark.parametrize(("text", "value"), [("1.570E+03", 1570), ("1,570E+03", 1570), ("-2.500e-1", -0.25)])
def test_the_mark_before_an_exponent_is_a_decimal_one(text, value):
    assert parse_numbers(pa.array([text]), Spelling(separator=";")).tolist() == [value]
