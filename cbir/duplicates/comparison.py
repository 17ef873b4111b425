"""Whether two pictures are copies, and how they differ."""

import math
from collections.abc import Callable
from functools import cache, partial
from itertools import permutations
from typing import Any, NamedTuple, Self

import cv2
import numpy as np

from cbir.duplicates.alignment import area_scale, grey_of, inverse, overlap_of
from cbir.duplicates.borders import surround_of
from cbir.duplicates.differences import Differences, places_of, printed
from cbir.duplicates.history import descent_of, detail_of, independent_noise
from cbir.duplicates.measurements import Pair, Question
from cbir.duplicates.model import odds
from cbir.duplicates.provenance import Shot

Box = tuple[float, ...]  # left, top, right and bottom, in shares of a picture's sides
Reader = Callable[[int], Shot]  # gives a picture with at most this many pixels on a side

FIRST_LOOK = 640  # pixels
SURE = 2.0  # log odds
_CLOSER_LOOK, _AT_PRINT, _WHOLE = 1600, 4096, 16384
_SHOWS_NOISE = 100  # pixels to a side
_PRINT, _PAGE = 0.35, 0.5
_INSET = 0.5  # of a picture: one that fills less, among other things, is on a page or in a collage
_SEAM, _MOUNT = 0.8, 0.85  # it has a seam around it, and what lies beyond is not plain
_SAME_VIEW = 0.6  # of each frame of a burst
_ALIKE = 0.3  # the broad mismatch between such frames
_SAME_SCALE = 1.04
_RECOLOURED, _GREY = 3.0, 2.0  # grey levels
_SOFTER = 0.2
_DOUBT = -3.0  # log odds of two exposures, from which nothing should be deleted
_NOISE_ON_GRID, _NOISE_RESAMPLED = 0.01, 0.03
_PER_EDIT = 0.7  # log odds against a copy for each further edit, as enough of them explain any likeness
_CLOSE_UP = 0.12  # of a picture: so small a part, seen in more detail, is as well another shot through a longer lens
_THINNEST_BORDER = 0.025  # of its area; a thinner plain strip is as well the scene, trimmed off the other


class Side(NamedTuple):
    """What one picture has, beside another."""

    shared: float = 1.0  # the share of it that the other shows
    wider: bool = False  # the rest is more of the scene
    framed: bool = False  # the rest is a border
    mark: Box | None = None  # a caption or the like, on it or on its border
    colour: bool = False  # and the other is grey
    finer: bool = False  # it has real detail that the other lacks
    crisper: bool = False  # at the same size
    source: float = 0  # the log of the odds that the other was saved from it


class Comparison(NamedTuple):
    """Of two pictures of the same view."""

    copies: bool  # or else two exposures
    transform: tuple[float, ...] = (1, 0, 0, 0, 1, 0)  # from the first to the second
    mismatch: float = 0.0
    first: Side = Side()
    second: Side = Side()
    recoloured: bool = False
    reworked: bool = False  # only their metadata shows that they are one exposure
    doubtful: bool = False  # they were nearly taken for two
    detail_untold: bool = False  # whether the larger has more, or is an enlargement
    plain: bool = False  # neither has any detail
    equal: bool = False  # pixel for pixel

    @property
    def matrix(self) -> np.ndarray:
        return np.array([self.transform[:3], self.transform[3:], (0, 0, 1)], float)

    def scale(self, first_size: tuple[int, int], second_size: tuple[int, int]) -> float:
        """The second original's pixels to one of the first's."""
        return math.sqrt(abs(area_scale(self.matrix)) * math.prod(second_size) / math.prod(first_size))

    def reversed(self) -> Self:
        return self._replace(transform=_flat(inverse(self.matrix)), first=self.second, second=self.first)

    @classmethod
    def from_lists(cls, fields: list[Any]) -> Self:
        """As JSON gives it back."""
        sides = (Side(*side)._replace(mark=side[3] and tuple(side[3])) for side in fields[3:5])
        return cls._make([fields[0], tuple(fields[1]), fields[2], *sides, *fields[5:]])


def compare(first: Reader, second: Reader, guess: np.ndarray) -> Comparison | None:
    """None if they show different things. `guess` is about the transform from the first to the second."""
    first, second = cache(first), cache(second)
    if not (pair := Pair.of(first(FIRST_LOOK), second(FIRST_LOOK), guess)):
        return None
    found = _compared(pair, *((second, first) if pair.swapped else (first, second)))
    return found.reversed() if found and pair.swapped else found


