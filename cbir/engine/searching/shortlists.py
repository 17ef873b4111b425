"""Making a shortlist over a snapshot, for a query with pixels or for an image that is already indexed."""

from bisect import bisect_right
from contextlib import suppress
from typing import Any

import cv2
import numpy as np

from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot.pictures import from_jpeg
from cbir.errors import ImageError
from cbir.features import Features
from cbir.geometry import IndexedFeatures, StoredFeatures
from cbir.options import SearchOptions
from cbir.ranking import RANKERS, Query, Scorer
from cbir.ranking.forward_index import ForwardIndex
from cbir.ranking.protocols import WORDS
from cbir.reranking.shortlist import Shortlist
from cbir.store.jpegs import THUMBNAILS
from cbir.vocabulary import BagOfWords, QuantisedFeatures

_DEFAULT = SearchOptions()


def ranker_of(parts: Parts, options: SearchOptions = _DEFAULT) -> Any:
    return parts.once(options.ranking, lambda: RANKERS[options.method](parts, options))


class IndexedImages:
    """A snapshot's images, as the reranking stages read them."""

    def __init__(self, parts: Parts) -> None:
        self._parts, self.word_pairs = parts, parts.encoder(WORDS).pairs
        self.count, self._starts = parts.snapshot.state.live, parts.starts.tolist()

    @property
    def ranker(self) -> Scorer:
        return ranker_of(self._parts)

    def stored(self, position: int) -> tuple[StoredFeatures, int]:
        parts, segment = self._parts, bisect_right(self._starts, position) - 1
        stored = parts.once(
            (StoredFeatures, segment),
            lambda: StoredFeatures(parts.tables[segment], ForwardIndex(parts.parts(WORDS)[segment])),
        )
        return stored, position - self._starts[segment]

    def features(self, position: int) -> IndexedFeatures:
        stored, row = self.stored(position)
        return stored[row]

    def picture(self, position: int) -> np.ndarray | None:
        snapshot = self._parts.snapshot
        rgb = from_jpeg(snapshot.jpeg(THUMBNAILS, position) or snapshot.preview(position))
        return cv2.flip(rgb, 1) if rgb is not None and snapshot.flipped[position] else rgb


def shortlist_of(parts: Parts, query: Query, ranker: Scorer | None = None) -> Shortlist:
    """Make a query's shortlist, by the default method unless a `ranker` is given."""
    return Shortlist(query, ranker or ranker_of(parts), IndexedImages(parts))


def stored_query(parts: Parts, position: int, allowed: np.ndarray, thorough: bool = False) -> Query:
    """Make an indexed image a query, from its stored words.

    If `thorough`, and its descriptors are stored, they are quantised as any query's are, which is slower.
    """
    snapshot, encoder = parts.snapshot, parts.encoder(WORDS)
    (table, row), extractor = snapshot.row(position), snapshot.extractor
    frame, keypoints, words, read_signatures = IndexedImages(parts).features(position)
    if table.has_descriptors and ((encoder.space.closed and thorough) or extractor.descriptor.mirror_invariant):
        return Query(table[row], encoder.quantise_query(table[row]), allowed)
    # Without a mirror permutation, its words say nothing of its mirror image.
    if not encoder.space.closed and (entry := snapshot.entries([position]).get(position)):
        with suppress(ImageError):
            picture = extractor.read(snapshot.picture(entry, max(frame[:2])).pixels)
            again = Features(frame, keypoints, extractor.describe_again(picture, frame, keypoints))
            features = extractor.as_query(again, picture)
            return Query(features, encoder.quantise_query(features), allowed)
    return query_of_words(Features(frame, keypoints, np.empty(0)), words, read_signatures(), allowed)


def query_of_words(features: Features, words: np.ndarray, signatures: np.ndarray, allowed: np.ndarray) -> Query:
    """Make a query from one stored word and signature for each feature."""
    distinct, first, counts = np.unique(words := words.astype(np.int64), return_index=True, return_counts=True)
    return Query(
        features,
        QuantisedFeatures(words[:, None], signatures[:, None], BagOfWords(distinct, signatures[first], counts)),
        allowed,
    )
