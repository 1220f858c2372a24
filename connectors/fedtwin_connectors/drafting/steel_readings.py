"""Find the analyses in a furnace's table, and decide which readings were taken before and after the treatment.

The columns whose headers differ only in their element, such as `F-C%` and `F-Mn%`, are one *sample*. It is judged
whole: whether it is of the steel or the slag, whether it is in % or in fractions, and when it was taken.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Final

import numpy as np

from fedtwin_connectors.drafting import column_statistics as statistics
from fedtwin_connectors.drafting.column_guessing import TableFacts, as_measurement
from fedtwin_connectors.drafting.source_draft import NOT_RECOGNISED, ColumnGuess, Stage
from fedtwin_connectors.header_words import has_words, header_means, named_material_class, species_in_header
from fedtwin_connectors.text_cells import Floats

Guesses = dict[str, ColumnGuess]  # by header
Sample = dict[str, str]  # the header of each element or oxide

# The highest median that a plant's steels have, in mass %. Other elements stay under `_TRACE_PCT`.
_HIGHEST_PCT: Final = {
    "C": 2.2, "Si": 4, "Mn": 20, "Cr": 30, "Ni": 36, "Mo": 7, "Cu": 3, "Al": 2, "V": 2, "Ti": 1, "Nb": 1, "W": 10,
    "Co": 10, "S": 0.4, "N": 0.5, "Pb": 0.4, "B": 0.01, "Ca": 0.02, "H": 0.002,
}  # fmt: skip
_TRACE_PCT: Final = 0.2
_USUALLY_PPM: Final = ("N", "H", "B", "Ca")
# Every steel has more than this in %, so a lower median is a fraction. Only ultra-low-carbon steel has less carbon.
_FRACTION_BELOW: Final = {"C": 0.012, "Mn": 0.025, "P": 0.001, "S": 0.0008}
_LEAST_SLAG_CAO_PCT: Final = 15
_MOST_SI_IN_OXIDISED_BATH_PCT: Final = 0.1
_RISING_IN_A_LADLE: Final = {"Mn": 1, "Si": 1, "C": 1, "Cr": 1, "V": 1, "S": -1}  # Alloys go in, and sulphur comes out.
OF_A_MATERIAL: Final = "looks like the analysis of a material, and not of the steel or the slag"
_LEAST_SUPERHEAT_K: Final = 25


def with_analyses(
    guesses: Guesses, columns: Mapping[str, Floats], captions: Mapping[str, str], facts: TableFacts
) -> Guesses:
    """Return the guesses with the analyses among the columns that are not recognised yet, each with its stage."""
    samples: dict[str, Sample] = {}
    for header, guess in guesses.items():
        if guess.doubt == NOT_RECOGNISED and (found := species_in_header(re.sub(r"#\d+$", "", header))):
            repeat = re.search(r"#(\d+)$", header)  # The reader numbers equal headers.
            qualifier = " ".join(filter(None, [captions.get(header), found.qualifier, repeat and repeat[1]]))
            samples.setdefault(qualifier, {}).setdefault(found.species, header)
    sizes = {header: statistics.typical_size(columns[header]) for each in samples.values() for header in each.values()}
    any_fractions = any(_is_in_fractions(sample, sizes) for sample in samples.values())
    guesses = dict(guesses)
    steel: dict[str, Sample] = {}
    slag: dict[str, Sample] = {}
    for qualifier, sample in samples.items():
        oxides = {name: header for name, header in sample.items() if len(name) > 2}
        elements = {name: header for name, header in sample.items() if len(name) <= 2}
        is_slag = sizes.get(oxides.get("CaO", ""), 0) >= _LEAST_SLAG_CAO_PCT or header_means(qualifier, "slag")
        if doubt := _why_no_sample(qualifier, elements, sizes, facts, is_slag, bool(oxides)):
            guesses |= {header: ColumnGuess("measurement", name, doubt=doubt) for name, header in sample.items()}
            continue
        for name, header in (sample if header_means(qualifier, "slag") else oxides).items():
            slag.setdefault(qualifier, {})[name] = header
            guesses[header] = ColumnGuess(
                "measurement", name, {"where": "slag"} | ({"missing": [0]} if 0 in columns[header] else {})
            )
        if elements and not header_means(qualifier, "slag"):
            steel[qualifier] = elements
            for name, header in elements.items():
                reading = as_measurement(name, columns[header], facts, may_be_zero=True)
                label = f"{header} {captions.get(header, '')}"
                guesses[header] = _with_content_unit(reading, label, header, elements, sizes, any_fractions)
    for same_place in (steel, slag):
        stages = _stages(list(same_place), facts, _order_by_alloying(same_place, columns, guesses))
        for qualifier, sample in same_place.items():
            guesses |= {header: _with_stage(guesses[header], *stages[qualifier]) for header in sample.values()}
    return guesses


def with_dips_in_order(
    guesses: Guesses, columns: Mapping[str, Floats], captions: Mapping[str, str], facts: TableFacts
) -> Guesses:
    """Return the guesses with a stage for each temperature and oxygen reading, and without a calculated liquidus."""
    guesses = dict(guesses)
    for name in ("temperature_c", "oxygen_ppm"):
        headers = [header for header, guess in guesses.items() if guess.name == name and not guess.doubt]
        if name == "temperature_c" and (liquidus := _unnamed_liquidus(headers, columns)):
            guesses[liquidus] = guesses[liquidus].doubted("so low and steady that it may be the liquidus")
            headers.remove(liquidus)
        # A unit's letter, as in `Temp F`, is not the F of "final".
        labels = {re.sub(r"(?i)°?\b[fi]\b(?=\W*$)", "", f"{captions.get(it, '')} {it}"): it for it in headers}
        energy = next((columns[it] for it, guess in guesses.items() if guess.name == "electricity_kwh"), None)
        order = 0.0
        if name == "temperature_c" and len(headers) == 2 and energy is not None:
            order = statistics.correlation(columns[headers[1]] - columns[headers[0]], energy)  # Arcing heats the bath.
        stages = _stages(list(labels), facts, order)
        guesses |= {header: _with_stage(guesses[header], *stages[label]) for label, header in labels.items()}
    return guesses


def _with_stage(guess: ColumnGuess, stage: Stage, doubt: str) -> ColumnGuess:
    return replace(guess, stage=stage).doubted(doubt)


def _why_no_sample(
    qualifier: str, elements: Sample, sizes: Mapping[str, float], facts: TableFacts, is_slag: bool, has_oxides: bool
) -> str:
    """Return why these columns are no sample of this furnace's steel or slag, or "" if they are one."""
    says_when = header_means(qualifier, "before", "after", "tap", "analysis") or has_words(qualifier, r"^(f|\d*)$")
    if has_oxides and not is_slag:
        return OF_A_MATERIAL
    if not says_when and len(elements) < 2 and not has_oxides:
        return NOT_RECOGNISED
    is_of_charge = facts.typical.melts_charge and has_words(qualifier, "~hm~")
    if named_material_class(qualifier) or is_of_charge or (sizes.get(elements.get("Fe", ""), 0) > 0 and has_oxides):
        return "" if header_means(qualifier, "slag") else OF_A_MATERIAL
    if facts.typical.melts_charge and sizes.get(elements.get("Si", ""), 0) > _MOST_SI_IN_OXIDISED_BATH_PCT:
        return "has more Si than an oxidised bath can hold, so it is a sample from the ladle"
    return ""


