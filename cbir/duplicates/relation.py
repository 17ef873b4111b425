"""How one copy of a picture differs from another, and which of them is the better."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from cbir.duplicates.alignment import align, area_of, clipped, overlap_of
from cbir.duplicates.detail import detail_of, grey_of
from cbir.geometry.placement import project
from cbir.geometry.warping import UNIT_SQUARE, size_of, to_pixels
from cbir.images import Picture

_SAME = 1.04  # areas and resolutions within this ratio are equal
_ALONG = np.linspace(0.05, 0.95, 60)[:, None]
_OVERLAID = 0.02  # grey levels of added detail, averaged over the picture
_RECOLOURED = 4.0  # grey levels
_GREY = 2.0
_INSET = 0.5  # of the area
_BUSY = 0.15  # of the surroundings: more detail than a frame and a caption have


class Relation(NamedTuple):
    """Of a copy to a reference."""

    content: float  # how much of the picture it shows, over how much the reference does; borders do not count
    scale: float
    turn: float  # degrees clockwise, after any mirroring
    mirrored: bool
    stretched: bool
    border: int  # 1 if only it has a frame or a caption band, -1 if only the reference has
    overlay: int  # likewise for a caption or watermark on the picture
    colour: int  # 1 if only it is in colour, -1 if only the reference is
    recoloured: bool

    @property
    def merit(self) -> tuple[float, ...]:
        """Less cropped, then larger, then less marked. The reference itself has all zeros."""
        content, scale = (0 if 1 / _SAME < ratio < _SAME else math.log(ratio) for ratio in (self.content, self.scale))
        return content, scale, -self.border, -self.overlay, self.colour

    def changes(self) -> tuple[str, ...]:
        named = {
            f"cropped to {self.content:.0%}": self.merit[0] < 0,
            f"resized to {self.scale:.0%}": self.merit[1] != 0,
            "stretched": self.stretched,
            "mirrored": self.mirrored,
            f"rotated {round(self.turn)}°": abs(self.turn) >= 0.7,
            "framed": self.border > 0,
            "overlaid": self.overlay > 0,
            "recoloured": self.recoloured,
        }
        return tuple(name for name, applies in named.items() if applies) or ("re-encoded",)


def relate(copy: Picture, reference: Picture, to_reference: np.ndarray) -> Relation:
    to_copy, greys = np.linalg.inv(to_reference), (grey_of(copy.pixels), grey_of(reference.pixels))
    own, theirs = _content(greys[0], to_copy), _content(greys[1], to_reference)
    linear = np.diag([copy.width, copy.height]) @ to_copy[:2, :2] / [reference.width, reference.height]
    mirrored, stretches = bool(np.linalg.det(linear) < 0), np.linalg.svd(linear)[1]
    (a, b), (c, d) = linear * [-1 if mirrored else 1, 1]
    added, shift, colour = 0.0, 0.0, 0
    if overlap_of(to_reference) > 0:
        added = detail_of(align(*greys, to_reference)).added
        ours, seen, covered = align(copy.pixels, reference.pixels, to_reference, most=128)
        if covered.any():
            difference = np.abs(cv2.blur((ours - seen) * covered[..., None], (9, 9)))[covered].max(axis=1)
            shift = float(np.quantile(difference, 0.6))
            in_colour = [np.ptp(pixels[covered], axis=1).mean() > _GREY for pixels in (ours, seen)]
            colour = int(in_colour[0]) - int(in_colour[1])
    return Relation(
        content=max(area_of(project(to_reference, own)), 1e-6) / max(area_of(theirs), 1e-6),
        scale=math.sqrt(stretches.prod()),
        turn=math.degrees(math.atan2(c - b, a + d)),
        mirrored=mirrored,
        stretched=bool(stretches[0] > _SAME * stretches[1]),
        border=int(area_of(own) < 0.99) - int(area_of(theirs) < 0.99),
        overlay=int(added > _OVERLAID) - int(added < -_OVERLAID),
        colour=colour,
        recoloured=bool(colour) or shift > 2 * _RECOLOURED,
    )


def is_pasted(first: np.ndarray, second: np.ndarray, to_second: np.ndarray) -> bool:
    """Whether one RGB picture is only an inset of the other, as on a page or in a collage, which is no mere copy."""
    if abs(np.linalg.det(to_second)) > 1:
        second, to_second = first, np.linalg.inv(to_second)
    if overlap_of(to_second) > _INSET or area_of(inset := _content(grey := grey_of(second), to_second)) > _INSET:
        return False
    around = np.ones(grey.shape, np.uint8)
    cv2.fillConvexPoly(around, np.rint(project(to_pixels(grey), inset)).astype(np.int32), 0)
    detailed = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((5, 5))) > 12
    return bool(detailed[around > 0].mean() > _BUSY)


def _content(grey: np.ndarray, from_other: np.ndarray) -> np.ndarray:
    """The picture's outline without what was added to it: where the other one ends, a border begins with a seam."""
    outline, kept = project(from_other, UNIT_SQUARE), UNIT_SQUARE
    for start, end in zip(outline, np.roll(outline, -1, axis=0), strict=True):
        along = (end - start) * size_of(grey)
        inward = np.array([-along[1], along[0]]) / np.linalg.norm(along) * np.sign(np.linalg.det(from_other))
        if _is_seam(grey, project(to_pixels(grey), start + _ALONG * (end - start)), inward):
            kept = clipped(kept, start, inward * size_of(grey))
    return kept


def _is_seam(grey: np.ndarray, points: np.ndarray, inward: np.ndarray) -> bool:
    places = np.rint(points + np.array([-2, 2, 6])[:, None, None] * inward).astype(int)
    places = places[:, ((places >= 0) & (places < size_of(grey))).all(axis=(0, 2))]
    if places.shape[1] < len(points) // 5:
        return False
    outside, edge, inside = grey[places[..., 1], places[..., 0]].astype(float)
    even_outside = np.median(np.abs(np.diff(outside))) <= 1.5
    return bool(
        np.quantile(np.abs(outside - edge), 0.6)
        > (1.3 if even_outside else 3) * np.quantile(np.abs(edge - inside), 0.6) + 3
    )
