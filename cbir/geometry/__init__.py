"""Matches to a verified transform."""

from cbir.geometry.agreement import Agreement
from cbir.geometry.verifier import Candidate, Verifier

__all__ = ["Agreement", "Candidate", "Verifier"]
