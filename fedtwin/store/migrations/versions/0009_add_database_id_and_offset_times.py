"""Migration 0009 gives the database a random id, and notes when each Kafka offset was reached.

The id tells a database from another that was created in its place.
"""

from uuid import uuid4

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    """Create the table `origin` with its one row, and add the column `kept_ms` to `offsets`."""
    origin = op.create_table("origin", sa.Column("id", sa.Text, primary_key=True))
    op.bulk_insert(origin, [{"id": uuid4().hex}])
    op.add_column("offsets", sa.Column("kept_ms", sa.BigInteger, nullable=False, server_default="0"))
