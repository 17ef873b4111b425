"""Hits, duplicates, motifs and groups as rows of CSV, whose cells stay text."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, TextIO, TypeAlias

import numpy as np

from cbir.filters import text_of
from cbir.text import spreadsheet_text

if TYPE_CHECKING:
    from cbir.engine.discovering.copy_groups import Copy
    from cbir.engine.hit import Hit, Identified
    from cbir.engine.index import Index
    from cbir.engine.results import GroupMember, Place

Row: TypeAlias = Sequence[object]

_BOX = ("x", "y", "width", "height")
_OF_HIT = ("id", "page", "seconds", "score", "verified", "likely", "mirrored", "inliers", "taken")
_HIT_COLUMNS = ("query", "rank", *_OF_HIT, "occurrence", *_BOX, "probability")
_OF_COPY = ("id", "page", "width", "height", "bytes", "relation", "index", "seconds", "reason", "box", "redundant")


def write_rows(file: TextIO, rows: Iterable[Row]) -> None:
    csv.writer(file, lineterminator="\n").writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> str:
    """Write a value so that no spreadsheet takes it for a formula. A negative number stays a number."""
    if isinstance(value, int | float):
        return text_of(value)
    return "" if value is None else spreadsheet_text(text_of(value))


class _RowsWithMetadata:
    """Its `columns` are followed by one for each name in the index's metadata."""

    columns: tuple[str, ...]

    def __init__(self, index: "Index") -> None:
        with index.store.reading() as catalogue:
            self._names = catalogue.metadata_names()
        self.heading = [*self.columns, *(f"metadata.{name}" if name in self.columns else name for name in self._names)]


class IdentifiedRows(_RowsWithMetadata):
    """A row for each place in a photo."""

    columns = ("photo", "id", "probability", "likely", *_BOX, "alternatives")

    def of(self, photo: str, places: "Iterable[Identified]") -> Iterator[Row]:
        for found in places:
            own = photo, found.id, found.probability, found.likely, *box_around(found.outline)
            yield [*own, "; ".join(name for name, _ in found.alternatives), *map(found.metadata.get, self._names)]


class HitRows(_RowsWithMetadata):
    """A row for each occurrence, or one for a hit that has none."""

    columns = _HIT_COLUMNS

    def of(self, query: str, hits: "Iterable[Hit]") -> Iterator[Row]:
        for rank, hit in enumerate(hits, 1):
            plain = hit.to_json()
            boxes: list[list[Any]] = [[number, *box_around(outline)] for number, outline in enumerate(hit.outlines, 1)]
            for box in boxes or [[None] * 5]:
                yield [
                    query,
                    rank,
                    *map(plain.get, _OF_HIT),
                    *box,
                    hit.probability,
                    *map(hit.metadata.get, self._names),
                ]


def box_around(outline: np.ndarray) -> list[int]:
    """Return the x, y, width and height of the outline's bounding box."""
    low, high = outline.min(axis=0), outline.max(axis=0)
    return [round(value) for value in (*low, *(high - low))]


def copy_rows(groups: "Iterable[Iterable[Copy]]") -> Iterator[Row]:
    yield ["group", *_OF_COPY]
    for number, group in enumerate(groups, 1):
        for copy in group:
            texts = {"relation": ", ".join(copy.relation), "box": " ".join(map(str, copy.box or ()))}
            cells = asdict(copy) | texts | {"index": str(copy.index), "redundant": int(copy.redundant)}
            yield [number, *map(cells.get, _OF_COPY)]


def group_rows(groups: "Iterable[Iterable[GroupMember]]") -> Iterator[Row]:
    yield ["group", "id", "page", "seconds"]
    for number, group in enumerate(groups, 1):
        yield from ([number, member.id, *member.locator] for member in group)


def place_rows(motifs: "Iterable[Iterable[Place]]") -> Iterator[Row]:
    yield ["motif", "id", "page", "seconds", *_BOX]
    for number, places in enumerate(motifs, 1):
        yield from ([number, place.id, *place.locator, *place.box] for place in places)
