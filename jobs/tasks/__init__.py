"""What differs between translation and speech recognition."""
