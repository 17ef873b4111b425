"""Deciding whether two pictures are copies, and how they differ."""

import math
from collections.abc import Callable
from functools import cache, partial
from itertools import permutations
from typing import Any, NamedTuple, Self

import cv2
import numpy as np

from cbir.duplicates.alignment import Box, area_scale, grey_of, inverse, overlap_of
from cbir.duplicates.borders import surround_of
from cbir.duplicates.differences import ChangedRegion, Differences, artwork_of, changed_regions, printed
from cbir.duplicates.distortions import enhancement_of, without_noise, without_warp
from cbir.duplicates.forensics import descent_of, detail_of, independent_noise
from cbir.duplicates.measurements import Pair, Question
from cbir.duplicates.parameters import PARAMETERS, log_odds
from cbir.duplicates.provenance import ComparedImage

Loader = Callable[[int], ComparedImage]  # gives a picture with at most this many pixels on a side
_FULL_SIZE = 16384


class Side(NamedTuple):
    """What one picture of a pair has, compared with the other."""

    shared: float = 1.0  # the share of it that the other shows
    wider: bool = False  # the rest is more of the scene
    framed: bool = False  # the rest is a border
    mark: Box | None = None  # a caption or the like, on it or on its border
    colour: bool = False  # and the other is grey
    finer: bool = False  # it has real detail that the other lacks
    crisper: bool = False  # at the same size
    source: float = 0  # the log of the odds that the other was saved from it
    maybe_banner: bool = False  # the rest was taken for scene, but is marks on plain ground
    distortion: str = ""  # "noisy", "sharpened" or "warped", if it is the other with that edit


class Comparison(NamedTuple):
    """The verdict on two pictures of the same view."""

    copies: bool  # or else two exposures
    transform: tuple[float, ...] = (1, 0, 0, 0, 1, 0)  # from the first to the second
    mismatch: float = 0.0
    first: Side = Side()
    second: Side = Side()
    recoloured: bool = False
    reworked: bool = False  # only their metadata shows that they are one exposure
    doubtful: bool = False  # they were nearly taken for two
    detail_unsure: bool = False  # whether the larger has more, or is an enlargement
    plain: bool = False  # neither has any detail
    equal: bool = False  # pixel for pixel

    @property
    def matrix(self) -> np.ndarray:
        return np.array([self.transform[:3], self.transform[3:], (0, 0, 1)], float)

    def scale(self, first_size: tuple[int, int], second_size: tuple[int, int]) -> float:
        """Return how many of the second original's pixels span one of the first's."""
        return math.sqrt(abs(area_scale(self.matrix)) * math.prod(second_size) / math.prod(first_size))

    def reversed(self) -> Self:
        return self._replace(transform=_flat(inverse(self.matrix)), first=self.second, second=self.first)

    @classmethod
    def from_lists(cls, fields: list[Any]) -> Self:
        """Restore a comparison that has been through JSON."""
        sides = (Side(*side)._replace(mark=side[3] and tuple(side[3])) for side in fields[3:5])
        return cls._make([fields[0], tuple(fields[1]), fields[2], *sides, *fields[5:]])


def compare(first: Loader, second: Loader, guess: np.ndarray) -> Comparison | None:
    """Compare two pictures, given roughly the transform between them. Return None if they show different things."""
    loaders, found = [cache(first), cache(second)], None
    ours, theirs = (load(PARAMETERS.first_side) for load in loaders)
    if pair := Pair.of(ours, theirs, guess):
        own, other = loaders[::-1] if pair.swapped else loaders
        if (found := _verdict(pair, (own, other))) and found.copies:
            found = _with_forensics(found, pair, own, other)
        found = found.reversed() if found and pair.swapped else found
    if found and found.copies:
        return found
    if forward := _as_distorted(ours, theirs, guess):
        return forward
    return backward.reversed() if (backward := _as_distorted(theirs, ours, inverse(guess))) else found


