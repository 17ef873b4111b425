"""Finding what is distinctive: seeds that other images share, and motifs that are not just type or rules."""

from collections.abc import Collection
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from cbir.engine.discovering.motifs.parameters import MOTIFS
from cbir.engine.discovering.motifs.patches import Patch, PatchSearch, query_in
from cbir.engine.searching.shortlists import IndexedImages, query_of_words, ranker_of, shortlist_of
from cbir.engine.segments.parts import Parts
from cbir.features import Features
from cbir.features.table import positions, positions_and_sizes
from cbir.kernels import frozen, hamming, kernel
from cbir.ranking.protocols import WORDS
from cbir.reranking.shortlist import rank


class Seed(NamedTuple):
    strength: float
    patch: Patch


def self_repeats(parts: Parts, position: int, allowed: np.ndarray) -> np.ndarray:
    """Say, from 0 to 1 for each feature, whether its image has it elsewhere too, as a page has its letters."""
    image = IndexedImages(parts).features(position)
    whole = query_of_words(
        Features(image.frame, image.keypoints, np.empty(0)), image.words, image.signatures(), allowed
    )
    return shortlist_of(parts, whole).verifier.repeats.clip(0, 1)


def seeds_in(parts: Parts, position: int, allowed: np.ndarray) -> list[Seed]:
    """Find windows of an image that others also show. A motif needs a seed in only one of its occurrences."""
    image = IndexedImages(parts).features(position)
    if len(image.words) < MOTIFS.min_features:
        return []
    rare = self_repeats(parts, position, allowed) < 0.5
    places, signatures = positions(image.keypoints, image.frame), image.signatures(rare)
    distinctive = image._replace(
        keypoints=image.keypoints[rare], words=image.words[rare], signatures=lambda _: signatures
    )
    columns, rows = (np.linspace(0, side, max(round(side / MOTIFS.window), 1) + 1).tolist() for side in image.frame[:2])
    windows = []
    for (left, right), (top, bottom) in product(pairwise(columns), pairwise(rows)):
        inside = (patch := Patch(position, left, top, right, bottom)).holds(places)
        if np.count_nonzero(inside & rare) >= MOTIFS.min_features:
            scores = rank(ranker_of(parts), query_in(distinctive, patch, allowed))
            scores[position] = 0
            windows.append(
                (np.partition(scores, -MOTIFS.other_images)[-MOTIFS.other_images] * rare[inside].mean(), patch)
            )
    seeds = []
    for _, patch in sorted(windows, reverse=True)[: MOTIFS.windows_verified]:
        if (
            len(found := PatchSearch(parts, patch, allowed).verified(MOTIFS.seed_depth, MOTIFS.seed_patience))
            >= MOTIFS.other_images
        ):
            seeds.append(Seed(sum(each.support**0.5 for each in found.values()), patch))
    return seeds


def is_motif(parts: Parts, search: PatchSearch, showing: Collection[int]) -> bool:
    """Say whether a patch's features occur mostly in the images `showing` it. The thinner it is, the more must.

    QuantisedFeatures, rules and page edges fail this, as they are made of parts that are found everywhere.
    """
    patch, query = search.patch, search.query
    image = IndexedImages(parts).features(patch.position)
    places = positions_and_sizes(image.keypoints, image.frame)
    if self_repeats(parts, patch.position, query.allowed)[inside := patch.holds(places)].mean() > MOTIFS.max_repeated:
        return False
    counts, words, signatures = [], query.words.words[:, 0].copy(), query.words.signatures[:, 0].copy()
    for part, alive in zip(parts.parts(WORDS), parts.alive, strict=True):
        postings = (frozen(part[name]) for name in ("offsets", "entries", "signatures"))
        counts.append(_like_features(words, signatures, len(alive), MOTIFS.same_feature_distance, *postings))
    like = np.concatenate(counts) * query.allowed[:, 0]
    like[patch.position] = 0
    thickness = patch.size.min() / np.median(places[inside, 2])
    return bool(
        like[list(showing)].sum() * min(thickness / MOTIFS.full_thickness, 1) > MOTIFS.min_distinctive * like.sum()
    )


@kernel
def _like_features(
    words: np.ndarray,
    own: np.ndarray,
    images: int,
    limit: int,
    offsets: np.ndarray,
    entries: np.ndarray,
    signatures: np.ndarray,
) -> np.ndarray:
    """Count, for each image, how many of these features it has."""
    counts = np.zeros(images, np.int64)
    for at in range(len(words)):
        for posting in range(max(offsets[words[at] >> 1], 0), min(offsets[(words[at] >> 1) + 1], len(entries))):
            row = np.int64(entries[posting]) >> 1
            if row < images:  # or the file is damaged
                counts[row] += hamming(own, at, signatures, posting) <= limit
    return counts
