"""What a file says of where its picture came from."""

import re
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple, Self

import numpy as np

from cbir.images.capture import time_in
from cbir.images.readers import Metadata

# Cameras and phones name their firmware as the software.
_EDITORS = re.compile(
    r"photoshop|lightroom|adobe|gimp|darktable|rawtherapee|capture one|affinity|pixelmator|snapseed|picasa|paint|"
    r"magick|luminar|dxo|irfan|xnview|acdsee|instagram|vsco|editor",
    re.IGNORECASE,
)


class Provenance(NamedTuple):
    raw: bool = False
    camera: str = ""
    taken: datetime | None = None  # to the second
    fraction: str = ""  # the digits that follow
    settings: tuple[float, ...] = (0, 0, 0)  # the exposure time, aperture and sensitivity, where known
    edited: bool = False  # saved since by something other than the camera
    steps: tuple[int, ...] = ()  # a JPEG's 64 steps of brightness, in the upright picture
    from_far_side: tuple[bool, bool] = (False, False)  # its blocks start at the right, and at the bottom

    @classmethod
    def of(cls, metadata: Metadata, size: tuple[int, int]) -> Self:
        def text(tag: str) -> str:
            return str(metadata.exif.get(tag, "")).strip("\0 ")

        def number(tag: str) -> float:
            with suppress(TypeError, ValueError, ZeroDivisionError):
                return value if (value := float(metadata.exif.get(tag, 0))) > 0 else 0
            return 0

        turn, steps = number("Orientation"), metadata.steps
        stated = sorted([number("ExifImageWidth"), number("ExifImageHeight")])
        resaved = text("DateTime") > text("DateTimeOriginal") > ""
        return cls(
            raw=metadata.raw,
            camera=text("Model") or text("Make"),
            taken=time_in(metadata),
            fraction=text("SubsecTimeOriginal").rstrip("0"),
            settings=tuple(map(number, ("ExposureTime", "FNumber", "ISOSpeedRatings"))),
            edited=resaved or bool(_EDITORS.search(text("Software"))) or (all(stated) and stated != sorted(size)),
            steps=tuple(np.reshape(steps, (8, 8)).T.ravel().tolist()) if steps and turn >= 5 else steps,
            from_far_side=(turn in (2, 3, 6, 7), turn in (3, 4, 7, 8)),
        )

    @property
    def step(self) -> float:
        """The JPEG step to which its low frequencies are rounded, or 0."""
        return (self.steps[1] + self.steps[8] + self.steps[9] + self.steps[18]) / 4 if self.steps else 0

    @property
    def originality(self) -> int:
        """3 for RAW, 2 for a camera's file, 1 for an edit that has kept its metadata, and otherwise 0."""
        return 3 if self.raw else (2 - self.edited) * bool(self.camera or self.taken)

    def other_exposure(self, other: "Provenance") -> bool:
        """Return whether both state something of the capture, and differently. A program may round the settings."""
        stated = (self.taken, other.taken), (self.fraction, other.fraction)
        return any(ours and theirs and ours != theirs for ours, theirs in stated) or any(
            0 < 1.15 * min(both) < max(both) for both in zip(self.settings, other.settings, strict=True)
        )

    def same_exposure(self, other: "Provenance") -> bool:
        """Return whether both state one camera and moment. Whole seconds do not prove it, as a burst has many."""
        ours, theirs = ((each.camera, each.taken, each.fraction) for each in (self, other))
        return all(ours) and ours == theirs and not self.other_exposure(other)


class ComparedImage(NamedTuple):
    """A picture as a comparison reads it."""

    pixels: np.ndarray  # RGB, upright and perhaps reduced
    size: tuple[int, int]  # of the original
    provenance: Provenance
