"""Miniature models, toy data, local servers and faults, which both the tests and the benchmarks use."""
