"""Pixels to keypoints and descriptors, in one canonical handedness."""

from cbir.features.extractor import Extractor
from cbir.features.protocols import DESCRIPTORS, DETECTORS, Descriptor, Detector
from cbir.features.table import Features, FeatureTable, Frame

__all__ = ["DESCRIPTORS", "DETECTORS", "Descriptor", "Detector", "Extractor", "FeatureTable", "Features", "Frame"]
