"""Migration 0014 gives each event its origin, and adds the tables by which an import is corrected and undone.

Versions 0.2 and 0.3 noted the origins of imported events in the table `imports`, as arrays of hashes called claims.
They are carried over, so that what those versions imported can be corrected by importing again.
"""

from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

_CLAIM = np.dtype([("row_key", "<i8"), ("key", "<i8"), ("slot", "<i8")])
_MESSAGES = "(messages)"
_POSITIONS_AT_ONCE = 200_000


def upgrade() -> None:
    """Add the columns and tables, and fill in the origins of the stored events."""
    op.add_column("events", sa.Column("source", sa.Text, nullable=False, server_default=""))
    op.add_column("events", sa.Column("row_key", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("events", sa.Column("import_number", sa.Integer, nullable=False, server_default="0"))
    is_addition = sa.text("kind IN ('addition', 'matched_addition')")
    op.create_index(
        "events_additions", "events", ["unit", "time_ms"], sqlite_where=is_addition, postgresql_where=is_addition
    )
    op.add_column("letters", sa.Column("batch_position", sa.BigInteger))
    op.create_table(
        "further_origins",
        sa.Column("position", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("source", sa.Text, primary_key=True),
        *_required(sa.BigInteger, "row_key"),
        *_required(sa.Integer, "import_number"),
    )
    op.create_table(
        "withdrawn_events",
        *_required(sa.BigInteger().with_variant(sa.Integer, "sqlite"), "position"),
        *_required(sa.Text, "unit", "heat", "kind", "name", "where", "text", "id", "source"),
        *_required(sa.BigInteger, "time_ms", "end_ms", "received_ms", "version", "digest", "row_key"),
        *_required(sa.Boolean, "stated", "untimed"),
        *_required(sa.Integer, "import_number", "withdrawn_by"),
        sa.Column("value", sa.Double),
    )
    op.create_index("withdrawn_by_import", "withdrawn_events", ["withdrawn_by"])
    op.create_table(
        "import_runs",
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("mapping", sa.Text, primary_key=True),
        *_required(sa.BigInteger, "began_ms", "added", "withdrawn"),
        *_required(sa.Boolean, "finished", "undone"),
    )
    op.create_table(
        "kept_messages",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        *_required(sa.Text, "source", "mapping", "topic"),
        *_required(sa.BigInteger, "kept_ms", "sent_ms"),
        *_required(sa.LargeBinary, "payload"),
        sqlite_autoincrement=True,
    )
    op.create_index("kept_messages_by_age", "kept_messages", ["source", "kept_ms"])
    op.execute(
        f"""INSERT INTO import_runs SELECT DISTINCT 0, source, mapping, 0, 0, 0, true, false FROM imports
        WHERE upto > 0 AND source <> '{_MESSAGES}'"""
    )
    _carry_claims_over(op.get_bind())


def _required(column_type: Any, *names: str) -> list[sa.Column[Any]]:
    """Return columns of one type that cannot be null."""
    return [sa.Column(name, column_type, nullable=False) for name in names]


def _carry_claims_over(connection: sa.Connection) -> None:
    """Give each event the sources that claim it. One that no import stored came as a message, unless 0.1 stored it."""
    unknown_upto = connection.scalar(sa.text("SELECT max(upto) FROM imports WHERE source = ''")) or 0
    last_position = connection.scalar(sa.text("SELECT max(position) FROM events")) or 0
    connection.execute(sa.text(f"UPDATE events SET source = '{_MESSAGES}' WHERE position > {unknown_upto}"))
    stored = connection.execute(sa.text("SELECT source, claims FROM imports WHERE length(claims) > 0 ORDER BY number"))
    parts = [pd.DataFrame(np.frombuffer(blob, _CLAIM)[["row_key", "key"]]).assign(source=name) for name, blob in stored]
    if not parts:
        return
    claims = pd.concat(parts).drop_duplicates(["key", "source"], keep="last").set_index("key").sort_index()
    spans: Any = np.array(connection.execute(sa.text('SELECT "after", upto FROM imports ORDER BY "after"')).all())
    span_starts, span_ends = spans[:, 0], np.maximum.accumulate(spans[:, 1])

    query = sa.text("SELECT position, unit, heat, time_ms, digest FROM events WHERE position BETWEEN :first AND :last")
    for first in range(1, last_position + 1, _POSITIONS_AT_ONCE):
        events = pd.read_sql(query, connection, params={"first": first, "last": first + _POSITIONS_AT_ONCE - 1})
        origins = events[["position"]].assign(key=_keys(events)).join(claims, on="key", how="inner")
        # An event outside the spans of all imports came live first, so an import is only a further origin of it.
        imported = origins["position"] <= span_ends[np.searchsorted(span_starts, origins["position"]) - 1]
        is_first = imported & ~origins["position"].duplicated()
        is_further = ~is_first & (imported | (origins["source"] != _MESSAGES))
        for statement, rows in (
            ("UPDATE events SET source = :source, row_key = :row_key WHERE position = :position", origins[is_first]),
            ("INSERT INTO further_origins VALUES (:position, :source, :row_key, 0)", origins[is_further]),
        ):
            if len(rows):
                values: Any = rows[["position", "source", "row_key"]].to_dict("records")
                connection.execute(sa.text(statement), values)


def _keys(events: pd.DataFrame) -> Any:
    """Return the hash by which a claim names each of these events."""
    unit, heat = (pd.util.hash_array(events[name].to_numpy(object)).view(np.int64) for name in ("unit", "heat"))
    state = events["time_ms"].to_numpy(np.int64)
    for part in (unit, heat, events["digest"].to_numpy(np.int64)):
        state = pd.util.hash_array(state).view(np.int64) + part
    return state
