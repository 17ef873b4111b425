"""Finding the copies of one query picture."""

import logging
from pathlib import Path

import numpy as np

from cbir.duplicates.alignment import UNIT_SQUARE, overlap_of
from cbir.duplicates.relation import relate
from cbir.duplicates.sketches import SketchEncoder
from cbir.duplicates.verdict import same_picture
from cbir.engine import links
from cbir.engine.results import Hit
from cbir.engine.view import View
from cbir.errors import ImageError
from cbir.features import Features
from cbir.geometry.placement import project
from cbir.images import Picture
from cbir.ranking import Query
from cbir.ranking.protocols import WORDS

_MOST_VERIFIED, _PATIENCE, _MOST_SKETCHES = 200, 30, 20

_log = logging.getLogger("cbir")


def search_copies(
    view: View, features: Features, picture: Picture, k: int | None, mirror: bool, excluded: list[int] | None
) -> list[Hit]:
    """The least cropped and largest first. A score is the share of the query that the hit shows."""
    if not view.snapshot.live:
        return []
    allowed, flipped = view.live & ~np.isin(view.keys, excluded or []), features.frame.flipped
    query = Query(features, view.encoder(WORDS).quantise_query(features))
    sketch = SketchEncoder.describe(picture.pixels[:, ::-1] if flipped else picture.pixels)
    proposals = [
        *links.by_features(view, query, allowed, _MOST_VERIFIED, _PATIENCE),
        *(link for _, link in links.by_sketches(view, sketch[None], np.array([flipped]), allowed, _MOST_SKETCHES)),
    ]
    to_shares = np.linalg.inv([[picture.width, 0, picture.left], [0, picture.height, picture.top], [0, 0, 1]])
    found: dict[int, tuple[tuple[float, ...], Hit]] = {}
    for link in proposals:
        if link.position in found or (not mirror and np.linalg.det(link.transform) < 0):
            continue
        if not (image := view.record(link.position)):
            continue
        try:
            stored = view.picture(link.position, links.COMPARED_SIDE, image)
        except ImageError as error:
            _log.warning("not compared: %s", error)
            continue
        if (transform := same_picture(picture.pixels, stored.pixels, link.transform)) is not None:
            (record, page), onto = image, np.diag([stored.width, stored.height, 1]) @ transform
            relation, shown = relate(stored, picture, np.linalg.inv(transform)), overlap_of(np.linalg.inv(transform))
            path, mirrored = Path(record.path) if record.path else None, bool(np.linalg.det(transform) < 0)
            hit = Hit(
                record.label,
                path,
                shown,
                True,
                link.inliers,
                mirrored,
                onto @ to_shares,
                project(onto, UNIT_SQUARE),
                page,
            )
            found[link.position] = (
                (*np.round(np.log([relation.content, relation.scale]) / 0.06), *relation.merit[2:], record.stamp.size),
                hit,
            )
    ranked = sorted(found.values(), key=lambda item: (item[1].id, item[1].page or 0))
    return [hit for _, hit in sorted(ranked, key=lambda item: item[0], reverse=True)[:k]]
