"""Connectors turn a plant's files, database queries and broker messages into events.

Every format takes the same three steps:

1. It is read into a table of text (`table_reader`, `sql_queries`, `message_reader`).
2. The plant's mapping in `plant.toml` picks the event table's columns from it (`source_settings`, `source_mapping`).
3. One set of rules parses and checks those columns, and sets faulty rows aside with a reason (`event_parsing`).

`kafka` and `mqtt` fetch messages from a broker, and `drafting` proposes a mapping for files that have none.
Nothing here writes to the store.
"""
