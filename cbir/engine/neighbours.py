"""Searching with an image that is already indexed."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from cbir.engine.view import View
from cbir.errors import ImageError
from cbir.features import Features
from cbir.features.table import locate
from cbir.geometry import Agreement, Verifier
from cbir.options import SearchOptions
from cbir.ranking import Query
from cbir.ranking.protocols import WORDS
from cbir.reranking.reranker import descending
from cbir.vocabulary import Bag, Words


def stored_query(view: View, position: int, thorough: bool = False) -> Query:
    """From its stored words, which is quick; or if `thorough` and its descriptors are stored, as any query is."""
    segment, row = locate(view.starts, position)
    table, extractor, encoder = view.tables[segment], view.extractor, view.encoder(WORDS)
    if table.has_descriptors and ((encoder.space.closed and thorough) or extractor.descriptor.mirror_invariant):
        return Query(table[row], encoder.quantise_query(table[row]))
    if not encoder.space.closed:  # its words say nothing of its mirror image
        with suppress(ImageError):
            pixels = view.picture(position, max(table.frame(row)[:2]), view.record(position)).pixels
            picture, frame, keypoints = extractor.read(pixels), table.frame(row), table.keypoints(row)
            features = extractor.as_query(
                Features(frame, keypoints, extractor.describe_again(picture, frame, keypoints)), picture
            )
            return Query(features, encoder.quantise_query(features))
    frame, keypoints, words, signatures = view.candidate(position)
    distinct, first, counts = np.unique(words.astype(np.int64), return_index=True, return_counts=True)
    bag = Bag(distinct, signatures[first], counts)
    return Query(
        Features(frame, keypoints, np.empty(0)), Words(words.astype(np.int64)[:, None], signatures[:, None], bag)
    )


def verified_neighbours(
    view: View, query: Query, allowed: np.ndarray, most: int, patience: int
) -> Iterator[tuple[int, Agreement]]:
    """Any agreement with the best `most` of the `allowed` positions, until `patience` in a row are not verified."""
    if not len(query.features.keypoints):
        return
    scores = np.maximum(*view.ranker(SearchOptions()).score(query).T) * allowed
    verifier, failures = Verifier(query.features, query.words, view.encoder(WORDS).pairs), 0
    for position in descending(scores, most):
        agreement = verifier.check(view.candidate(position))
        if agreement:
            yield position, agreement
        failures = 0 if agreement and agreement.verified else failures + 1
        if failures >= patience:
            return
