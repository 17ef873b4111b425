"""One query's ranking, and the candidates at the top of it that have been spatially verified."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Protocol

import numpy as np

from cbir.geometry import IndexedFeatures, SpatialVerifier, StoredFeatures, TwoViewGeometry
from cbir.geometry.coverage import Coverage, CoverageCheck
from cbir.geometry.dense import DENSE, Alignment, cropped, equal_shares
from cbir.geometry.two_view import VERIFICATION, MatchedPair
from cbir.kernels import frozen, kernel
from cbir.ranking import Query, Scorer, Support
from cbir.reranking.pixel_query import PixelQuery
from cbir.reranking.scorer import SCORING, Question, is_overlay, is_strong, overlay_log_odds

_SAMPLE_STEP = 64  # of the scores that `top_positions` looks at first


@dataclass(frozen=True)
class ShortlistParameters:
    length: int = 200  # the most images whose geometry can change their rank
    always_verified: int = 50  # a small picture on a page, or one under a common watermark, can rank this low
    always_verified_for_object: int = 150  # an object is a small part of most of its hits, so they rank lower still
    patience: int = 20  # past those, verification stops after this many failures in a row (Chum et al. 2007)
    patience_for_all: int = 1000  # likewise, when every match is asked for
    batch: int = 256  # the most images that are matched in one kernel call
    other_handedness: float = 0.5  # the weight of the worse handedness's score: a symmetric thing matches both ways
    view_size_power: float = 0.4  # a view's score is divided by its number of keypoints to this power
    overlay_images: int = 3  # an overlay that the query shares with this many images is ignored against all
    max_overlay_images: int = 24  # the overlay's extent is taken from at most this many of them
    min_overlay_log_odds: float = -3.5  # from the keypoints alone, for the pictures to be compared too
    picture_side: int = 256  # of the query, when it is compared with a thumbnail


SHORTLIST = ShortlistParameters()


class Images(Protocol):
    """The indexed images, by position, as the stages read them."""

    count: int
    word_pairs: int  # the size of the vocabulary, in pairs of mirror words

    @property
    def ranker(self) -> Scorer:
        """The default method, which needs nothing but a query's words."""

    def stored(self, position: int) -> tuple[StoredFeatures, int]:
        """Return the features of an image's segment, and its row there."""

    def features(self, position: int) -> IndexedFeatures: ...

    def picture(self, position: int) -> np.ndarray | None:
        """Return the stored thumbnail or preview in RGB, in the handedness of its features."""


@dataclass(eq=False)
class Candidate:
    """An image that has been compared with the query. `features` and `picture` are set for a stage that reads them."""

    position: int
    geometry: TwoViewGeometry | None = None  # the best transform that was found, however weak
    evidence: dict[str, float] = field(default_factory=dict)
    features: IndexedFeatures | None = None
    picture: np.ndarray | None = None
    under_overlay: bool = False  # the geometry is what was left once an overlay was suppressed


