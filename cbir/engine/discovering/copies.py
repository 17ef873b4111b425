"""Finding the copies of one query picture."""

import logging

import numpy as np

from cbir.duplicates.alignment import UNIT_SQUARE, overlap_of
from cbir.duplicates.relation import relate
from cbir.duplicates.sketches import SketchEncoder
from cbir.duplicates.verdict import same_picture
from cbir.engine.discovering import links
from cbir.engine.results import Hit
from cbir.engine.searching.query import ImageQuery
from cbir.engine.searching.search import hit_of
from cbir.engine.snapshot.pictures import reduced
from cbir.errors import ImageError
from cbir.geometry.placement import Placement, project

_MOST_VERIFIED, _PATIENCE, _MOST_SKETCHES = 200, 30, 20

_log = logging.getLogger("cbir")


def search_copies(query: ImageQuery, k: int | None) -> list[Hit]:
    """The least cropped and largest first. A score is the share of the query that the hit shows."""
    parts, snapshot = query.parts, query.parts.snapshot
    picture, flipped = reduced(query.image, links.COMPARED_SIDE, region=query.region), query.features.frame.flipped
    if not snapshot.state.live:
        return []
    sketch = SketchEncoder.describe(picture.pixels[:, ::-1] if flipped else picture.pixels)
    alike = links.by_sketches(parts, sketch[None], np.array([flipped]), np.logical_or(*query.allowed.T), _MOST_SKETCHES)
    proposals = [*links.by_features(parts, query, _MOST_VERIFIED, _PATIENCE), *(link for _, link in alike)]
    entries = snapshot.entries(link.position for link in proposals)
    to_shares = np.linalg.inv([[picture.width, 0, picture.left], [0, picture.height, picture.top], [0, 0, 1]])
    found: dict[tuple[str, float], tuple[tuple[float, ...], Hit]] = {}
    for link in proposals:
        entry = entries.get(link.position)
        if not entry or entry.order in found or (not query.options.mirror and np.linalg.det(link.transform) < 0):
            continue
        try:
            stored = snapshot.picture(entry, links.COMPARED_SIDE)
        except ImageError as error:
            _log.warning("not compared: %s", error)
            continue
        if (transform := same_picture(picture.pixels, stored.pixels, link.transform)) is not None:
            onto, back = np.diag([stored.width, stored.height, 1]) @ transform, np.linalg.inv(transform)
            relation = relate(stored, picture, back)
            merit = *np.round(np.log([relation.content, relation.scale]) / 0.06), *relation.merit[2:]
            placement = Placement(bool(np.linalg.det(transform) < 0), onto @ to_shares, project(onto, UNIT_SQUARE))
            found[entry.order] = (
                (*merit, entry.record.stamp.size),
                hit_of(entry, overlap_of(back), link.inliers, placement),
            )
    ranked = sorted((found[order] for order in sorted(found)), key=lambda item: item[0], reverse=True)
    return [hit for _, hit in ranked[:k]]
