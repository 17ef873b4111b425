"""Moved to `cbir.ranking.vectors`."""

from cbir.ranking.vectors import PictureEncoder

__all__ = ["PictureEncoder"]
