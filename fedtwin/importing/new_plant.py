"""`fedtwin init`: a first `plant.toml`, blank or drafted from a plant's own files."""

import os
from collections.abc import Iterable, Sequence
from importlib import resources
from pathlib import Path
from typing import Final, get_args

from fedtwin.config import FILE_NAME
from fedtwin_connectors.names import fold
from fedtwin_twins.errors import InputError
from fedtwin_twins.plant import MaterialClass

_AIMS_C: Final = {"lf": 1590, "eaf": 1630}
_ARC_FURNACE: Final = """
# heel_mass_t = 15
# CONFIRM: what the files do not report is taken to be as usual. For a furnace without burners or charge carbon:
# practice = { gas_nm3_per_h = 0, charge_carbon_kg = 0 }"""


def init(directory: str | Path, from_: Sequence[str | Path] = (), *, process: str | None = None) -> Path:
    """Write a commented `plant.toml`, and return its path. With files in `from_`, it has a draft of their mapping."""
    path = Path(directory) / FILE_NAME
    if path.exists():
        raise InputError(f"{path} exists already, and was left as it is")
    if process and not from_:
        raise InputError("--process goes with --from")
    name = "".join(letter for letter in path.resolve().parent.name if letter.isalnum() or letter in " -_.") or "plant"
    if from_:
        text = _drafted(name, path.resolve().parent, [Path(file).absolute() for file in from_], process)
    else:
        text = resources.files("fedtwin").joinpath("plant_template.toml").read_text("utf-8").replace("PLANT_NAME", name)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from None
    return path


def _once(names: Iterable[str]) -> list[str]:
    """Names that differ only in case or spacing are one."""
    spellings: dict[str, str] = {}
    return [name for name in names if spellings.setdefault(fold(name), name) == name]


def _drafted(name: str, folder: Path, files: list[Path], process: str | None) -> str:
    from fedtwin_connectors.drafting import draft, key_of, toml

    common = Path(os.path.commonpath([file.parent for file in files]))
    found = draft({file.relative_to(common).as_posix(): file for file in files}, process)
    near = common.is_relative_to(folder.parent)  # The two then move together.
    data_dir = Path(os.path.relpath(common, folder)) if near else common
    mass = f"{found.steel_mass_t:.0f}" if found.steel_mass_t and 1 <= found.steel_mass_t <= 1000 else "100  # CONFIRM"
    blocks = [
        "# A draft from the headers and numbers of the files. Check the lines marked CONFIRM and each event's\n"
        "# name and unit, and take the # from the columns that you need. `fedtwin import --dry-run` shows what\n"
        "# would be stored, and an import after a change here replaces what the old mapping made.\n"
        "# docs/mappings.md has all keys.\n"
        f"name = {toml(name)}\n"
        'timezone = "UTC"  # CONFIRM: the zone of the times in the files, such as "Europe/Rome"\n'
        f"data_dir = {toml(data_dir.as_posix())}",
        *(
            f'[units.{key_of(unit)}]\nprocess = {toml(found.process)}  # CONFIRM: "lf" or "eaf"\n'
            f"steel_mass_t = {mass}\n# aim_temperature_c = {_AIMS_C.get(found.process, 1590)}  # advice needs an aim"
            + _ARC_FURNACE
            * (found.process == "eaf")
            for unit in _once(found.units)
        ),
    ]
    if found.materials:
        lines = ["[materials]  # Each may also have analysis_pct and price_per_kg."]
        if not all(found.materials.values()):
            scrap = " One without counts as scrap." * (found.process == "eaf")
            lines.append(f"# CONFIRM: give the rest a class, one of {', '.join(get_args(MaterialClass))}.{scrap}")
        for material in _once(found.materials):
            own = found.materials[material]
            lines.append(f"{'# ' * (not own)}{key_of(material)} = {toml({'class': own or ''})}")
        blocks.append("\n".join(lines))
    return "\n\n".join([*blocks, *found.sources]) + "\n"
