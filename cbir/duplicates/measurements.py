"""The quantities that the verdict rests on, for one pair of pictures. Each is measured when it is first asked for."""

import math
from typing import NamedTuple, Self

import cv2
import numpy as np

from cbir.duplicates.alignment import Alignment, align, area_scale, grey_of, inverse, overlap_of
from cbir.duplicates.differences import Differences, differences_of
from cbir.duplicates.framing import framing_of
from cbir.duplicates.history import descent_of
from cbir.duplicates.noise import noise_of
from cbir.duplicates.provenance import Shot
from cbir.geometry.placement import project

_LEAST_OVERLAP = (0.04, 0.4)  # of the larger picture and of the smaller
_TINY = 72  # pixels to a side
_FAINT = 7  # grey levels of detail that say nothing of where a picture lies
Question = tuple[str, dict[str, float]]  # for the model, with its quantities


class Pair(NamedTuple):
    own: Shot  # the one with the coarser pixels
    other: Shot
    swapped: bool  # from the order in which they were given
    plain: bool  # neither has any detail, as in a clear sky or a dark frame
    aligned: Alignment

    @classmethod
    def of(cls, first: Shot, second: Shot, guess: np.ndarray, in_order: bool = False) -> Self | None:
        """None if they do not fit near this transform."""
        less, more = sorted((overlap_of(guess), overlap_of(inverse(guess))))
        if not (less >= _LEAST_OVERLAP[0] and more >= _LEAST_OVERLAP[1]):
            return None
        if swapped := not in_order and abs(area_scale(guess)) * second.pixels.size < 0.98 * first.pixels.size:
            first, second, guess = second, first, inverse(guess)
        plain = less > 0.999 and _is_plain(first.pixels) and _is_plain(second.pixels)
        aligned = align(first.pixels, second.pixels, guess, fixed=plain)
        return cls(first, second, swapped, plain, aligned) if aligned else None

    @property
    def tiny(self) -> bool:
        """Then a camera's motion leaves too little drift to tell it by."""
        return self.aligned.own.size / 3 / 4**self.aligned.level < _TINY**2

    def view(self) -> Question:
        quantities = framing_of(self.aligned, self.own.size, self.other.size) | {"compression": self._compression()}
        return "another view" + ", tiny" * self.tiny, quantities

    def blankness(self) -> dict[str, float]:
        """With no detail to go by, there is only how near the colours are, for how much they vary."""
        own, other = (cv2.blur(rgb.astype(np.float32), (5, 5)) for rgb in (self.aligned.own, self.aligned.laid()[0]))
        spread = min(float(np.linalg.norm(cv2.meanStdDev(rgb)[1])) for rgb in (own, other))
        pattern = float(np.linalg.norm(cv2.meanStdDev(own - other)[1]))
        return {
            "distance": math.log(math.sqrt(cv2.norm(own, other, cv2.NORM_L2SQR) / own.size) + 0.1),
            "unshared": math.log((pattern + 0.01) / (spread + 0.1)),
            "compression": self._compression(),
        }

    def exposure(self, found: Differences) -> Question:
        """A camera saves all its frames alike, while saving a copy alike changes little."""
        own, other, unmoved = self.own, self.other, np.abs(self.aligned.to_other - np.eye(3)).max() < 0.02
        quantities = noise_of(self.aligned.own, *found.laid)
        quantities |= {"recoloured": math.log(found.tones.shift + 4), "compression": self._compression()}
        unreduced = own.size == other.size == own.pixels.shape[1::-1]
        if unmoved and unreduced and own.provenance.steps == other.provenance.steps != ():
            descent = descent_of(own, other, self.aligned.to_other, False)
            return "another exposure, saved alike", quantities | {
                "one lost more": abs(descent["gained"]) if descent else 0
            }
        return "another exposure", quantities

    def differences(self) -> Differences:
        return differences_of(self.aligned)

    def box_in(self, box: tuple[float, ...], in_own: bool) -> tuple[float, ...]:
        """From shares of the compared part to shares of one whole picture."""
        corners = np.array(box)[[[0, 1], [2, 1], [2, 3], [0, 3]]] * self.aligned.own.shape[1::-1]
        corners = (corners + self.aligned.corner) / self.own.pixels.shape[1::-1]
        corners = corners if in_own else project(self.aligned.to_other, corners)
        return tuple(np.r_[corners.min(axis=0), corners.max(axis=0)].clip(0, 1).tolist())

    def _compression(self) -> float:
        """The log of the larger step to which their JPEG files round broad detail, in the compared pixels."""
        own = self.own.pixels.shape[1] / self.own.size[0]
        other = math.sqrt(
            self.own.pixels.size / 3 / abs(area_scale(self.aligned.to_other)) / math.prod(self.other.size)
        )
        return math.log(1 + max(own * self.own.provenance.step, other * self.other.provenance.step))


def _is_plain(rgb: np.ndarray) -> bool:
    grey = cv2.pyrDown(grey_of(rgb))
    return cv2.norm(grey, cv2.blur(grey, (5, 5)), cv2.NORM_INF) < _FAINT
