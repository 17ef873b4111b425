"""Image forensics: the traces of resizing and of JPEG compression, which show which copy was made from which."""

import math
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cbir.duplicates.alignment import area_scale, grey_of, inverse, to_pixels
from cbir.duplicates.provenance import ComparedImage
from cbir.kernels import kernel

_wide: Any = np.int64  # bytes would overflow

_PATCH_RADIUS = 96  # of the patch whose spectrum is taken, in pixels of the coarser picture
_BANDS = (0.08, 0.25, 0.55, 1.0, 1.1, 1.7)  # shares of the highest frequency that the coarser picture can hold
_MAX_BLOCKS, _MIN_FREQUENCIES = 400, 20
_USUAL_OVERSHOOT = 0.02  # the share of frequencies that overshoot even in a true re-save
_PRIOR_POWER = 20_000  # the power of a block at which its own contrast counts half
_LOW_FREQUENCIES = (1, 2, 3, 8, 9, 10, 16, 17, 24)  # of the 64 frequencies
_MIDDLE_FREQUENCIES = [at for at in range(64) if 2 <= at // 8 + at % 8 <= 4]
_COSINES = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) / np.where(np.arange(8), 2, 8**0.5)[:, None]
_DCT = np.kron(_COSINES, _COSINES).T.astype(np.float32, order="C")


def detail_of(coarse: np.ndarray, fine: np.ndarray, to_fine: np.ndarray) -> dict[str, float] | None:
    """Compare the spectra of two RGB pictures in one patch, each on its own grid, as resampling weakens detail.

    "kept" is the log of how much of the coarser one's finest detail the other has, and "beyond" of what that has more.
    """
    warp = to_pixels(fine) @ to_fine @ inverse(to_pixels(coarse))
    scale, back = math.sqrt(abs(area_scale(warp))), inverse(warp)
    # The largest disc that lies in both, around the place where they have most detail.
    room = cv2.warpAffine(np.ones(fine.shape[:2], np.uint8), back[:2], coarse.shape[1::-1], flags=cv2.INTER_NEAREST)
    room[[0, -1]] = room[:, [0, -1]] = 0
    room = cv2.distanceTransform(room, cv2.DIST_L2, 3)
    if (radius := min(_PATCH_RADIUS, int(room.max()) - 1)) < 6:
        return None
    busy = cv2.blur(cv2.morphologyEx(grey_of(coarse), cv2.MORPH_GRADIENT, None), (radius, radius))
    centre = np.array([*cv2.minMaxLoc(busy, (room >= radius + 1).view(np.uint8))[3], 1])
    ours, theirs = _spectrum(coarse, centre, radius, 1), _spectrum(fine, warp @ centre, radius, scale)
    kept = theirs[2] / theirs[0] * ours[0] / ours[2]
    return {"kept": math.log(kept), "beyond": math.log(theirs[4] / theirs[2] + 0.003), "scale": math.log(scale)}


def _spectrum(rgb: np.ndarray, centre: np.ndarray, radius: int, scale: float) -> np.ndarray:
    """Return the power between each two of `_BANDS`."""
    side = cv2.getOptimalDFTSize(2 * math.ceil(radius * scale))
    middle = (np.rint(centre[:2]) + (side - 1) / 2 % 1).tolist()  # on the grid, so that nothing is interpolated
    patch = grey_of(cv2.getRectSubPix(rgb, (side, side), middle)).astype(np.float32)
    window, bands = _window(side, radius, round(scale, 2))
    power = np.abs(np.fft.rfft2((patch - patch.mean()) * window)) ** 2
    return np.bincount(bands, power.ravel(), len(_BANDS) + 1)[1:-1] + 1e-3