def _is_in_fractions(sample: Sample, sizes: Mapping[str, float]) -> bool:
    votes = [sizes[header] < _FRACTION_BELOW[name] for name, header in sample.items() if name in _FRACTION_BELOW]
    return bool(votes) and all(votes) and (len(votes) > 1 or "S" not in sample)


def _with_content_unit(
    reading: ColumnGuess, label: str, header: str, sample: Sample, sizes: Mapping[str, float], any_fractions: bool
) -> ColumnGuess:
    """Return an element's reading in %, ppm or fractions, whichever its size allows, or in doubt if that is open."""
    size, highest_pct = sizes[header], _HIGHEST_PCT.get(reading.name, _TRACE_PCT)

    def given_in(unit: str, confirm: str = "CONFIRM the unit") -> ColumnGuess:
        return replace(reading, keys={"given_in": unit} | reading.keys, confirm=confirm)

    if has_words(label, "~ppm~"):
        return given_in("ppm", "").doubted("too much for ppm" if size > 1e4 * highest_pct else "")
    if size > highest_pct:
        is_ppm = len(sample) > 1 and reading.name in _USUALLY_PPM and 1 <= size <= 1e4 * highest_pct
        return given_in("ppm") if is_ppm else reading.doubted("too much for % in steel: give its unit, or a `scale`")
    could_be_fraction = 100 * size <= highest_pct
    if any_fractions and could_be_fraction:
        if reading.name in _FRACTION_BELOW:
            if size < _FRACTION_BELOW[reading.name]:
                is_sure = len(sample) > 1 or reading.name != "C"
                return given_in("fraction").doubted("" if is_sure else "a fraction, or % of an ultra-low-carbon steel?")
            return reading
        return reading.doubted('other columns are fractions: if this is one too, add given_in = "fraction"')
    return reading


