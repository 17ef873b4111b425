"""Where one image lies in another."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cbir.features import Extractor, Features, Frame
from cbir.features.quick_sift import SIFT_MIRROR
from cbir.geometry import TwoViewGeometry
from cbir.geometry.brute_force import match_descriptors
from cbir.geometry.matching import HIT_X, QUERY_X
from cbir.geometry.placement import place, project
from cbir.geometry.two_view import estimate_geometry
from cbir.images import ImageLike, load
from cbir.options import BuildOptions
from cbir.reranking.scorer import is_verified


@dataclass(frozen=True, eq=False)
class Match:
    """Coordinates are pixels of the upright originals. Unless it is verified, a match has no points or transform."""

    verified: bool = False
    inliers: int = 0
    mirrored: bool = False
    transform: np.ndarray | None = None  # 3x3, from a to b
    outline: np.ndarray | None = None  # the corners of a, in b
    points_a: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))  # (inliers, 2)
    points_b: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))

    def to_json(self) -> dict[str, Any]:
        return {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in vars(self).items()}


def allowed_hands(first: Features, second: Features, mirror: bool) -> tuple[bool, ...]:
    return (False, True) if mirror else (first.frame.flipped != second.frame.flipped,)


def match(a: ImageLike, b: ImageLike, *, mirror: bool = True, max_side: int | None = None) -> Match:
    """Match two images by their local features, with the same test of geometry as a search.

    The images are as for `similarity`. Features are found with `max_side` pixels on the long side (by default, as in
    an index), but all results are in pixels of the originals: x to the right and y down, from the top-left corner.
    `transform` is (3, 3) and takes (x, y, 1) in `a` to `b`. `outline` is (4, 2): where the corners of `a` lie in `b`,
    from its top-left and clockwise. `points_a` and `points_b` are (inliers, 2). `mirror=False` rules out mirror images.

    >>> import cbir, skimage.data
    >>> photo = skimage.data.astronaut()
    >>> found = cbir.match(photo[50:250, 100:400][:, ::-1], photo)
    >>> found.verified, found.mirrored
    (True, True)
    >>> found.outline.round(-1).astype(int).tolist()
    [[400, 50], [100, 50], [100, 250], [400, 250]]
    """
    extractor = Extractor(BuildOptions.choose(max_side))
    first, second = (extractor.extract(load(image)) for image in (a, b))
    hands = allowed_hands(first, second, mirror)
    geometry = estimate_geometry([match_descriptors(first, second, SIFT_MIRROR, hands)])
    return match_of(geometry, first.frame, second.frame)


def match_of(geometry: TwoViewGeometry | None, first: Frame, second: Frame, origin: tuple[int, int] = (0, 0)) -> Match:
    """`origin` is where the first frame's region starts in its image."""
    if not geometry or not is_verified(geometry):
        return Match(inliers=geometry.inlier_count if geometry else 0)
    seen = second._replace(flipped=second.flipped ^ geometry.opposite)
    points_a, points_b = (
        project(frame.to_source(), geometry.matches[x : x + 2, geometry.inliers].T)
        for frame, x in ((first, QUERY_X), (seen, HIT_X))
    )
    mirrored, transform, outline = place(geometry, first, second, origin, refine=True)
    return Match(True, geometry.inlier_count, mirrored, transform, outline, points_a + origin, points_b)
