"""The speech recognition task."""
