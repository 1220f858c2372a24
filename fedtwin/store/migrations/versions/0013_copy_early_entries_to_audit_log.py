"""Copy the entries that were made before there was an audit log into it, since the pages' logs now read that."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

_ACTIONS = {"set_point": "set-point", "price": "price", "dose": "dose", "hardness": "hardness"}
_AUDIT_COLUMNS = ("time_ms", "actor", "source", "action", "unit", "words", "folded")
_SOURCE = "before the audit log, with the name as it was typed"


def upgrade() -> None:
    connection, audit = op.get_bind(), sa.table("audit", *map(sa.column, _AUDIT_COLUMNS))
    recorded = {(unit, _letters(words)) for unit, words in connection.execute(sa.select(audit.c.unit, audit.c.words))}
    entries = sa.text("SELECT entered_ms, author, action, unit, heat, words FROM entries ORDER BY number")
    for entered_ms, author, action, unit, heat, entry_words in connection.execute(entries).all():
        words = f"Heat {heat}: {entry_words}" if heat else entry_words
        if (unit, _letters(words)) not in recorded:
            texts = (author, _SOURCE, _ACTIONS.get(action, "correction"), unit, words)
            row = (entered_ms, *texts, " ".join(texts).casefold())
            connection.execute(sa.insert(audit), dict(zip(_AUDIT_COLUMNS, row, strict=True)))


def _letters(words: str) -> str:
    """Return only the letters and digits, since the audit log has tidied the rest."""
    return "".join(filter(str.isalnum, words))
