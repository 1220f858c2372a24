"""Migration 0012 notes whether a restored database is only a copy, and which dead letters had to be dropped."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    """Add the column `detached` to `restores`, and create the table `dropped_letters`.

    A database that an earlier release restored stays attached, since it may well be the plant's only one.
    """
    op.add_column("restores", sa.Column("detached", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_table(
        "dropped_letters",
        sa.Column("reason", sa.Text, primary_key=True),
        sa.Column("messages", sa.BigInteger, nullable=False),
        sa.Column("first_ms", sa.BigInteger, nullable=False),
        sa.Column("last_ms", sa.BigInteger, nullable=False),
    )
