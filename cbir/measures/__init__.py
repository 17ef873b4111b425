"""The similarity of two images, without an index."""

from cbir.measures.comparer import Comparer, distance, similarity
from cbir.measures.matching import Match, match
from cbir.measures.protocols import MEASURES, Measure, MeasureOptions

__all__ = ["MEASURES", "Comparer", "Match", "Measure", "MeasureOptions", "distance", "match", "similarity"]