class Shortlist:
    """Ranks a query, and verifies images down that ranking, each once and always against the original query.

    `overlays=False` switches overlay suppression off.
    """

    def __init__(self, query: Query, ranker: Scorer, images: Images, overlays: bool = True) -> None:
        self.query, self.images, self.ranker = query, images, ranker
        self._coverage = _coverage_of(query, images.count)
        self._suppresses = overlays and not query.boxed  # a box is wanted even if it is a watermark
        self.is_object = self._coverage is not None
        self.question: Question = "object" if self.is_object else "image"
        self.candidates: dict[int, Candidate] = {}  # by position, in the order of verification
        self._scores: np.ndarray | None = None
        self._ignored_overlays: list[np.ndarray] = []
        self._has_verified = False
        self.restart()

    @property
    def scores(self) -> np.ndarray:
        """Each image's score from the ranker, before geometry."""
        if self._scores is None:
            self._scores = rank(self.ranker, self.query)
        return self._scores

    @scores.setter
    def scores(self, scores: np.ndarray) -> None:
        self._scores = scores

    def restart(self) -> None:
        """Verify each image again when it is next reached, as the query has changed. It keeps its better geometry."""
        self.verifier = SpatialVerifier(self.query.views, self.images.word_pairs, self._ignored_overlays)
        self._pairs: dict[int, MatchedPair] = {}  # by position
        self._done: set[int] = set()
        self._overlays: list[np.ndarray] = []  # for each image that shares one, where that is in the query

    def candidate(self, position: int) -> Candidate:
        """Verify one image, unless that has been done."""
        if position not in self._done:
            self._done.add(position)
            found = (pair := self._pair(position)).best()
            if pair.overlays:
                self._overlays.append(np.hstack([overlay.query_inliers for overlay in pair.overlays]))
            if (
                not is_strong(found)
                and self.verifier.is_identical(pair.keypoints[1], pair.sizes[2:])
                and self.query.allowed[position, 0]
            ):
                found = TwoViewGeometry.identity(self.query.features.frame, SCORING.strong_support)
            # Of two verifications, one that missed an overlay may have matched on it.
            latest = Candidate(position, found, under_overlay=bool(pair.overlays))
            self.candidates[position] = max(
                self.candidates.get(position, latest),
                latest,
                key=lambda each: (each.under_overlay, each.geometry.support if each.geometry else -1),
            )
        return self.candidates[position]

    def geometry(self, position: int, hands: Sequence[bool]) -> TwoViewGeometry | None:
        """Return the best transform to one image with these values of `opposite`, even if they are not allowed."""
        if set(hands) <= set(self.hands(position)):
            return self._pair(position).best(hands)
        return self._matched([position], np.isin([[False, True]], hands))[position].best()

    def _pair(self, position: int) -> MatchedPair:
        self._prepare([position])
        return self._pairs[position]

    def _prepare(self, positions: Iterable[int]) -> None:
        if lacking := [position for position in positions if position not in self._pairs]:
            self._pairs |= self._matched(lacking, self.query.allowed[lacking])

    def _matched(self, positions: Sequence[int], allowed: np.ndarray) -> dict[int, MatchedPair]:
        """Match the query to these images, with one kernel call for each segment."""
        by_segment, pairs = defaultdict(list), {}
        for at, position in enumerate(positions):
            stored, row = self.images.stored(position)
            by_segment[stored].append((at, row))
        for stored, listed in by_segment.items():
            ats, rows = np.array(listed).T.copy()
            for at, pair in zip(ats.tolist(), self.verifier.matched_pairs(stored, rows, allowed[ats]), strict=True):
                pairs[position := positions[at]] = pair
                pair.coverage = self._coverage and partial(_covered_share, self._coverage, self.images, position)
                pair.is_overlay = partial(_is_overlay, self.query, self.images, position) if self._suppresses else None
        return pairs

    @property
    def has_overlays(self) -> bool:
        return bool(self._overlays or self._ignored_overlays)

    def aligned(
        self, picture: np.ndarray | None, geometry: TwoViewGeometry, box: np.ndarray, side: int = DENSE.side
    ) -> Alignment | None:
        """Lay a hit's picture on a box of the query, if both have pixels."""
        if picture is None or not isinstance(self.query, PixelQuery):
            return None
        own = self.query.colours(SHORTLIST.picture_side)
        template, to_hit = cropped(own, box, picture, geometry.in_shares, side)
        return Alignment(template, 255 - picture if geometry.inverted else picture, to_hit)

    def covered(self, position: int, geometry: TwoViewGeometry) -> TwoViewGeometry:
        """Apply an object's coverage check to a transform that was found in another way."""
        if not self._coverage:
            return geometry
        return geometry.covered(self._coverage(self.images.features(position), geometry), VERIFICATION.coverage)

    def geometries(self, min_support: float = 0) -> dict[int, TwoViewGeometry]:
        """Return the transforms found so far that have at least this support, by position."""
        found = ((position, candidate.geometry) for position, candidate in self.candidates.items())
        return {position: geometry for position, geometry in found if geometry and geometry.support >= min_support}

    def occurrences(self, position: int, first: TwoViewGeometry) -> list[TwoViewGeometry]:
        """Return every place where a verified image shows the query, starting with `first`."""
        return self._pair(position).occurrences(first, is_strong, self.verifier.outline if self.is_object else None)

    def walk(
        self,
        scores: np.ndarray,
        depth: int,
        patience: int,
        always: int = 0,
        passes: Callable[[TwoViewGeometry | None], bool] = is_strong,
        skip: Callable[[int], bool] = lambda position: False,
    ) -> Iterator[Candidate]:
        """Verify the best `depth` images in turn, and yield each that `passes`.

        Past the first `always`, it stops when `patience` in a row have failed.
        """
        ranking, failures, seen = islice(_descending(scores, depth), depth), 0, 0
        # Each batch is as many as must be verified whatever they give.
        while batch := list(islice(ranking, min(max(always - seen, patience - failures, 0), SHORTLIST.batch))):
            self._prepare(position for position in batch if not skip(position))
            for position in batch:
                if not skip(position):
                    seen, passed = seen + 1, passes((candidate := self.candidate(position)).geometry)
                    failures = 0 if passed else failures + 1
                    if passed:
                        yield candidate

    def verify(self, depth: int, patience: int, always: int = 0, scores: np.ndarray | None = None) -> None:
        """`walk` to the end. If that shows an overlay on the query, ignore those features and start again."""
        walk = partial(self.walk, self.scores if scores is None else scores, depth, patience, always)
        verified, first, self._has_verified = len(list(walk())), not self._has_verified, True
        # A logo's file is nothing but the mark. A few of its hits have it in their middle, but most do not.
        if first and len(self._overlays) >= max(SHORTLIST.overlay_images, 2 * verified * self.is_object):
            self._ignored_overlays = self._overlays[: SHORTLIST.max_overlay_images]
            self.candidates.clear()
            self.restart()
            list(walk())

    def verify_top(
        self,
        stop_early: bool,
        depth: int = SHORTLIST.length,
        patience: int = SHORTLIST.patience,
        scores: np.ndarray | None = None,
    ) -> None:
        """`verify` as a search does: the top of the ranking always, and further while that finds something."""
        always = SHORTLIST.always_verified_for_object if self.is_object else SHORTLIST.always_verified
        self.verify(depth, patience, always if stop_early else depth, scores)

    def hands(self, position: int) -> list[bool]:
        """List the values of `opposite` in which an image may match."""
        return [opposite for opposite in (False, True) if self.query.allowed[position, int(opposite)]]


