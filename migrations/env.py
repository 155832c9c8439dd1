"""Alembic's entry point. `app.store.db.connect` supplies a connection that already holds the schema lock."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
