"""Materials and grades are read from spreadsheets, and a fault in one is named."""

import pytest
from openpyxl import Workbook

from fedtwin import InputError
from fedtwin.plant_config import load_config

PLANT = 'name = "a"\ntimezone = "UTC"\n{}\n[units.LF1]\nprocess = "lf"\nsteel_mass_t = 100\n'


def loaded(folder, table, text, extra=""):
    """Return the "materials" or "grades" of a plant whose file of them has this text."""
    (folder / "list.csv").write_text(text)
    (folder / "plant.toml").write_text(PLANT.format(f'{table}_file = "list.csv"') + extra)
    return getattr(load_config(folder), table)


def test_materials_as_a_spreadsheet_saves_them(tmp_path):
    text = "Alloys\nMaterial;Class;MN %;Si (%);Price per kg;Supplier;# SAP\nSiMn;Alloy;65,5 %;17;1,05;Elk;17\n;;;;;;\n"
    found = loaded(
        tmp_path, "materials", text + "Lime;lime;-;;0,14;;18\n", "[materials.simn]\nanalysis_pct = {Si = 18}"
    )
    assert (found["simn"].analysis_pct, found["simn"].price_per_kg) == ({"Mn": 65.5, "Si": 18}, 1.05)
    assert (found["Lime"].material_class, found["Lime"].analysis_pct) == ("lime", {})


def test_grades_and_materials_from_one_workbook(tmp_path):
    book = Workbook()
    for row in (["grade", "C min", "max_C", "temperature_c aim", "MgO max"], [1045, 0.42, 0.5, 1570, 12]):
        book.active.append(row)
    sheet = book.create_sheet()
    for row in (["material", "C", "units"], ["coke", 88, "LF1"]):
        sheet.append(row)
    book.save(tmp_path / "shop.xlsx")
    (tmp_path / "plant.toml").write_text(PLANT.format('grades_file = "shop.xlsx"\nmaterials_file = "shop.xlsx"'))
    config = load_config(tmp_path)
    grade = config.grades["1045"]
    assert (grade.min_pct, grade.max_pct, grade.aim_temperature_c) == ({"C": 0.42}, {"C": 0.5}, 1570)
    assert (grade.mgo_pct.max, config.materials["coke"].units) == (12, ("LF1",))


@pytest.mark.parametrize(
    ("table", "text", "cause"),
    [
        ("grades", "grade,C mni\nA,0.1\n", "'C mni' is not known"),
        ("grades", "grade,C min,min C\nA,0.1,0.1\n", "more than one column"),
        ("grades", "grade,C min\nA,0.1-0.2\n", "line 2: '0.1-0.2'"),
        ("grades", "grade,C min\nA,0.1\na,0.2\n", "line 3: 'a' again"),
        ("grades", "grade,C min\n,0.1\n", "line 2: no grade"),
        ("grades", "grade,C min,C max\nA,0.3,0.2\n", "C: min, aim and max"),
        ("grades", "grade,Mn max\nA,0.008\n", "fractions"),
        ("grades", "name,Mn max\nA,0.8\n", "no column 'grade'"),
        ("materials", "material,Mn\nSiMn,0.65\n", "fractions"),
        ("materials", "material,Mn,price_per_kg\nSiMn,65,-1\n", "materials.SiMn.price_per_kg"),
        ("materials", "material;Mn;stock_kg\nSiMn;65;1.500\n", "decimal"),
    ],
)
def test_a_fault_is_named(tmp_path, table, text, cause):
    with pytest.raises(InputError, match=cause):
        loaded(tmp_path, table, text)


@pytest.mark.parametrize(
    "text",
    [
        "Grade Name,Limit,%C,%Mn\nG1,Min,0.15,0.5\nG1,Max,0.20,0.7\n",
        "Stahlsorte;;C;Mn\nG1;min.;0,15;0,5\n;max.;0,20;0,7\n",
        "Grade,C,,Mn,\n,min,max,min,max\nG1,0.15,0.2,0.5,0.7\n",
        ",Minimum,,Maximum,\nGrade,C,Mn,C,Mn\nG1,0.15,0.5,0.2,0.7\n",
        "Grade,Cmin,Cmax,Mn min,Mn max\nG1,0.15,0.2,0.5,0.7\n",
        "Grade,C,Mn\nG1,0.15-0.20,0.50 - 0.70\n",
    ],
)
def test_grades_as_plants_keep_them(tmp_path, text):
    (grade,) = loaded(tmp_path, "grades", text).values()
    assert (grade.min_pct, grade.max_pct) == ({"C": 0.15, "Mn": 0.5}, {"C": 0.2, "Mn": 0.7})


def test_a_cell_with_one_limit_and_a_price_by_the_tonne(tmp_path):
    grade = loaded(tmp_path, "grades", "grade,S,P,Al\nG1,max 0.03,≤0.025,0.02 min\n")["G1"]
    assert (grade.min_pct, grade.max_pct) == ({"Al": 0.02}, {"S": 0.03, "P": 0.025})
    found = loaded(tmp_path, "materials", "Material-Nr.;Bezeichnung;Mn;Preis (€/t)\n4711;SiMn;65;1050\n")
    assert (found["SiMn"].analysis_pct, found["SiMn"].price_per_kg) == ({"Mn": 65}, 1.05)


def test_rows_of_units_and_sums_are_no_materials(tmp_path):
    found = loaded(tmp_path, "materials", "material,Ca O,stock_kg\n,%,kg\nLime,93,400\nTotal,93,400\n")
    assert {name: each.analysis_pct for name, each in found.items()} == {"Lime": {"CaO": 93}}