def _is_overlay(
    query: Query, images: Images, position: int, geometry: TwoViewGeometry, evidence: Mapping[str, float]
) -> bool:
    """Decide about a transform that stays in place, by the pictures too if both have pixels."""
    suspect = overlay_log_odds(evidence) > SHORTLIST.min_overlay_log_odds
    if suspect and isinstance(query, PixelQuery) and (picture := images.picture(position)) is not None:
        own, points = query.colours(SHORTLIST.picture_side), geometry.query_inliers[:2].T / geometry.sizes[:2]
        evidence = {**evidence, **equal_shares(own, picture, geometry.in_shares, points)}
        evidence["solid"] = evidence["inner_share"] * evidence["equal_between"] ** 2
    return is_overlay(evidence)


def _covered_share(coverage: Coverage, images: Images, position: int, geometry: TwoViewGeometry) -> float:
    return coverage(images.features(position), geometry)


def _coverage_of(query: Query, images: int) -> Coverage | None:
    """Return the coverage check of an object query. A box without pixels has only its inliers to go by."""
    if not isinstance(query, PixelQuery):
        return CoverageCheck(query.features, VERIFICATION.coverage).by_inliers if query.boxed else None
    if not query.object:
        return None
    check = CoverageCheck(query.features, VERIFICATION.coverage, images)
    return partial(check.by_descriptors, query.object.describe, query.encoder.resemblance)


def rank(ranker: Scorer, query: Query, support: Sequence[Support] = ()) -> np.ndarray:
    """Score all images, with the query expanded by `support`.

    An object has several views. Their scores are summed, and so are those of its negative; the larger sum counts.
    """

    def combined(scores: np.ndarray) -> np.ndarray:
        both = np.broadcast_to(scores, query.allowed.shape).astype(float, copy=False)
        return _either_hand(frozen(both), frozen(query.allowed), SHORTLIST.other_handedness)

    if len(views := query.ranked_views) == 1:
        return combined(ranker.score(query, support))
    sums, view = np.zeros((2, len(query.allowed))), copy(query)
    for view.features, view.words, inverted in views:
        if support and not any(hit.inverted == inverted for hit in support):
            continue  # expansion adds nothing to these views, whose first scores still count
        scores = combined(ranker.score(view, [hit for hit in support if hit.inverted == inverted]))
        sums[int(inverted)] += scores / len(view.features.keypoints) ** SHORTLIST.view_size_power
    return np.maximum(*sums)


@kernel
def _either_hand(scores: np.ndarray, allowed: np.ndarray, weight: float) -> np.ndarray:
    """Add to each image's score in its better handedness a share of the other."""
    combined = np.empty(len(scores))
    for at in range(len(scores)):
        same, opposite = scores[at, 0] * allowed[at, 0], scores[at, 1] * allowed[at, 1]
        combined[at] = max(same, opposite) + weight * min(same, opposite)
    return combined


def top_positions(scores: np.ndarray, k: int | None) -> np.ndarray:
    """Return the positions of the best `k` positive scores, and of any that tie with the last, in ascending order."""

    def kth_best(values: np.ndarray) -> float:
        return max(np.partition(values, -k)[-k] if k and k < len(values) else 0, np.finfo(float).tiny)

    # A sample's k-th best is no higher than that of all, so one comparison leaves few to partition.
    above = np.flatnonzero(scores >= kth_best(scores[::_SAMPLE_STEP]))
    return above[scores[above] >= kth_best(scores[above])]


def _descending(scores: np.ndarray, depth: int) -> Iterator[int]:
    """Yield the positions that have a score, best first. They are sorted only as far as they are read."""
    count, given = min(depth, SHORTLIST.length), 0
    while len(top := top_positions(scores, count)) > given:
        yield from top[np.argsort(-scores[top], kind="stable")][given:].tolist()
        count, given = 4 * len(top), len(top)
