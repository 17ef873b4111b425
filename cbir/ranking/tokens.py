"""Storing patch tokens beside the embeddings."""

from collections.abc import Sequence

import numpy as np

from cbir.ranking.protocols import Arrays


def token_arrays(images: Sequence[np.ndarray], searchable: bool) -> Arrays:
    """Return the arrays that hold these images' tokens. An image without any has zeros."""
    if not (present := np.array([len(tokens) > 0 for tokens in images])).any():
        return {}
    blank = np.zeros_like(images[present.argmax()])
    return {"tokens": np.array([tokens if len(tokens) else blank for tokens in images]), "has_tokens": present}


def rows_with_tokens(part: Arrays) -> np.ndarray:
    """Say for each row of an embedder's part whether it has tokens."""
    return part["has_tokens"] if "has_tokens" in part else np.zeros(len(part["vectors"]), bool)
