"""Judge the additions of a furnace's table together: sums beside their parts, copies, and unknown columns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Final

import numpy as np

from fedtwin_connectors.drafting import column_statistics as statistics
from fedtwin_connectors.drafting.column_guessing import KG_OR_TONNES, TableFacts, guess_addition, stated_unit
from fedtwin_connectors.drafting.source_draft import NOT_RECOGNISED, ColumnGuess, Keys
from fedtwin_connectors.drafting.steel_readings import OF_A_MATERIAL
from fedtwin_connectors.header_words import header_means, material_class
from fedtwin_connectors.text_cells import Floats

_ALLOYING_CLASSES: Final = ("alloy", "aluminium", "wire")
_LEAST_CORRELATION: Final = 0.5  # between a dose and the rise of an element
_ALLOYED_ELEMENTS: Final = ("C", "Mn", "Si", "Cr", "Al", "V", "Mo", "Ni", "Ti", "Nb")


def with_additions_judged(
    guesses: dict[str, ColumnGuess],
    columns: Mapping[str, Floats],
    facts: TableFacts,
    known_classes: Mapping[str, str | None],
) -> dict[str, ColumnGuess]:
    """Return the guesses with no amount counted twice, and with the alloys that only their effect reveals.

    `known_classes` are the classes of the materials that the plant's lists name.
    """
    guesses = _with_units_of_neighbours(guesses | _alloys_by_effect(guesses, columns, facts))
    if sum(guess.doubt == OF_A_MATERIAL for guess in guesses.values()) > len(guesses) / 3:
        return {header: guess.doubted(OF_A_MATERIAL) for header, guess in guesses.items()}

    def class_of(header: str) -> str | None:
        return known_classes.get(guesses[header].name) or material_class(header)

    amounts = {header: columns[header] for header, guess in guesses.items() if guess.kind in ("addition", "input")}
    for copy, original in statistics.copies({it: amounts[it] for it in amounts if not guesses[it].doubt}).items():
        guesses[copy] = guesses[copy].doubted(f"repeats {original}")
    for total, parts in statistics.sums(amounts).items():
        has_unknown_part = any(guesses[part].doubt for part in parts)
        if has_unknown_part and not guesses[total].doubt and (class_of(total) or guesses[total].kind == "input"):
            guesses |= {part: replace(guesses[part], doubt=f"a part of {total}") for part in parts}
        else:
            guesses[total] = replace(guesses[total], doubt=f"the sum of {len(parts)} columns beside it")
    additions = [header for header, guess in guesses.items() if guess.kind == "addition" and not guess.doubt]
    for total in (header for header in additions if header_means(header, "total")):
        for header in additions:  # A column such as `Total lime` may include this one, without being an exact sum.
            same_class = class_of(total) == class_of(header) or (class_of(total), class_of(header)) == ("lime", "flux")
            is_part = header != total and not guesses[total].doubt and np.mean(columns[total] >= columns[header]) > 0.97
            if same_class and is_part:
                guesses[header] = guesses[header].doubted(f"may be a part of {total}")
    for header in additions:
        guess, kind_of_material = guesses[header], class_of(header)
        is_unitless = "given_in" not in guess.keys and not guess.confirm
        if not facts.typical.melts_charge:
            guesses[header] = replace(
                guess, confirm="CONFIRM" if is_unitless and not kind_of_material else guess.confirm
            )
        elif kind_of_material in _ALLOYING_CLASSES:  # They would burn in an oxidised bath.
            confirm = guess.confirm or "CONFIRM that it goes into the ladle at the tap"
            guesses[header] = replace(guess, keys=guess.keys | {"where": "ladle"}, confirm=confirm)
        elif not material_class(header):
            guesses[header] = guess.doubted('list its class, and add where = "ladle" if it goes in at the tap')
    return guesses


def _with_units_of_neighbours(guesses: dict[str, ColumnGuess]) -> dict[str, ColumnGuess]:
    """Give an amount that could be in kg or tonnes the unit in which all other additions of its table are."""
    others = [guess for guess in guesses.values() if guess.kind == "addition" and not guess.doubt]
    if len(others) < 2 or len({guess.factor for guess in others}) > 1 or others[0].factor not in (1, 1000):
        return guesses
    keys: Keys = {"given_in": "t"} if others[0].factor == 1000 else {}
    return {
        header: replace(guess, keys=keys, doubt="", confirm="CONFIRM the unit")
        if guess.doubt == KG_OR_TONNES
        else guess
        for header, guess in guesses.items()
    }


def _alloys_by_effect(
    guesses: Mapping[str, ColumnGuess], columns: Mapping[str, Floats], facts: TableFacts
) -> dict[str, ColumnGuess]:
    """Return a guess for each unknown column with which an element rises from the first sample to the last."""
    readings = {(it.name, it.stage): columns[header] * it.factor for header, it in guesses.items() if not it.doubt}
    rises = {
        element: readings[element, "after"] - readings[element, "before"]
        for element in _ALLOYED_ELEMENTS
        if (element, "before") in readings and (element, "after") in readings
    }
    found = {}
    for header, guess in guesses.items():
        if guess.kind == "addition" and guess.doubt in (NOT_RECOGNISED, "say which material"):
            doses = np.nan_to_num(columns[header])
            raised = [name for name, rise in rises.items() if statistics.correlation(doses, rise) > _LEAST_CORRELATION]
            is_a_mass = stated_unit(header, "addition", "") or "given_in" not in guess.keys
            if raised and is_a_mass and doses.min() >= 0 and not header_means(header, "share"):
                addition = guess_addition(header, columns[header], facts, guess.name)
                found[header] = replace(
                    addition, confirm=f"CONFIRM: taken for an alloy, since {raised[0]} rises with it"
                )
    return found
