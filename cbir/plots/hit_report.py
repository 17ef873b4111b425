"""Hits as an HTML report to hand over: a crop of each, where it comes from, and the user's notes."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from cbir.engine.hit import Hit
from cbir.engine.index import Index
from cbir.engine.showing.examples import QueryPicture
from cbir.engine.showing.gallery import Gallery
from cbir.engine.snapshot import Entry
from cbir.engine.snapshot.pictures import THUMBNAIL_SIDE, as_jpeg, as_thumbnail, reduced
from cbir.errors import ImageError
from cbir.filters import text_of
from cbir.geometry.placement import corners
from cbir.locators import clock
from cbir.options import Filter
from cbir.parallel import stream, worker_count
from cbir.plots.html_pages import head, picture, text
from cbir.rows import box_around
from cbir.text import counted, readable

_SIDE = 720  # of a crop
_MAX_CROPS = 6  # of one hit; any further places are only listed
_STYLE = """article { display: flex; flex-wrap: wrap; align-items: start; gap: 1rem; break-inside: avoid }
article + article { margin-top: 1rem; padding-top: 1rem; border-top: 1px solid #8883 }
article > img { width: 22rem; max-width: 100%; max-height: 22rem }
article > div { flex: 1 1 16rem; min-width: 0; overflow-wrap: anywhere }
figure { position: relative; flex: none; margin: 0; width: 9rem }
figure img { display: block }
svg { position: absolute; inset: 0; width: 100%; height: 100% }
polygon { fill: none; stroke: #00a870; stroke-width: 2; vector-effect: non-scaling-stroke }
h3 { margin: 0; font-size: 1rem }
dl { display: grid; grid-template-columns: fit-content(8rem) minmax(0, 1fr); gap: .1rem 1rem; margin: .5rem 0 }
dt { opacity: .75; overflow-wrap: break-word }
dd { margin: 0 }
blockquote { margin: .5rem 0; padding-left: .8rem; border-left: 4px solid #f0a020; white-space: pre-wrap }
body { overflow-wrap: anywhere }
"""


class Search(NamedTuple):
    """One query, with the hits to report."""

    like: list[QueryPicture]
    unlike: list[QueryPicture]
    words: str
    filters: Filter
    hits: Sequence[Hit]
    notes: Mapping[int, str]  # by a hit's key


def report_of(index: Index, searches: Iterable[Search], note: str, workers: int | None) -> bytes:
    """Return the report's file. One that holds a note is never replaced by a later report."""
    gallery, sections, noted = Gallery(index), [], bool(note)
    for search in searches:
        sections += _section(gallery, search, worker_count(workers))
        noted |= any(search.notes.values())
    return "\n".join([head("Search report", _STYLE, replaceable=not noted), _quoted(note), *sections]).encode()


def _section(gallery: Gallery, search: Search, workers: int) -> list[str]:
    def hit(numbered: tuple[int, tuple[Entry, Hit]]) -> str:
        return _hit(gallery, search, numbered[0], *numbered[1])

    conditions = [(name, text_of(value)) for name, value in vars(search.filters).items() if value]
    found = gallery.entries_of(search.hits)
    return [
        "<h2>Searched for</h2>",
        _facts([("Words", search.words), *conditions]),
        *(_example(each, "Query" if len(search.like) == 1 else "Like this") for each in search.like),
        *(_example(each, "Not like this") for each in search.unlike),
        f"<h2>{counted(len(found), 'hit')}</h2>",
        *stream(hit, enumerate(found, 1), workers),
    ]


def _example(example: QueryPicture, title: str) -> str:
    shown = picture(lambda: as_jpeg(reduced(example.image, _SIDE, example.region).pixels))
    outlines = [] if example.region is None else [corners(*example.region)]
    if outlines:
        whole = reduced(example.image, THUMBNAIL_SIDE)
        shown += _context(picture(lambda: as_thumbnail(whole.pixels)), (whole.width, whole.height), outlines)
    return _article(shown, title, [("Source", readable(example.name)), ("Box", _boxes(outlines))])


def _hit(gallery: Gallery, search: Search, number: int, entry: Entry, hit: Hit) -> str:
    size = entry.size
    outlines = [np.clip(outline, 0, size) for outline in hit.matched]
    boxes = [box_around(outline) for outline in outlines[:_MAX_CROPS]] or [[0, 0, *size]]
    shown = "".join(picture(partial(gallery.crop, hit.key, box, _SIDE)) for box in boxes)
    if outlines:
        shown += _context(picture(lambda: gallery.thumbnail(hit.key)), size, hit.matched)
    facts = [
        ("Source", readable(hit.locator.after(hit.id))),
        ("Stretch", _stretch(gallery, hit)),
        ("Box", _boxes(outlines)),
        ("Match", _verdict(hit, search)),
        ("Taken", hit.taken),
        ("Link", hit.link),
        *((name, text_of(value)) for name, value in hit.metadata.items()),
    ]
    name = readable(hit.locator.after(hit.path.name if hit.path else hit.id))
    return _article(shown, f"{number}. {name}", facts, search.notes.get(hit.key, ""))


def _verdict(hit: Hit, search: Search) -> str:
    """Say how sure a hit is. A picture that the user gave as an example matches itself, which proves nothing."""
    for verdict, examples in (("given as an example", search.like), ("given as a counter-example", search.unlike)):
        if any(each.key == hit.key or os.path.abspath(each.name) == hit.locator.after(hit.id) for each in examples):
            return verdict
    if not hit.score:
        return "ticked, but not a hit of this search"
    if not search.like and hit.score == 1:
        return "its name or its tags have the words"
    verdict = "verified" if hit.verified else "likely" if hit.likely else "unlikely"
    probability = "over 99%" if hit.probability > 0.99 else f"{hit.probability:.0%}"
    return f"{verdict}{', mirrored' * hit.mirrored}, with a probability of {probability}"


def _stretch(gallery: Gallery, hit: Hit) -> str:
    with suppress(ImageError):
        if hit.seconds is not None:
            return " to ".join(map(clock, gallery.stretch(hit.key, *hit.stretch or (hit.seconds, hit.seconds))))
    return ""


def _boxes(outlines: Iterable[np.ndarray]) -> str:
    return "; ".join("x {}, y {}, {} by {} pixels".format(*box_around(outline)) for outline in outlines)


def _context(image: str, size: tuple[int, int], outlines: Iterable[np.ndarray]) -> str:
    """Return a whole picture with these outlines on it."""
    shapes = "".join(f'<polygon points="{" ".join(f"{x:.0f},{y:.0f}" for x, y in each)}"/>' for each in outlines)
    return f'<figure>{image}<svg viewBox="0 0 {size[0]} {size[1]}" aria-hidden="true">{shapes}</svg></figure>'


def _article(pictures: str, title: str, facts: Iterable[tuple[str, object]], note: str = "") -> str:
    return f"<article>{pictures}<div><h3>{text(title)}</h3>{_quoted(note)}{_facts(facts)}</div></article>"


def _facts(facts: Iterable[tuple[str, object]]) -> str:
    rows = "".join(f"<dt>{text(name)}</dt><dd>{text(value)}</dd>" for name, value in facts if value)
    return rows and f"<dl>{rows}</dl>"


def _quoted(note: str) -> str:
    lines = "\n".join(map(text, note.strip().expandtabs().splitlines()))
    return lines and f"<blockquote>{lines}</blockquote>"
