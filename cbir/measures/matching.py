"""Where one image lies in another."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cbir.features import Extractor, Features, FeatureTable
from cbir.geometry import IndexedFeatures, StoredFeatures
from cbir.geometry.matching import HIT_X, QUERY_X
from cbir.geometry.placement import place, project
from cbir.images import ImageLike, Region, detach
from cbir.options import BuildOptions, SearchOptions
from cbir.parallel import without_library_threads
from cbir.ranking import Query, Support
from cbir.ranking.forward_index import ForwardIndex
from cbir.ranking.inverted_file import WordEncoder
from cbir.ranking.protocols import Collection
from cbir.reranking import Pipeline, Shortlist
from cbir.reranking.pixel_query import PixelQuery
from cbir.reranking.scorer import SCORING
from cbir.reranking.shortlist import SHORTLIST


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
    probability: float = 0.0  # that they show the same thing

    def to_json(self) -> dict[str, Any]:
        return {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in vars(self).items()}


def allowed_hands(first: Features, second: Features, mirror: bool) -> tuple[bool, ...]:
    return (False, True) if mirror else (first.frame.flipped != second.frame.flipped,)


@without_library_threads()
def match(
    a: ImageLike, b: ImageLike, *, region: Region | None = None, mirror: bool = True, max_side: int | None = None
) -> Match:
    """Match two images by their local features, by the same stages as a search.

    The images are as for `similarity`, and `region` is a box in `a`, as in a search.
    Features are found with `max_side` pixels on the long side (by default, as in an index),
    but all results are in pixels of the originals: x to the right and y down, from the top-left corner.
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
    query, other = PixelQuery(extractor, detach(a), region), PixelQuery(extractor, detach(b), None)
    table = FeatureTable(FeatureTable.join([query.features, other.features]))
    model = WordEncoder.fit(Collection([(table, 0), (table, 1)], extractor.descriptor, extractor.options), 1)
    query.encoder = other.encoder = WordEncoder(model, extractor.descriptor)
    query.allowed = np.isin([[False, True]], allowed_hands(query.features, other.features, mirror))
    images = _OneImage(other)
    return match_in(Pipeline(Shortlist(query, images, images), SearchOptions(expand=False)), query, 0)


class _OneImage:
    """A collection of one image, and its own ranker."""

    count = 1

    def __init__(self, image: PixelQuery) -> None:
        self._image, self.word_pairs, self.ranker = image, image.encoder.pairs, self
        table = FeatureTable(FeatureTable.join([image.features]))
        self._stored = StoredFeatures(table, ForwardIndex(image.encoder.encode(table, 1)))

    def stored(self, position: int) -> tuple[StoredFeatures, int]:
        return self._stored, 0

    def features(self, position: int) -> IndexedFeatures:
        return self._stored[0]

    def picture(self, position: int) -> np.ndarray:
        return self._image.colours(SHORTLIST.picture_side)

    def score(self, query: Query, support: Sequence[Support] = ()) -> np.ndarray:
        return np.ones((1, 2))


def match_in(pipeline: Pipeline, query: PixelQuery, position: int) -> Match:
    """Run a search, and return its match with one image."""
    shortlist = pipeline.shortlist
    if not len(query.features.keypoints):
        return Match()
    shortlist.candidate(position)
    pipeline.best(1)  # it may describe the query again, rotated or tilted
    candidate = shortlist.candidate(position)
    probability, geometry = pipeline.probability(candidate), candidate.geometry
    if not geometry or probability < SCORING.verified:
        return Match(inliers=geometry.inlier_count if geometry else 0, probability=probability)
    geometry = pipeline.occurrences(position, geometry)[0]
    first, second = query.features.frame, shortlist.images.features(position).frame
    seen = second._replace(flipped=second.flipped ^ geometry.opposite)
    points_a, points_b = (
        project(frame.to_source(), geometry.matches[x : x + 2, geometry.inliers].T)
        for frame, x in ((first, QUERY_X), (seen, HIT_X))
    )
    placement = place(geometry, first, second, query.origin, refine=True)
    return Match(True, geometry.inlier_count, *placement, points_a + query.origin, points_b, probability)
