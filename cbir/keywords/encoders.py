"""The encoders of regions."""

from cbir.keywords.regions import CutRegions, GridRegions, IteratedCutRegions, MeanShiftRegions

__all__ = ["CutRegions", "GridRegions", "IteratedCutRegions", "MeanShiftRegions"]
