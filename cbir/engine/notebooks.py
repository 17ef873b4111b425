"""Hits and groups as a notebook shows them: as thumbnails."""

import html
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cbir.engine.hit import Hit
from cbir.engine.snapshot import Snapshot
from cbir.engine.snapshot.pictures import THUMBNAIL_SIDE, as_thumbnail, data_url, reduced
from cbir.errors import Error
from cbir.images import Excerpt
from cbir.store import Store
from cbir.store.jpegs import THUMBNAILS
from cbir.text import readable

_MAX_PICTURES = 100  # as they are saved with the notebook
_FIGURE = (
    '<figure style="margin:0;width:160px;font-size:small;overflow-wrap:anywhere">{}<figcaption>{}</figcaption></figure>'
)
_ROW = '<div style="display:flex;flex-wrap:wrap;gap:8px;margin-bottom:12px">{}</div>'


class Figure(NamedTuple):
    result: Any  # with an id, a path, a locator and a key
    directory: Path  # of its index
    caption: str


def rows_as_html(rows: Sequence[Sequence[Figure]], summary: str) -> str:
    """Return the first pictures of these rows, and below them the summary."""
    snapshots, shown, left = dict[Path, Snapshot](), [], _MAX_PICTURES

    def picture(result: Any, index: Path, _caption: str) -> str:
        with suppress(Error):
            if not result.key and result.path:  # in a plain folder
                jpeg = as_thumbnail(reduced(Excerpt(result.path, result.locator), THUMBNAIL_SIDE).pixels)
            else:
                snapshot = snapshots[index] = snapshots.get(index) or Snapshot(Store(index))
                jpeg = _thumbnail(snapshot, result.key)
            if jpeg:
                return f'<img alt="" style="max-width:160px;max-height:160px" src="{data_url(jpeg)}">'
        return "<i>no picture</i>"

    for row in rows:
        if not (some := row[:left]):
            break
        names = [each.result.locator.after(each.result.id) for each in some]
        captions = [
            f"{html.escape(each.caption)}<br>{html.escape(readable(name))}"
            for each, name in zip(some, names, strict=True)
        ]
        shown.append(_ROW.format("".join(map(_FIGURE.format, (picture(*each) for each in some), captions))))
        left -= len(some)
    more = f"; the first {_MAX_PICTURES} are shown" * (sum(map(len, rows)) > _MAX_PICTURES)
    return f"{''.join(shown)}<p>{html.escape(summary)}{more}</p>"


def _thumbnail(snapshot: Snapshot, key: int) -> bytes:
    for at, entry in snapshot.entries(np.flatnonzero(snapshot.keys == key)).items():
        return snapshot.jpeg(THUMBNAILS, at) or as_thumbnail(snapshot.picture(entry, THUMBNAIL_SIDE).pixels)
    return b""


class Hits(list[Hit]):
    """A list of hits that knows its index, so that a notebook can show them."""

    def __init__(self, hits: Iterable[Hit] = (), directory: Path = Path()) -> None:
        super().__init__(hits)
        self._directory = directory

    def __getitem__(self, at: Any) -> Any:
        return Hits(super().__getitem__(at), self._directory) if isinstance(at, slice) else super().__getitem__(at)

    def _repr_html_(self) -> str:
        figures = [
            Figure(
                hit,
                self._directory,
                f"{rank}. {hit.probability:.0%}{', verified' * hit.verified}{', mirrored' * hit.mirrored}",
            )
            for rank, hit in enumerate(self, 1)
        ]
        return rows_as_html([figures], f"{len(self):,} hit(s)")
