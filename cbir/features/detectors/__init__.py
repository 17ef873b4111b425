"""The detectors, besides OpenCV's DoG in `sift`."""
