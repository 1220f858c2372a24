"""Migration 0003 adds an index of the settings that have no heat number, such as the assay of a delivery."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    """Create the partial index `events_standing`."""
    where = sa.text("heat = '' AND kind = 'setting'")
    op.create_index(
        "events_standing", "events", ["unit", "name", "time_ms"], sqlite_where=where, postgresql_where=where
    )
