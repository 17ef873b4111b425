"""Finding the copies of one query picture."""

import logging
from collections.abc import Iterable
from functools import cache, partial

import numpy as np

from cbir.duplicates.alignment import area_scale, inverse
from cbir.duplicates.comparison import Comparison, compare
from cbir.duplicates.parameters import PARAMETERS
from cbir.duplicates.provenance import ComparedImage, Provenance
from cbir.engine.discovering import links
from cbir.engine.discovering.links import Link
from cbir.engine.discovering.members import Members
from cbir.engine.discovering.ordering import in_order, led_by_best
from cbir.engine.hit import Hit
from cbir.engine.searching.moments import one_for_each_moment
from cbir.engine.searching.query import ImageQuery
from cbir.engine.searching.search import hit_of
from cbir.engine.snapshot.pictures import reduced
from cbir.errors import ImageError
from cbir.features.orientation import UPRIGHT
from cbir.geometry.placement import Placement, project
from cbir.geometry.warping import UNIT_SQUARE
from cbir.images import read_metadata

_log = logging.getLogger("cbir")


def search_copies(query: ImageQuery, k: int | None) -> list[Hit]:
    """Return the query's copies, in the order of a group. A score is the share of the query that the hit shows."""
    parts, flipped = query.parts, bool(query.features.frame.flipped)
    if not parts.snapshot.state.live:
        return []
    search, allowed = _Search(query), np.logical_or(*query.allowed.T)
    sketch = links.sketch_of(search.picture.pixels, flipped)[None]
    search.follow(links.by_features(parts, query, PARAMETERS.query_patience, search.found.__contains__))
    search.follow(
        link
        for _, link in links.by_sketches(
            parts, sketch, np.array([flipped]), np.zeros(1), allowed, 8 * int(allowed.sum())
        )
    )
    if not search.found and query.turn([(UPRIGHT + turn) % 360 for turn in range(30, 360, 30)]):
        search.follow(links.by_features(parts, query, PARAMETERS.query_patience, search.found.__contains__))
    for error in search.members.unread.values():
        _log.warning("not compared: %s", error)
    return search.hits()[:k]


class _Search:
    def __init__(self, query: ImageQuery) -> None:
        self._query, self.members = query, Members()
        self._read = cache(partial(reduced, query.image, region=query.region))
        self.picture = self._read(PARAMETERS.first_side)
        self._size = self.picture.width, self.picture.height
        self._provenance = Provenance.of(read_metadata(query.image), self._size)
        self._numbers: dict[int, int] = {}  # by position
        self.found: dict[int, tuple[Comparison, int]] = {}  # likewise, with the inliers

    def follow(self, proposals: Iterable[Link]) -> None:
        failures = 0
        for link in proposals:
            if link.position not in self.found and (self._query.options.mirror or area_scale(link.transform) > 0):
                if found := self._compared(link):
                    self.found[link.position], failures = (found, link.inliers), 0
                elif (failures := failures + 1) == PARAMETERS.query_patience:
                    return

    def _compared(self, link: Link) -> Comparison | None:
        snapshot = self._query.parts.snapshot
        for position, entry in snapshot.entries({link.position} - self._numbers.keys()).items():
            self._numbers[position] = self.members.add(snapshot, entry)
        if (number := self._numbers.get(link.position)) is None or number in self.members.unread:
            return None
        try:
            found = compare(self._image, partial(self.members.image, number), link.transform)
        except ImageError:
            return None
        return found if found and found.copies else None

    def _image(self, side: int) -> ComparedImage:
        return ComparedImage(
            self._read(min(side, max(*self._size, PARAMETERS.first_side))).pixels, self._size, self._provenance
        )

    def hits(self) -> list[Hit]:
        to_query = {self._numbers[position]: inverse(found.matrix) for position, (found, _) in self.found.items()}
        ranked = []
        while to_query:
            group = in_order(self.members, led_by_best(self.members, to_query))
            for number in (group.best, *group.copies):
                ranked.append((self.members.all[number].entry, to_query.pop(number)))
        picture, hits = self.picture, []
        to_shares = inverse(np.array([[picture.width, 0, picture.left], [0, picture.height, picture.top]]))
        for entry, _ in one_for_each_moment(self._query.parts, ranked, self.found.__contains__):
            found, inliers = self.found[entry.position]
            onto = np.diag([*entry.size, 1]) @ found.matrix
            placement = Placement(area_scale(onto) < 0, onto @ to_shares, project(onto, UNIT_SQUARE))
            hits.append(hit_of(entry, found.first.shared, inliers, placement))
        return hits
