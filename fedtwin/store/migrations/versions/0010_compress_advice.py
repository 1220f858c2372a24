"""Migration 0010 packs the table `advice`, which had a row for each advice, into compressed blocks."""

import gzip
import json
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_ADVICE_PER_BLOCK = 500
_KEY = ("unit", "heat", "twin", "model")


def upgrade() -> None:
    """Replace the table with one that has the same advice in blocks, as `fedtwin.store.advice_log` explains them."""
    op.drop_index("advice_by_heat")
    op.rename_table("advice", "advice_rows")
    blocks = op.create_table(
        "advice",
        sa.Column("id", sa.Integer, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in _KEY),
        sa.Column("first_ms", sa.BigInteger, nullable=False),
        sa.Column("lines", sa.LargeBinary, nullable=False),
    )
    columns: list[Any] = [sa.column(name) for name in ("id", *_KEY, "as_of_ms", "shown_ms")]
    old = sa.table("advice_rows", *columns, sa.column("body", sa.JSON))
    in_order = sa.select(old).order_by(*old.c["unit", "heat", "twin", "id"])
    connection = op.get_bind()
    with connection.execute(in_order.execution_options(yield_per=_ADVICE_PER_BLOCK)) as rows:
        for block in _blocks(rows):
            connection.execute(sa.insert(blocks), block)
    op.drop_table("advice_rows")
    op.create_index("advice_by_heat", "advice", ["unit", "heat"])


def _blocks(rows: Iterable[sa.Row[Any]]) -> Iterator[dict[str, Any]]:
    """Yield the rows of the new table."""
    for key, same_key in groupby(rows, lambda row: (row.unit, row.heat, row.twin, row.model)):
        while part := list(islice(same_key, _ADVICE_PER_BLOCK)):
            lists = ([row.as_of_ms, row.shown_ms - row.as_of_ms, row.body] for row in part)
            text = "".join(json.dumps(each, separators=(",", ":")) + "\n" for each in lists)
            contents = {"first_ms": min(row.as_of_ms for row in part), "lines": gzip.compress(text.encode(), mtime=0)}
            yield dict(zip(_KEY, key, strict=True)) | contents
