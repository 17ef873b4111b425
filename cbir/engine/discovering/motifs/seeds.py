"""Finding what is distinctive: seeds that other images share, and motifs that are not just type or rules."""

from collections.abc import Mapping
from itertools import pairwise, product
from statistics import fmean, median
from typing import NamedTuple

import cv2
import numpy as np

from cbir.engine.discovering.motifs.layout import LAYOUT, at_working_size, figures_in, is_page
from cbir.engine.discovering.motifs.parameters import MOTIFS
from cbir.engine.discovering.motifs.patches import Patch, PatchSearch, query_in
from cbir.engine.searching.shortlists import IndexedImages, query_of_words, ranker_of, shortlist_of
from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot import Entry
from cbir.errors import ImageError
from cbir.features import Features
from cbir.features.table import positions, positions_and_sizes
from cbir.images import load
from cbir.kernels import frozen, hamming, kernel
from cbir.ranking.protocols import WORDS
from cbir.reranking.shortlist import rank

Figures = Mapping[int, list[Patch]]  # of each image that is a page, by position


class Seed(NamedTuple):
    strength: float
    patch: Patch


def figures_of(parts: Parts, entry: Entry) -> list[Patch] | None:
    """Return the figures on a page. Return None for a photo, and for a page whose file is out of reach."""
    snapshot, frame = parts.snapshot, entry.frame
    thumbnail = IndexedImages(parts).picture(entry.position)
    if thumbnail is not None and not is_page(thumbnail):
        return None
    colour = thumbnail is None or not np.array_equal(thumbnail[..., 0], thumbnail[..., 2])
    try:
        source = snapshot.preview(entry.position) or entry.in_its_file(LAYOUT.side)
        pixels = load(source, needed_scale=lambda *size: LAYOUT.side / max(size), colour=colour).pixels
    except ImageError:
        return None
    page = at_working_size(cv2.flip(pixels, 1) if frame.flipped else pixels)
    if (thumbnail is None and not is_page(page)) or (figures := figures_in(page)) is None:
        return None
    return [Patch(entry.position, *box) for box in (figures * np.tile(frame[:2], 2)).tolist()]


def self_repeats(parts: Parts, position: int, allowed: np.ndarray) -> np.ndarray:
    """Count, for each feature, how many like it its image has elsewhere, as a page has of its letters."""
    image = IndexedImages(parts).features(position)
    whole = query_of_words(
        Features(image.frame, image.keypoints, np.empty(0)), image.words, image.signatures(), allowed
    )
    return shortlist_of(parts, whole).verifier.repeats


def seeds_in(parts: Parts, figures: Figures, allowed: np.ndarray, others: int, position: int) -> list[Seed]:
    """Find the figures of a page, or windows of a photo, that at least `others` other images show.

    A motif needs a seed in only one of its occurrences. A figure is a stronger seed if other pages have it with the
    same outline, as it is then neither a fragment nor joined to something else.
    """
    seeds = []
    for patch in figures[position] if position in figures else _windows(parts, position, allowed, others):
        search = PatchSearch(parts, patch, allowed)
        if len(search.query.features.keypoints) >= (MOTIFS.min_figure_features if position in figures else 1):
            found = search.verified(MOTIFS.seed_depth, MOTIFS.seed_patience)
            strength = sum(
                each.support**0.5 * (search.patch_in(at, each).agreement(figures[at]) ** 2 if at in figures else 1)
                for at, each in found.items()
            )
            if len(found) >= others and strength > 0:
                seeds.append(Seed(strength, patch))
    return seeds


def _windows(parts: Parts, position: int, allowed: np.ndarray, others: int) -> list[Patch]:
    """Return the windows of an image for which `others` other images have the best scores."""
    image = IndexedImages(parts).features(position)
    if len(image.words) < MOTIFS.min_features:
        return []
    rare = self_repeats(parts, position, allowed) < MOTIFS.max_repeats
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
            windows.append((np.partition(scores, -others)[-others] * rare[inside].mean(), patch))
    return [patch for _, patch in sorted(windows, reverse=True)[: MOTIFS.windows_verified]]


def is_motif(parts: Parts, search: PatchSearch, places: Mapping[int, list[Patch]], figures: Figures) -> bool:
    """Tell a motif from type, rules and page edges. `places` has the patch's occurrences, by image.

    Layout analysis mistakes some of those for figures, but seldom on most pages, and with the same outline on each.
    """
    others = places.keys() - {search.patch.position}
    agreements = [places[at][0].agreement(figures[at]) for at in others if at in figures]
    if 2 * len(agreements) >= len(others):
        if fmean(agreements) < MOTIFS.min_agreement:
            return False
        found = search.shortlist.geometries()
        support = median(found[at].support for at in others)
        if fmean(agreements) >= MOTIFS.clear_agreement and support >= MOTIFS.clear_support:
            return True
    return _is_distinctive(parts, search, places)


def _is_distinctive(parts: Parts, search: PatchSearch, showing: Mapping[int, list[Patch]]) -> bool:
    """Say whether a patch's features occur mostly in the images `showing` it. The thinner it is, the more must.

    Letters, rules and page edges fail this, as they are made of parts that are found everywhere.
    """
    patch, query = search.patch, search.query
    image = IndexedImages(parts).features(patch.position)
    places = positions_and_sizes(image.keypoints, image.frame)
    repeats = self_repeats(parts, patch.position, query.allowed)[inside := patch.holds(places)]
    if (repeats - (len(showing[patch.position]) - 1)).clip(0, 1).mean() > MOTIFS.max_repeated:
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
