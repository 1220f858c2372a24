"""Migration 0005 adds tables for the source that brought each event, and for how far each query has been read."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    """Create the tables `imports` and `watermarks`.

    The first row of `imports` has no source. It covers the events that are stored already, whose source is unknown.
    """
    op.create_table(
        "imports",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("mapping", sa.Text, nullable=False),
        sa.Column("after", sa.BigInteger, nullable=False),
        sa.Column("upto", sa.BigInteger, nullable=False),
        sa.Column("claims", sa.LargeBinary, nullable=False),
    )
    op.execute(
        """INSERT INTO imports (source, mapping, "after", upto, claims)
        SELECT '', '', 0, coalesce(max(position), 0), '' FROM events"""
    )
    op.create_table(
        "watermarks",
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("body", sa.JSON, nullable=False),
    )
