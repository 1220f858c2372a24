"""The script that Alembic runs to apply the migrations in `versions/`.

It uses the connection that `fedtwin.store.database.run_migrations` hands over, and so runs in that transaction.
"""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
