"""Corpora: reading, cleaning, splitting, leak checks and the store of prepared data."""
