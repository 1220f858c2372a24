"""Migration 0008 adds the tables for signing in, and the audit log. `fedtwin.store.access_tables` explains them."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_REFUSAL = "'the audit log can only be added to'"
_TRIGGERS = {
    "sqlite": [
        f"CREATE TRIGGER audit_{name} BEFORE {event} BEGIN SELECT RAISE(ABORT, {_REFUSAL}); END"
        for name, event in {
            "unchanged": "UPDATE ON audit",
            "undeleted": "DELETE ON audit",
            # INSERT OR REPLACE deletes without the trigger above.
            "unreplaced": "INSERT ON audit WHEN EXISTS (SELECT 1 FROM audit WHERE number = NEW.number)",
        }.items()
    ],
    "postgresql": [
        "CREATE OR REPLACE FUNCTION audit_refusal() RETURNS trigger LANGUAGE plpgsql"
        f" AS $$ BEGIN RAISE EXCEPTION {_REFUSAL}; END $$",
        "CREATE TRIGGER audit_kept BEFORE UPDATE OR DELETE OR TRUNCATE ON audit EXECUTE FUNCTION audit_refusal()",
    ],
}


def upgrade() -> None:
    """Create the tables, and the triggers that refuse to change or delete a record of the audit log."""
    op.create_table(
        "accounts",
        sa.Column("folded", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("grants", sa.JSON, nullable=False),
        sa.Column("groups", sa.JSON, nullable=False),
        sa.Column("subject", sa.Text, unique=True),
        sa.Column("password", sa.Text),
        sa.Column("created_ms", sa.BigInteger, nullable=False),
        sa.Column("signed_in_ms", sa.BigInteger),
    )
    op.create_table(
        "secrets",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("account", sa.Text, nullable=False),
        sa.Column("purpose", sa.Text, nullable=False),
        sa.Column("expires_ms", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "attempts",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("voucher", sa.Text, nullable=False),
        sa.Column("target", sa.Text, nullable=False),
        sa.Column("time_ms", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "audit",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("time_ms", sa.BigInteger, nullable=False),
        *(
            sa.Column(name, sa.Text, nullable=False)
            for name in ("actor", "source", "action", "unit", "words", "folded")
        ),
        sqlite_autoincrement=True,
    )
    op.create_index("audit_by_action", "audit", ["action", "number"])
    op.create_index("audit_by_time", "audit", ["time_ms"])
    for statement in _TRIGGERS[op.get_bind().dialect.name]:
        op.execute(statement)
