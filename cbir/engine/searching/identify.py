"""Identifying the entries that a photo shows."""

import json
from collections.abc import Hashable
from dataclasses import replace
from functools import cache

import numpy as np

from cbir.engine.hit import Identified
from cbir.engine.searching.query import ImageQuery
from cbir.engine.searching.shortlists import IndexedImages
from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot import Entry
from cbir.errors import InputError
from cbir.features import Extractor
from cbir.geometry.placement import project
from cbir.images import ImageLike
from cbir.options import SearchOptions
from cbir.reranking.identification import IDENTIFICATION, identify
from cbir.reranking.scorer import SCORING

_MAX_SIDE, _MAX_FEATURES = 4096, 50_000  # the limits of the build options
_MIN_ALTERNATIVE = 0.001  # a less probable rival is not named


def photo_query(parts: Parts, image: ImageLike, options: SearchOptions) -> ImageQuery:
    """Make a whole-image query with more pixels and keypoints than a search has."""
    query, built = ImageQuery(parts, image, None, options), parts.snapshot.options
    side = min(IDENTIFICATION.zoom * built.max_side, _MAX_SIDE)
    features = min(IDENTIFICATION.features * built.features, _MAX_FEATURES)
    query.extractor = Extractor(replace(built, max_side=side, features=features, adaptive=False))
    query.may_be_object = False
    return query


def identified(parts: Parts, image: ImageLike, by: str | None, options: SearchOptions) -> list[Identified]:
    """Return one entry for each place in the photo. `by` names the metadata that says which pictures are one entry."""
    if by is not None:
        with parts.snapshot.store.reading() as catalogue:
            if by not in (names := catalogue.metadata_names()):
                raise InputError(f"no entry has the metadata {by!r}; there is {', '.join(names) or 'none'}")
    query = photo_query(parts, image, options)
    if not (len(query.features.keypoints) and parts.snapshot.state.live):
        return []

    @cache
    def entry_at(position: int) -> Entry | None:
        return parts.snapshot.entries([position]).get(position)

    def entry_of(position: int) -> Hashable:
        entry = entry_at(position)
        return (by, json.dumps(entry.metadata[by])) if entry and by and by in entry.metadata else entry and entry.id

    frame, found = query.features.frame, []
    to_photo = frame.to_source() @ np.diag([frame.width, frame.height, 1])
    for winner, *rivals in identify(query, IndexedImages(parts), entry_of):
        if entry := entry_at(winner.position):  # or it has just been removed
            corners = winner.outline[[1, 0, 3, 2]] if entry.frame.flipped else winner.outline
            others = [(entry_at(rival.position), rival.probability) for rival in rivals]
            alternatives = [
                (other.id, probability) for other, probability in others if other and probability >= _MIN_ALTERNATIVE
            ]
            verdict = winner.probability, winner.probability >= SCORING.likely, alternatives
            found.append(
                Identified(entry.id, entry.path, entry.key, entry.metadata, project(to_photo, corners), *verdict)
            )
    return found
