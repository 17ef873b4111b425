"""Benchmark data sets, metrics, and the evaluation protocols behind `cbir eval`."""
