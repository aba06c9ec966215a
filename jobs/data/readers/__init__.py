"""Readers for the file formats that corpora come in."""
