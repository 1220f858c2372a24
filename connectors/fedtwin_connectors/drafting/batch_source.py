"""Draft the source of a table that has one heat-treatment batch or trial in each row.

Each process lists the columns that it knows. A header must have the words of one of them, and the median of its values
must lie in that column's range.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Final

import numpy as np

from fedtwin_connectors.drafting import column_statistics as statistics
from fedtwin_connectors.drafting.file_samples import FileSample, first_header
from fedtwin_connectors.drafting.source_draft import NOT_RECOGNISED, ColumnGuess, DraftedColumn, SourceDraft, toml_value
from fedtwin_connectors.event_names import tidy_name
from fedtwin_connectors.header_words import has_words, header_means, species_in_header
from fedtwin_connectors.measurement_units import unit_conversion
from fedtwin_connectors.text_cells import Floats
from fedtwin_twins.typical_data import BatchColumn, TypicalBatches

_TIME_UNITS: Final = {"s": "~(s|secs?|seconds)~", "min": "~(mins?|minutes|мин|dk)~", "h": "~(h|hrs?|hours?|std|ч)~"}
_MPA_PER_KSI: Final = 6.894757
_HIGHEST_CONTENT_PCT: Final = 35


def fits_batches(sample: FileSample, typical: TypicalBatches) -> bool:
    """Return whether the table names this process, and has one of its results and something that it depends on."""
    guesses = _guess_columns(sample, typical).values()
    stages = {guess.stage for guess in guesses if not guess.doubt}
    is_named = any(has_words(text, typical.header_words) for text in [sample.title, *sample.numbers])
    has_steel = any(guess.name in ("C", "grade") and not guess.doubt for guess in guesses)
    return is_named and stages >= {"before", "after"} and (has_steel or not typical.needs_steel)


def draft_batch_source(
    name: str, sample: FileSample, unit: str, typical: TypicalBatches, answers: Mapping[str, ColumnGuess]
) -> SourceDraft:
    """Return the draft of a table of batches. `answers` replace the guesses, by header."""
    source = SourceDraft(name, [*sample.location_lines(), f"unit = {toml_value(unit)}"])
    if sample.heat and sample.one_row_per_heat:
        source.lines.append(f"heat = {toml_value(sample.heat)}")
    if start := sample.period[0] or sample.day:
        source.lines.append(f"time = {toml_value(start)}")
    elif sample.is_newest_first:
        source.lines.append("newest_first = true  # CONFIRM: the numbers fall from row to row")
    source.lines.append("duration_min = 60  # This only puts the results after the settings.")
    guesses = {
        header: guess.corrected(answers.get(header)) for header, guess in _guess_columns(sample, typical).items()
    }
    for header, guess in guesses.items():
        when = guess.stage or ("before" if guess.kind == "setting" else "after")
        keys = {"columns": [header], "kind": guess.kind, "name": guess.name} | guess.keys | {"when": when}
        source.columns.append(DraftedColumn(header, guess, keys, sample.numbers.get(header, np.zeros(0))))
    found = {guess.name for guess in guesses.values()}
    for column in typical.columns:
        if column.required and column.name not in found:
            constant = {"value": {"constant": 0}, "kind": "setting", "name": column.name, "when": "before"}
            guess = ColumnGuess(
                "setting", column.name, doubt="no column has it: if all batches share one value, give it"
            )
            source.columns.append(DraftedColumn(column.name, guess, dict(constant), np.zeros(0)))
    return source


def _guess_columns(sample: FileSample, typical: TypicalBatches) -> dict[str, ColumnGuess]:
    """Return a guess for each column of numbers, and for the grade, in the order of the table."""
    guesses: dict[str, ColumnGuess] = {}
    for header, values in sample.numbers.items():
        found = species_in_header(header)
        is_content = found and not found.qualifier and statistics.typical_size(values) < _HIGHEST_CONTENT_PCT
        if found and is_content and (typical.needs_steel or typical.takes_any_column):
            where = {"where": "part"} if typical.takes_any_column else {}
            guesses[header] = ColumnGuess("setting", found.species, dict(where), stage="before")
    has_carbon = any(guess.name == "C" for guess in guesses.values())
    if typical.needs_steel and not has_carbon and (grade := first_header("grade", [*sample.texts, *sample.numbers])):
        guesses[grade] = ColumnGuess("setting", "grade", stage="before")
    for column in typical.columns:
        candidates = dict(
            _candidates(column, {it: sample.numbers[it] for it in sample.numbers if it not in guesses}, sample)
        )
        # Of several that fit, the one that also names the process is the likeliest.
        named = [header for header in candidates if has_words(header, typical.header_words)]
        if len(candidates) > 1 and len(named) != 1:
            guesses |= {
                it: guess.doubted(f"one of several that could be {column.name}") for it, guess in candidates.items()
            }
        elif candidates:
            header = named[0] if named else next(iter(candidates))
            guesses[header] = candidates[header]
    for header, values in sample.numbers.items():
        setting = ColumnGuess("setting", re.sub(r"[\W_]+", "_", tidy_name(header)).strip("_") or header, stage="before")
        if header not in guesses:
            guesses[header] = setting.doubted(_why_no_setting(header, values, typical))
    return {header: guesses[header] for header in [*sample.texts, *sample.numbers] if header in guesses}


def _why_no_setting(header: str, values: Floats, typical: TypicalBatches) -> str:
    if not typical.takes_any_column or header_means(header, "bookkeeping", "code", "price"):
        return NOT_RECOGNISED
    if len(np.unique(values[np.isfinite(values)])) < 2:
        return "the same in every trial"
    # Trials repeat their settings. A column with a new value in nearly every row is more likely to have been measured.
    is_all_different = len(values) >= statistics.FEWEST_ROWS and len(np.unique(values)) > 0.9 * len(values)
    is_named_setting = header_means(header, "temperature_c", "duration")
    return 'a setting? A result has kind = "measurement" and when = "after"' * (
        is_all_different and not is_named_setting
    )


def _candidates(
    column: BatchColumn, numbers: Mapping[str, Floats], sample: FileSample
) -> Iterator[tuple[str, ColumnGuess]]:
    """Yield a guess for each header that has this column's words, and whose values are in its range."""
    for header, values in numbers.items():
        label = f"{header} {sample.captions.get(header, '')}".strip()
        if has_words(label, column.header_words) and not header_means(header, "aim", "bookkeeping"):
            is_setting = column.role == "setting"
            unconverted = ColumnGuess(
                "setting" if is_setting else "measurement", column.name, stage="before" if is_setting else "after"
            )
            if (guess := _with_unit(unconverted, label, values)) is None:
                continue
            factor, offset = unit_conversion(str(guess.keys.get("given_in")), guess.kind, guess.name) or (1, 0)
            if column.low <= statistics.typical_size(values) * factor * _scale(guess) + offset <= column.high:
                yield header, guess


