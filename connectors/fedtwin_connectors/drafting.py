"""A first mapping of a plant's files, as TOML for an engineer to confirm."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Final, Literal

import numpy as np

from fedtwin_connectors.cells import Floats, Integers, as_keys, distinct, matches
from fedtwin_connectors.guessing import Guess, Rows, guess, mass_unit, material_class, says, species
from fedtwin_connectors.sampling import Sample, first, samples_of
from fedtwin_connectors.sources import NEEDED
from fedtwin_connectors.units import is_unit
from fedtwin_twins.events import MINUTE_MS

_MOST_NAMES: Final = 60  # of the tags or the materials in a long table
_USUAL_MIN: Final = 45
_CLASSES_OF_EAF: Final = ("scrap", "dri", "hot_metal")

Keys = dict[str, object]
Role = Literal["log", "heat list", "totals"]  # of a table


@dataclass
class Draft:
    """What the files tell of the plant."""

    process: str
    units: list[str] = field(default_factory=list)
    steel_mass_t: float | None = None
    materials: dict[str, str | None] = field(default_factory=dict)  # their classes
    sources: list[str] = field(default_factory=list)  # TOML
    mapped: dict[tuple[str, ...], str] = field(default_factory=dict)  # the source that has each signal


def draft(files: Mapping[str, Path], process: str | None) -> Draft:
    """`files` has the path that plant.toml will give for each."""
    samples = [sample for shown, path in files.items() for sample in samples_of(shown, path)]
    headers = [name for sample in samples for name in [Path(sample.path).stem, *sample.numbers, *_listed(sample)]]
    melts = any(re.search(r"(?i)eaf|o2.?(lance|side)", name) for name in headers) or any(
        material_class(name) in _CLASSES_OF_EAF and not says(name, "coolant") for name in headers
    )
    found = Draft(process or ("eaf" if melts else "lf"))
    partners = {
        id(amounts): times
        for amounts in samples
        for times in samples
        if times.times and not amounts.times and not times.numbers and set(amounts.numbers) >= set(times.times)
    }
    logs = [sample for sample in samples if sample.times and not (sample.heat_a_row and len(sample.numbers) > 3)]
    roles: dict[int, Role] = dict.fromkeys([*map(id, logs), *partners], "log")
    timed, heatless = bool(logs), {bool(sample.heat) for sample in logs if not sample.heat_a_row} == {False}
    for sample in samples:
        headers = [*sample.texts, *sample.numbers]
        # One arc in each heat is no list of the heats. But scans without a number need the heats' own periods.
        of_heats = not sample.numbers or first("grade", headers) or first("steel_mass_t", headers)
        if sample.heat_a_row and sample.period[1] and (heatless or (id(sample) in roles and of_heats)):
            roles[id(sample)] = "heat list"
    # A signal that several files have is taken from a log rather than from totals, and from a narrow log first.
    samples.sort(key=lambda sample: (id(sample) not in roles, sample.heat_a_row, len(sample.numbers)))
    names: set[str] = set()
    for sample in samples:
        if any(sample is times for times in partners.values()):
            continue
        several = sum(other.path == sample.path for other in samples) > 1
        stem = sample.table.spelling.sheet if several else Path(sample.path).name.partition(".")[0]
        name = re.sub(r"\W+", "_", stem or "").strip("_") or "data"
        while name in names:
            name += "_"
        names.add(name)
        lines = list(_source(name, sample, partners.get(id(sample)), roles.get(id(sample), "totals"), timed, found))
        if not any(line.startswith(("    {", "native")) for line in lines):
            lines = ["# Nothing here is mapped yet.", *(f"# {line}" for line in lines)]
        else:
            timed = True  # Further totals take their times from this source.
        found.sources.append("\n".join(lines))
    found.units = found.units or [f"{found.process.upper()}1"]
    return found


def toml(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key_of(key)} = {toml(each)}' for key, each in value.items())} }}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def key_of(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml(name)


def _source(name: str, sample: Sample, partner: Sample | None, role: Role, timed: bool, found: Draft) -> Iterator[str]:
    table, totals, heat_list = sample.table, role == "totals", role == "heat list"
    yield f"[sources.{key_of(name)}]"
    yield f"file = {toml(sample.path)}"
    if table.spelling.sheet:
        yield f"sheet = {toml(table.spelling.sheet)}"
    yield from sample.spelling.values()
    native = set(NEEDED) - {"value"} <= set(table.columns)
    if unit := "unit" if native else first("unit", (each for each in sample.texts if each != _unit_column(sample))):
        found.units += [each for each in distinct(table[unit])[1][1:20] if each not in found.units]
    if native:
        yield "native = true"
        return
    if not unit and not found.units:
        found.units.append(f"{found.process.upper()}1")
    yield f"unit = {toml({'column': unit} if unit else found.units[0])}"
    if sample.heat:
        yield f"heat = {toml(sample.heat)}"
    elif re.fullmatch(r"\d+", stem := Path(sample.path).name.partition(".")[0]):
        yield f"heat = {toml({'constant': stem})}  # CONFIRM: from the file's name"
    else:
        yield '# heat = ""  # CONFIRM: no column looks like it. Without one, an event goes to the heat that is running.'
    if key := first("id", [*sample.numbers, *sample.texts]):
        yield f"# id = {toml(key)}  # if it is the key of a row, so that a corrected row replaces the old one"

    start, end = sample.period
    duration = first("duration", [name for name, each in sample.numbers.items() if 5 < _usual(each) < 300])
    if partner:
        yield f"times = {toml({'file': partner.path} | _sheet(partner))}"
    elif not totals or (start and not timed):
        yield f"time = {toml(start)}" + "  # CONFIRM" * (len(sample.times) > 1 + bool(end))
    if totals and end and not timed:
        yield f"end = {toml(end)}  # CONFIRM"
    elif totals and not timed:
        yield f"duration_min = {toml(duration or _USUAL_MIN)}  # CONFIRM: how long a heat takes"

    yield "events = ["
    usable = bool(sample.heat) or not totals
    order = np.argsort(sample.times[start], kind="stable") if start else np.arange(len(table))
    steps_ms = np.diff(np.unique(sample.times[start])) if start else np.zeros(0)
    rows: Rows = "heats" if totals or heat_list else "scans" if 0 < _usual(steps_ms) <= 5 * MINUTE_MS else "reports"
    arcs = False
    for keys, guessed, values in _events(sample, order, rows, found, {duration, key}):
        keys |= {"kind": guessed.kind, "name": keys.pop("name", guessed.name)} | guessed.keys
        when = _when(str(keys.get("value")), guessed)
        if totals:
            keys["when"] = when
        elif end and guessed.kind in ("input", "addition") and not (heat_list and when == "before"):
            keys["end"] = end
        elif heat_list and when == "after":
            keys["time"] = end
        if partner or (len(sample.numbers) > 1 and "only" not in keys and not isinstance(keys["name"], dict)):
            keys = {"columns": [keys.pop("value")]} | keys  # An empty cell is then no fault.
        doubt = guessed.doubt or ("" if usable else "needs `heat`") or _taken(name, keys, guessed, found)
        values = values[np.isfinite(values) & ~np.isin(values, np.array(keys.get("missing", ())))]
        yield _line(keys, doubt, guessed, values)
        if doubt:
            continue
        if guessed.kind == "addition" and guessed.name:
            found.materials[guessed.name] = material_class(guessed.name)
        if guessed.name == "steel_mass_t" and len(values):
            found.steel_mass_t = _usual(values) * guessed.factor
        arcs |= (guessed.kind, guessed.name) == ("input", "electricity_kwh")
    last = "tap" if found.process == "eaf" else "end"
    if heat_list or (arcs and end and not totals):
        yield f"    {toml({'kind': 'marker', 'name': 'start' if heat_list else 'power_on'})},"
        yield f"    {toml({'kind': 'marker', 'name': last if heat_list else 'power_off', 'time': end})},"
    elif totals and usable and not timed and found.process == "eaf":
        for when, marker in (("before", "start"), ("after", last)):
            yield f"    {toml({'kind': 'marker', 'name': marker, 'when': when})},"
    yield "]"


def _sheet(sample: Sample) -> dict[str, str]:
    return {"sheet": sheet} if (sheet := sample.table.spelling.sheet) else {}


def _usual(values: Floats) -> float:
    return float(np.median(np.abs(finite))) if len(finite := values[np.isfinite(values)]) else 0.0


def _line(keys: Keys, doubt: str, guessed: Guess, values: Floats) -> str:
    remarks = [doubt or guessed.confirm]
    if len(values):
        numbers = values.min(), values.max(), np.median(values)
        low, high, usual = (np.format_float_positional(each, 4, fractional=False, trim="-") for each in numbers)
        remarks.append(f"{low} to {high}, median {usual}")
    remark = "; ".join(filter(None, remarks))
    return f"    {'# ' * bool(doubt)}{toml(keys)},{remark and f'  # {remark}'}"


def _unit_column(sample: Sample) -> str | None:
    """The column with the units of measure, whatever it is called."""
    for name in sample.texts:
        texts = distinct(sample.table[name])[1][1:]
        if len(texts) < _MOST_NAMES and np.mean([is_unit(text) for text in texts]) > 0.5 and not says(name, "tag"):
            return name
    return None


def _materials_column(sample: Sample) -> str | None:
    """That of the names, rather than that of the codes."""
    if not (code := first("material", sample.numbers)):
        return first("material", sorted(sample.texts, key=lambda name: says(name, "code")))
    return first("material", sample.texts) or first("description", sample.texts) or code


def _listed(sample: Sample) -> list[str]:
    """The materials or the tags of a long table."""
    column = _materials_column(sample) or first("tag", sample.texts)
    return distinct(sample.table[column])[1][1 : _MOST_NAMES + 1] if column else []


def _events(
    sample: Sample, order: Integers, rows: Rows, found: Draft, used: set[str | None]
) -> Iterator[tuple[Keys, Guess, Floats]]:
    """For each column, or each tag of a long table: where its value is, what it may be, and its numbers."""
    table, numbers = sample.table, {name: each[order] for name, each in sample.numbers.items() if name not in used}
    # A historian's `Quality` is that of the scan, and not of the steel.
    quality = next((name for name in sample.texts if matches(table[name], "(?i)^good$").mean() > 0.6), None)
    if grade := first("grade", [name for name in [*sample.texts, *numbers] if name != quality]):
        numbers.pop(grade, None)
        yield {"value": grade}, Guess("setting", "grade", {} if rows == "heats" else {"held": True}), np.zeros(0)
    material, amount, measure = _materials_column(sample), first("amount", numbers), _unit_column(sample)
    tag, value = first("tag", sample.texts), first("value", numbers) or amount
    if material and amount and material != amount and rows != "heats":
        values = numbers.pop(amount)
        numbers.pop(first("material", numbers) or "", None)
        guessed = (
            Guess("addition", "", {"given_in": {"column": measure}}) if measure else mass_unit(amount, _usual(values))
        )
        found.materials |= {name: material_class(name) for name in _listed(sample)}
        yield {"value": amount, "name": {"column": material}}, replace(guessed, name=""), values
    elif tag and value:
        codes, tags = distinct(as_keys(table[tag]))
        values = numbers.pop(value)
        for code, text in list(enumerate(tags))[1 : _MOST_NAMES + 1]:
            own, stated = (
                values[codes[order] == code],
                measure and table[measure][int((codes == code).argmax())].as_py(),
            )
            only = {tag: text} | ({quality: "Good"} if quality else {})
            yield {"only": only, "value": value}, guess(text, own, rows, found.process, False, stated or ""), own
    fractions = any(
        species(name) == "C" and _usual(values) > 0 and np.nanmax(values) < 0.02 for name, values in numbers.items()
    )
    if material and not sample.heat and sample.times:
        for name, values in numbers.items():
            if element := species(name):
                keys: Keys = {"given_in": "fraction"} if np.nanmax(list(numbers.values())) <= 1 else {}
                guessed = Guess("setting", element, keys, confirm="CONFIRM" * bool(keys))
                yield {"value": name, "material": {"column": material}}, guessed, values
        return
    for name, values in numbers.items():
        guessed = guess(name, values, rows, found.process, fractions)
        for whole in numbers:
            alike = {material_class(whole), material_class(name)} in ({"scrap"}, {"dri"}, {"lime"}, {"lime", "flux"})
            counted = says(whole, "total") and not says(whole, "derived")
            if alike and counted and whole != name and np.mean(numbers[whole] >= values) > 0.97:
                guessed = replace(guessed, doubt=guessed.doubt or f"may be a part of {whole}")
        yield {"value": name}, guessed, values


def _when(header: str, guessed: Guess) -> str:
    if guessed.kind == "setting" or (guessed.kind == "addition" and material_class(header) in ("scrap", "hot_metal")):
        return "before"
    if guessed.kind != "measurement":
        return "during"
    return "before" if says(header, "before") or guessed.name == "steel_mass_t" else "after"


def _taken(source: str, keys: Keys, guessed: Guess, found: Draft) -> str:
    """Whether another column gives this signal already. Numbered columns, such as those of three lances, add up."""
    named = keys.get("only") or keys.get("columns") or [keys["value"]]
    assert isinstance(named, dict | list)
    column = next(iter(named.values() if isinstance(named, dict) else named))
    owner = f"{source}: {re.sub(r'[0-9]', '', column) if guessed.kind == 'input' else column}"
    when = str(keys.get("when") or keys.get("time") or "") if guessed.kind == "measurement" else ""
    name = f"assay {guessed.name}" if "material" in keys else re.sub(r"\D+(\d{4,})$", r"\1", guessed.name) or owner
    for signal in ((name, ""), (name, when)):
        if found.mapped.get(signal, owner) != owner:
            return f"would count twice, or add to {found.mapped[signal]}"
    found.mapped[name, when] = owner
    return ""
