"""Migration 0017 lets a heat's summary hold the columns that its process declares for History."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    """Add the column `further_values` to `summaries`. The server fills it in the background."""
    op.add_column("summaries", sa.Column("further_values", sa.JSON))
