"""Identification: which of a catalogue's entries a photo shows, and where.

It is the reverse of a search, as it is the entry that must be there as a whole. Each entry that matches is laid on the
photo and compared densely. Entries that claim the same place then compete. What they have in common agrees equally
well, so the parts in which they differ decide.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

import cv2
import numpy as np

from cbir.features import Features
from cbir.features.table import positions
from cbir.geometry import TwoViewGeometry
from cbir.geometry.dense import Alignment, cropped, foreground
from cbir.geometry.placement import corners, project
from cbir.geometry.two_view import inside
from cbir.geometry.warping import UNIT_SQUARE, size_of
from cbir.options import SearchOptions
from cbir.ranking import Query
from cbir.reranking.pixel_query import PixelQuery
from cbir.reranking.scorer import log_odds, probability_of
from cbir.reranking.shortlist import Images, Shortlist
from cbir.reranking.spatial_verification import SpatialVerification
from cbir.reranking.view_synthesis import tilted_views


@dataclass(frozen=True)
class IdentificationParameters:
    zoom: int = 2  # the photo gets this many times the usual side, as it may show many small things
    features: int = 6  # and this many times the usual keypoints
    tilted_zoom: float = 0.85
    depth: int = 30  # entries that are verified against the photo itself
    tilted_depth: int = 15  # and against each tilted view
    min_support: float = 1.5  # for an entry to be compared densely
    max_rivals: int = 10  # entries that are compared at one place
    side: int = 128  # an entry is compared at about this many pixels squared
    refits: int = 2  # of the homography that lays it on the photo
    middle: float = 0.4  # the share of each side that surely shows the entry, in a picture without a plain ground
    sharpness: float = 3.0  # rivals share a place's probability in proportion to their odds to this power
    min_probability: float = 0.1  # a less probable place is listed only if it is the best
    settled: float = 0.15  # a place this probable is taken out of the photo, and the rest is searched again
    size_power: float = 0.25  # places are listed by their probability, times their area to this power
    rounds: int = 8


IDENTIFICATION = IdentificationParameters()


@dataclass(eq=False)
class Claim:
    """An indexed image at one place in the photo. Outlines are in shares of the sides of the photo's frame."""

    position: int
    geometry: TwoViewGeometry
    outline: np.ndarray  # of the box around the entry's foreground
    evidence: dict[str, float] = field(default_factory=dict)
    log_odds: float = -math.inf  # on its own, before any rivals
    probability: float = 0.0

    def __post_init__(self) -> None:
        self.centre = np.median(self.geometry.query_inliers[:2], axis=1)[None] / self.geometry.sizes[:2]

    def shares_place(self, other: "Claim") -> bool:
        return bool(inside(self.centre, other.outline)[0] and inside(other.centre, self.outline)[0])


def identify(query: PixelQuery, images: Images, entry_of: Callable[[int], Hashable]) -> list[list[Claim]]:
    """Return the places in the photo, the most prominent first. Each has its claims, the winner first.

    Images with the same `entry_of` are pictures of one entry, and do not compete.
    """
    places = [_decided(place, entry_of) for place in _by_place(claims_on(query, images))]
    places.sort(key=lambda place: -_prominence(place[0]))
    return [place for place in places if place[0].probability >= IDENTIFICATION.min_probability] or places[:1]


def claims_on(query: PixelQuery, images: Images) -> list[Claim]:
    """Find and weigh the claims. What is settled is masked, so that further things and repeats get their turn."""
    SpatialVerification(
        Shortlist(query, images.ranker, images, overlays=False), SearchOptions()
    ).rerank()  # to rotate it
    views = [(query.features, np.eye(3)), *tilted_views(query, IDENTIFICATION.tilted_zoom)]
    photo, claims, settled = query.colours(max(query.features.frame[:2])), list[Claim](), list[Claim]()

    @cache
    def picture_and_shape(position: int) -> tuple[np.ndarray | None, np.ndarray]:
        picture = images.picture(position)
        return picture, UNIT_SQUARE if picture is None else foreground(picture)

    for _ in range(IDENTIFICATION.rounds):
        found = sorted(_geometries(query, views, images, settled), key=lambda each: -each[1].support)
        for position, geometry in found:
            picture, shape = picture_and_shape(position)
            box = corners(*shape.min(axis=0), *np.ptp(shape, axis=0))
            claim = Claim(position, geometry, project(np.linalg.inv(geometry.in_shares), box))
            rivals = [other.position for other in claims if claim.shares_place(other)]
            if position in rivals or len(rivals) >= IDENTIFICATION.max_rivals:
                continue
            _weigh(claim, picture, shape, photo)
            claims.append(claim)
        winners = [
            place[0] for place in _by_place(claims) if probability_of(place[0].log_odds) >= IDENTIFICATION.settled
        ]
        if len(winners) <= len(settled):
            break
        settled = winners
    return claims


