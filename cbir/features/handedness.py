"""Moved to `cbir.features.preprocessing`."""

from cbir.features.preprocessing import needs_flip

__all__ = ["needs_flip"]
