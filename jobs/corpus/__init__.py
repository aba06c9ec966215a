"""Reading corpora and splitting them without leaks."""