def _compared(pair: Pair, own: Reader, other: Reader) -> Comparison | None:
    """The model's questions, in turn."""
    to_other, ours, theirs = pair.aligned.to_other, pair.own.provenance, pair.other.provenance
    same = Comparison(True, _flat(to_other), pair.aligned.mismatch, plain=pair.plain)
    if pair.plain and odds("another blank", pair.blankness()) > 0:
        return None
    shared, proven = (overlap_of(inverse(to_other)), overlap_of(to_other)), ours.same_exposure(theirs)
    retake = partial(_as_retake, same, pair, min(shared))
    question, view = pair.view()
    moved = -math.inf if pair.plain else max(odds(each, view) for each in (question, "unrelated")[: 2 - pair.tiny])
    if ours.other_exposure(theirs) or (moved > 0 and not proven):
        return retake()
    looked, found = pair, pair.differences()
    exposure = pair.exposure(found)
    if not (proven or _differs(found)) and (closer := _closer_look(pair, found, own, other)):
        looked, found, exposure = closer[0], closer[0].differences(), closer[1] or exposure
    icon = max(pair.aligned.own.shape) < _SHOWS_NOISE  # so small a picture is always resized, and never beyond doubt
    noise = -math.inf if proven or icon else odds(*exposure)
    marks: tuple[list[Box], list[Box]] = [], []
    for place in places_of(found) if _differs(found) else ():
        if not proven and place.quantities["print all over"] > _PAGE:  # there, any change is one of content
            return None
        if not proven and odds("other print", place.quantities) > 0:
            return retake() if noise > 0 else None
        if not proven and odds("a subject", place.quantities) > 0:
            return retake()
        in_own = odds("the marked one", place.bearer) > 0
        marks[not in_own].append(looked.box_in(place.box, in_own))
    if noise > 0:
        return retake()
    first, second = (
        _side(pair.own, to_other, shared[0], marks[0]),
        _side(pair.other, inverse(to_other), shared[1], marks[1]),
    )
    if not (first and second):
        return None
    tones, softness = found.tones, pair.aligned.finest_softness
    same = same._replace(
        first=first._replace(colour=tones.colour > _GREY >= tones.other_colour, crisper=softness > _SOFTER),
        second=second._replace(colour=tones.other_colour > _GREY >= tones.colour, crisper=softness < -_SOFTER),
        recoloured=tones.shift > _RECOLOURED,
        reworked=moved > 0,
        doubtful=not proven and max(moved, noise) > _DOUBT,
    )
    if not (proven or icon) and moved + _PER_EDIT * (_edits_in(same, pair) - 1) > 0:
        return retake()
    if not (proven or icon or pair.aligned.level) and np.abs(to_other - np.eye(3)).max() < 0.02:
        coarse, fine = sorted((own(_WHOLE), other(_WHOLE)), key=lambda shot: (shot.pixels.size, -shot.provenance.step))
        filled = independent_noise(coarse, fine, to_other if coarse is own(_WHOLE) else inverse(to_other))
        if filled > _NOISE_ON_GRID and pair.own.size == pair.other.size and not same.recoloured:
            return retake()
        same = same._replace(doubtful=same.doubtful or filled > _NOISE_RESAMPLED)
    same = _with_history(same, pair, own, other)
    close_up = any(wide.shared < _CLOSE_UP and part.finer for wide, part in permutations((same.first, same.second)))
    return None if close_up and not proven else same


def _edits_in(same: Comparison, pair: Pair) -> int:
    sides, resized = (
        (same.first, same.second),
        not 1 / _SAME_SCALE < same.scale(pair.own.size, pair.other.size) < _SAME_SCALE,
    )
    turned = min(abs(same.transform[0]), abs(same.transform[1])) > 0.01
    return sum(side.wider + bool(side.mark) for side in sides) + resized + turned + same.recoloured


def _as_retake(same: Comparison, pair: Pair, shared: float) -> Comparison | None:
    """If they are two exposures of one view. From afar, any two pages of print look so."""
    alike = area_scale(same.matrix) > 0 and shared > _SAME_VIEW and pair.aligned.broad_mismatch < _ALIKE
    return same._replace(copies=False) if alike and printed(grey_of(pair.aligned.own)) <= _PRINT else None


def _differs(found: Differences) -> bool:
    return odds("differs somewhere", found.quantities) > 0


