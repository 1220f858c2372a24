"""Migration 0006 adds tables for what the plant sent to a federation, and for its models' errors on each heat."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    """Create the tables `outbox` and `scores`, which `fedtwin.store.learning_tables` explains."""
    op.create_table(
        "outbox",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("sent_ms", sa.BigInteger, nullable=False),
        sa.Column("recipient", sa.Text, nullable=False),
        sa.Column("twin", sa.Text, nullable=False),
        sa.Column("step", sa.Text, nullable=False),
        sa.Column("heats", sa.Integer, nullable=False),
        sa.Column("header", sa.Text, nullable=False),
        sa.Column("arrays", sa.LargeBinary, nullable=False),
        sa.Column("cause", sa.Text, nullable=False),
    )
    op.create_index("outbox_by_time", "outbox", ["twin", "sent_ms"])
    op.create_table(
        "scores",
        sa.Column("twin", sa.Text, primary_key=True),
        sa.Column("time_ms", sa.BigInteger, primary_key=True),
        sa.Column("unit", sa.Text, primary_key=True),
        sa.Column("heat", sa.Text, primary_key=True),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("readings", sa.Integer, nullable=False),
        sa.Column("error", sa.Double, nullable=False),
        sa.Column("covered", sa.Integer, nullable=False),
        sa.Column("drift", sa.Double, nullable=False),
    )
