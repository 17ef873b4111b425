"""Seeded generators of pictures, edits and look-alikes whose right answer is known, for tests and benchmarks."""
