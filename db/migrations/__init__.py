"""Alembic's environment. docs/architecture.md says how to add a migration."""
