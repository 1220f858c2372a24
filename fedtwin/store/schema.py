"""Define the main tables of a plant's database.

A few other modules of this package add their own tables to `metadata`. Any change to a table needs a migration: one
more file in `migrations/versions/`, whose revision is the next number and whose name begins with that number.
"""

from pathlib import Path
from typing import Final

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

# The newest revision, such as "0009". Counting the migration files avoids importing Alembic at every start.
REVISION: Final = f"{len(list(Path(__file__).with_name('migrations').glob('versions/[!_.]*.py'))):04}"
metadata: Final = MetaData()
# Selects the settings without a heat number, such as a delivery's assay. It is literal SQL, because a bound value
# would keep a query from using the partial index.
IS_STANDING_SETTING: Final = text("heat = '' AND kind = 'setting'")
# The kind of an addition that another source has reported before, and that does not count. See `addition_matching`.
MATCHED_ADDITION: Final = "matched_addition"
IS_ADDITION: Final = text(f"kind IN ('addition', '{MATCHED_ADDITION}')")

# The event log. What an event says is never changed. One that its source has ceased to give moves to `withdrawals`.
events: Final = Table(
    "events",
    metadata,
    Column("position", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),  # the order of arrival
    Column("unit", Text, nullable=False),
    Column("heat", Text, nullable=False),
    Column("time_ms", BigInteger, nullable=False),
    Column("end_ms", BigInteger, nullable=False),
    Column("received_ms", BigInteger, nullable=False),
    Column("stated", Boolean, nullable=False),  # the source gave `received`
    Column("kind", Text, nullable=False),  # empty in a withdrawal
    Column("name", Text, nullable=False),
    Column("where", Text, nullable=False),
    Column("value", Double),
    Column("text", Text, nullable=False),
    Column("untimed", Boolean, nullable=False),
    Column("id", Text, nullable=False),
    Column("version", BigInteger, nullable=False),  # a hash of the record's version; 0 without an id
    Column("digest", BigInteger, nullable=False),  # a hash of the content, by which a repeat is recognised
    # Where the event came from, which `event_origins` explains.
    Column("source", Text, nullable=False, server_default=""),
    Column("row_key", BigInteger, nullable=False, server_default="0"),
    Column("import_number", Integer, nullable=False, server_default="0"),
    Index("events_additions", "unit", "time_ms", sqlite_where=IS_ADDITION, postgresql_where=IS_ADDITION),
    Index("events_once", "unit", "heat", "time_ms", "digest", unique=True),
    Index("events_by_record", "id", "version", sqlite_where=text("id <> ''"), postgresql_where=text("id <> ''")),
    Index(
        "events_standing",
        "unit",
        "name",
        "time_ms",
        sqlite_where=IS_STANDING_SETTING,
        postgresql_where=IS_STANDING_SETTING,
    ),
)

# The next two tables are derived from the event log, and are updated in the transaction that appends to it.
# This one has a row for each version of a record that a later version has replaced.
superseded: Final = Table(
    "superseded",
    metadata,
    Column("version", BigInteger, primary_key=True, autoincrement=False),
    Column("until_ms", BigInteger),  # null where the successor does not state when it became known
)

# One row for each use of a heat number. A number that comes back after a long silence is another heat.
heats: Final = Table(
    "heats",
    metadata,
    Column("unit", Text, nullable=False),
    Column("heat", Text, nullable=False),
    Column("start_ms", BigInteger),  # null once all its events are withdrawn
    Column("last_ms", BigInteger),
    Column("changed", BigInteger, nullable=False),  # the log's position after the last change
    Index("heats_by_number", "unit", "heat"),
    Index("heats_by_start", "unit", "start_ms"),
    Index("heats_by_change", "changed"),
)

# Every stored version of each twin's model.
models: Final = Table(
    "models",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("twin", Text, nullable=False),
    Column("created_ms", BigInteger, nullable=False),
    Column("origin", Text, nullable=False),
    Column("in_use", Boolean, nullable=False),
    Column("promoted_ms", BigInteger),
    Column("description", JSON, nullable=False),
    Column("weights", LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)

# The advice that was shown to the operators, in compressed blocks that `advice_log` writes and reads.
advice: Final = Table(
    "advice",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("unit", Text, nullable=False),
    Column("heat", Text, nullable=False),
    Column("twin", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("first_ms", BigInteger, nullable=False),  # the earliest time that an advice in the block was for
    Column("lines", LargeBinary, nullable=False),
    Index("advice_by_heat", "unit", "heat"),
)

# What each unit's screen shows now. The worker replaces it each second.
states: Final = Table(
    "states",
    metadata,
    Column("unit", Text, primary_key=True),
    Column("twin", Text, primary_key=True),
    Column("written_ms", BigInteger, nullable=False),
    Column("body", JSON, nullable=False),
)

# Who entered what on the pages. Like the log it only grows: taking an entry back is another one, of the same record.
entries: Final = Table(
    "entries",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("record", Text, nullable=False),  # the id of its events
    Column("unit", Text, nullable=False),
    Column("heat", Text, nullable=False),
    Column("entered_ms", BigInteger, nullable=False),
    Column("author", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("words", Text, nullable=False),
    Index("entries_by_action", "action", "unit"),
)

# The totals of each row of `heats`, for the history page. A cache: the server fills in whatever is missing or old.
summaries: Final = Table(
    "summaries",
    metadata,
    Column("unit", Text, primary_key=True),
    Column("heat", Text, primary_key=True),
    Column("start_ms", BigInteger, primary_key=True),
    Column("changed", BigInteger, nullable=False),
    Column("grade", Text),
    Column("duration_min", Double),
    Column("steel_mass_t", Double),
    Column("temperature_c", Double),  # the last dip
    Column("electricity_kwh", Double),
    Column("gas_nm3", Double),
    Column("oxygen_nm3", Double),
    Column("carbon_kg", Double),
    Column("began_ms", BigInteger),  # the time of the heat's first process event; null while it is only planned
    Column("search_text", Text),  # its number and grade in lower case, which SQLite cannot make beyond ASCII
    Column("rules", Text),  # a digest of the rules and the keys of plant.toml that it was worked out by
    Column("further_values", JSON),  # by name, the columns of the process's History that have none of their own here
)

# Dead letters: messages of which something could not be stored. `dead_letter_cap` limits their space.
letters: Final = Table(
    "letters",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("digest", Text, nullable=False, unique=True),  # of topic, time and payload, since a message may come again
    Column("sent_ms", BigInteger, nullable=False),
    Column("position", BigInteger, nullable=False),  # events beyond it came later
    Column("topic", Text, nullable=False),
    Column("place", Text, nullable=False),  # where the broker has it
    Column("reason", Text, nullable=False),  # the fault without its value, so that equal faults can be grouped
    Column("detail", Text, nullable=False),
    Column("payload", LargeBinary, nullable=False),
    Column("batch_position", BigInteger),  # the events of its readable rows lie beyond it; null if they have no origin
    Index("letters_by_reason", "reason", "number"),
    sqlite_autoincrement=True,
)

# The heartbeat and status of each ingester or worker process. It replaces its row each second.
processes: Final = Table(
    "processes",
    metadata,
    Column("name", Text, primary_key=True),
    Column("written_ms", BigInteger, nullable=False),
    Column("body", JSON, nullable=False),
)