def _as_distorted(edited: ComparedImage, source: ComparedImage, guess: np.ndarray) -> Comparison | None:
    """Return their comparison if the first is a copy of the second with added noise or a warp."""
    for distortion, undo in (("noisy", without_noise), ("warped", without_warp)):
        # Undoing an edit costs detail, in which two pages of print may differ.
        if (undone := undo(edited.pixels, source.pixels, guess)) and not _is_print(source.pixels):
            ours, theirs = (
                ComparedImage(rgb, (rgb.shape[1], rgb.shape[0]), image.provenance._replace(steps=()))
                for rgb, image in ((undone.first, edited), (undone.second, source))
            )
            pair = Pair.of(ours, theirs, undone.guess, in_order=True)
            if pair and (found := _verdict(pair, None)) and found.copies:
                shares = overlap_of(inverse(undone.transform)), overlap_of(undone.transform)
                sides = Side(shares[0], distortion=distortion), Side(shares[1], wider=shares[1] < 0.98)
                return Comparison(True, _flat(undone.transform), found.mismatch, *sides, found.recoloured)
    return None


def _verdict(pair: Pair, loaders: tuple[Loader, Loader] | None) -> Comparison | None:
    """Ask the model's questions in turn. Without `loaders` the pictures were filtered, and their noise says nothing."""
    to_other, ours, theirs = pair.aligned.to_other, pair.own.provenance, pair.other.provenance
    same = Comparison(True, _flat(to_other), pair.aligned.mismatch, plain=pair.plain)
    if pair.plain and log_odds("another blank", pair.blankness()) > 0:
        return None
    proven, two_exposures = ours.same_exposure(theirs), partial(_as_burst, same, pair)
    question, view = pair.view()
    questions = [question] if pair.tiny else [question, "unrelated"]
    moved = -math.inf if pair.plain else max(log_odds(each, view) for each in questions)
    if ours.other_exposure(theirs) or (moved > 0 and not proven):
        return two_exposures()
    looked, found = pair, pair.differences()
    exposure = pair.exposure(found)
    if loaders and not (proven or _differs(found)) and (closer := _closer_look(pair, found, *loaders)):
        looked, found, exposure = closer[0], closer[0].differences(), closer[1] or exposure
    noise = -math.inf if proven or pair.icon or not loaders else log_odds(*exposure)
    marks: tuple[list[Box], list[Box]] = [], []
    for region in changed_regions(found) if _differs(found) else ():
        if not proven and region.quantities["print all over"] > PARAMETERS.min_page:
            return None
        if (in_own := _overlaid_one(looked, found, region, proven)) is None:
            return None if noise <= 0 and log_odds("other print", region.quantities) > 0 else two_exposures()
        left, top, right, bottom = region.box
        veil = min(right - left, bottom - top) > PARAMETERS.max_mark_breadth and region.quantities["framing"] < 0.5
        for bearer in (True, False) if veil else (in_own,):
            marks[not bearer].append(looked.box_in(region.box, bearer))
    if noise > 0:
        return two_exposures()
    first, second = _side(pair.own, to_other, marks[0]), _side(pair.other, inverse(to_other), marks[1])
    if not (first and second):
        return None
    colours, softness, grey = found.colours, pair.aligned.finest_softness, PARAMETERS.max_grey_saturation
    same = same._replace(
        first=first._replace(colour=colours.own > grey >= colours.other, crisper=softness > PARAMETERS.min_softness),
        second=second._replace(colour=colours.other > grey >= colours.own, crisper=-softness > PARAMETERS.min_softness),
        recoloured=colours.shift > PARAMETERS.min_recolouring,
        reworked=moved > 0,
        doubtful=not proven and max(moved, noise) > PARAMETERS.doubtful_log_odds,
    )
    if (
        not (proven or pair.icon)
        and moved + PARAMETERS.log_odds_per_edit * (_count_edits(same, pair, colours.shift) - 1) > 0
    ):
        return two_exposures()
    return same


def _overlaid_one(pair: Pair, found: Differences, region: ChangedRegion, proven: bool) -> bool | None:
    """Return whether the own picture, rather than the other, has an overlay there. None if their content differs."""
    if proven or max(log_odds(each, region.quantities) for each in ("other print", "a subject")) <= 0:
        return log_odds("the marked one", region.bearer) > 0
    own, other = (log_odds("a sticker", each) for each in artwork_of(pair.aligned, found, region))
    # Two drawings are two labels, and two icons are different icons.
    return (
        own > other
        if max(own, other) > PARAMETERS.sticker_log_odds
        and abs(own - other) > PARAMETERS.sure_log_odds
        and not pair.icon
        else None
    )


