"""The features of one image, and of many in flat arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cbir.features.protocols import keypoints_of

# Stored keypoints are four uint16: x and y as shares of the frame, log2 of the size, and the angle. Ellipses have
# two more, their stretch and shear.
POSITION_STEPS = 65535
STEPS_PER_OCTAVE = 2048
STEPS_PER_TURN = 65536
SHAPE_STEPS, SHAPE_ZERO = 8192, 32768


class Frame(NamedTuple):
    """The resized, possibly flipped picture that features were found in, and its source's size."""

    width: int
    height: int
    source_width: int
    source_height: int
    flipped: int

    def to_source(self) -> np.ndarray:
        """Return the 3x3 matrix from this frame to the source's pixels."""
        across, down = self.source_width / self.width, self.source_height / self.height
        first_row = [-across, 0, self.source_width] if self.flipped else [across, 0, 0]
        return np.array([first_row, [0, down, 0], [0, 0, 1]], float)


@dataclass(frozen=True)
class Features:
    """The keypoints and descriptors of one image."""

    frame: Frame
    keypoints: np.ndarray  # (n, 4 or 6) uint16, packed
    descriptors: np.ndarray  # (n, dimension)
    mirrored: np.ndarray | None = None  # a query's descriptors in its mirror image, where no permutation gives them
    # For a query that may be turned: gives these features, and then its upright ones described again at each angle.
    reoriented: "Callable[[Sequence[float]], Features] | None" = None


def pack(keypoints: np.ndarray, frame: Frame, shaped: bool = False, zoom: float = 1) -> np.ndarray:
    """Convert a `KEYPOINT` array to its stored form, with sizes multiplied by `zoom`."""
    columns = [
        keypoints["x"] / frame.width * POSITION_STEPS,
        keypoints["y"] / frame.height * POSITION_STEPS,
        np.log2(keypoints["size"] * zoom) * STEPS_PER_OCTAVE,
        keypoints["angle"] % 360 / 360 * STEPS_PER_TURN,
        *(keypoints[name] * SHAPE_STEPS + SHAPE_ZERO for name in ("stretch", "shear") if shaped),
    ]
    return np.stack(columns, axis=1).round().clip(0, 65535).astype(np.uint16)


def unpack(packed: np.ndarray, frame: Frame) -> np.ndarray:
    """Convert stored keypoints to a `KEYPOINT` array."""
    sizes, angles = 2 ** (packed[:, 2] / STEPS_PER_OCTAVE), packed[:, 3] * (360 / STEPS_PER_TURN)
    return keypoints_of(
        *positions(packed, frame).T, sizes, 0, angles, *(packed[:, 4:].T.astype(float) - SHAPE_ZERO) / SHAPE_STEPS
    )


def positions(packed: np.ndarray, frame: Frame) -> np.ndarray:
    """Return the (n, 2) positions of stored keypoints, in pixels of their frame."""
    return packed[:, :2] * (np.array([frame.width, frame.height]) / POSITION_STEPS)


def positions_and_sizes(packed: np.ndarray, frame: Frame) -> np.ndarray:
    """Return the (n, 3) x, y and size of stored keypoints, in pixels of their frame."""
    return np.column_stack([positions(packed, frame), np.exp2(packed[:, 2] / STEPS_PER_OCTAVE)])


def starts_of(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return the offset at which each of some consecutive ranges starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def locate(starts: np.ndarray, position: int) -> tuple[int, int]:
    """Return which range of `starts_of` holds `position`, and how far into it that lies."""
    run = int(starts.searchsorted(position, "right")) - 1
    return run, position - int(starts[run])


class FeatureTable:
    """The features of a segment's images, read from its named arrays."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.arrays = arrays
        self.starts = arrays["starts"]

    @staticmethod
    def join(images: Sequence[Features]) -> dict[str, np.ndarray]:
        """Return the named arrays that hold these images' features."""
        return {
            "frames": np.array([image.frame for image in images], np.int32),
            "starts": starts_of([len(image.keypoints) for image in images]),
            "keypoints": np.concatenate([image.keypoints for image in images]),
            "descriptors": np.concatenate([image.descriptors for image in images]),
        }

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def has_descriptors(self) -> bool:
        return "descriptors" in self.arrays

    @property
    def flipped(self) -> np.ndarray:
        return self.arrays["frames"][:, Frame._fields.index("flipped")].astype(bool)

    def span(self, row: int) -> slice:
        """Return the rows of one image's features in the flat arrays."""
        return slice(self.starts[row], self.starts[row + 1])

    def frame(self, row: int) -> Frame:
        return Frame(*self.arrays["frames"][row].tolist())

    def keypoints(self, row: int) -> np.ndarray:
        return self.arrays["keypoints"][self.span(row)]

    def __getitem__(self, row: int) -> Features:
        return Features(self.frame(row), self.keypoints(row), self.arrays["descriptors"][self.span(row)])
