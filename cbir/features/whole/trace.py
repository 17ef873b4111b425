"""A binary signature from the trace transform (Brasnett and Bober 2007), unchanged by turning or mirroring."""

from functools import cache

import cv2
import numpy as np

from cbir.features.whole import grey_square, shares

_SIDE, _ANGLES, _BITS = 64, 96, 32  # bits from each circus function


@cache
def _lines() -> tuple[np.ndarray, np.ndarray]:
    """Where each line through the disc is sampled, as (angle and distance, place along it)."""
    distance, along = np.indices((_SIDE, _SIDE)) - (_SIDE - 1) / 2
    points = (distance + 1j * along) * np.exp(1j * np.pi * np.arange(_ANGLES) / _ANGLES)[:, None, None]
    points = np.where(np.abs(points) < _SIDE / 2 - 1, points + (_SIDE - 1) / 2 * (1 + 1j), -9).reshape(-1, _SIDE)
    return points.real.astype(np.float32), points.imag.astype(np.float32)


def trace_signature(rgb: np.ndarray) -> np.ndarray:
    """The bits and their complements, so that an intersection is the share of bits that agree."""
    side = min(rgb.shape[:2])
    top, left = ((length - side) // 2 for length in rgb.shape[:2])
    grey = cv2.GaussianBlur(grey_square(rgb[top : top + side, left : left + side], _SIDE).astype(np.float32), (0, 0), 1)
    across, down = _lines()
    samples, inside = cv2.remap(grey, across, down, cv2.INTER_LINEAR), across >= 0
    trace = ((samples - samples[inside].mean()) * inside).sum(axis=1).reshape(_ANGLES, _SIDE)
    circuses = np.stack([np.abs(np.diff(trace)).sum(axis=1), trace.max(axis=1)])
    magnitudes = np.abs(np.fft.rfft(circuses))[:, 1 : _BITS + 2] * np.arange(1, _BITS + 2)  # levelled, for even odds
    bits = np.diff(magnitudes) > 0
    return shares(np.array([bits, ~bits]))
