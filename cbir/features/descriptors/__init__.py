"""The descriptors besides SIFT, which is in `quick_sift` and `sift`. All work on normalised patches."""
