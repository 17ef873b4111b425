"""Pictures of results."""

import io
import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

from cbir.engine.results import Hit
from cbir.errors import ImageError, InputError
from cbir.geometry.placement import corners
from cbir.images import ImageLike, Region, load
from cbir.text import printable

MOST_HITS = 11  # drawn for each query
_COLUMNS = 4
_THUMBNAIL = 480
_QUERY_COLOUR, _VERIFIED_COLOUR, _PLAIN_COLOUR = "#0b6fd6", "#0a8a3c", "#666666"
_MARK = "cbir result plot"
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    ".png": {"metadata": {"Software": _MARK}},
    ".jpg": {"pil_kwargs": {"comment": _MARK}},
    ".jpeg": {"pil_kwargs": {"comment": _MARK}},
    ".pdf": {"metadata": {"Creator": _MARK}},
    ".svg": {"metadata": {"Creator": _MARK}},
}


def check_target(file: Path) -> None:
    """Refuse a name that cannot be written, and any existing file but an earlier plot: it may be someone's photo."""
    if file.suffix.lower() not in _SAVE_OPTIONS:
        raise InputError(f"cannot write a plot named {file}; end the name in one of {', '.join(_SAVE_OPTIONS)}")
    if not file.parent.is_dir():
        raise InputError(f"cannot write {file}: the folder {file.parent} does not exist")
    if file.exists() and file.stat().st_size and not (file.is_file() and _MARK.encode() in file.read_bytes()):
        raise InputError(f"{file} exists and is not a plot made by cbir; choose another name")


def plot_search(searches: Sequence[tuple[ImageLike, Sequence[Hit]]], file: Path, region: Region | None = None) -> None:
    """Draw each query, with its region, beside its hits and their outlines."""
    check_target(file)
    searches = [(query, hits[:MOST_HITS]) for query, hits in searches]
    columns = min(_COLUMNS, 1 + max(len(hits) for _, hits in searches))
    rows = [math.ceil((1 + len(hits)) / columns) for _, hits in searches]
    figure = Figure(figsize=(3.4 * columns, 3.1 * sum(rows)), layout="constrained")
    for number, (query, hits) in enumerate(searches):
        first = columns * sum(rows[:number]) + 1
        query_axes, *hit_axes = (figure.add_subplot(sum(rows), columns, first + at) for at in range(1 + len(hits)))
        name = Path(query).name if isinstance(query, str | Path) else ""
        verdict = "query" if any(hit.verified for hit in hits) else "query: no verified match"
        _panel(query_axes, query, None, name, verdict, _QUERY_COLOUR, None if region is None else corners(*region))
        for rank, (axes, hit) in enumerate(zip(hit_axes, hits, strict=True), 1):
            name = (hit.path.name if hit.path else hit.id) + (f", page {hit.page}" if hit.page else "")
            verdict = (
                f"verified, {hit.inliers} inliers" + ", mirrored" * hit.mirrored if hit.verified else "not verified"
            )
            colour = _VERIFIED_COLOUR if hit.verified else _PLAIN_COLOUR
            _panel(axes, hit.path, hit.page, name, f"{rank}. {verdict}", colour, hit.outline)
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(content, format=file.suffix[1:].lower(), dpi=110, **_SAVE_OPTIONS[file.suffix.lower()])
    file.write_bytes(content.getvalue())


def _panel(
    axes: Any,
    image: ImageLike | None,
    page: int | None,
    name: str,
    verdict: str,
    colour: str,
    outline: np.ndarray | None,
) -> None:
    name = printable(name)
    name = name if len(name) <= 36 else f"{name[:17]}…{name[-18:]}"
    axes.set_title(f"{verdict}\n{name}", color=colour, fontsize=10, parse_math=False)
    axes.set_axis_off()
    try:
        if image is None:
            raise ImageError(name, "indexed without a file")
        picture = load(image, page=page, colour=True, needed_scale=lambda *size: _THUMBNAIL / max(size))
    except ImageError as error:
        axes.text(0.5, 0.5, printable(error.cause), ha="center", color=_PLAIN_COLOUR, wrap=True, parse_math=False)
        return
    step = max(1, max(picture.pixels.shape) // (2 * _THUMBNAIL))
    axes.imshow(picture.pixels[::step, ::step].copy(), extent=(0, picture.width, picture.height, 0))
    axes.set_autoscale_on(False)
    axes.set_anchor("N")
    if outline is not None:
        for line_colour, width in (("white", 4), (colour, 2)):
            axes.add_patch(Polygon(outline, fill=False, edgecolor=line_colour, linewidth=width))
