"""Page layout analysis: telling the figures on a page from its type, its borders and its edges.

It works on the connected components of the ink, as Fletcher and Kasturi (1988) do: type is what stands in lines.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import find_objects
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree


@dataclass(frozen=True)
class LayoutParameters:
    """Lengths are in pixels of a page whose longer side is `side`. Levels are percentages of the paper's tone."""

    side: int = 1000
    paper_cells: int = 128  # along the longer side, in which the paper's tone is estimated
    paper_window: int = 9  # in cells: any narrower dark patch is on the paper, and a wider one may be its shadow
    max_shadow: float = 0.2  # the share by which the paper's tone may differ from its median
    paper_levels: tuple[int, int] = (88, 112)  # between which paper lies in each colour
    min_paper: float = 0.5  # the share of a picture that must be paper for it to be a page
    ink_level: int = 72  # in some colour. Pencil, and print that shows through, are lighter
    light_level: int = 128  # of a mark that is lighter than its ground
    colour_level: int = 20  # by which the colours of a coloured ink differ

    # Lines of type
    min_glyph: int = 4  # the least height of a letter; anything smaller is a speck
    max_glyph: int = 64
    glyph_ratio: float = 2.2  # the largest ratio of the heights of neighbours in a line
    glyph_gap: float = 1.1  # between them, in heights of the taller
    glyph_slack: float = 0.3  # by which the shorter may overlap it or stick out of the line, in its own heights
    line_glyphs: int = 4  # a line has at least this many components,
    line_aspect: float = 2.8  # whose widths add up to this many of their heights
    min_type: int = 30  # components in lines, on a page

    # Figures
    cell: int = 4  # the side of the squares of which figures are made. A gap of two parts them
    reach: int = 5  # in cells: figures this close may be parts of one,
    max_joined: int = 300  # if that is no longer than this
    min_component: int = 18  # a figure has a component this wide and this high, or one in colour
    min_figure: int = 28  # its shorter side
    min_border: int = 400  # a figure this long is a border or a page's edge,
    max_border_ink: float = 0.03  # if it fills no more of its own middle


LAYOUT = LayoutParameters()


def is_page(rgb: np.ndarray) -> bool:
    """Say whether a picture, for which a thumbnail will do, is mostly paper of one tone."""
    (darkest, lightest), (low, high) = _levels(rgb), LAYOUT.paper_levels
    return bool(np.mean((darkest >= low) & (lightest <= high)) >= LAYOUT.min_paper)


def at_working_size(pixels: np.ndarray) -> np.ndarray:
    """Return a grey or RGB picture in RGB, at the size that `figures_in` takes."""
    zoom = LAYOUT.side / max(pixels.shape[:2])
    size = [max(round(side * zoom), 1) for side in pixels.shape[1::-1]]
    pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if zoom < 0.5 else cv2.INTER_LINEAR)
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def figures_in(rgb: np.ndarray) -> np.ndarray | None:
    """Return the left, top, right and bottom of each figure on a page, in shares of its sides. They may overlap.

    Return None if it has next to no type, and is not blank. It is then a graphic, or a thing on a plain ground.
    """
    darkest, lightest = _levels(rgb)
    ink = darkest < LAYOUT.ink_level
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(ink.view(np.uint8))
    left, top, width, height, area = boxes.T
    is_type = _in_lines(left, top, width, height) | _in_lines(top, left, height, width)
    # Ink in another colour than most of the type is that of a stamp or a logo, even where it is lettering.
    coloured = 2 * np.bincount(labels[ink & (lightest - darkest > LAYOUT.colour_level)], minlength=count) > area
    coloured &= 2 * np.count_nonzero(coloured & is_type) < np.count_nonzero(is_type)
    inside = (np.minimum(left, top) > 0) & (left + width < rgb.shape[1]) & (top + height < len(rgb))
    drawn = inside & (coloured | ~is_type) & (np.maximum(width, height) >= LAYOUT.min_glyph)
    # A blob is a figure only if it has such a component, so that stray letters make none.
    core = drawn & (coloured | (np.minimum(width, height) >= LAYOUT.min_component))

    cell, kinds = LAYOUT.cell, (drawn.view(np.uint8) + core).take(labels)  # 1 where it is drawn, and 2 on a core
    cells = cv2.dilate(kinds, np.ones((2 * cell, 2 * cell), np.uint8))[::cell, ::cell].copy()
    blobs = cv2.connectedComponents(cells)[1]
    blobs *= np.isin(blobs, blobs[cells > 1])
    # A logo's parts may stand apart, so small figures are also offered joined to their neighbours.
    joined = cv2.connectedComponents(cv2.dilate((blobs > 0).view(np.uint8), np.ones((LAYOUT.reach,) * 2, np.uint8)))[1]
    figures = {*_boxes(blobs, LAYOUT.side), *_boxes(joined * (blobs > 0), LAYOUT.max_joined)}
    is_blank = not figures and darkest.max() < LAYOUT.light_level
    if np.count_nonzero(is_type) < LAYOUT.min_type and not is_blank:
        return None
    return np.reshape(sorted(figures), (-1, 4)) / np.tile(cells.shape[::-1], 2)


