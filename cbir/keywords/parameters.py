"""The tunables of predicting keywords and searching by them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class KeywordParameters:
    # The translation model. Variances are shares of a feature's variance over all tagged regions.
    regions_per_node: int = 12  # a node must gather several, to tell which of their images' keywords they share
    max_nodes: int = 4000
    em_iterations: int = 8
    min_variance: float = 0.25
    competition: float = 0.5  # an image's regions share a keyword by this power of its probability in each
    temperature: float = 1.5  # features are correlated, so a diagonal Gaussian is surer than it should be

    # Kernel ridge regression on embeddings.
    max_anchors: int = 5000  # tagged images that carry coefficients
    kernel_sharpness: float = 2.0  # the kernel is exp(sharpness * (cosine - 1))
    ridge: float = 0.1
    rarity_power: float = 0.2  # regression shrinks a rare keyword's score, so this power of its count is divided out

    # Scoring an image for a keyword. A given tag scores 1.
    stored_keywords: int = 64  # the likeliest of each image
    min_probability: float = 1e-4  # stands in for a keyword that is not among those
    untagged_weight: float = 0.99  # of a prediction, which is never certain
    tagged_weight: float = 0.1  # of a prediction for an image that was tagged, but not with this keyword

    # The `fusion` method, where the Fisher vector weighs 1.
    attribute_weight: float = 0.3  # of the predicted keywords
    text_weight: float = 0.3  # of the given tags


PARAMETERS = KeywordParameters()