def _weigh(claim: Claim, picture: np.ndarray | None, shape: np.ndarray, photo: np.ndarray) -> None:
    """Set a claim's evidence and odds, by laying the `shape` of the entry's picture on the photo.

    A picture without a plain ground may show a shelf or a table as well, and the photo may share only that. The entry
    is in the middle of its picture, so the middle must agree by itself too.
    """
    claim.evidence = by_keypoints = {"log_support": math.log(claim.geometry.support)}
    to_photo, tests = np.linalg.inv(claim.geometry.in_shares), [by_keypoints]
    if picture is not None:
        box = np.array([shape.min(axis=0), shape.max(axis=0)])
        template, transform = cropped(picture, box, photo, to_photo, IDENTIFICATION.side)
        on_template = np.int32((shape - box[0]) / np.ptp(box, axis=0) * (size_of(template) - 1))
        mask = cv2.erode(cv2.fillConvexPoly(np.zeros(template.shape[:2], np.uint8), on_template, 1), None, iterations=2)
        alignment = Alignment(template, photo, transform, mask > 0, IDENTIFICATION.refits)
        claim.outline = project(alignment.transform, UNIT_SQUARE)
        claim.evidence = by_keypoints | alignment.evidence()
        tests = [claim.evidence]
        if shape is UNIT_SQUARE:
            middle = 0.5 + IDENTIFICATION.middle / 2 * np.array([[-1, -1], [1, 1]])
            template, transform = cropped(picture, middle, photo, to_photo, IDENTIFICATION.side // 2)
            tests.append(by_keypoints | Alignment(template, photo, transform).evidence())
    claim.log_odds = min(log_odds("entry", evidence) for evidence in tests)


def _geometries(
    query: PixelQuery, views: Sequence[tuple[Features, np.ndarray]], images: Images, settled: Sequence[Claim]
) -> Iterator[tuple[int, TwoViewGeometry]]:
    """Search with what each view shows outside the settled places."""
    frame = query.features.frame
    for number, (features, to_view) in enumerate(views):
        points = project(np.linalg.inv(to_view), positions(features.keypoints, features.frame)) / frame[:2]
        free = ~np.any([np.zeros(len(points), bool), *(inside(points, claim.outline) for claim in settled)], axis=0)
        if not free.any():
            continue
        mirrored = None if features.mirrored is None else features.mirrored[free]
        rest = Features(features.frame, features.keypoints[free], features.descriptors[free], mirrored)
        shortlist = Shortlist(
            Query(rest, query.encoder.quantise_query(rest), query.allowed), images.ranker, images, overlays=False
        )
        depth = IDENTIFICATION.tilted_depth if number else IDENTIFICATION.depth
        shortlist.verify(depth, depth)
        for position, geometry in shortlist.geometries(IDENTIFICATION.min_support).items():
            if geometry.inlier_count:
                yield position, geometry.before(to_view, frame)


def _by_place(claims: Sequence[Claim]) -> list[list[Claim]]:
    """Give each claim to the best one at its place."""
    places: list[list[Claim]] = []
    for claim in sorted(claims, key=lambda claim: -claim.log_odds):
        if place := next((place for place in places if claim.shares_place(place[0])), None):
            place.append(claim)
        else:
            places.append([claim])
    return places


def _decided(place: Sequence[Claim], entry_of: Callable[[int], Hashable]) -> list[Claim]:
    """Keep each entry's best picture, and divide the winner's own probability among the entries."""
    best: dict[Hashable, Claim] = {}
    for claim in place:
        best.setdefault(entry_of(claim.position), claim)
    shares = np.exp([IDENTIFICATION.sharpness * (claim.log_odds - place[0].log_odds) for claim in best.values()])
    for claim, share in zip(best.values(), shares / shares.sum(), strict=True):
        claim.probability = float(share * probability_of(place[0].log_odds))
    return list(best.values())


def _prominence(claim: Claim) -> float:
    """Return its probability weighted by the area that agrees. An entry's picture may show much beside the product."""
    visible = cv2.intersectConvexConvex(cv2.convexHull(np.float32(claim.outline)), np.float32(UNIT_SQUARE))[0]
    return claim.probability * (visible * claim.evidence.get("agreement", 1)) ** IDENTIFICATION.size_power
