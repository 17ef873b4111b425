"""Pictures of hits and matches."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import ConnectionPatch, Polygon

from cbir.engine.hit import Hit, Identified
from cbir.errors import ImageError
from cbir.geometry.placement import corners
from cbir.images import Excerpt, ImageLike, Region, load
from cbir.measures import Match
from cbir.plots.saving import save
from cbir.text import printable

MOST_HITS = 11  # drawn for each query
_MAX_LINES = 50
_COLUMNS = 4
_THUMBNAIL = 480
_QUERY_COLOUR, _VERIFIED_COLOUR, _PLAIN_COLOUR = "#0b6fd6", "#0a8a3c", "#666666"


def plot_search(searches: Sequence[tuple[ImageLike, Sequence[Hit]]], file: Path, region: Region | None = None) -> None:
    """Draw each query, with its region, beside its hits, in which the parts that match are outlined."""
    searches = [(query, hits[:MOST_HITS]) for query, hits in searches]
    columns = min(_COLUMNS, 1 + max(len(hits) for _, hits in searches))
    rows = [math.ceil((1 + len(hits)) / columns) for _, hits in searches]
    figure = Figure(figsize=(3.4 * columns, 3.1 * sum(rows)), layout="constrained")
    for number, (query, hits) in enumerate(searches):
        first = columns * sum(rows[:number]) + 1
        query_axes, *hit_axes = (figure.add_subplot(sum(rows), columns, first + at) for at in range(1 + len(hits)))
        name = _name_of(query)
        verdict = "query" if any(hit.verified for hit in hits) else "query: no verified match"
        _panel(query_axes, query, name, verdict, _QUERY_COLOUR, [] if region is None else [corners(*region)])
        for rank, (axes, hit) in enumerate(zip(hit_axes, hits, strict=True), 1):
            name = hit.locator.after(hit.path.name if hit.path else hit.id)
            verdict = (
                f"verified, {hit.inliers} inliers" + ", mirrored" * hit.mirrored if hit.verified else "not verified"
            )
            colour = _VERIFIED_COLOUR if hit.verified else _PLAIN_COLOUR
            _panel(
                axes,
                Excerpt(hit.path, hit.locator) if hit.path else None,
                name,
                f"{rank}. {verdict}",
                colour,
                hit.matched,
            )
    save(figure, file)


def plot_identified(answers: Sequence[tuple[ImageLike, Sequence[Identified]]], file: Path) -> None:
    """Draw each photo with the entries that it shows. Those that are not likely are grey."""
    columns = min(2, len(answers))
    rows = math.ceil(len(answers) / columns)
    figure = Figure(figsize=(8 * columns, 6.5 * rows), layout="constrained")
    for number, (photo, places) in enumerate(answers, 1):
        axes, count = figure.add_subplot(rows, columns, number), sum(found.likely for found in places)
        _panel(axes, photo, _name_of(photo), f"{count or 'nothing'} identified", _QUERY_COLOUR, [], 2 * _THUMBNAIL)
        for found in reversed(places):
            colour = _VERIFIED_COLOUR if found.likely else _PLAIN_COLOUR
            _outline(axes, found.outline, colour)
            label = f"{_shortened(found.path.name if found.path else found.id)}\n{found.probability:.0%}"
            x, y = found.outline.mean(axis=0)
            style: Any = {"color": "white", "fontsize": 8, "bbox": {"color": colour, "pad": 1.5}, "clip_on": True}
            axes.text(x, y, label, ha="center", va="center", parse_math=False, **style)
    save(figure, file)


def plot_match(a: ImageLike, b: ImageLike, match: Match, file: Path) -> None:
    """Draw two images side by side, with lines between some of their inliers and the outline of `a` in `b`."""
    figure = Figure(figsize=(11, 5), layout="constrained")
    left, right = figure.subplots(1, 2)
    verdict = f"verified, {match.inliers} inliers" + ", mirrored" * match.mirrored if match.verified else "no match"
    colour = _VERIFIED_COLOUR if match.verified else _PLAIN_COLOUR
    _panel(left, a, _name_of(a), "", _QUERY_COLOUR, [])
    _panel(right, b, _name_of(b), verdict, colour, [] if match.outline is None else [match.outline])
    step = 1 + match.inliers // _MAX_LINES
    for start, end in zip(match.points_a[::step], match.points_b[::step], strict=True):
        line = ConnectionPatch(start, end, left.transData, right.transData, color="#ffd000", linewidth=0.7)
        figure.add_artist(line).set_in_layout(False)
    for axes, points in ((left, match.points_a), (right, match.points_b)):
        axes.scatter(*points.T, s=7, color="#ffd000", edgecolors="black", linewidths=0.3)
    save(figure, file)


def _name_of(image: ImageLike) -> str:
    if isinstance(image, Excerpt):
        return image.locator.after(_name_of(image.image))
    return Path(image).name if isinstance(image, str | Path) else ""


def _panel(
    axes: Any,
    image: ImageLike | None,
    name: str,
    verdict: str,
    colour: str,
    outlines: Iterable[np.ndarray],
    side: int = _THUMBNAIL,
) -> None:
    name = _shortened(name)
    axes.set_title(f"{verdict}\n{name}", color=colour, fontsize=10, parse_math=False)
    axes.set_axis_off()
    try:
        if image is None:
            raise ImageError(name, "indexed without a file")
        picture = load(image, colour=True, needed_scale=lambda *size: side / max(size))
    except ImageError as error:
        axes.text(0.5, 0.5, printable(error.cause), ha="center", color=_PLAIN_COLOUR, wrap=True, parse_math=False)
        return
    step = max(1, max(picture.pixels.shape) // (2 * side))
    axes.imshow(picture.pixels[::step, ::step].copy(), extent=(0, picture.width, picture.height, 0))
    axes.set_autoscale_on(False)
    axes.set_anchor("N")
    for outline in outlines:
        _outline(axes, outline, colour)


def _outline(axes: Any, outline: np.ndarray, colour: str) -> None:
    for line_colour, width in (("white", 4), (colour, 2)):
        axes.add_patch(Polygon(outline, fill=False, edgecolor=line_colour, linewidth=width))


def _shortened(name: str) -> str:
    name = printable(name)
    return name if len(name) <= 36 else f"{name[:17]}…{name[-18:]}"