def _closer_look(pair: Pair, found: Differences, own: Reader, other: Reader) -> tuple[Pair, Question | None] | None:
    """Reducing hides a digit in small print, and a sensor's noise. Gives them larger, and a patch's exposure."""
    is_print, same_size = printed(found.greys[0]) > _PRINT, pair.own.size == pair.other.size
    if min(max(pair.own.size), max(pair.other.size)) <= FIRST_LOOK or not (is_print or same_size):
        return None
    side, exposure, to_other = _AT_PRINT if is_print else _CLOSER_LOOK, None, pair.aligned.to_other
    shots = [read(_WHOLE if same_size else side) for read in (own, other)]
    if same_size and not is_print and np.abs(to_other - np.eye(3)).max() < 0.01:
        ours, theirs = map(_middle_of, shots)
        if (patch := Pair.of(ours, theirs, np.eye(3))) and not patch.plain:
            exposure = patch.exposure(patch.differences())
    for at, shot in enumerate(shots):
        if (scale := side / max(shot.pixels.shape[:2])) < 1:
            shots[at] = shot._replace(pixels=cv2.resize(shot.pixels, None, None, scale, scale, cv2.INTER_AREA))
    closer = Pair.of(shots[0], shots[1], to_other, in_order=True)
    return (closer, exposure) if closer else None


def _middle_of(shot: Shot) -> Shot:
    """Cut between the blocks of a JPEG."""
    sides = zip(shot.pixels.shape[1::-1], shot.provenance.from_far_side, strict=True)
    left, top = (max(side - FIRST_LOOK, 0) // 16 * 8 + side % 8 * far for side, far in sides)
    rgb = np.array(shot.pixels[top : top + FIRST_LOOK, left : left + FIRST_LOOK])
    return Shot(rgb, (rgb.shape[1], rgb.shape[0]), shot.provenance)


def _side(shot: Shot, to_other: np.ndarray, shared: float, marks: list[Box]) -> Side | None:
    """None if the other picture is only an inset of this one."""
    beyond = (1 - shared) * min(shot.pixels.shape[:2]) > 1
    surround = surround_of(grey_of(shot.pixels), to_other) if beyond else None
    framed = bool(surround and 1 - shared > _THINNEST_BORDER and odds("a border", surround.quantities) > 0)
    if surround and shared < _INSET:
        among_others = surround.quantities["seam"] > _SEAM and surround.quantities["plainness"] < _MOUNT
        left, top, right, bottom = surround.ink or (0, 0, 0, 0)
        if among_others or (framed and (right - left) * (bottom - top) > shared):  # more print than picture
            return None
    marks = [*marks, surround.ink] if surround and framed and surround.ink else marks
    corners = np.array(marks).reshape(-1, 2)
    mark = tuple(np.r_[corners.min(axis=0), corners.max(axis=0)].tolist()) if marks else None
    return Side(shared, beyond and not framed, framed, mark)


def _with_history(same: Comparison, pair: Pair, own: Reader, other: Reader) -> Comparison:
    """With what only the files' own pixels tell."""
    shots, readers, sides, to_fine = [pair.own, pair.other], [own, other], [same.first, same.second], same.matrix
    scale = same.scale(pair.own.size, pair.other.size)
    coarse, fine = (0, 1) if scale >= 1 else (1, 0)
    scale, to_fine = (scale, to_fine) if fine else (1 / scale, inverse(to_fine))
    lead = shots[fine].provenance.standing - shots[coarse].provenance.standing
    if scale > _SAME_SCALE and (lead > 0 or pair.plain):
        sides[fine] = sides[fine]._replace(finer=True)
    elif scale > _SAME_SCALE:
        ample = math.ceil(max(shots[fine].size) * min(1, 3 / scale))
        detail = detail_of(readers[coarse](_WHOLE).pixels, readers[fine](max(ample, FIRST_LOOK)).pixels, to_fine)
        chance = odds("more detail", detail) if detail else math.inf
        sides[fine], same = sides[fine]._replace(finer=chance > 0), same._replace(detail_untold=abs(chance) < SURE)
    elif pair.aligned.level:
        sides = [side._replace(finer=side.crisper) for side in sides]
    elif not any(side.wider or side.framed or side.mark or side.colour for side in sides):
        whole = own(_WHOLE), other(_WHOLE)
        same = same._replace(equal=np.array_equal(whole[0].pixels, whole[1].pixels))
        descent = None if same.equal else descent_of(*whole, same.matrix, same.recoloured)
        chance = odds("the source" + " of a recolouring" * same.recoloured, descent) if descent else 0
        sides = [sides[0]._replace(source=chance), sides[1]._replace(source=-chance)]
    return same._replace(first=sides[0], second=sides[1])


def _flat(transform: np.ndarray) -> tuple[float, ...]:
    return tuple(transform[:2].ravel().tolist())
