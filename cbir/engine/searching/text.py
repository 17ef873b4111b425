"""Searching by a description, alone or with an image."""

from collections.abc import Sequence

import numpy as np

from cbir.engine.segments.parts import Parts
from cbir.errors import InputError
from cbir.features.embedding import text_model_of
from cbir.ranking import Query, Scorer, Support
from cbir.ranking.protocols import TEXT

# SigLIP gives the odds that a text is a picture's one caption among thousands. It fits the picture long before that.
_FITTING_LOG_ODDS = -6.5


def fit_of(parts: Parts, text: str) -> np.ndarray:
    """For each position, the probability that the text describes it."""
    if not (record := (state := parts.snapshot.state).embedders.get(TEXT)):
        raise InputError("this index cannot be searched by text; add that with `cbir index --text`")
    if TEXT not in state.models or not state.segments:
        return np.zeros(len(parts.snapshot.live))
    from scipy.special import expit  # slow to import, and no other search needs it

    weights = (reader := text_model_of(record)).weights(text).astype(np.float32)
    products = np.concatenate([np.einsum("nd,d->n", part["vectors"], weights) for part in parts.parts(TEXT)])
    return expit(products.astype(float) + reader.bias - _FITTING_LOG_ODDS) * (products != 0)  # 0 if not embedded


class Described:
    """An image's scores, weighted by how well a text fits."""

    def __init__(self, scorer: Scorer, fit: np.ndarray) -> None:
        self._scorer, self._fit = scorer, fit

    def score(self, query: Query, support: Sequence[Support] = ()) -> np.ndarray:
        return self._scorer.score(query, support) * self._fit[:, None]
