"""Bringing a picture to the size and handedness in which its features are found."""

import math

import cv2
import numpy as np

from cbir.features.parameters import ExtractionParameters
from cbir.features.table import Frame
from cbir.images import Picture
from cbir.options import BuildOptions


def needs_flip(pixels: np.ndarray) -> bool:
    """Decide whether to flip a picture, so that it and its mirror image run the very same computation.

    The two answer oppositely, unless they are equal. The left-right moment decides: it is exact in integers, and
    recompression rarely changes its sign.
    """
    width = pixels.shape[1]
    exact: type = np.uint32 if len(pixels) < 2**24 else np.int64  # the narrower sums are quicker
    columns = pixels.sum(axis=0, dtype=exact).reshape(width, -1).sum(axis=1, dtype=np.int64)
    exact = np.int64 if 255 * pixels.size * width < 2**63 else object  # a long strip needs Python's integers
    if moment := np.dot(columns.astype(exact), np.arange(1 - width, width, 2).astype(exact)):
        return bool(moment > 0)
    mirror = pixels[:, ::-1]
    first_difference = np.unravel_index(np.argmax(pixels != mirror), pixels.shape)
    return bool(pixels[first_difference] > mirror[first_difference])


def base_scale(options: BuildOptions, parameters: ExtractionParameters, width: int, height: int) -> float:
    """Return the factor by which a picture of this size is resized, before any zoom."""
    long, short, limit = max(width, height), min(width, height), options.max_side
    # Fitted by its long side, a panorama would be a sliver: keep half the limit on its short side.
    fitted = max(limit / long, min(limit / 2 / short, parameters.max_panorama_side / long))
    return min(fitted, max(1, *(min(side / long, factor) for side, factor in parameters.enlargements)))


def zooms(options: BuildOptions, parameters: ExtractionParameters, width: int, height: int) -> tuple[float, float]:
    """Return the multiples of its base scale that a picture of this size gets as a photo, and as a printed page."""
    reduction = 1 / base_scale(options, parameters, width, height)
    if not options.adaptive or reduction < parameters.min_zoom:
        return 1.0, 1.0
    return min(max(reduction / parameters.max_reduction, 1), parameters.max_zoom), min(reduction, parameters.max_zoom)


def keypoint_budget(options: BuildOptions, parameters: ExtractionParameters, frame: Frame, zoom: float) -> int:
    """Return how many keypoints a frame may keep. A panorama and a zoomed picture get more."""
    panorama_share = max(1, frame.width * frame.height / (zoom * options.max_side) ** 2)
    growth = math.log(parameters.keypoints_at_max_zoom, parameters.max_zoom)
    return round(options.features * panorama_share * zoom**growth)


def is_printed(grey: np.ndarray, parameters: ExtractionParameters) -> bool:
    """Say whether a picture is fine marks on a plain background, as pages and drawings are.

    A photo has about as much contrast in each octave. Print has most in the finest, so reducing it loses detail. The
    octaves are compared tile by tile, as a scanner's black margin would outweigh the text.
    """
    tiles, levels = [max(1, side // parameters.print_tile) for side in grey.shape[::-1]], [grey]
    for _ in range(4):
        levels.append(cv2.pyrDown(levels[-1]))

    def contrast(octave: int) -> np.ndarray:
        detail = cv2.absdiff(level := levels[octave], cv2.pyrUp(levels[octave + 1], dstsize=level.shape[::-1]))
        return np.sqrt(cv2.resize(np.square(detail, dtype=np.float32), tiles, interpolation=cv2.INTER_AREA)).ravel()

    fine = contrast(0)
    ratios = fine / np.hypot(contrast(3), parameters.print_noise)
    fineness = np.quantile(ratios, 0.5, weights=fine + 1e-6, method="inverted_cdf")
    tones = np.bincount(grey[::4, ::4].ravel())
    background = np.convolve(tones, np.ones(parameters.print_background_range)).max() / tones.sum()
    return bool(fineness * math.sqrt(background) > parameters.print_threshold)


def in_frame(picture: Picture, frame: Frame) -> np.ndarray:
    """Return the picture's pixels, resized and flipped as `frame` says."""
    pixels = picture.pixels_for(frame.width)
    pixels = cv2.flip(pixels, 1) if frame.flipped else np.ascontiguousarray(pixels)
    if pixels.shape[:2] == (frame.height, frame.width):
        return pixels
    shrinks = frame.width * frame.height < frame.source_width * frame.source_height
    return cv2.resize(pixels, frame[:2], interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)
