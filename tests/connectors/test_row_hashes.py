"""The hashes of rows tell different rows apart, and stay the same as those that stores hold."""

from itertools import product

import pyarrow as pa

from fedtwin_connectors.row_hashes import row_hashes


def hashes(**columns):
    return row_hashes({name: pa.array(cells, pa.string()) for name, cells in columns.items()}, len(columns["a"]))


def test_rows_that_differ_have_other_hashes():
    texts = [None, *("".join(letters) for size in (1, 2, 3) for letters in product("012é", repeat=size))]
    left, right = zip(*product(texts, texts), strict=True)
    assert len(set(hashes(a=left, b=right))) == len(texts) ** 2


def test_a_row_keeps_its_hash():
    alone = hashes(a=["1,5"], b=["x"])[0]
    assert alone == 5359060771310110128  # Stores hold these.
    assert hashes(c=["z", None], b=["long text", "x"], a=[None, "1.5"])[1] == alone
    assert row_hashes({"a": pa.array(["77", "1.5"])[1:], "b": pa.array(["x"])}, 1)[0] == alone
