"""Geometric min-Hash (Chum, Perdoch and Matas 2009): a sketch is one feature's word and a neighbour's."""

from collections.abc import Sequence

import numpy as np

from cbir.features import Frame
from cbir.features.table import positions_and_sizes
from cbir.kernels import frozen, kernel
from cbir.options import SearchOptions
from cbir.parallel import stream, worker_count
from cbir.ranking.bag_of_words import hard_assignment
from cbir.ranking.forward_index import ForwardIndex
from cbir.ranking.minhash import (
    NO_WORD,
    Permutations,
    collisions,
    min_hash,
    min_hash_of_mask,
    random_permutations,
    sketch_table,
    subdivided,
    subdivision_bits,
)
from cbir.ranking.parameters import RANKING, RankingParameters
from cbir.ranking.protocols import WORDS, Arrays, IndexView, Query, Ranker, Support


def sketches_of(
    permutations: Permutations,
    frame: Frame,
    keypoints: np.ndarray,
    words: np.ndarray,
    parameters: RankingParameters = RANKING,
) -> np.ndarray:
    """Return an image's geometric min-Hashes: for each sketch, a central feature's word and then a neighbour's."""
    circles = np.ascontiguousarray(positions_and_sizes(keypoints, frame).T, np.float32)
    words = frozen(np.minimum(words, len(permutations.shuffled) - 1).astype(np.int64))
    limits = float(parameters.neighbourhood_radius), float(parameters.max_neighbour_size_ratio)
    return _sketches(permutations, circles, words, limits, parameters.min_neighbours)


@kernel
def _mark_neighbours(circles: np.ndarray, centre: int, radius: float, size_ratio: float, near: np.ndarray) -> int:
    """Mark in `near` the features that lie close to the central one and are of about its size, and count them."""
    x, y, size, count = circles[0, centre], circles[1, centre], circles[2, centre], 0
    for at in range(len(near)):
        close = (circles[0, at] - x) ** 2 + (circles[1, at] - y) ** 2 <= (radius * size) ** 2
        alike = (circles[2, at] <= size * size_ratio) & (circles[2, at] * size_ratio >= size)
        near[at] = close & alike & (at != centre)
        count += near[at]
    return count


@kernel
def _sketches(
    permutations: Permutations, circles: np.ndarray, words: np.ndarray, limits: tuple[float, float], min_neighbours: int
) -> np.ndarray:
    """Choose each sketch's central feature by min-Hash, and then one of its neighbours.

    Only a word that the image has once can be central, as it then names one feature in each of two images.
    """
    counts, central = np.zeros(len(permutations.shuffled), np.int32), np.zeros(len(permutations.shuffled), np.bool_)
    for word in words:
        counts[word] += 1
    around, near = {NO_WORD: words[:0].copy()}, np.empty(len(words), np.bool_)
    for at in range(len(words)):
        if counts[words[at]] == 1 and _mark_neighbours(circles, at, limits[0], limits[1], near) >= min_neighbours:
            central[words[at]], around[words[at]] = True, words[near]
    hashes = np.full(len(permutations.steps), NO_WORD, np.uint32)
    for which in range(0, len(hashes) if len(around) > 1 else 0, 2):
        hashes[which] = word = min_hash_of_mask(permutations, which, central)
        hashes[which + 1] = min_hash(permutations, which + 1, around[word])
    return hashes


class GeometricMinHash(Ranker):
    """Shared sketches of two neighbouring features, which survive crops and clutter."""

    needs = WORDS

    def __init__(self, source: IndexView, options: SearchOptions) -> None:
        super().__init__(source, options)
        self._bits = subdivision_bits(self.encoder.pairs, self.parameters.min_hash_pairs)
        self._permutations = random_permutations(
            2 * self.encoder.pairs << self._bits, 2 * self.parameters.geometric_sketches
        )

        def sketch(segment: int) -> Arrays:
            table, stored = source.tables[segment], ForwardIndex(self.parts[segment])

            def of_row(row: int) -> np.ndarray:
                words = subdivided(stored.words(row), stored.signatures(row), self._bits)
                return sketches_of(self._permutations, table.frame(row), table.keypoints(row), words, self.parameters)

            return sketch_table(np.array(list(stream(of_row, range(len(table)), worker_count(None)))))

        self._tables = source.structure(WORDS, "geometric-minhash", sketch)

    def prepare(self, query: Query, support: Sequence[Support]) -> list[np.ndarray]:
        """Sketch the query in both handednesses. Supporters carry no positions, so they add nothing."""
        words = subdivided(*hard_assignment(query), self._bits).reshape(-1, query.words.descriptions)
        hands = words[:, 0], words[:, -1] ^ 1
        frame, keypoints = query.features.frame, query.features.keypoints
        return [sketches_of(self._permutations, frame, keypoints, hand, self.parameters) for hand in hands]

    def scan(self, prepared: list[np.ndarray], segment: int) -> np.ndarray:
        counts = [collisions(self._tables[segment], hashes, len(self.alive[segment])) for hashes in prepared]
        return np.stack(counts, axis=1) / self.parameters.geometric_sketches
