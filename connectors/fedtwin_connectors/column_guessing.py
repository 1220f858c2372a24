"""Guess what a column means from the words of its header and the size of its numbers, for a drafted mapping."""

import re
from dataclasses import dataclass, field, replace
from typing import Final, Literal

import numpy as np

from fedtwin_connectors.event_names import STANDARD_NAMES, comparable_name, tidy_name
from fedtwin_connectors.measurement_units import unit_conversion
from fedtwin_connectors.text_cells import Floats
from fedtwin_twins.plant_description import SPECIES

RowType = Literal["heats", "reports", "scans"]  # A row is a heat, one occurrence, or a historian's periodic record.

# For each meaning, a regular expression of the words that suggest it in a header. They are in
# English, German, Spanish, Italian, French, Turkish (a `.` for letters that code pages confuse), Russian and Chinese.
# A `~` stands for the edge of a word.
_HEADER_WORDS: Final = {
    "heat": "~heat[ -]?(no|nr|id|num|number|#)?\\.?$|^(key|batch|chargen?|melt|cast)([ -]?(no|nr|id|number)\\.?)?$"
    "|schmelz(e|en ?n)"
    "|colada|colata|coulée|^ncol$|^nplv$|плавк[аи]$|炉号|d[öo]k[üu]m( ?no\\.?)?$",
    "start": "start|begin|~on~|~from~|inici|inizio|début|начал|开始|anfang|^von$|~ba.lang",
    "end": "~end|ende~|^bis$|~biti.~|abstich|~stop|~off~|~to~|~tap(ping)?~|~fine?~|окончан|конец|结束",
    "duration": "duration|dauer|duraci|durata|durée|süre|treatment time|^t обработк|длительн",
    "grade": "grade|güte|sorte|stahlmarke|kalite|calidad|nuance|марка|钢号",
    "material": "material|alloy|stoff|malzeme|legierung|материал|物料",
    "description": "descri|name|text|bezeichnung|benennung|~ad.~|наимен|名称",
    "code": "~(code|no|nr|id|number|kodu?)~",
    "tag": "^(tag|signal|variable|parameter|name|item|element|type|event)( ?name)?$",
    "value": "value|^val$|wert|valor|valeur|~de.er~|значен",
    "amount": "mass|weight|~wt~|miktar|~a..rl.k|amount|qty|quantity|menge|gewicht|peso|poids|~kg~|вес|масса",
    "unit": "^(unit|station|furnace|aggregate?|ofen|horno|forno|anlage|ocak|агрегат)$",
    "id": "^((row|record|event) ?)?id$",
    "total": "~tot(al)?~|~sum~|^scrap|gesamt|итого",
    "derived": "~per (t|min|h~)|/ ?t~|mean|~p\\d\\d|~req|~aim|total charge|^tot.*dri"
    "|reactive|интенс|чист |количество|spout|~ceq",
    "aim": "~aim|soll|set ?point|hedef",
    "tons": "~(mt|tons?|tonnen)~",
    "share": r"(?<!\d)(?<!\d )%|~ppm~",
    "coolant": "cool|kühl",
    "before": "first|~init|start|~open|arriv|entry|перв|转炉终点",
    "after": "last|final|~tap|~end|target|exit|послед|连铸",
    "temperature_c": "temp|^t$|s.cakl|темпер|温度",
    "oxygen_ppm": "(o2?|oxygen).*ppm|ppm.*(o2?|oxygen)|celox|~a ?o~",
    "steel_mass_t": "steel.*(mass|weight)|(tap|heat) (weight|wt)|(stahl|abstich)(gewicht|masse)|[çc]elik a..rl"
    "|liquid steel|production \\(|acero|жидкая сталь|钢水.*重",
    "electricity_kwh": "[km]wh?~|ener[gj]|power|electri|strom|энерги|电耗|电量",
    "nitrogen_nm3": "~n2~|nitrogen",
    "argon_nm3": "argon|~ar~|stir|аргон|氩",
    "oxygen_nm3": "~o2|oxygen|sauerstoff|ox[ií]geno|ossigeno|oksijen|кислород|氧气",
    "gas_nm3": "~gas|~ng~|~ch4|gaz~|erdgas|газ",
    "carbon_kg": "inj.*(carbon|coke)|(carbon|coke).*inj|total carbon",
    "per_hour": "flow|rate|caudal|portata|débit|/ ?(h|min)~|~[km]w~|scf[hm]",
    # The classes of materials, the more particular first.
    "wire": "wire|draht|hilo|~пров|丝",
    "hot_metal": "hot ?metal|铁水",
    "dri": "~dri|~hbi",
    "scrap": "scrap|schrott|chatarra|rottame|hurda|pig ?iron|skull|shred|~лом|废钢",
    "lime": "lime|kalk|~cal~|calce|kire[cç]|chaux|извест|石灰",
    "flux": "dolo|spar|flux|bauxit|cac2|шпат|кварц|萤石",
    "carbon": "coke|carbon|coal|kohle|koks|karbon|graphit|anthra|кокс|增碳",
    "alloy": "~fe ?(si|mn|cr|mo|v|nb|ti|ni|b|al)|~si ?mn|ferro|alloy|ферспл|合金|[硅锰钒铬]",
    "aluminium": "alumin|алюмин",
    "anonymous": "~bulk|~mat~|addition|added|сыпуч",
}
_MATERIAL_CLASSES: Final = ("wire", "hot_metal", "dri", "scrap", "lime", "flux", "carbon", "alloy", "aluminium")
_PATTERNS: Final = {
    key: re.compile(words.replace("~", r"(?:(?<![^\W\d])|(?![^\W\d]))")) for key, words in _HEADER_WORDS.items()
}
# Words that may stand beside an element in a header, as in `final Mn pct`.
_AROUND_ELEMENT: Final = ("init", "target", "final", "first", "last", "tap", "open", "pct", "wt", "ppm", "slag", "")
_ENOUGH_ROWS: Final = 50  # Above this, a column has enough rows to tell a counter or a held value by its steps.
_SENTINELS: Final = (0, -1, 999, 9999, 32767, -999, -9999)  # what instruments write for no value
# Where a file gives fractions, a median under these values shows that this element is one too, and not in %.
_FRACTION_BELOW: Final = {"C": 0.01, "Mn": 0.03, "Si": 0.01, "Cr": 0.005, "S": 0.0008, "P": 0.0008}


