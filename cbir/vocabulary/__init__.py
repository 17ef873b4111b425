"""Descriptors to visual words and binary signatures.

Words come in pairs, a centroid and its mirror image, so the mirror of word `w` is `w ^ 1`.
"""

from cbir.vocabulary.codebook import Codebook
from cbir.vocabulary.kmeans import train_codebook
from cbir.vocabulary.signatures import Bag, Signer, View, Words

__all__ = ["Bag", "Codebook", "Signer", "View", "Words", "train_codebook"]
