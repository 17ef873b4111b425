"""View synthesis: when nothing matches, searching again with tilted views of the query.

Local features survive a slant of about 40 degrees. Simulating the slant (Morel and Yu 2009), and only when it is needed
(Mishkin et al. 2015), finds a flat thing that is seen more steeply.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cbir.features import Features
from cbir.options import SearchOptions
from cbir.ranking import Query
from cbir.reranking.pixel_query import PixelQuery
from cbir.reranking.scorer import is_strong
from cbir.reranking.shortlist import Candidate, Shortlist
from cbir.reranking.stages import Stage


@dataclass(frozen=True)
class ViewParameters:
    tilt: float = 2.0  # the ratio of a view's axes, which is that of a slant of 60 degrees
    directions: int = 6
    side: int = 400  # the query's long side is first reduced to this many pixels, for speed
    depth: int = 10  # images that are verified against each view


VIEWS = ViewParameters()


def tilted_views(query: PixelQuery, zoom: float) -> Iterator[tuple[Features, np.ndarray]]:
    for direction in range(VIEWS.directions):
        yield query.tilted(VIEWS.tilt, 180 * direction / VIEWS.directions, zoom)


class ViewSynthesis(Stage):
    def rerank(self) -> None:
        shortlist, query = self.shortlist, self.query
        if not (isinstance(query, PixelQuery) and len(query.features.keypoints)) or shortlist.has_overlays:
            return
        if self.options.method != SearchOptions.method:  # the views are ranked by the default method
            return
        if any(map(is_strong, shortlist.geometries().values())):
            return
        for features, to_view in tilted_views(query, min(VIEWS.side / max(query.features.frame[:2]), 1)):
            if not len(features.keypoints):
                continue
            seen = Query(features, query.encoder.quantise_query(features), query.allowed)
            view = Shortlist(seen, shortlist.images.ranker, shortlist.images)
            for found in view.walk(view.scores, VIEWS.depth, VIEWS.depth):
                if found.geometry:
                    geometry = shortlist.covered(found.position, found.geometry.before(to_view, query.features.frame))
                    own = shortlist.candidate(found.position).geometry
                    if geometry.support > (own.support if own else 0):
                        shortlist.candidates[found.position] = Candidate(found.position, geometry)
                        shortlist.scores[found.position] = max(
                            shortlist.scores[found.position], view.scores[found.position]
                        )
