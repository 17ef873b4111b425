"""The tunables of ranking."""

from dataclasses import dataclass

from cbir.vocabulary.parameters import VOCABULARY, VocabularyParameters


@dataclass(frozen=True)
class RankingParameters:
    """How each method scores images. Rankers and encoders read these from their attribute `parameters`.

    Those marked "stored" shape what an index keeps, so changing one calls for a rebuild.
    """

    vocabulary: VocabularyParameters = VOCABULARY  # stored

    # ASMK*, the default. One scan reads at most as many postings as this many average images have features.
    scan_budget_images: int = 7000
    scan_budget_grows_from: int = 100_000  # images; beyond them, the budget grows with the root of their number
    supporter_word_value: float = 0.5  # when words must be dropped, that of a hit's feature; the query's own have 1

    # Query expansion over words.
    new_words_per_word: float = 2  # the expanded query gains at most this many words for each of its own

    # tf-idf weighting.
    lp_idf_power: float = 3.5  # the p of Lp-norm idf (Zheng et al. 2013)
    soft_assignments: int = 3  # stored; the words that a feature counts in (Philbin et al. 2008)
    soft_variance: float = 0.024  # stored; of a descriptor's squared length: the paper's 6,250 for SIFT of length 512

    # Hamming embedding: a match at distance d votes exp(-(d / sigma) ** 2), up to the threshold. Both are in bits.
    hamming_sigma: float = 26
    hamming_threshold: int = 50

    # min-Hash and geometric min-Hash; all stored.
    min_hashes: int = 2048  # two make a sketch
    min_hash_pairs: int = 8192  # a smaller vocabulary is subdivided by signature bits, up to about this size
    geometric_sketches: int = 4096
    neighbourhood_radius: float = 6.0  # in sizes of the central feature
    max_neighbour_size_ratio: float = 2.0
    min_neighbours: int = 3  # a feature with fewer is not central

    # VLAD and Fisher vectors; all stored.
    vlad_pairs: int = 32  # of words
    vlad_training_descriptors: int = 100_000
    fisher_components: int = 64
    fisher_descriptor_dimension: int = 64  # after PCA
    fisher_training_descriptors: int = 30_000
    aggregate_dimension: int = 256  # of either vector, after PCA
    aggregate_training_images: int = 2000  # for that PCA

    # Ranking by one vector for each image.
    neighbours_per_segment: int = 256  # asked of a nearest-neighbour index
    max_filtered_share: float = 1 / 32  # if a filter leaves out more of a segment, the rest are compared directly
    emd_shortlist: int = 50  # in each segment, as the earth mover's distance takes a linear program for each image

    # Learned embeddings.
    min_graph_images: int = 4096  # a smaller segment is searched exactly
    fusion_candidates: int = 1000  # that the embeddings and the local features each propose for a closer look
    supporters_weight: float = 3  # of all verified hits' embeddings together, where the query's has 1
    whitening_images: int = 2048  # the sample in which the collection's common directions are found
    whitening_directions: int = 64
    whitening_energy_share: float = 0.008  # a direction with more than this share of the energy is damped
    whitening_prior_images: int = 256  # shrinkage, so that a few photos of one object do not whiten it away


RANKING = RankingParameters()
