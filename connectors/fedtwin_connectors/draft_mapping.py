"""Draft the `[sources]` of `plant.toml` from a plant's files, for an engineer to confirm (`fedtwin init --from`).

`file_samples` sorts the columns of each file by type, and `column_guessing` guesses what each column means. This
module gives each table a role, and writes its source as TOML. The roles are:

- a *log*, whose rows are events with times of their own;
- a *heat list*, which has one row for each heat, with its start and end;
- *totals*, which has one row of sums for each heat.

A *long* table has one column of values, and a column of tags or materials that says what each value is.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Final, Literal

import numpy as np

from fedtwin_connectors.column_guessing import (
    ColumnGuess,
    RowType,
    guess_addition,
    guess_column,
    header_means,
    material_class,
    species_in_header,
)
from fedtwin_connectors.file_samples import FileSample, first_header, samples_of
from fedtwin_connectors.measurement_units import is_unit
from fedtwin_connectors.source_settings import NEEDED_COLUMNS
from fedtwin_connectors.text_cells import Floats, Integers, distinct_texts, matches, normalise_keys
from fedtwin_twins.events import MINUTE_MS

_MAX_NAMES: Final = 60  # of the tags or the materials in a long table
_DEFAULT_DURATION_MIN: Final = 45  # the duration of a heat, where no column gives it
_LONGEST_SCAN_INTERVAL_MS: Final = 5 * MINUTE_MS  # Rows that come more often are taken for a historian's scans.
_CLASSES_OF_EAF: Final = ("scrap", "dri", "hot_metal")

Keys = dict[str, object]  # the keys of one event in plant.toml
TableRole = Literal["log", "heat list", "totals"]  # of a table


@dataclass
class PlantDraft:
    """What the files tell of the plant. It is filled as one source after the other is drafted."""

    process: str
    units: list[str] = field(default_factory=list)
    steel_mass_t: float | None = None
    materials: dict[str, str | None] = field(default_factory=dict)  # the class of each, if its name suggests one
    sources: list[str] = field(default_factory=list)  # the TOML text of each
    mapped: dict[tuple[str, ...], str] = field(default_factory=dict)  # the source and column that give each signal


def draft_plant(files: Mapping[str, Path], process: str | None) -> PlantDraft:
    """Return a draft with a source for each file or sheet.

    The keys of `files` are the paths as `plant.toml` will give them. Without a `process`, the headers suggest one.
    """
    samples = [sample for shown, path in files.items() for sample in samples_of(shown, path)]
    headers = [name for sample in samples for name in [Path(sample.path).stem, *sample.numbers, *_listed_names(sample)]]
    is_eaf = any(re.search(r"(?i)eaf|o2.?(lance|side)", name) for name in headers) or any(
        material_class(name) in _CLASSES_OF_EAF and not header_means(name, "coolant") for name in headers
    )
    plant = PlantDraft(process or ("eaf" if is_eaf else "lf"))
    # A table of amounts without times is paired with one that has only times, under the same headers.
    times_samples = {
        id(amounts): times
        for amounts in samples
        for times in samples
        if times.times and not amounts.times and not times.numbers and set(amounts.numbers) >= set(times.times)
    }
    logs = [sample for sample in samples if sample.times and not (sample.one_row_per_heat and len(sample.numbers) > 3)]
    roles: dict[int, TableRole] = dict.fromkeys([*map(id, logs), *times_samples], "log")
    others_give_times = bool(logs)
    logs_lack_heats = {bool(sample.heat) for sample in logs if not sample.one_row_per_heat} == {False}
    for sample in samples:
        headers = [*sample.texts, *sample.numbers]
        # A log that happens to have one arcing period for each heat is no heat list. But if the logs have no heat
        # numbers, it must serve as one, so that their rows can be assigned to heats.
        describes_heats = not sample.numbers or first_header("grade", headers) or first_header("steel_mass_t", headers)
        if (
            sample.one_row_per_heat
            and sample.period[1]
            and (logs_lack_heats or (id(sample) in roles and describes_heats))
        ):
            roles[id(sample)] = "heat list"
    # A signal that several files have is taken from a log rather than from totals, and from a narrow log first.
    samples.sort(key=lambda sample: (id(sample) not in roles, sample.one_row_per_heat, len(sample.numbers)))
    names: set[str] = set()
    for sample in samples:
        if any(sample is times for times in times_samples.values()):
            continue
        has_several_sheets = sum(other.path == sample.path for other in samples) > 1
        stem = sample.table.spelling.sheet if has_several_sheets else Path(sample.path).name.partition(".")[0]
        name = re.sub(r"\W+", "_", stem or "").strip("_") or "data"
        while name in names:
            name += "_"
        names.add(name)
        lines = list(
            _source_lines(
                name, sample, times_samples.get(id(sample)), roles.get(id(sample), "totals"), others_give_times, plant
            )
        )
        if not any(line.startswith(("    {", "native")) for line in lines):
            lines = ["# Nothing here is mapped yet.", *(f"# {line}" for line in lines)]
        else:
            others_give_times = True  # Further totals take their times from this source.
        plant.sources.append("\n".join(lines))
    plant.units = plant.units or [f"{plant.process.upper()}1"]
    return plant


def toml_value(value: object) -> str:
    """Return a text, number, list or dictionary as a TOML value on one line."""
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{toml_key(key)} = {toml_value(each)}' for key, each in value.items())} }}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def toml_key(name: str) -> str:
    """Return the name as a TOML key, in quotes if it needs them."""
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml_value(name)


def _source_lines(
    name: str,
    sample: FileSample,
    times_sample: FileSample | None,
    role: TableRole,
    others_give_times: bool,
    plant: PlantDraft,
) -> Iterator[str]:
    """Yield the TOML lines of one source, and note its units, materials and signals in `plant`.

    `times_sample` is a second table with the times of this one's amounts. `others_give_times` tells whether another
    source has times for the heats, which totals can then borrow.
    """
    table, totals, heat_list = sample.table, role == "totals", role == "heat list"
    yield f"[sources.{toml_key(name)}]"
    yield f"file = {toml_value(sample.path)}"
    if table.spelling.sheet:
        yield f"sheet = {toml_value(table.spelling.sheet)}"
    yield from sample.spelling.values()
    native = set(NEEDED_COLUMNS) - {"value"} <= set(table.columns)
    if (
        unit := "unit"
        if native
        else first_header("unit", (each for each in sample.texts if each != _unit_column(sample)))
    ):
        plant.units += [each for each in distinct_texts(table[unit])[1][1:20] if each not in plant.units]
    if native:
        yield "native = true"
        return
    if not unit and not plant.units:
        plant.units.append(f"{plant.process.upper()}1")
    yield f"unit = {toml_value({'column': unit} if unit else plant.units[0])}"
    if sample.heat:
        yield f"heat = {toml_value(sample.heat)}"
    elif re.fullmatch(r"\d+", stem := Path(sample.path).name.partition(".")[0]):
        yield f"heat = {toml_value({'constant': stem})}  # CONFIRM: from the file's name"
    else:
        yield '# heat = ""  # CONFIRM: no column looks like it. Without one, an event goes to the heat that is running.'
    if key := first_header("id", [*sample.numbers, *sample.texts]):
        yield f"# id = {toml_value(key)}  # if it is the key of a row, so that a corrected row replaces the old one"

    start, end = sample.period
    duration = first_header("duration", [name for name, each in sample.numbers.items() if 5 < _median_size(each) < 300])
    if times_sample:
        yield f"times = {toml_value({'file': times_sample.path} | _sheet_key(times_sample))}"
    elif not totals or (start and not others_give_times):
        yield f"time = {toml_value(start)}" + "  # CONFIRM" * (len(sample.times) > 1 + bool(end))
    if totals and end and not others_give_times:
        yield f"end = {toml_value(end)}  # CONFIRM"
    elif totals and not others_give_times:
        yield f"duration_min = {toml_value(duration or _DEFAULT_DURATION_MIN)}  # CONFIRM: how long a heat takes"

    yield "events = ["
    usable = bool(sample.heat) or not totals
    order = np.argsort(sample.times[start], kind="stable") if start else np.arange(len(table))
    steps_ms = np.diff(np.unique(sample.times[start])) if start else np.zeros(0)
    row_type: RowType = "heats"
    if not (totals or heat_list):
        row_type = "scans" if 0 < _median_size(steps_ms) <= _LONGEST_SCAN_INTERVAL_MS else "reports"
    has_arcing = False
    for keys, guessed, values in _guess_events(sample, order, row_type, plant, {duration, key}):
        keys |= {"kind": guessed.kind, "name": keys.pop("name", guessed.name)} | guessed.keys
        when = _when_in_heat(str(keys.get("value")), guessed)
        if totals:
            keys["when"] = when
        elif end and guessed.kind in ("input", "addition") and not (heat_list and when == "before"):
            keys["end"] = end
        elif heat_list and when == "after":
            keys["time"] = end
        if times_sample or (len(sample.numbers) > 1 and "only" not in keys and not isinstance(keys["name"], dict)):
            keys = {"columns": [keys.pop("value")]} | keys  # Under `columns`, an empty cell is no fault.
        doubt = guessed.doubt or ("" if usable else "needs `heat`") or _claim_signal(name, keys, guessed, plant)
        values = values[np.isfinite(values) & ~np.isin(values, np.array(keys.get("missing", ())))]
        yield _event_line(keys, doubt, guessed, values)
        if doubt:
            continue
        if guessed.kind == "addition" and guessed.name:
            plant.materials[guessed.name] = material_class(guessed.name)
        if guessed.name == "steel_mass_t" and len(values):
            plant.steel_mass_t = _median_size(values) * guessed.factor
        has_arcing |= (guessed.kind, guessed.name) == ("input", "electricity_kwh")
    end_marker = "tap" if plant.process == "eaf" else "end"
    if heat_list or (has_arcing and end and not totals):
        yield f"    {toml_value({'kind': 'marker', 'name': 'start' if heat_list else 'power_on'})},"
        yield f"    {toml_value({'kind': 'marker', 'name': end_marker if heat_list else 'power_off', 'time': end})},"
    elif totals and usable and not others_give_times and plant.process == "eaf":
        for when, marker in (("before", "start"), ("after", end_marker)):
            yield f"    {toml_value({'kind': 'marker', 'name': marker, 'when': when})},"
    yield "]"


def _sheet_key(sample: FileSample) -> dict[str, str]:
    """Return the `sheet` key for a sample from a workbook, and nothing for any other."""
    return {"sheet": sheet} if (sheet := sample.table.spelling.sheet) else {}


def _median_size(values: Floats) -> float:
    """Return the median size of the finite values, or 0 if there are none."""
    return float(np.median(np.abs(finite))) if len(finite := values[np.isfinite(values)]) else 0.0


def _event_line(keys: Keys, doubt: str, guessed: ColumnGuess, values: Floats) -> str:
    """Return the TOML line of one event, with the range of its values. With a `doubt`, it is commented out."""
    remarks = [doubt or guessed.confirm]
    if len(values):
        numbers = values.min(), values.max(), np.median(values)
        low, high, usual = (np.format_float_positional(each, 4, fractional=False, trim="-") for each in numbers)
        remarks.append(f"{low} to {high}, median {usual}")
    remark = "; ".join(filter(None, remarks))
    return f"    {'# ' * bool(doubt)}{toml_value(keys)},{remark and f'  # {remark}'}"


def _unit_column(sample: FileSample) -> str | None:
    """Return the column that holds units of measure, whatever it is called."""
    for name in sample.texts:
        texts = distinct_texts(sample.table[name])[1][1:]
        if (
            len(texts) < _MAX_NAMES
            and np.mean([is_unit(text) for text in texts]) > 0.5
            and not header_means(name, "tag")
        ):
            return name
    return None


def _materials_column(sample: FileSample) -> str | None:
    """Return the column that names materials. One with their names is preferred to one with their codes."""
    if not (code := first_header("material", sample.numbers)):
        return first_header("material", sorted(sample.texts, key=lambda name: header_means(name, "code")))
    return first_header("material", sample.texts) or first_header("description", sample.texts) or code


def _listed_names(sample: FileSample) -> list[str]:
    """Return the first materials or tags of a long table."""
    column = _materials_column(sample) or first_header("tag", sample.texts)
    return distinct_texts(sample.table[column])[1][1 : _MAX_NAMES + 1] if column else []


def _guess_events(
    sample: FileSample, order: Integers, row_type: RowType, plant: PlantDraft, used: set[str | None]
) -> Iterator[tuple[Keys, ColumnGuess, Floats]]:
    """Yield for each column, or each tag of a long table, the keys that locate its value, a guess and its numbers.

    `order` sorts the rows by time. The columns in `used` serve another purpose, and are skipped.
    """
    table, numbers = sample.table, {name: each[order] for name, each in sample.numbers.items() if name not in used}
    # A historian's `Quality` is that of the scan, and not of the steel.
    quality = next((name for name in sample.texts if matches(table[name], "(?i)^good$").mean() > 0.6), None)
    if grade := first_header("grade", [name for name in [*sample.texts, *numbers] if name != quality]):
        numbers.pop(grade, None)
        yield (
            {"value": grade},
            ColumnGuess("setting", "grade", {} if row_type == "heats" else {"held": True}),
            np.zeros(0),
        )
    material, amount, unit_column = _materials_column(sample), first_header("amount", numbers), _unit_column(sample)
    tag, value = first_header("tag", sample.texts), first_header("value", numbers) or amount
    if material and amount and material != amount and row_type != "heats":
        values = numbers.pop(amount)
        numbers.pop(first_header("material", numbers) or "", None)
        guessed = (
            ColumnGuess("addition", "", {"given_in": {"column": unit_column}})
            if unit_column
            else guess_addition(amount, _median_size(values))
        )
        plant.materials |= {name: material_class(name) for name in _listed_names(sample)}
        yield {"value": amount, "name": {"column": material}}, replace(guessed, name=""), values
    elif tag and value:
        codes, tags = distinct_texts(normalise_keys(table[tag]))
        values = numbers.pop(value)
        for code, text in list(enumerate(tags))[1 : _MAX_NAMES + 1]:
            tag_values = values[codes[order] == code]
            stated_unit = unit_column and table[unit_column][int((codes == code).argmax())].as_py()
            only = {tag: text} | ({quality: "Good"} if quality else {})
            yield (
                {"only": only, "value": value},
                guess_column(text, tag_values, row_type, plant.process, False, stated_unit or ""),
                tag_values,
            )
    # Carbon that never reaches 0.02 is given as a fraction, and so the other elements probably are.
    fractions = any(
        species_in_header(name) == "C" and _median_size(values) > 0 and np.nanmax(values) < 0.02
        for name, values in numbers.items()
    )
    if material and not sample.heat and sample.times:  # deliveries, with the assay of each
        for name, values in numbers.items():
            if element := species_in_header(name):
                keys: Keys = {"given_in": "fraction"} if np.nanmax(list(numbers.values())) <= 1 else {}
                guessed = ColumnGuess("setting", element, keys, confirm="CONFIRM" * bool(keys))
                yield {"value": name, "material": {"column": material}}, guessed, values
        return
    for name, values in numbers.items():
        guessed = guess_column(name, values, row_type, plant.process, fractions)
        for total_column in numbers:  # A column such as `Total scrap` may already include this one.
            same_class = {material_class(total_column), material_class(name)} in (
                {"scrap"},
                {"dri"},
                {"lime"},
                {"lime", "flux"},
            )
            is_total = header_means(total_column, "total") and not header_means(total_column, "derived")
            if same_class and is_total and total_column != name and np.mean(numbers[total_column] >= values) > 0.97:
                guessed = replace(guessed, doubt=guessed.doubt or f"may be a part of {total_column}")
        yield {"value": name}, guessed, values


def _when_in_heat(header: str, guessed: ColumnGuess) -> str:
    """Return whether a total belongs "before", "during" or "after" its heat."""
    if guessed.kind == "setting" or (guessed.kind == "addition" and material_class(header) in ("scrap", "hot_metal")):
        return "before"
    if guessed.kind != "measurement":
        return "during"
    return "before" if header_means(header, "before") or guessed.name == "steel_mass_t" else "after"


def _claim_signal(source: str, keys: Keys, guessed: ColumnGuess, plant: PlantDraft) -> str:
    """Return a warning if another column gives this signal already. Otherwise note the signal and return "".

    Inputs in numbered columns, such as those of three lances, add up and count as one column.
    """
    named = keys.get("only") or keys.get("columns") or [keys["value"]]
    assert isinstance(named, dict | list)
    column = next(iter(named.values() if isinstance(named, dict) else named))
    owner = f"{source}: {re.sub(r'[0-9]', '', column) if guessed.kind == 'input' else column}"
    when = str(keys.get("when") or keys.get("time") or "") if guessed.kind == "measurement" else ""
    name = f"assay {guessed.name}" if "material" in keys else re.sub(r"\D+(\d{4,})$", r"\1", guessed.name) or owner
    for signal in ((name, ""), (name, when)):
        if plant.mapped.get(signal, owner) != owner:
            return f"would count twice, or add to {plant.mapped[signal]}"
    plant.mapped[name, when] = owner
    return ""
