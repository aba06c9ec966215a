"""The files that people translate."""
