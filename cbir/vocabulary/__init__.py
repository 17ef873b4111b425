"""The visual vocabulary: quantising descriptors to visual words and binary signatures.

Its words come in pairs, a centroid and its mirror image, so the mirror of word `w` is `w ^ 1`.
"""

from cbir.vocabulary.codebook import Codebook
from cbir.vocabulary.kmeans import train_codebook
from cbir.vocabulary.quantiser import Bag, Quantiser, View, Words

__all__ = ["Bag", "Codebook", "Quantiser", "View", "Words", "train_codebook"]
