"""Telling a motif from words, rules and page edges, which are made of parts that are found everywhere."""

from collections.abc import Collection

import numpy as np

from cbir.engine.discovering.motifs.patches import PatchSearch
from cbir.engine.discovering.motifs.seeds import self_repeats
from cbir.engine.searching.neighbours import candidate_at
from cbir.engine.segments.parts import Parts
from cbir.features.table import places_of
from cbir.kernels import frozen, hamming, kernel
from cbir.ranking.protocols import WORDS

_ALIKE = 34  # bits
_MOST_REPEATED = 0.5  # of its features, on its own page
_THICK = 14  # keypoints' sizes across; a line of type has about 6
_DISTINCTIVE = 0.4


def is_motif(parts: Parts, search: PatchSearch, showing: Collection[int]) -> bool:
    """Whether its features occur mostly in the images `showing` it. The thinner it is, the more of them must."""
    patch, query = search.patch, search.query
    image = candidate_at(parts, patch.position)
    places = places_of(image.keypoints, image.frame)
    if self_repeats(parts, patch.position, query.allowed)[inside := patch.holds(places)].mean() > _MOST_REPEATED:
        return False
    counts, words, signatures = [], query.words.words[:, 0].copy(), query.words.signatures[:, 0].copy()
    for part, alive in zip(parts.parts(WORDS), parts.alive, strict=True):
        postings = (frozen(part[name]) for name in ("offsets", "entries", "signatures"))
        counts.append(_like_features(words, signatures, len(alive), *postings))
    like = np.concatenate(counts) * query.allowed[:, 0]
    like[patch.position] = 0
    thickness = patch.size.min() / np.median(places[inside, 2])
    return bool(like[list(showing)].sum() * min(thickness / _THICK, 1) > _DISTINCTIVE * like.sum())


@kernel
def _like_features(
    words: np.ndarray, own: np.ndarray, images: int, offsets: np.ndarray, entries: np.ndarray, signatures: np.ndarray
) -> np.ndarray:
    """For each image, how many of these features it has."""
    counts = np.zeros(images, np.int64)
    for at in range(len(words)):
        for posting in range(max(offsets[words[at] >> 1], 0), min(offsets[(words[at] >> 1) + 1], len(entries))):
            row = np.int64(entries[posting]) >> 1
            if row < images:  # or the file is damaged
                counts[row] += hamming(own, at, signatures, posting) <= _ALIKE
    return counts
