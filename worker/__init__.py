"""The Celery worker, the device lock, and the process in which a step runs."""
