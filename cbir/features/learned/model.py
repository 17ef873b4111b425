"""A learned descriptor: its steps in order, and its file format."""

import base64
import json
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np

from cbir.errors import InputError
from cbir.features.descriptors.pooling import SIDE, gaussian_rings, normalised, pooled
from cbir.features.learned.transforms import MAP_SIDE, maps_of
from cbir.features.protocols import Descriptor

FORMAT = "cbir learned descriptor 1"
POOLINGS = {"1r6s": [6], "1r8s": [8], "2r6s": [6, 6], "2r8s": [8, 8]}  # regions in each ring
BITS = (1, 2, 4, 8)


@dataclass(frozen=True)
class Layout:
    """The paper's transform, pooling and normalisation blocks. Radii and spreads are shares of half a patch's side."""

    transform: str
    pooling: str
    blur: float
    clip: float
    radii: tuple[float, ...]
    spreads: tuple[float, ...]

    def pool(self, maps: np.ndarray) -> np.ndarray:
        """Pool and normalise the transformed patches."""
        regions = gaussian_rings(np.array(self.radii), np.array(self.spreads), POOLINGS[self.pooling], MAP_SIDE)
        return normalised(np.sqrt(normalised(pooled(maps, regions), self.clip)))  # the root, as in RootSIFT

    @property
    def parameters(self) -> np.ndarray:
        """The logarithms of its continuous parameters, as training optimises them."""
        return np.log([self.blur, self.clip, *self.radii, *self.spreads])

    def with_parameters(self, logarithms: np.ndarray) -> Self:
        blur, clip, *rest = np.exp(logarithms).tolist()
        return replace(
            self, blur=blur, clip=clip, radii=tuple(rest[: len(self.radii)]), spreads=tuple(rest[len(self.radii) :])
        )


def quantised(vectors: np.ndarray, bits: int, gain: float) -> np.ndarray:
    """Apply the paper's quantisation block: floor(gain * levels * value), moved to start from 0."""
    return (np.floor(gain * 2**bits * vectors) + 2 ** (bits - 1)).clip(0, 2**bits - 1).astype(np.uint8)


class Learned(Descriptor):
    """A DAISY with fitted parameters, from `cbir learn`; give its file as the name."""

    def __init__(self, layout: Layout, projection: np.ndarray, bits: int, gain: float) -> None:
        """Set up a descriptor from its fitted blocks. `projection` is the mean, then the axes."""
        self.layout, self.bits, self.gain = layout, bits, gain
        self._projection = projection.astype("<f2").astype(np.float32)
        self._shifts = np.arange(0, 8, bits, dtype=np.uint8)
        self.dimension = (len(projection) - 1) * bits // 8
        self.origin = 128 - 2 ** (7 - bits)  # levels are rounded down

    def reduced(self, pooled_vectors: np.ndarray) -> np.ndarray:
        """Project pooled vectors by PCA, and normalise them."""
        return normalised((pooled_vectors - self._projection[0]) @ self._projection[1:].T)

    def of_patches(self, patches: np.ndarray) -> np.ndarray:
        vectors = self.reduced(self.layout.pool(maps_of(patches, self.layout.transform, self.layout.blur)))
        levels = quantised(vectors, self.bits, self.gain).reshape(len(patches), self.dimension, len(self._shifts))
        return np.bitwise_or.reduce(levels << self._shifts, axis=2)

    def as_bytes(self, descriptors: np.ndarray) -> np.ndarray:
        levels = descriptors[..., None] >> self._shifts & np.uint8(2**self.bits - 1)
        return levels.reshape(len(descriptors), self.dimension * len(self._shifts)) << np.uint8(8 - self.bits)

    def to_text(self) -> str:
        projection = base64.b64encode(self._projection.astype("<f2").tobytes()).decode()
        about = {"layout": asdict(self.layout), "bits": self.bits, "gain": self.gain, "rows": len(self._projection)}
        return json.dumps({"format": FORMAT, **about, "projection": projection})

    @classmethod
    def from_text(cls, text: str | bytes, name: str = "the text") -> Self:
        """Read what `to_text` wrote. `name` is what an error calls it."""
        try:
            fields = json.loads(text)
            if fields["format"] != FORMAT or fields["bits"] not in BITS:
                raise ValueError("another format")
            projection = np.frombuffer(base64.b64decode(fields["projection"]), "<f2").reshape(fields["rows"], -1)
            descriptor = cls(Layout(**fields["layout"]), projection, fields["bits"], fields["gain"])
            descriptor.of_patches(np.zeros((1, SIDE, SIDE), np.float32))
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{name} is not a descriptor from `cbir learn`, or is damaged") from error
        return descriptor
