"""Readers for the file formats that corpora come in.

`reading.py` is the way in, and `registry.py` says how to add a format.
"""
