"""The features of one image, and of many in flat arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cbir.features.protocols import keypoints_of
from cbir.kernels import frozen, kernel

# Packed keypoints are four uint16: x and y as shares of the frame, log2 of the size, and the angle. Ellipses have
# two more, their stretch and shear. The four use only 12, 12, 8 and 8 bits, so a circle is stored in five bytes.
POSITION_STEPS = 65535
STEPS_PER_OCTAVE = 2048
STEPS_PER_TURN = 65536
SHAPE_STEPS, SHAPE_ZERO = 8192, 32768
_SPACINGS = 16, 16, 128, 256  # of the values that the four take: a sixth of a pixel in 640, 4% and 1.4 degrees
_CIRCLE_BYTES = 5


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
    """Convert a `KEYPOINT` array to its packed form, with sizes multiplied by `zoom`."""
    columns = [
        keypoints["x"] / frame.width * POSITION_STEPS,
        keypoints["y"] / frame.height * POSITION_STEPS,
        np.log2(keypoints["size"] * zoom) * STEPS_PER_OCTAVE,
        keypoints["angle"] % 360 / 360 * STEPS_PER_TURN,
        *(keypoints[name] * SHAPE_STEPS + SHAPE_ZERO for name in ("stretch", "shear") if shaped),
    ]
    return rounded(np.stack(columns, axis=1).round().clip(0, 65535).astype(np.uint16))


@kernel
def rounded(packed: np.ndarray) -> np.ndarray:
    """Round packed keypoints to the bits that are stored. Up to format 3, all 16 were."""
    result = packed.copy()
    for row in range(len(packed)):
        for column, (spacing, last) in enumerate(zip(_SPACINGS, (4095, 4095, 255, 256))):  # noqa: B905
            result[row, column] = min((packed[row, column] + spacing // 2) // spacing, last) * spacing  # an angle wraps
    return result


def as_stored(packed: np.ndarray) -> np.ndarray:
    """Return packed circles as rows of five bytes. Ellipses stay as they are."""
    if packed.shape[1] != len(_SPACINGS):
        return packed
    x, y, size, angle = (rounded(frozen(packed)) // np.array(_SPACINGS, np.uint16)).T
    return np.stack([x >> 4, y >> 4, (x & 15) << 4 | y & 15, size, angle], axis=1).astype(np.uint8)


def as_packed(stored: np.ndarray) -> np.ndarray:
    """Undo `as_stored`."""
    if stored.shape[1] != _CIRCLE_BYTES:
        return stored
    return frozen(packed_rows(frozen(stored), np.arange(len(stored))))


@kernel
def packed_rows(stored: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return some stored keypoints in their packed form. `stored` is viewed as bytes."""
    width = stored.shape[1]
    packed = np.empty((len(rows), 4 if width == _CIRCLE_BYTES else width // 2), np.uint16)
    for at, row in enumerate(rows):
        if width == _CIRCLE_BYTES:
            packed[at, 0] = stored[row, 0] << 8 | stored[row, 2] & 0xF0
            packed[at, 1] = stored[row, 1] << 8 | (stored[row, 2] & 15) << 4
            packed[at, 2], packed[at, 3] = stored[row, 3] * _SPACINGS[2], stored[row, 4] * _SPACINGS[3]
        else:
            for column in range(width // 2):
                packed[at, column] = stored[row, 2 * column] | stored[row, 2 * column + 1] << 8
    return packed


def unpack(packed: np.ndarray, frame: Frame) -> np.ndarray:
    """Convert packed keypoints to a `KEYPOINT` array."""
    sizes, angles = 2 ** (packed[:, 2] / STEPS_PER_OCTAVE), packed[:, 3] * (360 / STEPS_PER_TURN)
    return keypoints_of(
        *positions(packed, frame).T, sizes, 0, angles, *(packed[:, 4:].T.astype(float) - SHAPE_ZERO) / SHAPE_STEPS
    )


def positions(packed: np.ndarray, frame: Frame) -> np.ndarray:
    """Return the (n, 2) positions of packed keypoints, in pixels of their frame."""
    return packed[:, :2] * (np.array([frame.width, frame.height]) / POSITION_STEPS)


def positions_and_sizes(packed: np.ndarray, frame: Frame) -> np.ndarray:
    """Return the (n, 3) x, y and size of packed keypoints, in pixels of their frame."""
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
            "keypoints": as_stored(np.concatenate([image.keypoints for image in images])),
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
        return as_packed(self.arrays["keypoints"][self.span(row)])

    def __getitem__(self, row: int) -> Features:
        return Features(self.frame(row), self.keypoints(row), self.arrays["descriptors"][self.span(row)])
