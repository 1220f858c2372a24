import re

import pytest

from fedtwin.importing.init_plant_toml import init
from fedtwin.plant_config import load_config
from fedtwin_twins.errors import InputError

TOP = 'name = "north"\ntimezone = "Europe/Rome"\n'
UNIT = '[units.LF1]\nprocess = "lf"\nsteel_mass_t = 100\n'
SOURCE = '[sources.a]\nfile = "a.csv"\nunit = "LF1"\nname = "x"\nvalue = "v"\n'


def test_the_template_loads_with_and_without_its_examples(tmp_path):
    path = init(tmp_path / "north")
    assert load_config(path.parent).name == "north"
    path.write_text(re.sub(r"(?m)^# ", "", path.read_text()), "utf-8-sig")
    assert list(load_config(path.parent).sources) == ["dips", "arcing", "additions"]


def test_init_never_overwrites(tmp_path):
    (tmp_path / "plant.toml").write_text("mine")
    with pytest.raises(InputError, match="exists already"):
        init(tmp_path)
    assert (tmp_path / "plant.toml").read_text() == "mine"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TOP + "[units", "not valid TOML"),
        (TOP, "units: is missing"),
        (TOP.replace("Rome", "Roma") + UNIT, "timezone: 'Europe/Roma' is not a time zone"),
        (TOP + UNIT.replace("mass_t", "mass"), "units.LF1.steel_mass: is not a key .did you mean steel_mass_t"),
        (TOP + '[units.LF1]\nprocess = "lf"', "needs steel_mass_t"),
        (TOP + UNIT + "[database]\nurll = 1", "database.urll: is not a key .did you mean url[?]"),
        (TOP + UNIT + "[access.oidc]\nisuer = 1", "access.oidc.isuer: is not a key .did you mean issuer[?]"),
        (TOP + UNIT + "[files]\nseperator = 1", "did you mean separator[?]"),
        (TOP + UNIT + "[footprint]\ngri = 1", "did you mean grid[?]"),
        (TOP + UNIT + "[files]\ntimezone = 1", "files.timezone: is not a key of this table"),
        (TOP + "federation_weight = 0\n" + UNIT, "federation_weight: .*greater than 0"),
        (TOP + UNIT + UNIT.replace("LF1", "lf1"), "differ only in case"),
        (TOP + UNIT + SOURCE + 'kind = "input"', "sources.a: .*needs `time`"),
        (TOP + UNIT + SOURCE + 'kind = "dip"', "'dip' is not one of"),
        (TOP + UNIT + SOURCE + "kind = 3", "sources.a.kind: [^;]*string$"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    (tmp_path / "plant.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_config(tmp_path)


def test_a_folder_without_a_plant(tmp_path):
    with pytest.raises(InputError, match="fedtwin init"):
        load_config(tmp_path)
