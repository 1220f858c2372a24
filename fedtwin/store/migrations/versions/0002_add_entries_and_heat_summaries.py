"""Migration 0002 adds tables for who entered what on the pages, and for the totals of each heat."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    """Create the tables `entries` and `summaries`, which `fedtwin.store.schema` explains."""
    op.create_table(
        "entries",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("record", sa.Text, nullable=False),
        sa.Column("unit", sa.Text, nullable=False),
        sa.Column("heat", sa.Text, nullable=False),
        sa.Column("entered_ms", sa.BigInteger, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("words", sa.Text, nullable=False),
    )
    op.create_index("entries_by_action", "entries", ["action", "unit"])
    op.create_table(
        "summaries",
        sa.Column("unit", sa.Text, primary_key=True),
        sa.Column("heat", sa.Text, primary_key=True),
        sa.Column("start_ms", sa.BigInteger, primary_key=True),
        sa.Column("changed", sa.BigInteger, nullable=False),
        sa.Column("grade", sa.Text),
        sa.Column("duration_min", sa.Double),
        sa.Column("steel_mass_t", sa.Double),
        sa.Column("temperature_c", sa.Double),
        sa.Column("electricity_kwh", sa.Double),
        sa.Column("gas_nm3", sa.Double),
        sa.Column("oxygen_nm3", sa.Double),
        sa.Column("carbon_kg", sa.Double),
    )