def _count_edits(same: Comparison, pair: Pair, shift: float) -> int:
    recolourings = same.recoloured * math.ceil(shift / PARAMETERS.recolouring_per_edit)
    resized = abs(math.log(same.scale(pair.own.size, pair.other.size))) >= math.log(PARAMETERS.same_scale)
    turned = min(abs(same.transform[0]), abs(same.transform[1])) > 0.01
    return sum(side.wider + bool(side.mark) for side in (same.first, same.second)) + resized + turned + recolourings


def _as_burst(same: Comparison, pair: Pair) -> Comparison | None:
    """Return the verdict on two pictures that are not copies: two exposures of one view, or else None."""
    overlap = min(overlap_of(same.matrix), overlap_of(inverse(same.matrix)))
    alike = overlap > PARAMETERS.min_burst_overlap and pair.aligned.broad_mismatch < PARAMETERS.max_burst_mismatch
    # From afar, any two pages of print look alike.
    return (
        same._replace(copies=False)
        if alike and area_scale(same.matrix) > 0 and not _is_print(pair.aligned.own)
        else None
    )


def _is_print(rgb: np.ndarray) -> bool:
    return printed(grey_of(rgb)) > PARAMETERS.min_print


def _differs(found: Differences) -> bool:
    return log_odds("differs somewhere", found.quantities) > 0


def _closer_look(pair: Pair, found: Differences, own: Loader, other: Loader) -> tuple[Pair, Question | None] | None:
    """Return the pair at a larger size, and the question about its noise at full size.

    Reducing a picture hides a digit in small print, and a sensor's noise.
    """
    is_print, same_size = printed(found.greys[0]) > PARAMETERS.min_print, pair.own.size == pair.other.size
    if min(max(pair.own.size), max(pair.other.size)) <= PARAMETERS.first_side or not (is_print or same_size):
        return None
    side, exposure = PARAMETERS.print_side if is_print else PARAMETERS.closer_side, None
    images = [load(_FULL_SIZE if same_size else side) for load in (own, other)]
    if same_size and not is_print and np.abs(pair.aligned.to_other - np.eye(3)).max() < PARAMETERS.max_shift / 2:
        ours, theirs = map(_middle_of, images)
        if (patch := Pair.of(ours, theirs, np.eye(3))) and not patch.plain:
            exposure = patch.exposure(patch.differences())
    for at, image in enumerate(images):
        if (scale := side / max(image.pixels.shape[:2])) < 1:
            images[at] = image._replace(pixels=cv2.resize(image.pixels, None, None, scale, scale, cv2.INTER_AREA))
    closer = Pair.of(images[0], images[1], pair.aligned.to_other, in_order=True)
    return (closer, exposure) if closer else None


