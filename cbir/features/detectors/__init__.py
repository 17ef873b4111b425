"""The detectors besides the default, which is in `sift`."""
