"""How the fine detail of two aligned grey pictures agrees."""

from typing import NamedTuple

import cv2
import numpy as np

from cbir.duplicates.drift import Drift, drift_of
from cbir.geometry.warping import Aligned, correlate

_BAND = (0.9, 2.2)  # pixels: finer than this is compression noise, and coarser is shared by other views
_WINDOW = (9, 9)
_FLAT = 1e-4
_FAINTEST = 1.2  # grey levels of detail that are more than noise
_FAINT_SHARE = 0.25  # of the picture's strong detail
_BOLD = 5.0
_CONFLICT = 0.5  # a correlation
_PAPER_SHARE = 0.5


class Detail(NamedTuple):
    area: int  # pixels with detail in both pictures
    agreement: float  # the median correlation where they do not conflict outright
    conflict: float  # the share of the detail where they do
    changed_ink: int  # pixels of bold detail that conflict
    hidden: float  # those, as a share of all that is compared
    added: float  # how much more bold detail the own picture has there: above 0 if it bears the overlay
    graphic: bool  # mostly plain ground with sharp marks: a page, a screen or a chart
    one_sided: float  # 1 if the bold conflicts are all additions to one picture, 0 if both have their own
    drift: Drift


def grey_of(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def detail_of(aligned: Aligned) -> Detail:
    inside = cv2.erode(aligned.covered.astype(np.uint8), np.ones((9, 9)), borderValue=0).astype(bool)
    if not inside.any():
        return Detail(0, 0.0, 1.0, 0, 0.0, 0.0, False, 0.0, Drift(np.eye(3), 0.0))
    bands = [
        cv2.GaussianBlur(grey, (0, 0), _BAND[0]) - cv2.GaussianBlur(grey, (0, 0), _BAND[1]) for grey in aligned[:2]
    ]
    bands = [band * inside for band in bands]
    everywhere, *powers = correlate(bands[0], bands[1], _WINDOW, _FLAT)
    correlation, (ours, theirs) = everywhere[inside], (np.sqrt(np.maximum(power[inside], _FLAT)) for power in powers)
    weaker, stronger = np.minimum(ours, theirs), np.maximum(ours, theirs)
    level = float(np.quantile(weaker[:: 1 + len(weaker) // 5000], 0.9))
    counted = np.sqrt(weaker * stronger) > max(_FAINTEST, _FAINT_SHARE * level)
    conflicts = correlation < _CONFLICT
    agreeing, changed = correlation[counted & ~conflicts], conflicts & (stronger > _BOLD)
    trusted = cv2.erode((inside & (everywhere > _CONFLICT)).view(np.uint8), np.ones((5, 5))).view(bool)
    even = [band / np.sqrt(power + 1) for band, power in zip(bands, powers, strict=True)]
    return Detail(
        one_sided=float(abs((ours - theirs)[changed].sum()) / (np.abs(ours - theirs)[changed].sum() + 1e-6)),
        drift=drift_of(even[0], even[1], trusted),
        area=len(agreeing),
        agreement=float(np.median(agreeing)) if len(agreeing) else 0.0,
        conflict=float(np.mean(conflicts[counted])) if counted.any() else 1.0,
        changed_ink=int(changed.sum()),
        hidden=float(changed.mean()),
        added=float((ours - theirs)[changed].sum() / len(ours)),
        graphic=all(_is_graphic(grey, inside) for grey in aligned[:2]),
    )


def _is_graphic(grey: np.ndarray, inside: np.ndarray) -> bool:
    """A photo's plain parts fade into its detailed ones; a graphic has little between plain and sharp."""
    ranges = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3)))[inside]
    plain, sharp = np.mean(ranges < 12), np.mean(ranges > 48)
    return bool(plain > _PAPER_SHARE and sharp > 1 - plain - sharp)
