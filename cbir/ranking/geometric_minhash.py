"""Geometric min-Hash (Chum, Perdoch and Matas 2009): a sketch is one feature's word and a neighbour's."""

from collections.abc import Sequence

import numpy as np

from cbir.features import Frame
from cbir.features.table import places_of
from cbir.kernels import frozen, kernel
from cbir.options import SearchOptions
from cbir.parallel import stream, worker_count
from cbir.ranking.feature_words import FeatureWords
from cbir.ranking.minhash import (
    NO_WORD,
    Orders,
    collisions,
    divided,
    dividing_bits,
    first_present,
    first_word,
    orders_of,
    sketch_table,
)
from cbir.ranking.protocols import WORDS, Arrays, Query, Ranker, Source, Support
from cbir.ranking.word_ranker import nearest_words

SKETCHES = 4096
REACH = 6.0  # in sizes of the central feature
MOST_SIZE_RATIO = 2.0
FEWEST_NEIGHBOURS = 3


def sketches_of(orders: Orders, frame: Frame, keypoints: np.ndarray, words: np.ndarray) -> np.ndarray:
    places = np.ascontiguousarray(places_of(keypoints, frame).T, np.float32)
    return _sketches(orders, places, frozen(np.minimum(words, len(orders.shuffled) - 1).astype(np.int64)))


@kernel
def _mark_neighbours(places: np.ndarray, centre: int, near: np.ndarray) -> int:
    x, y, size, count = places[0, centre], places[1, centre], places[2, centre], 0
    for at in range(len(near)):
        close = (places[0, at] - x) ** 2 + (places[1, at] - y) ** 2 <= (REACH * size) ** 2
        near[at] = (
            close
            & (places[2, at] <= size * MOST_SIZE_RATIO)
            & (places[2, at] * MOST_SIZE_RATIO >= size)
            & (at != centre)
        )
        count += near[at]
    return count


@kernel
def _sketches(orders: Orders, places: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Only a word that the image has once can be central: it names one feature in each of two images."""
    counts, central = np.zeros(len(orders.shuffled), np.int32), np.zeros(len(orders.shuffled), np.bool_)
    for word in words:
        counts[word] += 1
    around, near = {NO_WORD: words[:0].copy()}, np.empty(len(words), np.bool_)
    for at in range(len(words)):
        if counts[words[at]] == 1 and _mark_neighbours(places, at, near) >= FEWEST_NEIGHBOURS:
            central[words[at]], around[words[at]] = True, words[near]
    signature = np.full(len(orders.steps), NO_WORD, np.uint32)
    for which in range(0, len(signature) if len(around) > 1 else 0, 2):
        signature[which] = word = first_present(orders, which, central)
        signature[which + 1] = first_word(orders, which + 1, around[word])
    return signature


class GeometricMinHash(Ranker):
    """Shared sketches of two neighbouring features, which survive crops and clutter."""

    needs = WORDS

    def __init__(self, source: Source, options: SearchOptions) -> None:
        super().__init__(source, options)
        self._bits = dividing_bits(self.encoder.pairs)
        self._orders = orders_of(2 * self.encoder.pairs << self._bits, 2 * SKETCHES)

        def sketch(segment: int) -> Arrays:
            table, stored = source.tables[segment], FeatureWords(self.parts[segment])

            def of_row(row: int) -> np.ndarray:
                words = divided(stored.words(row), stored.signatures(row), self._bits)
                return sketches_of(self._orders, table.frame(row), table.keypoints(row), words)

            return sketch_table(np.array(list(stream(of_row, range(len(table)), worker_count(None)))))

        self._tables = source.structure(WORDS, "geometric-minhash", sketch)

    def prepare(self, query: Query, support: Sequence[Support]) -> list[np.ndarray]:
        """Supporters carry no positions, so they add nothing. Mirroring changes words, and not who is near whom."""
        words = divided(*nearest_words(query), self._bits).reshape(-1, query.words.ways)
        hands = words[:, 0], words[:, -1] ^ 1
        return [sketches_of(self._orders, query.features.frame, query.features.keypoints, hand) for hand in hands]

    def scan(self, probe: list[np.ndarray], segment: int) -> np.ndarray:
        counts = [collisions(self._tables[segment], signature, len(self.alive[segment])) for signature in probe]
        return np.stack(counts, axis=1) / SKETCHES
