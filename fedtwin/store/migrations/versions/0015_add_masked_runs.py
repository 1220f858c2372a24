"""Migration 0015 adds what a plant stores for masked runs: its numbers before masking, and its agreements on heats."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    """Add the columns `unmasked` and `parameters` to `outbox`, and create the table `heat_agreements`."""
    op.add_column("outbox", sa.Column("unmasked", sa.LargeBinary))
    op.add_column("outbox", sa.Column("parameters", sa.Text))
    op.create_table(
        "heat_agreements",
        sa.Column("twin", sa.Text, primary_key=True),
        sa.Column("record", sa.Text, nullable=False),
    )