def _boxes(blobs: np.ndarray, longest: int) -> Iterator[tuple[int, int, int, int]]:
    """Yield the box of each blob of cells, unless it is too small, too long or a border."""
    for blob, box in enumerate(find_objects(blobs), 1):
        if box:
            height, width = (own := blobs[box] == blob).shape
            middle = own[height // 4 : height - height // 4, width // 4 : width - width // 4]
            shorter, longer = sorted(LAYOUT.cell * side for side in own.shape)
            is_border = longer >= LAYOUT.min_border and middle.mean() <= LAYOUT.max_border_ink
            if shorter >= LAYOUT.min_figure and longer <= longest and not is_border:
                yield box[1].start, box[0].start, box[1].stop, box[0].stop


def _levels(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's darkest and lightest colour, as percentages of the paper around it."""
    cells = [-(-side * LAYOUT.paper_cells // max(rgb.shape)) for side in rgb.shape[1::-1]]
    window = np.ones((LAYOUT.paper_window, LAYOUT.paper_window), np.uint8)
    tone = cv2.morphologyEx(cv2.blur(cv2.resize(rgb, cells), (2, 2)), cv2.MORPH_CLOSE, window)
    usual = np.median(tone[::4, ::4], axis=(0, 1))
    tone = tone.clip(usual * (1 - LAYOUT.max_shadow), usual * (1 + LAYOUT.max_shadow)).astype(np.uint8)
    paper = cv2.resize(cv2.blur(tone, window.shape), rgb.shape[1::-1])
    red, green, blue = cv2.split(cv2.divide(rgb, paper, scale=100))
    return np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)


def _in_lines(start: np.ndarray, top: np.ndarray, length: np.ndarray, height: np.ndarray) -> np.ndarray:
    """Say which components stand in a line of type: a long row of like ones, each close behind the last."""
    glyphs = (height >= LAYOUT.min_glyph) & (height <= LAYOUT.max_glyph)
    if (count := np.count_nonzero(glyphs)) < LAYOUT.line_glyphs:
        return np.zeros(len(start), bool)
    start, top, length, height = start[glyphs], top[glyphs], length[glyphs], height[glyphs]
    end, level = start + length, 2 * top + height  # twice the middle, so that the next in a line is the nearest
    first = np.arange(count).repeat(LAYOUT.line_glyphs)
    second = KDTree(np.column_stack([start, level])).query(np.column_stack([end, level]), LAYOUT.line_glyphs)[1].ravel()
    shorter, taller = np.sort([height[first], height[second]], axis=0)
    gap, slack = start[second] - end[first], LAYOUT.glyph_slack * shorter
    linked = (taller <= LAYOUT.glyph_ratio * shorter) & (gap > -slack) & (gap <= LAYOUT.glyph_gap * taller)
    linked &= abs(level[first] - level[second]) <= taller - shorter + 2 * slack
    lines = connected_components(coo_array((linked[linked], (first[linked], second[linked])), (count, count)))[1]
    members, widths, heights = (np.bincount(lines, weights) for weights in (None, length, height))
    is_line = (members >= LAYOUT.line_glyphs) & (widths >= LAYOUT.line_aspect * heights / members)
    glyphs[np.flatnonzero(glyphs)] = is_line[lines]
    return glyphs
