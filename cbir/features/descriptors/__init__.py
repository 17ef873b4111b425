"""The descriptors besides the default, which is in `sift`. All work on normalised patches."""
