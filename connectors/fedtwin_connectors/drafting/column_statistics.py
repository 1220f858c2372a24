"""What the numbers of a table say about its columns, whatever their headers are."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Final

import numpy as np

from fedtwin_connectors.text_cells import Floats

NO_VALUE_NUMBERS: Final = (0, -1, 999, 9999, 32767, -999, -9999)  # what instruments write for no value
FEWEST_ROWS: Final = 12  # With fewer rows, a relation between two columns is likely to be chance.
_MOST_PARTS: Final = 20  # of one sum


def measured(values: Floats) -> Floats:
    """Return the values without empty cells and without the numbers that stand for no value."""
    return values[np.isfinite(values) & ~np.isin(values, NO_VALUE_NUMBERS)]


def typical_size(values: Floats) -> float:
    """Return the median size of the measured values, or 0 if there are none."""
    return float(np.median(np.abs(kept))) if len(kept := measured(values)) else 0.0


def relative_spread(values: Floats) -> float:
    """Return the width of the middle half of the measured values, as a share of their median."""
    if not len(kept := measured(values)):
        return 0.0
    return float(np.ptp(np.percentile(kept, [25, 75]))) / typical_size(kept)


def correlation(first: Floats, second: Floats) -> float:
    """Return the correlation of the ranks of two columns, or 0 if it could be chance."""
    both = np.isfinite(first) & np.isfinite(second)
    if both.sum() < FEWEST_ROWS or not np.ptp(first[both]) or not np.ptp(second[both]):
        return 0.0
    ranks = [np.searchsorted(np.sort(each[both]), each[both]).astype(float) for each in (first, second)]
    found = float(np.corrcoef(ranks[0], ranks[1])[0, 1])
    return found if abs(found) > 3 / np.sqrt(both.sum()) else 0.0


def share_of_rises(values: Floats) -> float:
    """Return the share of rises among the changes from one row to the next, or one half if there are none."""
    steps = np.diff(values[np.isfinite(values)])
    return float(np.mean(steps[steps != 0] > 0)) if steps.any() else 0.5


def looks_planned(values: Floats) -> bool:
    """Return whether a column takes only a few round values, as an aim does and a measurement does not."""
    kept = measured(values)
    return len(kept) >= FEWEST_ROWS and (len(np.unique(kept)) <= 2 or bool(np.mean(kept % 5 == 0) > 0.9))


def copies(columns: Mapping[str, Floats]) -> dict[str, str]:
    """Return for each column that repeats an earlier one, perhaps in another unit, the name of that one."""
    varied = {name: values for name, values in columns.items() if len(np.unique(measured(values))) >= FEWEST_ROWS}
    shapes = {name: np.nan_to_num(values) / typical_size(values) for name, values in varied.items()}
    # In this order, equal shapes lie next to each other, so that not every pair has to be compared.
    by_shape = sorted(shapes, key=lambda name: relative_spread(varied[name]))
    positions, found = {name: position for position, name in enumerate(columns)}, {}
    for pair in pairwise(by_shape):
        first, second = (shapes[name] for name in pair)
        if np.mean(np.isclose(first, second, rtol=0.002)[(first != 0) | (second != 0)]) > 0.8:
            original, copy = sorted(pair, key=positions.__getitem__)
            found[copy] = original
    return found


def sums(columns: Mapping[str, Floats]) -> dict[str, list[str]]:
    """Return for each column that is the sum of some neighbours on one side the names of those neighbours."""
    names, found = list(columns), {}
    filled = [np.nan_to_num(values[:300]) for values in columns.values()]
    for position, total in enumerate(filled):
        if (rows := total > 0).sum() < FEWEST_ROWS:
            continue
        for side in (range(position - 1, -1, -1), range(position + 1, len(names))):
            running, parts = np.zeros(len(total)), []
            for neighbour in side[:_MOST_PARTS]:
                running = running + filled[neighbour]
                parts.append(names[neighbour])
                is_several = filled[neighbour].any() and (running != filled[neighbour]).any()
                if is_several and np.mean(np.abs(running - total)[rows] <= 0.005 * total[rows]) > 0.9:
                    found[names[position]] = parts
                    break
                if np.mean(running[rows] > 1.01 * total[rows]) > 0.1:
                    break
    return found
