"""Matches to a verified transform."""

from cbir.geometry.verifier import Agreement, Candidate, Verifier

__all__ = ["Agreement", "Candidate", "Verifier"]
