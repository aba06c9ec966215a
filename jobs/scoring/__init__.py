"""Metrics, their intervals and significance tests, and what stored scores and training curves mean."""
