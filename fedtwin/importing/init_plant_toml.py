"""Write the first `plant.toml` of a new plant, as `fedtwin init` does.

It is either the commented template, or a draft that `fedtwin_connectors` guesses from the plant's own data files.
"""

import os
from collections.abc import Iterable, Sequence
from importlib import resources
from pathlib import Path
from typing import Final, get_args

from fedtwin.plant_config import FILE_NAME
from fedtwin_connectors.event_names import comparable_name
from fedtwin_twins.errors import InputError
from fedtwin_twins.plant_description import MaterialClass

_USUAL_AIMS_C: Final = {"lf": 1590, "eaf": 1630}
_ARC_FURNACE_LINES: Final = """
# heel_mass_t = 15
# CONFIRM: what the files do not report is taken to be as usual. For a furnace without burners or charge carbon:
# practice = { gas_nm3_per_h = 0, charge_carbon_kg = 0 }"""


def init(directory: str | Path, from_: Sequence[str | Path] = (), *, process: str | None = None) -> Path:
    """Create a plant's folder with a commented `plant.toml`.

    The plant is named after the folder. If data files are given, the units, materials and sources are drafted from
    their headers and numbers. Check the lines of the draft that are marked `CONFIRM`.

    Parameters
    ----------
    directory : str or Path
        The plant's folder. It is created if it does not exist.
    from_ : sequence of str or Path, optional
        The plant's own data files. Without any, the template is written, which has one ladle furnace.
    process : str, optional
        The process that the files are about: `"lf"` for a ladle furnace or `"eaf"` for an electric arc furnace. By
        default it is guessed. It needs `from_`.

    Returns
    -------
    Path
        The path of the new `plant.toml`.

    Raises
    ------
    InputError
        If `plant.toml` exists already or cannot be written, or `process` is given without files.

    Examples
    --------
    >>> path = fedtwin.init("east")
    >>> path.as_posix()
    'east/plant.toml'
    >>> print(path.read_text("utf-8").splitlines()[0])
    name = "east"
    """
    path = Path(directory) / FILE_NAME
    if path.exists():
        raise InputError(f"{path} exists already, and was left as it is")
    if process and not from_:
        raise InputError("--process goes with --from")
    name = "".join(letter for letter in path.resolve().parent.name if letter.isalnum() or letter in " -_.") or "plant"
    if from_:
        text = _draft_plant_toml(name, path.resolve().parent, [Path(file).absolute() for file in from_], process)
    else:
        text = resources.files("fedtwin").joinpath("plant_template.toml").read_text("utf-8").replace("PLANT_NAME", name)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from None
    return path


def _distinct_names(names: Iterable[str]) -> list[str]:
    """Return the names without those that differ from an earlier one only in case or spacing."""
    spellings: dict[str, str] = {}
    return [name for name in names if spellings.setdefault(comparable_name(name), name) == name]


def _draft_plant_toml(name: str, folder: Path, files: list[Path], process: str | None) -> str:
    """Return the text of a plant.toml whose units, materials and sources are guessed from the data files."""
    from fedtwin_connectors.draft_mapping import draft_plant, toml_key, toml_value

    data_folder = Path(os.path.commonpath([file.parent for file in files]))
    guess = draft_plant({file.relative_to(data_folder).as_posix(): file for file in files}, process)
    is_nearby = data_folder.is_relative_to(folder.parent)  # Then a relative path lets both folders be moved together.
    data_dir = Path(os.path.relpath(data_folder, folder)) if is_nearby else data_folder
    mass = f"{guess.steel_mass_t:.0f}" if guess.steel_mass_t and 1 <= guess.steel_mass_t <= 1000 else "100  # CONFIRM"
    aim_c = _USUAL_AIMS_C.get(guess.process, _USUAL_AIMS_C["lf"])
    blocks = [
        "# A draft from the headers and numbers of the files. Check the lines marked CONFIRM and each event's\n"
        "# name and unit, and take the # from the columns that you need. `fedtwin import --dry-run` shows what\n"
        "# would be stored, and an import after a change here replaces what the old mapping made.\n"
        "# docs/reference/mappings.md has all keys.\n"
        f"name = {toml_value(name)}\n"
        'timezone = "UTC"  # CONFIRM: the zone of the times in the files, such as "Europe/Rome"\n'
        f"data_dir = {toml_value(data_dir.as_posix())}",
        *(
            f'[units.{toml_key(unit)}]\nprocess = {toml_value(guess.process)}  # CONFIRM: "lf" or "eaf"\n'
            f"steel_mass_t = {mass}\n# aim_temperature_c = {aim_c}  # advice needs an aim"
            + (_ARC_FURNACE_LINES if guess.process == "eaf" else "")
            for unit in _distinct_names(guess.units)
        ),
    ]
    if guess.materials:
        lines = ["[materials]  # Each may also have analysis_pct and price_per_kg."]
        if not all(guess.materials.values()):
            scrap = " One without counts as scrap." if guess.process == "eaf" else ""
            lines.append(f"# CONFIRM: give the rest a class, one of {', '.join(get_args(MaterialClass))}.{scrap}")
        for material in _distinct_names(guess.materials):
            material_class = guess.materials[material]
            comment_mark = "" if material_class else "# "
            lines.append(f"{comment_mark}{toml_key(material)} = {toml_value({'class': material_class or ''})}")
        blocks.append("\n".join(lines))
    return "\n\n".join([*blocks, *guess.sources]) + "\n"
