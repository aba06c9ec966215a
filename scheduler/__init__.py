"""Which step runs next, and the Celery app that tells workers so."""
