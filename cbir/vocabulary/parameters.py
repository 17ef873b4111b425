"""The tunables of the visual vocabulary. They are a field of `RankingParameters`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class VocabularyParameters:
    """How the codebook is trained, and how descriptors are assigned to its words. Sizes count pairs of words."""

    # Size. Residuals say something only when a word holds many features, so the codebook grows with the collection.
    descriptors_per_pair: int = 100
    min_pairs: int = 16
    max_pairs: int = 65536

    # Approximate k-means.
    samples_per_pair: int = 32  # descriptors that it is trained on
    kmeans_iterations: int = 3
    kmeans_probes: int = 2  # cells that are searched for a descriptor's nearest centroid
    max_cells: int = 512  # a codebook with no more pairs than this is one cell, and is searched exactly

    # Training again without repeated features, such as those of copies and video frames.
    min_word_variance: float = 0.06  # over its squared length; a word with less is one feature. Photos give about 0.15.
    max_repeated_share: float = 0.2  # of the sample; with more in such words, training starts again
    max_trainings: int = 3

    # Assignment.
    index_probes: int = 4  # cells that are searched for an indexed feature's one word
    query_probes: int = 8  # and for a query feature's several
    query_assignments: int = 5  # multiple assignment (Jégou et al. 2010): the words that a query feature takes
    # A feature's weight in the summed residual of its nearest word, where its other words get 1. An indexed image
    # sums only such features.
    nearest_word_weight: int = 4


VOCABULARY = VocabularyParameters()
