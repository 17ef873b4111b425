"""The keypoint detectors."""
