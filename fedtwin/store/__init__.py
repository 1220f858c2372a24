"""A plant's database, in SQLite or PostgreSQL. It holds the event log, the models, the advice and the accounts.

Start with `event_log`, whose `Store` appends and reads events. `schema` has the main tables, and `database` has the
connections, transactions and migration.
"""

# The first four modules are imported because they add their tables to the schema.
from fedtwin.store import imports as imports
from fedtwin.store import lab_weights as lab_weights
from fedtwin.store import recovery as recovery
from fedtwin.store import watermarks as watermarks
from fedtwin.store.log import Appended, Changes, Entry, Store, open_store

__all__ = ["Appended", "Changes", "Entry", "Store", "open_store"]