@dataclass(frozen=True)
class ColumnGuess:
    """The event that a column probably gives."""

    kind: str
    name: str
    keys: dict[str, object] = field(default_factory=dict)  # further keys of its mapping
    doubt: str = ""  # if given, why the event is commented out in the draft
    confirm: str = ""  # what the engineer should check

    @property
    def factor(self) -> float:
        """Return the factor that converts the table's unit to the event's."""
        return (unit_conversion(str(self.keys.get("given_in")), self.kind, self.name) or (1, 0))[0]


def header_means(header: str, meaning: str) -> bool:
    """Return whether the header has a word for this meaning, which is a key of `_HEADER_WORDS`, in any language."""
    return _PATTERNS[meaning].search(comparable_name(header).replace("_", " ")) is not None


def material_class(name: str) -> str | None:
    """Return the class that a material's name suggests, such as "lime" or "scrap", or None."""
    return next((each for each in _MATERIAL_CLASSES if header_means(name, each)), None)


def species_in_header(header: str) -> str | None:
    """Return the element or oxide of a header such as `C`, `Mn %`, `val_si` or `first Cu 1`, or None."""
    words = [re.sub("^val|^\\d+$", "", word) for word in re.findall("[a-z0-9]+", comparable_name(header))]
    words = [word for word in words if word not in _AROUND_ELEMENT]
    return SPECIES.get(words[0]) if len(words) == 1 else None


def guess_column(
    header: str, values: Floats, row_type: RowType, process: str, fractions: bool, unit: str = ""
) -> ColumnGuess:
    """Return the event that a column probably gives.

    `values` are its numbers in the order of time. `fractions` tells that the file gives carbon as a fraction and not
    in %. `unit` is a unit of measure that the table states in another column.
    """
    values = values[np.isfinite(values)]
    measured_values = values[~np.isin(values, _SENTINELS)]
    median = float(np.median(np.abs(measured_values))) if len(measured_values) else 0.0
    label = f"{header} [{unit}]" if unit else header
    addition = replace(guess_addition(label, median), name=tidy_name(header))
    if not median:
        element = species_in_header(header)
        return ColumnGuess(
            "measurement" if element else "addition", element or tidy_name(header), doubt="no number but 0"
        )
    if header_means(header, "temperature_c") and header_means(header, "aim") and 1300 < median < 3200:
        return _with_unit(ColumnGuess("setting", "aim_temperature_c"), label, "F" if median > 2000 else None)
    if header_means(header, "derived") and header not in STANDARD_NAMES:
        return ColumnGuess("addition", tidy_name(header), doubt="looks derived or planned")

    def measured(name: str, by_size: str | None = None, sentinels: tuple[int, ...] = _SENTINELS) -> ColumnGuess:
        """Return a guess for a measurement, with the numbers that stand for no value and whether it is held."""
        keys: dict[str, object] = {}
        if missing := [each for each in sentinels if each in values and (each != 999 or name != "oxygen_ppm")]:
            keys["missing"] = missing
        if row_type == "scans" and len(values) > _ENOUGH_ROWS and np.mean(np.diff(values) == 0) > 0.8:
            keys["held"] = True
        return _with_unit(ColumnGuess("measurement", name, keys), label, by_size)

    if header_means(header, "temperature_c"):
        # Liquid steel is at about 1600 °C, which is 1870 K or 2900 °F.
        if 1300 < median < 2000 or 2600 < median < 3200:
            return measured("temperature_c", "F" if median > 2000 else "K" if median > 1800 else None)
        return ColumnGuess("measurement", "temperature_c", doubt="not the temperature of liquid steel")
    if header_means(label, "oxygen_ppm") and species_in_header(header) in (None, "O"):
        return measured("oxygen_ppm")
    if header_means(header, "steel_mass_t"):
        return measured("steel_mass_t", "kg" if median > 1000 else None)
    if header_means(header, "carbon_kg") or not header_means(label, "share"):
        for name in ("carbon_kg", "electricity_kwh", "nitrogen_nm3", "argon_nm3", "oxygen_nm3", "gas_nm3"):
            if header_means(label, name):
                return _guess_consumption(
                    label, "argon_nm3" if (name, process) == ("gas_nm3", "lf") else name, values, median, row_type
                )
        if material_class(header) or header_means(header, "anonymous"):
            return replace(addition, confirm=addition.confirm or "CONFIRM" * header_means(header, "anonymous"))
    # A formula of more than two letters, such as CaO, is an oxide of the slag.
    if (element := species_in_header(header)) and len(element) > 2 and median < 100:
        return ColumnGuess("measurement", element, {"where": "slag"})
    if element and (median < 30 or "ppm" in comparable_name(label)):
        fraction_below = _FRACTION_BELOW.get(element, 0)
        return measured(element, "fraction" if fractions and median < fraction_below else None, _SENTINELS[1:])
    return replace(addition, doubt="say which material" if header_means(header, "amount") else "not recognised")


