"""Joins the stages to the store. Each of its packages imports only those before it; see docs/architecture.md."""

from cbir.ranking import ENCODERS, RANKERS

__all__ = ["ENCODERS", "RANKERS"]

# The rows from stages that come after ranking.
ENCODERS.register(
    sketches="cbir.duplicates.sketches:SketchEncoder",
    regions_mean_shift="cbir.keywords.regions:MeanShiftRegions",
    regions_ncuts="cbir.keywords.regions:CutRegions",
    regions_iterated_ncuts="cbir.keywords.regions:IteratedCutRegions",
    regions_grid="cbir.keywords.regions:GridRegions",
    tagger="cbir.keywords.tagger:Tagger",
)
RANKERS.register(fusion="cbir.keywords.fusion:AttributeFusion")
