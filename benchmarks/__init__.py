"""Benchmarks and stress runs: `python -m benchmarks NAME ...` from the project's folder.

Only `internals` and `crashes` import from `cbir.engine` or `cbir.store`. The others use an index as its users do.
"""
