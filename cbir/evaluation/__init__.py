"""Data set readers, metrics and protocols."""
