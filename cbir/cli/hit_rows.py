"""Hits as CSV."""

import csv
import io
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import cbir
from cbir.narrowing import text_of
from cbir.text import spreadsheet_text

_OF_HIT = ("id", "page", "seconds", "score", "verified", "likely", "mirrored", "inliers", "taken")
_COLUMNS = ("query", "rank", *_OF_HIT, "occurrence", "x", "y", "width", "height")


class HitRows:
    """A row for each occurrence, or one for a hit that has none, and a column for each name in the index's metadata."""

    def __init__(self, index: "cbir.Index") -> None:
        with index.store.reading() as catalogue:
            names = catalogue.metadata_names()
        self._names, self._write = names, row_writer()
        self._write([*_COLUMNS, *(f"metadata.{name}" if name in _COLUMNS else name for name in names)])

    def write(self, query: str, hits: "Iterable[cbir.Hit]") -> None:
        for rank, hit in enumerate(hits, 1):
            plain = hit.to_json()
            boxes: list[list[Any]] = [[number, *box_around(outline)] for number, outline in enumerate(hit.outlines, 1)]
            for box in boxes or [[None] * 5]:
                self._write([query, rank, *map(plain.get, _OF_HIT), *box, *map(hit.metadata.get, self._names)])


def row_writer() -> Callable[[Iterable[object]], None]:
    """To standard output, with cells that stay text."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # whatever the console's code page
    writer = csv.writer(sys.stdout, lineterminator="\n")
    return lambda values: writer.writerow(map(_cell, values))


def box_around(outline: np.ndarray) -> list[int]:
    """x, y, width and height."""
    low, high = outline.min(axis=0), outline.max(axis=0)
    return [round(value) for value in (*low, *(high - low))]


def _cell(value: object) -> str:
    """A negative number stays a number."""
    if isinstance(value, int | float):
        return text_of(value)
    return "" if value is None else spreadsheet_text(text_of(value))
