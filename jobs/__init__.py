"""The work itself. Knows nothing of Celery, SQL or click."""
