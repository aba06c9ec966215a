"""The run database: models, migrations and queries."""
