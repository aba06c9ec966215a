"""Language codes, scripts, orthography, normalising and sentence splitting."""
