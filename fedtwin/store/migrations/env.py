"""Alembic runs this, inside the transaction of `fedtwin.store.database`."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
