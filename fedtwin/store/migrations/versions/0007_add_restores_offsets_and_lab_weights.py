"""Migration 0007 adds tables for restores, for Kafka's offsets, and for the plant's own Vickers network weights."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    """Create the tables `restores`, `offsets` and `lab_weights`."""
    op.create_table(
        "restores",
        sa.Column("restored_ms", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("backup_ms", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "offsets",
        sa.Column("group", sa.Text, primary_key=True),
        sa.Column("topic", sa.Text, primary_key=True),
        sa.Column("partition", sa.Integer, primary_key=True),
        sa.Column("offset", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "lab_weights",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("stored_ms", sa.BigInteger, nullable=False),
        sa.Column("weights", sa.LargeBinary, nullable=False),
    )
