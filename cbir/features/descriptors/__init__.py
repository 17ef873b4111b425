"""The local descriptors. All work on normalised patches."""
