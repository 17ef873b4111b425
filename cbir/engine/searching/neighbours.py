"""Ranking and verifying over a snapshot's parts, and searching with an image that is already indexed."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from cbir.engine.searching.query import ImageQuery
from cbir.engine.segments.parts import Parts
from cbir.errors import ImageError
from cbir.features import Features
from cbir.features.table import locate
from cbir.geometry import Agreement, Candidate
from cbir.geometry.presence import Presence
from cbir.geometry.verifier import ShareThere
from cbir.options import SearchOptions
from cbir.ranking import RANKERS, Query
from cbir.ranking.feature_words import FeatureWords
from cbir.ranking.protocols import WORDS
from cbir.reranking import Verification
from cbir.vocabulary import Bag, Words


def ranker_of(parts: Parts, options: SearchOptions) -> Any:
    return parts.once(options.ranking, lambda: RANKERS[options.method](parts, options))


def candidate_at(parts: Parts, position: int) -> Candidate:
    segment, row = locate(parts.starts, position)
    table = parts.tables[segment]
    stored = parts.once((FeatureWords, segment), lambda: FeatureWords(parts.parts(WORDS)[segment]))
    return Candidate(table.frame(row), table.keypoints(row), stored.words(row), partial(stored.signatures, row))


def verification_of(parts: Parts, query: Query, share_there: ShareThere | None = None) -> Verification:
    """`share_there` makes a query without pixels one thing."""
    encoder = parts.encoder(WORDS)
    if isinstance(query, ImageQuery) and query.thing:
        presence = Presence(query.features, parts.snapshot.state.live)
        share_there = partial(presence.by_looking, query.thing.describe, encoder.resemblance)
    return Verification(query, encoder.pairs, partial(candidate_at, parts), share_there)


def stored_query(parts: Parts, position: int, allowed: np.ndarray, thorough: bool = False) -> Query:
    """From its stored words, which is quick; or if `thorough` and its descriptors are stored, as any query is."""
    snapshot, encoder = parts.snapshot, parts.encoder(WORDS)
    (table, row), extractor = snapshot.row(position), snapshot.extractor
    frame, keypoints, words, read_signatures = candidate_at(parts, position)
    if table.has_descriptors and ((encoder.space.closed and thorough) or extractor.descriptor.mirror_invariant):
        return Query(table[row], encoder.quantise_query(table[row]), allowed)
    # Without a mirror permutation, its words say nothing of its mirror image.
    if not encoder.space.closed and (entry := snapshot.entries([position]).get(position)):
        with suppress(ImageError):
            picture = extractor.read(snapshot.picture(entry, max(frame[:2])).pixels)
            again = Features(frame, keypoints, extractor.describe_again(picture, frame, keypoints))
            features = extractor.as_query(again, picture)
            return Query(features, encoder.quantise_query(features), allowed)
    return query_of_words(Features(frame, keypoints, np.empty(0)), words, read_signatures(None), allowed)


def query_of_words(features: Features, words: np.ndarray, signatures: np.ndarray, allowed: np.ndarray) -> Query:
    """From one stored word and signature for each feature."""
    distinct, first, counts = np.unique(words := words.astype(np.int64), return_index=True, return_counts=True)
    return Query(
        features, Words(words[:, None], signatures[:, None], Bag(distinct, signatures[first], counts)), allowed
    )


def verified_neighbours(parts: Parts, query: Query, most: int, patience: int) -> Iterator[tuple[int, Agreement]]:
    """Any agreement with the best `most` of the allowed images, until `patience` in a row are not verified."""
    if len(query.features.keypoints):
        scores = np.maximum(*(ranker_of(parts, SearchOptions()).score(query) * query.allowed).T)
        verification = verification_of(parts, query)
        verification.descend(scores, most, patience)
        yield from verification.agreements.items()
