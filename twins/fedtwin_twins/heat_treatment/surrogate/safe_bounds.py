"""How far `recipe` may search: within the trials, and short of the hottest that the material has been through."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Final

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from fedtwin_twins.errors import InputError
from fedtwin_twins.heat_treatment.problem import Range, Variable
from fedtwin_twins.heat_treatment.surrogate import blend

_SIMILAR_PARTS: Final = 5
_WIDEST_PART_COLUMN: Final = 10.0  # an analysis in % counts as it is, and a size in mm for no more
_MAY_MELT_FROM: Final = 350.0  # zinc alloys melt from about 380 °C
_OVERSHOOT: Final = 10.0
_NO_TEMPERATURE: Final = re.compile(
    r"(?<![^\W_])(time|duration|h|hours|mins?|minutes|sec|seconds|speed|rpm|mm|kg|kw|mpa|bar)(?![^\W_])", re.IGNORECASE
)


def of_trials(table: pd.DataFrame) -> tuple[Variable, ...]:
    found = []
    for name in map(str, table):
        tried = table[name].dropna().to_numpy()
        low, high, log = float(tried.min()), float(tried.max()), blend.is_skewed(tried)
        step = 10.0 ** np.floor(np.log10((blend.typical(tried) / 20 if log else (high - low) / 30) or 1))
        found.append(Variable(name, "", low, high, float(step), log=log, why="no trial lies outside"))
    return tuple(found)


def for_material(
    table: pd.DataFrame, of_part: list[str], with_word: pd.DataFrame, given: Mapping[str, Range]
) -> tuple[Variable, ...]:
    """What suits one alloy melts another. `with_word` has a column for each word chosen, true in the trials with it."""
    part, similar = _similar(table, of_part, given) if of_part else ({}, [table])
    found = []
    for each in of_trials(table):
        if each.name in part:
            found.append(replace(each, usual=(part[each.name],) * 2))
            continue
        lows, highs = np.array([(rows[each.name].min(), rows[each.name].max()) for rows in similar]).T
        lows, highs = np.nan_to_num(lows, nan=each.low), np.nan_to_num(highs, nan=each.low)
        low, high = float(min(lows[0], np.median(lows))), float(max(highs[0], np.median(highs)))
        if each.high < _MAY_MELT_FROM or each.log or _NO_TEMPERATURE.search(each.name):
            found.append(replace(each, usual=(low, high)))
            continue
        known_part = all(similar[0][name].iloc[0] == value for name, value in part.items())
        own = table.loc[similar[0].index[with_word.loc[similar[0].index].all(axis=1)], each.name]
        of_words = (np.nan_to_num(table.loc[rows, each.name].max(), nan=each.low) for _, rows in with_word.items())
        hottest = float(np.nanmin([highs[0], highs[0] if known_part else np.median(highs), own.max(), *of_words]))
        coolest = min(float(np.fmax(lows[0], own.min())), hottest)
        found.append(_short_of(each, low, coolest, hottest))
    return tuple(found)


def _short_of(variable: Variable, low: float, coolest: float, hottest: float) -> Variable:
    """Nothing shows that the hottest trial had any margin, so an overshoot must stay within what has been survived."""
    name, usual = variable.name, max(hottest - _OVERSHOOT, coolest)
    held_back = (
        f"{name} is kept to {usual:g}, short of the hottest trial, since recipe knows no melting point;"
        f" if {hottest:g} is safe, give {name}=..{hottest:g}"
    )
    why = "no trial of this material lies outside, and recipe knows no melting point"
    return replace(
        variable, high=hottest, usual=(min(low, usual), usual), why=why, held_back=held_back * (usual < hottest)
    )


def _similar(
    table: pd.DataFrame, of_part: list[str], given: Mapping[str, Range]
) -> tuple[dict[str, float], list[pd.DataFrame]]:
    """The part, with what is not told as in the most similar one; and the trials of each of the nearest parts."""
    told = {name: given[name][0] for name in of_part if name in given}
    if ranged := [name for name in told if given[name][0] != given[name][1]]:
        raise InputError(f"{ranged[0]} describes the part and is not searched: give it one value")
    parts = table[of_part].iloc[::-1].drop_duplicates()
    scale = ((parts.max() - parts.min()) / _WIDEST_PART_COLUMN).clip(lower=1)

    def nearest(values: Mapping[str, float | None]) -> pd.DataFrame:
        apart = (((parts - pd.Series(values, dtype=float)) / scale) ** 2).sum(axis=1)
        return parts.iloc[np.argsort(apart.to_numpy(), kind="stable")[:_SIMILAR_PARTS]][of_part]

    part = {name: float(nearest(told)[name].iloc[0] if (it := told.get(name)) is None else it) for name in of_part}
    return part, [table[(table[of_part] == each).all(axis=1)] for _, each in nearest(part).iterrows()]


def strays(table: pd.DataFrame, best: Mapping[str, float]) -> list[str]:
    """A recipe inside every column's range may still lie far from every row."""
    span = (table.max() - table.min()).replace(0, 1)
    rows = KDTree((table.drop_duplicates() / span).to_numpy())
    gap = np.quantile(np.asarray(rows.query(rows.data, 2)[0])[:, 1], 0.9, method="lower")
    far = rows.query((pd.Series(best)[table.columns] / span).to_numpy())[0] > gap
    caution = "extrapolation: this is farther from every trial than nine in ten trials are from their nearest"
    return [caution] if far else []
