"""Spatial verification of a pair of pictures: tentative matches, RANSAC, and the transform that they agree on."""

from cbir.geometry.two_view import TwoViewGeometry, VerificationParameters
from cbir.geometry.verifier import IndexedFeatures, SpatialVerifier, StoredFeatures

__all__ = ["IndexedFeatures", "SpatialVerifier", "StoredFeatures", "TwoViewGeometry", "VerificationParameters"]
