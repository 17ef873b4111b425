"""Vectors and local features as HDF5 files for other programs."""
