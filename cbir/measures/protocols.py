"""What a measure provides, and the table of them."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from cbir.errors import InputError
from cbir.features.embedding import DEFAULT_MODEL
from cbir.options import whole_number
from cbir.registry import Registry


@dataclass(frozen=True)
class MeasureOptions:
    mirror: bool = True  # treat an image and its mirror alike
    block: int = 8  # modality: the side d of a block, in pixels
    norm: float = 2  # modality: 1, 2 or math.inf
    model: str | Path = DEFAULT_MODEL  # semantic: a hub name or a folder
    distance: str | None = None  # the global descriptors: one of their distances

    def __post_init__(self) -> None:
        whole_number("block", self.block, 2, 256)
        if self.norm not in (1, 2, math.inf):
            raise InputError(f"norm must be 1, 2 or inf, not {self.norm!r}")


class Measure(Protocol):
    """`Comparer` puts pictures in one handedness and pairs in one order, so a measure need not be symmetric itself."""

    def __init__(self, options: MeasureOptions) -> None: ...

    def describe(self, rgb: np.ndarray) -> Any:
        """All that the measure needs of one picture."""

    def compare(self, first: Any, second: Any) -> float:
        """The similarity of two descriptions, from 0 to 1."""


MEASURES: Registry[Measure] = Registry(
    "measure",
    local="cbir.measures.local:LocalMeasure",
    semantic="cbir.measures.semantic:SemanticMeasure",
    sift_share="cbir.measures.sift_share:SiftShare",
    modality="cbir.measures.modality:Modality",
    colour_histogram="cbir.measures.histograms:ColourHistogram",
    correlogram="cbir.measures.histograms:Correlogram",
    lbp="cbir.measures.histograms:BinaryPatterns",
    hog="cbir.measures.histograms:OrientedGradients",
    spatial_pyramid="cbir.measures.histograms:SpatialPyramid",
    trace="cbir.measures.histograms:TraceSignature",
)
