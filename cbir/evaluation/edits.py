"""The edits of Pavlidis's challenge."""

from cbir.evaluation.pavlidis import OCCLUDERS, brightened

__all__ = ["OCCLUDERS", "brightened"]
