"""Migration 0001 creates the first tables of a plant's database. `fedtwin.store.schema` explains their columns."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    """Create the tables for events, replaced versions, heats, models, advice and the screens' states."""
    op.create_table(
        "events",
        sa.Column("position", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("unit", sa.Text, nullable=False),
        sa.Column("heat", sa.Text, nullable=False),
        sa.Column("time_ms", sa.BigInteger, nullable=False),
        sa.Column("end_ms", sa.BigInteger, nullable=False),
        sa.Column("received_ms", sa.BigInteger, nullable=False),
        sa.Column("stated", sa.Boolean, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("where", sa.Text, nullable=False),
        sa.Column("value", sa.Double),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("untimed", sa.Boolean, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("digest", sa.BigInteger, nullable=False),
    )
    op.create_index("events_once", "events", ["unit", "heat", "time_ms", "digest"], unique=True)
    has_id = sa.text("id <> ''")
    op.create_index("events_by_record", "events", ["id", "version"], sqlite_where=has_id, postgresql_where=has_id)
    op.create_table(
        "superseded",
        sa.Column("version", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("until_ms", sa.BigInteger),
    )
    op.create_table(
        "heats",
        sa.Column("unit", sa.Text, nullable=False),
        sa.Column("heat", sa.Text, nullable=False),
        sa.Column("start_ms", sa.BigInteger),
        sa.Column("last_ms", sa.BigInteger),
        sa.Column("changed", sa.BigInteger, nullable=False),
    )
    op.create_index("heats_by_number", "heats", ["unit", "heat"])
    op.create_index("heats_by_start", "heats", ["unit", "start_ms"])
    op.create_index("heats_by_change", "heats", ["changed"])
    op.create_table(
        "models",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("twin", sa.Text, nullable=False),
        sa.Column("created_ms", sa.BigInteger, nullable=False),
        sa.Column("origin", sa.Text, nullable=False),
        sa.Column("in_use", sa.Boolean, nullable=False),
        sa.Column("promoted_ms", sa.BigInteger),
        sa.Column("description", sa.JSON, nullable=False),
        sa.Column("weights", sa.LargeBinary, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "advice",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("unit", sa.Text, nullable=False),
        sa.Column("heat", sa.Text, nullable=False),
        sa.Column("twin", sa.Text, nullable=False),
        sa.Column("as_of_ms", sa.BigInteger, nullable=False),
        sa.Column("shown_ms", sa.BigInteger, nullable=False),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
    )
    op.create_index("advice_by_heat", "advice", ["unit", "heat"])
    op.create_table(
        "states",
        sa.Column("unit", sa.Text, primary_key=True),
        sa.Column("twin", sa.Text, primary_key=True),
        sa.Column("written_ms", sa.BigInteger, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
    )
