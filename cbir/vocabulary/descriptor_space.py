"""Any local descriptor as vectors of bytes for a codebook, with a permutation that stands for mirroring."""

from dataclasses import replace

import numpy as np

from cbir.features import Descriptor, Features
from cbir.vocabulary.parameters import VocabularyParameters


class DescriptorSpace:
    """The space in which a codebook quantises one kind of descriptor.

    A descriptor with no mirror permutation of its own gets an empty second half, where its mirror images would lie.
    Indexed features then all take even words, and a query is described a second time to reach the odd ones.
    """

    def __init__(self, descriptor: Descriptor) -> None:
        self._descriptor = descriptor
        self.closed = descriptor.mirror_permutation is not None  # under mirroring: a mirrored point is a point too
        self._width = descriptor.as_bytes(np.empty((0, descriptor.dimension), descriptor.dtype)).shape[1]
        if descriptor.mirror_permutation is None:
            half = self._width + self._width % 2
            self.permutation = np.roll(np.arange(2 * half), half)
        else:
            self.permutation = descriptor.mirror_permutation
        self.dimension = len(self.permutation)

    def for_training(self, parameters: VocabularyParameters) -> VocabularyParameters:
        """Switch off the training without repeated features unless this is SIFT, whose usual variance is known."""
        return parameters if self.closed else replace(parameters, max_trainings=1)

    def points(self, descriptors: np.ndarray) -> np.ndarray:
        """Convert stored descriptors to points of this space."""
        found = self._descriptor.as_bytes(descriptors)
        return found if self.closed else np.pad(found, ((0, 0), (0, self.dimension - self._width)))

    def with_mirror(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        """Return the points that a query, and its mirror image, would have if they were indexed."""
        own = self.points(features.descriptors)
        if self.closed:
            return own, own.take(self.permutation, axis=1)
        return own, own if features.mirrored is None else self.points(features.mirrored)
