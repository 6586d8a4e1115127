"""Alembic migrations, applied when a workspace opens."""
