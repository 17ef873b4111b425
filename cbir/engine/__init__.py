"""Joins the stages to the store. Each room imports only those before it; docs/architecture.md has the map."""

from cbir.ranking import ENCODERS, RANKERS

__all__ = ["ENCODERS", "RANKERS"]

# The rows from stages that come after ranking.
ENCODERS.register(
    sketches="cbir.duplicates.sketches:SketchEncoder",
    regions_mean_shift="cbir.keywords.encoders:MeanShiftRegions",
    regions_ncuts="cbir.keywords.encoders:CutRegions",
    regions_iterated_ncuts="cbir.keywords.encoders:IteratedCutRegions",
    regions_grid="cbir.keywords.encoders:GridRegions",
    tagger="cbir.keywords.tagger:Tagger",
)
RANKERS.register(fusion="cbir.keywords.fusion:AttributeFusion")
