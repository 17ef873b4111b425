"""Discriminative query expansion (Arandjelović and Zisserman 2012): a linear SVM's weights as the new query."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def separating_direction(positives: Any, negatives: Any) -> np.ndarray:
    """The normal of the hyperplane between two dense or sparse matrices of examples."""
    from scipy import sparse
    from sklearn.svm import SVC

    examples = (sparse.vstack if sparse.issparse(positives) else np.vstack)([positives, negatives])
    products = examples @ examples.T  # there are far fewer examples than dimensions
    labels = np.arange(examples.shape[0]) < positives.shape[0]
    svm = SVC(kernel="precomputed", class_weight="balanced").fit(
        products.toarray() if sparse.issparse(products) else products, labels
    )
    return examples[svm.support_].T @ svm.dual_coef_[0]


def word_weights(
    words: np.ndarray, idf: np.ndarray, positives: Sequence[np.ndarray], negatives: Sequence[np.ndarray]
) -> np.ndarray:
    """A unit vector over the ascending `words`, from examples given as their features' words."""
    from scipy import sparse

    def histograms(images: Sequence[np.ndarray]) -> Any:
        every, rows = np.concatenate(images), np.arange(len(images)).repeat([len(image) for image in images])
        known = (places := column_of[np.minimum(every, len(column_of) - 1)]) >= 0
        matrix = sparse.csr_array((idf[places[known]], (rows[known], places[known])), (len(images), len(words)))
        return sparse.diags_array(1 / np.maximum(np.sqrt((matrix * matrix).sum(axis=1)), 1e-12)) @ matrix

    column_of = np.full(words[-1] + 2, -1)
    column_of[words] = np.arange(len(words))
    weights = separating_direction(histograms(positives), histograms(negatives))
    return weights / max(np.linalg.norm(weights), 1e-12)
