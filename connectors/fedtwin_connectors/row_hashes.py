"""Hash the rows of a table of text, so that a later import can tell which row brought an event.

The hashes are stored. If their calculation changed, a corrected mapping could not replace the events of old rows.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from pandas.util import hash_array

from fedtwin_connectors.text_cells import Cells, Integers, is_filled


def row_hashes(columns: Mapping[str, Cells], rows: int) -> Integers:
    """Return a hash of each row. It does not depend on the order of the columns, empty cells or the decimal mark."""
    total = np.zeros(rows, np.uint64)
    names = hash_array(np.array(list(columns), object), categorize=False)
    for name, cells in zip(names, columns.values(), strict=True):
        if (given := is_filled(cells)).any():
            total[given] += hash_array(_weighted_sums(cells)[given] + name)
    return total.view(np.int64)


def _weighted_sums(cells: Cells) -> NDArray[np.uint64]:
    """Return the sum of each cell's bytes, with a pseudo-random weight for each position in the cell.

    It works on Arrow's buffers, since a Python object for each cell would be slow.
    """
    _, offsets, data = cells.buffers()
    edges = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    cell_bytes, lengths = np.frombuffer(data, np.uint8)[edges[0] : edges[-1]], np.diff(edges)
    edges = edges - edges[0]
    positions = np.arange(len(cell_bytes), dtype=np.int32) - np.repeat(edges[:-1], lengths)
    terms = hash_array(np.arange(1, lengths.max() + 1, dtype=np.int64))[positions]
    terms *= np.where(cell_bytes == ord(","), ord("."), cell_bytes)
    running_sums = np.zeros(len(terms) + 1, np.uint64)
    np.cumsum(terms, out=running_sums[1:])
    return np.asarray(np.diff(running_sums[edges]))
