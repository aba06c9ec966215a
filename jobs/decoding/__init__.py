"""Producing outputs from a model: beam search, its key-value cache, and CTC decoding."""