@lru_cache(4)
def _window(side: int, radius: int, scale: float) -> tuple[np.ndarray, np.ndarray]:
    places = (np.arange(side, dtype=np.float32) - (side - 1) / 2) / (radius * scale)
    frequencies = np.fft.fftfreq(side).astype(np.float32) ** 2
    squares = frequencies[:, None] + frequencies[: side // 2 + 1]
    bands = sum((squares > (edge / 2 / scale) ** 2).view(np.uint8) for edge in _BANDS)
    return np.maximum(1 - places[:, None] ** 2 - places**2, 0) ** 2, np.ravel(bands)


def descent_of(
    first: ComparedImage, second: ComparedImage, to_second: np.ndarray, recoloured: bool
) -> dict[str, float] | None:
    """Return the evidence that the first is the source, less that for the second, if their pixels coincide."""
    warp = to_pixels(second.pixels) @ to_second @ inverse(to_pixels(first.pixels))
    whole, middle = np.rint(warp), np.array([*(side / 2 for side in first.pixels.shape[1::-1]), 1])
    whole[:2, 2] = np.rint((warp @ middle)[:2] - whole[:2, :2] @ middle[:2])
    if abs(area_scale(whole)) != 1 or (np.abs(warp - whole) @ middle * (1, 1, 0)).max() > 2:
        return None
    greys = grey_of(first.pixels), grey_of(second.pixels)
    ours, theirs = (
        _as_saved(first, *greys, whole, recoloured),
        _as_saved(second, *greys[::-1], inverse(whole), recoloured),
    )
    if not (ours and theirs):
        return None
    # If each passes for the other saved anew, the finer steps hold nothing more, so that file came later.
    both_pass = math.exp(-math.exp(max(ours["overshoot"], theirs["overshoot"])) / _USUAL_OVERSHOOT)
    coarser = both_pass * float(np.sign(ours["step"] - theirs["step"]))
    return {name: theirs[name] - ours[name] for name in ours} | {"coarser, and no poorer": coarser}


def independent_noise(first: ComparedImage, second: ComparedImage, to_second: np.ndarray) -> float:
    """Return how much each picture has on plain ground that the other lacks, which is near 0 for a copy.

    Resizing and saving leave a frequency at zero where the source has it at zero. A second exposure does not, even
    after both were reduced. This is the share of such zeros that are filled, over the strength of the plain ground.
    """
    coarse, fine = sorted((first, second), key=lambda image: (image.pixels.size, -image.provenance.step))
    to_fine = to_second if coarse is first else inverse(to_second)
    ours, theirs = (grey_of(image.pixels).astype(np.float32) for image in (coarse, fine))
    if theirs.size > ours.size:
        theirs = cv2.resize(theirs, ours.shape[::-1], interpolation=cv2.INTER_AREA)
    warp, sampling = to_pixels(theirs) @ to_fine @ inverse(to_pixels(ours)), cv2.WARP_INVERSE_MAP | cv2.INTER_CUBIC
    theirs = cv2.warpAffine(theirs, warp[:2], ours.shape[::-1], None, sampling, cv2.BORDER_REPLICATE)
    left, top = _first_block(coarse)
    blocks = (sliding_window_view(grey[top:, left:], (8, 8))[::8, ::8].reshape(-1, 64) for grey in (ours, theirs))
    ours, theirs = (each[:: 1 + len(each) // (8 * _MAX_BLOCKS)] @ _DCT for each in blocks)
    unclipped = np.flatnonzero(np.abs(ours[:, 0] / 8 - 127.5) < 118)
    plainest = unclipped[np.argsort(((ours + theirs)[unclipped, 1:] ** 2).sum(axis=1))[: len(unclipped) // 6]]
    if not len(plainest):
        return 0
    ours, theirs = (each[plainest][:, _MIDDLE_FREQUENCIES] for each in (ours, theirs))
    pairs = (np.abs(ours) < 1, theirs), (np.abs(theirs) < 1, ours)
    filled = min((np.abs(other[zeros]) > 2).sum() / (zeros.sum() + _MIN_FREQUENCIES) for zeros, other in pairs)
    return float(filled / (np.median(np.abs(ours + theirs)) / 2 + 1))


def _first_block(image: ComparedImage) -> np.ndarray:
    """Return the corner at which a JPEG's blocks start in the upright picture."""
    return np.array(image.pixels.shape[1::-1]) % 8 * image.provenance.from_far_side


def _as_saved(
    image: ComparedImage, grey: np.ndarray, source: np.ndarray, to_source: np.ndarray, recoloured: bool
) -> dict[str, float]:
    """Measure how well this picture passes for the other one, saved anew.

    Then each frequency of each block is the other's, rounded to this file's step, so no error overshoots half a step.
    Rounding twice also leaves gaps among the multiples of the step.
    """
    steps, corner = np.array(image.provenance.steps or [1] * 64, np.float32), _first_block(image)
    ours, theirs, clipped, brightest = _blocks(grey, source, to_source.astype(np.int64), corner)
    counted, overshot, gained, gaps = _errors(ours @ _DCT, theirs @ _DCT, steps, recoloured)
    if counted < _MIN_FREQUENCIES:
        return {}
    return {
        "overshoot": math.log(overshot / counted + 0.004),
        "gaps": math.log(gaps + 0.02),
        "gained": math.log(gained / ours.size + 0.004),
        "step": math.log(image.provenance.step + 0.5),
        "clipped": math.log(clipped + 0.005),
        "range": math.log(brightest + 1),
    }


@kernel
def _blocks(
    grey: np.ndarray, source: np.ndarray, to_source: np.ndarray, corner: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float, int]:
    """Return some unclipped blocks from both pictures, the share of own pixels that are clipped, and the brightest."""
    rows, columns = (grey.shape[0] - corner[1]) // 8, (grey.shape[1] - corner[0]) // 8
    taken, count, clipped, brightest = min(rows * columns, _MAX_BLOCKS), 0, 0, 0
    ours, theirs = np.empty((taken, 64), np.float32), np.empty((taken, 64), np.float32)
    (a, b, c), (d, e, f) = to_source[0], to_source[1]
    for at in range(taken):
        block, usable = at * rows * columns // taken, True
        left, top = corner[0] + block % columns * 8, corner[1] + block // columns * 8
        for pixel in range(64):
            x, y = left + pixel % 8, top + pixel // 8
            u, v = a * x + b * y + c, d * x + e * y + f
            own, other = (
                _wide(grey[y, x]),
                _wide(source[v, u]) if 0 <= u < source.shape[1] and 0 <= v < len(source) else 0,
            )
            ours[count, pixel], theirs[count, pixel] = own, other
            usable &= (min(own, other) > 2) & (max(own, other) < 253)
            clipped, brightest = clipped + ((own < 2) | (own > 253)), max(brightest, own)
        count += usable
    return ours[:count], theirs[:count], clipped / max(64 * taken, 1), brightest


@kernel
def _errors(saved: np.ndarray, given: np.ndarray, steps: np.ndarray, recoloured: bool) -> tuple[int, int, int, float]:
    """Count the small frequencies, those that overshoot and those that came from nothing, and the share in gaps."""
    sums, products, powers, multiples = np.zeros((len(saved), 2)), 0.0, 1.0, np.zeros((64, 24))
    for block in range(len(saved) if recoloured else 0):
        for at in range(1, 64):
            sums[block, 0] += saved[block, at] * given[block, at]
            sums[block, 1] += given[block, at] ** 2
        products, powers = products + sums[block, 0], powers + sums[block, 1]
    counted = overshot = gained = 0
    for block in range(len(saved)):  # each block has its own change of contrast, drawn towards that of all
        gain = (
            (sums[block, 0] + _PRIOR_POWER * products / powers) / (sums[block, 1] + _PRIOR_POWER) if recoloured else 1.0
        )
        for at in range(1, 64):
            ours, theirs, half = saved[block, at], gain * given[block, at], steps[at] / 2
            small = (max(abs(ours), abs(theirs)) > half + 0.5) & (abs(ours) < 30)
            counted, overshot = counted + small, overshot + (small & (abs(ours - theirs) > half + 0.6))
            gained += (abs(ours) > half + 3) & (abs(theirs) < 1)
        for at in _LOW_FREQUENCIES:
            multiples[at, min(int(abs(saved[block, at]) / steps[at] + 0.5), 23)] += 1
    rises, total = 0.0, 1.0
    for at in _LOW_FREQUENCIES:
        for multiple in range(2, 23):
            here, before = multiples[at, multiple], multiples[at, multiple - 1]
            rises, total = rises + max(here - before - math.sqrt(here + before), 0), total + before
    return counted, overshot, gained, rises / total