def _middle_of(image: ComparedImage) -> ComparedImage:
    """Return the middle of a picture at its full resolution, cut between the blocks of a JPEG."""
    length, sides = PARAMETERS.first_side, zip(image.pixels.shape[1::-1], image.provenance.from_far_side, strict=True)
    left, top = (max(side - length, 0) // 16 * 8 + side % 8 * far for side, far in sides)
    rgb = np.array(image.pixels[top : top + length, left : left + length])
    return ComparedImage(rgb, (rgb.shape[1], rgb.shape[0]), image.provenance)


def _side(image: ComparedImage, to_other: np.ndarray, marks: list[Box]) -> Side | None:
    """Describe what a picture has around the other. Return None if that is only an inset, as in a collage or a page."""
    shared = overlap_of(inverse(to_other))
    beyond, framed, maybe_banner = (1 - shared) * min(image.pixels.shape[:2]) > 1, False, False
    if beyond and (surround := surround_of(grey_of(image.pixels), to_other)):
        seam, plainness = surround.quantities["seam"], surround.quantities["plainness"]
        framed = log_odds("a border", surround.quantities) > 0
        left, top, right, bottom = surround.ink or (0, 0, 0, 0)
        in_collage = seam > PARAMETERS.min_inset_seam and plainness < PARAMETERS.max_inset_plainness
        on_page = framed and (right - left) * (bottom - top) > shared  # there is more print than picture
        if shared < PARAMETERS.max_inset and (in_collage or on_page):
            return None
        marks = [*marks, surround.ink] if framed and surround.ink else marks
        maybe_banner = bool(surround.ink) and not framed and plainness > PARAMETERS.min_banner_plainness
    corners = np.array(marks).reshape(-1, 2)
    mark = tuple(np.r_[corners.min(axis=0), corners.max(axis=0)].tolist()) if marks else None
    return Side(shared, beyond and not framed, framed, mark, maybe_banner=maybe_banner)


def _with_forensics(same: Comparison, pair: Pair, own: Loader, other: Loader) -> Comparison | None:
    """Add what only the files' own pixels tell: enhancement, a second exposure's noise, and which is the source."""
    proven, same_size = pair.own.provenance.same_exposure(pair.other.provenance), pair.own.size == pair.other.size
    if pair.unmoved and same_size and not pair.icon:
        ours, theirs = (_middle_of(load(_FULL_SIZE)).pixels for load in (own, other))
        first = same.first._replace(distortion=enhancement_of(ours, theirs))
        second = same.second._replace(distortion=enhancement_of(theirs, ours))
        if first.distortion or second.distortion:
            return same._replace(first=first, second=second)
    if pair.unmoved and not (proven or pair.icon or pair.aligned.level):
        noise = independent_noise(own(_FULL_SIZE), other(_FULL_SIZE), same.matrix)
        if (coincide := same_size and not same.recoloured) and noise > PARAMETERS.exposure_noise:
            return _as_burst(same, pair)
        if noise > (PARAMETERS.doubtful_noise if coincide else PARAMETERS.doubtful_resampled_noise):
            same = same._replace(doubtful=True)
    same = _with_lineage(same, pair, own, other)
    sides = permutations((same.first, same.second))
    close_up = any(wide.shared < PARAMETERS.max_close_up and part.finer for wide, part in sides)
    return None if close_up and not proven else same


def _with_lineage(same: Comparison, pair: Pair, own: Loader, other: Loader) -> Comparison:
    """Add which of the two has more detail or, at equal detail, which was saved from the other."""
    images, loaders, sides = [pair.own, pair.other], [own, other], [same.first, same.second]
    scale = same.scale(pair.own.size, pair.other.size)
    coarse, fine = (0, 1) if scale >= 1 else (1, 0)
    scale, to_fine = (scale, same.matrix) if fine else (1 / scale, inverse(same.matrix))
    fine_is_original = images[fine].provenance.originality > images[coarse].provenance.originality
    if scale > PARAMETERS.same_scale and (fine_is_original or pair.plain):
        sides[fine] = sides[fine]._replace(finer=True)
    elif scale > PARAMETERS.same_scale:
        ample = max(math.ceil(max(images[fine].size) * min(1, 3 / scale)), PARAMETERS.first_side)
        detail = detail_of(loaders[coarse](_FULL_SIZE).pixels, loaders[fine](ample).pixels, to_fine)
        chance = log_odds("more detail", detail) if detail else math.inf
        sides[fine] = sides[fine]._replace(finer=chance > 0)
        same = same._replace(detail_unsure=abs(chance) < PARAMETERS.sure_log_odds)
    elif pair.aligned.level:
        sides = [side._replace(finer=side.crisper) for side in sides]
    elif not any(side.wider or side.framed or side.mark or side.colour for side in sides):
        whole = own(_FULL_SIZE), other(_FULL_SIZE)
        same = same._replace(equal=np.array_equal(whole[0].pixels, whole[1].pixels))
        descent = None if same.equal else descent_of(*whole, same.matrix, same.recoloured)
        chance = log_odds("the source" + " of a recolouring" * same.recoloured, descent) if descent else 0
        sides = [sides[0]._replace(source=chance), sides[1]._replace(source=-chance)]
    return same._replace(first=sides[0], second=sides[1])


def _flat(transform: np.ndarray) -> tuple[float, ...]:
    return tuple(transform[:2].ravel().tolist())
