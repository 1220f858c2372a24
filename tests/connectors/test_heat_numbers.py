"""Heat numbers as spreadsheets and keyboards leave them."""

from fedtwin_connectors.event_names import PlantVocabulary
from fedtwin_connectors.format_settings import Spelling
from fedtwin_connectors.native_files import read_native


def test_spoilt_heat_numbers_are_set_aside_and_unusual_ones_are_kept(tmp_path):
    kept, spoilt = (
        ["1E5", "24E012", "#12", "NA", "24.101", ""],
        ["2.41E+11", "2,41E+11", "#N/A", "#DIV/0!", "###", "NaN"],
    )
    lines = [f"2026-03-14T10:00Z;LF1;{heat};addition;lime;5" for heat in [*kept, "\uff12\uff14", *spoilt]]
    (path := tmp_path / "log.csv").write_text("\n".join(["time;unit;heat;kind;name;value", *lines]), "utf-8")
    read = read_native(path, PlantVocabulary("UTC", ["LF1"]), Spelling())
    assert read.rows["heat"].tolist() == [*kept, "24"]
    assert [(each.count, each.value) for each in read.set_aside] == [(2, "2.41E+11"), (4, "#N/A")]