def _scale(guess: ColumnGuess) -> float:
    scale = guess.keys.get("scale", 1)
    return scale if isinstance(scale, int | float) else 1


def _with_unit(guess: ColumnGuess, label: str, values: Floats) -> ColumnGuess | None:
    """Return the guess with the unit that the header or the numbers give, or None for another quantity."""
    stored_unit = guess.name.rpartition("_")[2]
    is_temperature = header_means(label, "temperature_c") and not header_means(label, "duration")
    time_unit = next((unit for unit, words in _TIME_UNITS.items() if has_words(label, words)), None)
    if stored_unit in _TIME_UNITS and not guess.name.endswith("per_s"):
        if is_temperature or (has_words(label, "~c~") and not time_unit):
            return None
        if not time_unit:
            return guess.doubted('give its unit as given_in = "s", "min" or "h"')
        return guess if time_unit == stored_unit else replace(guess, keys={"given_in": time_unit})
    if stored_unit == "c":
        unit = next((unit for unit in "FK" if has_words(label, f"(°|deg ?|[(\\[ ]){unit.lower()}~")), None)
        return (
            None
            if time_unit or header_means(label, "duration")
            else replace(guess, keys={"given_in": unit} if unit else {})
        )
    if stored_unit == "mpa" and has_words(label, "~ksi~"):
        return replace(guess, keys={"scale": _MPA_PER_KSI})
    if stored_unit == "mm" and has_words(label, "~(in|inch(es)?)~"):
        return replace(guess, keys={"scale": 25.4})
    highest = statistics.measured(values).max(initial=0)
    if stored_unit == "fraction" and highest > 1.05:
        return replace(guess, keys={"given_in": "%"})
    if guess.name == "recrystallised_pct" and highest <= 1.05:
        return replace(guess, keys={"given_in": "fraction"})
    return guess
