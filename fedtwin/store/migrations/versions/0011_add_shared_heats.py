"""Migration 0011 adds the record of which heats have been in an update of a federation.

It starts empty. Earlier releases kept a plant's newest heats out of every update, and the gate judges no others.
"""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    """Create the table `shared_heats`."""
    op.create_table(
        "shared_heats",
        sa.Column("twin", sa.Text, primary_key=True),
        sa.Column("unit", sa.Text, primary_key=True),
        sa.Column("heat", sa.Text, primary_key=True),
        sa.Column("time_ms", sa.BigInteger, primary_key=True),
    )
