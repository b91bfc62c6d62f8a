"""Alembic's entry point. `Ledger.migrate` calls it, inside a transaction of its own."""

from alembic import context

from agent_workers.ledger.database import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
