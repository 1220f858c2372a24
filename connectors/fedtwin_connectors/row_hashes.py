"""What a row of text is known by. The hashes are stored, so a change here leaves old rows beyond mending."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from pandas.util import hash_array

from fedtwin_connectors.cells import Cells, Integers, filled


def row_hashes(columns: Mapping[str, Cells], rows: int) -> Integers:
    """Regardless of the order of the columns, of empty cells and of the decimal mark."""
    total = np.zeros(rows, np.uint64)
    names = hash_array(np.array(list(columns), object), categorize=False)
    for name, cells in zip(names, columns.values(), strict=True):
        if (given := filled(cells)).any():
            total[given] += hash_array(_weighted_sums(cells)[given] + name)
    return total.view(np.int64)


def _weighted_sums(cells: Cells) -> NDArray[np.uint64]:
    """Of each cell's bytes, with a pseudo-random weight for each position. No cell becomes a Python object."""
    _, offsets, data = cells.buffers()
    edges = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    letters, lengths = np.frombuffer(data, np.uint8)[edges[0] : edges[-1]], np.diff(edges)
    edges = edges - edges[0]
    positions = np.arange(len(letters), dtype=np.int32) - np.repeat(edges[:-1], lengths)
    terms = hash_array(np.arange(1, lengths.max() + 1, dtype=np.int64))[positions]
    terms *= np.where(letters == ord(","), ord("."), letters)
    sums = np.zeros(len(terms) + 1, np.uint64)
    np.cumsum(terms, out=sums[1:])
    return np.asarray(np.diff(sums[edges]))