def guess_addition(header: str, median: float) -> ColumnGuess:
    """Return a guess for an addition. Without a unit in the header, a small typical amount is taken for tonnes."""
    bulky = material_class(header) in ("scrap", "dri", "hot_metal")
    return _with_unit(
        ColumnGuess("addition", tidy_name(header)), header, "t" if median < (300 if bulky else 4) else None
    )


def _with_unit(guessed: ColumnGuess, header: str, by_size: str | None) -> ColumnGuess:
    """Return the guess with the unit that the header states, or else with `by_size`, which the numbers suggest."""
    # Find the words that could be units. A capital on its own, as in `Bin G`, is a name unless it is in brackets.
    tokens = re.findall(r"(?i:short tons?)|(?<=[(\[°])[A-Z](?=[)\]]|$)|[^\W_]+/[^\W_]+|[^\W_]{2,}|[a-zт%]", header)
    stated = [each for each in tokens if unit_conversion(each, guessed.kind, guessed.name)]
    given_in, confirm = (stated[-1], "") if stated else (by_size, "CONFIRM the unit" * bool(by_size))
    if not stated and header_means(header, "tons") and unit_conversion("t", guessed.kind, guessed.name):
        given_in, confirm = "t", 'CONFIRM "t" or "short ton"'
    elif given_in and unit_conversion(given_in, guessed.kind, guessed.name) == (1, 0) and by_size == "fraction":
        given_in, confirm = by_size, "CONFIRM the unit"  # A cell that shows 0.7 % holds 0.007.
    if not given_in or unit_conversion(given_in, guessed.kind, guessed.name) == (1, 0):
        return replace(guessed, confirm=confirm)
    return replace(guessed, keys={"given_in": given_in} | guessed.keys, confirm=confirm)


def _guess_consumption(header: str, name: str, values: Floats, median: float, row_type: RowType) -> ColumnGuess:
    """Return a guess for energy, a gas or injected carbon: a counter if it keeps rising, a rate, or an amount."""
    steps, enough_rows = np.diff(values), row_type != "heats" and len(values) > _ENOUGH_ROWS
    if enough_rows and 0 < (steps > 0).sum() > 10 * (steps < 0).sum():
        kind = "counter"
    elif header_means(header, "per_hour"):
        kind = "rate"
    else:
        kind = "input"
    unit = None
    if (
        name == "electricity_kwh"
        and "kw" not in comparable_name(header)
        and ("mw" in comparable_name(header) or median < 150)
    ):
        unit = "MW" if kind == "rate" else "MWh"
    elif name == "carbon_kg" and kind != "rate" and median < 4:
        unit = "t"
    elif name.endswith("nm3") and kind == "rate":
        unit = (
            "l/min" if name == "argon_nm3" and median > 100 else "Nm3/min" if "min" in comparable_name(header) else None
        )
    guessed = _with_unit(ColumnGuess(kind, name), header, unit)
    if kind == "input" and enough_rows and np.mean(steps == 0) > 0.5:
        return replace(guessed, doubt='repeated from row to row: a "rate", a "counter" or a total?')
    if kind != "counter" and name != "electricity_kwh" and median * guessed.factor > 30_000:
        return replace(guessed, doubt="too large for a heat")
    return guessed