def _order_by_alloying(samples: Mapping[str, Sample], columns: Mapping[str, Floats], guesses: Guesses) -> float:
    """Return a positive number if the second of two samples is the later, a negative one for the first, or else 0."""
    if len(samples) != 2:
        return 0
    first, second = samples.values()
    votes = []
    for name in first.keys() & second.keys() & _RISING_IN_A_LADLE.keys():
        earlier, later = (columns[each[name]] * guesses[each[name]].factor for each in (first, second))
        rises = (later > earlier)[(earlier > 0) & (later > 0) & (later != earlier)]
        if len(rises) >= statistics.FEWEST_ROWS and not 0.2 < rises.mean() < 0.8:
            votes.append(_RISING_IN_A_LADLE[name] * np.sign(rises.mean() - 0.5))
    return float(np.sign(sum(votes))) if len(set(votes)) == 1 else 0


def _stage_by_words(qualifier: str, facts: TableFacts) -> Stage:
    is_before = header_means(qualifier, "before")
    is_after = header_means(qualifier, "after") or has_words(qualifier, "~f~")
    is_after |= facts.typical.melts_charge and header_means(qualifier, "tap")
    return "" if is_before == is_after else "before" if is_before else "after"


def _stages(qualifiers: list[str], facts: TableFacts, order: float) -> dict[str, tuple[Stage, str]]:
    """Return for each sample or dip of a row its stage, and a doubt if it cannot be placed.

    `order` is what the values say of two of them: positive if the second is the later, negative if the first is.
    """
    stages = {each: _stage_by_words(each, facts) for each in qualifiers}
    if facts.row_type != "heats" and len(qualifiers) == 1:
        return {each: (stage, "") for each, stage in stages.items()}
    # A ladle's table may have the tap of the furnace before, which is no reading of the ladle's.
    upstream = [
        it for it in qualifiers if not facts.typical.melts_charge and header_means(it, "tap") and not stages[it]
    ]
    unplaced = [each for each in qualifiers if not stages[each] and each not in upstream]
    numbered = sorted((int(found[-1]), each) for each in unplaced if (found := re.findall(r"\d+", each)))
    missing: list[Stage] = [stage for stage in ("before", "after") if stage not in stages.values()]
    if len(numbered) == len(unplaced) > 1 and len(missing) == 2:
        stages[numbered[0][1]], stages[numbered[-1][1]] = "before", "after"
    elif len(unplaced) == 2 and len(missing) == 2 and order and not facts.typical.melts_charge:
        stages[unplaced[0]], stages[unplaced[1]] = ("before", "after") if order > 0 else ("after", "before")
    elif len(unplaced) == 1 and missing:
        stages[unplaced[0]] = missing[-1]
    elif len(unplaced) == 1 and facts.typical.melts_charge:
        stages[unplaced[0]] = "after"

    def doubt(qualifier: str) -> str:
        if qualifier in upstream:
            return "is it of the tap of the furnace before? Otherwise give its `when`"
        if not stages[qualifier]:
            return "the table does not say when it was taken"
        if facts.typical.melts_charge:
            is_early = stages[qualifier] == "before" and facts.row_type == "heats"
            return "taken after the meltdown, at a time that the table does not give" if is_early else ""
        by_header = [stages[each] for each in qualifiers]
        if order and by_header == (["after", "before"] if order > 0 else ["before", "after"]):
            return "its header and its values disagree on whether it came first"
        return ""

    return {each: (stages[each], doubt(each)) for each in qualifiers}


def _unnamed_liquidus(headers: list[str], columns: Mapping[str, Floats]) -> str | None:
    """Return the temperature that lies well below all others and hardly varies, if there is one."""
    if len(headers) < 2:
        return None
    lowest, next_lowest, *_ = sorted(headers, key=lambda header: statistics.typical_size(columns[header]))
    size_c, next_size_c = (statistics.typical_size(columns[header]) for header in (lowest, next_lowest))
    is_steady = 3 * statistics.relative_spread(columns[lowest]) < statistics.relative_spread(columns[next_lowest])
    is_named = header_means(lowest, "before", "after")
    return (
        lowest if size_c < 1540 and next_size_c - size_c > _LEAST_SUPERHEAT_K and is_steady and not is_named else None
    )
