"""The visual vocabulary: quantising descriptors to visual words and binary signatures.

Its words come in pairs, a centroid and its mirror image, so the mirror of word `w` is `w ^ 1`.
"""

from cbir.vocabulary.codebook import Codebook
from cbir.vocabulary.kmeans import train_codebook
from cbir.vocabulary.quantiser import BagOfWords, QuantisedFeatures, Quantiser, QueryView

__all__ = ["BagOfWords", "Codebook", "QuantisedFeatures", "Quantiser", "QueryView", "train_codebook"]
