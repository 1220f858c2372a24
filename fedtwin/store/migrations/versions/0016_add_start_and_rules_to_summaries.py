"""Migration 0016 lets a heat's summary say when the heat began, and by which rules it was worked out.

The stored summaries name no rules, so the server renews them all in the background.
"""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    """Add the columns `began_ms`, `search_text` and `rules` to `summaries`."""
    op.add_column("summaries", sa.Column("began_ms", sa.BigInteger))
    op.add_column("summaries", sa.Column("search_text", sa.Text))
    op.add_column("summaries", sa.Column("rules", sa.Text))
