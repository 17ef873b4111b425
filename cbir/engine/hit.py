"""One result of a search."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from cbir.locators import Locator
from cbir.urls import is_web_url


@dataclass(frozen=True)
class Hit:
    """One search result. Coordinates are pixels of the upright originals, from their top-left corner."""

    id: str
    path: Path | None
    score: float
    verified: bool  # the geometry agrees beyond chance
    inliers: int
    mirrored: bool
    transform: np.ndarray | None  # 3x3, from the query to the hit
    outline: np.ndarray | None  # 4x2: the query's or region's top-left corner in the hit, then clockwise in the query
    page: int | None = None  # from 1, in a file of several pages
    outlines: np.ndarray = field(default_factory=lambda: np.empty((0, 4, 2)))  # every occurrence; `outline` is first
    seconds: float | None = None  # from the start, in a video
    likely: bool = False  # probably what was asked for, even if not verified
    example: int = 0  # of several that form the query, the one that it matches best and that `transform` starts from
    taken: datetime | None = None  # by the camera's clock
    metadata: dict[str, Any] = field(default_factory=dict)
    probability: float = 0.0  # that it shows what was asked for; from 0.5 it is `likely`
    key: int = 0  # its image's number in the index
    # For each of `outlines`, the part that matches. It is less if the hit shares only a part of a whole-image query.
    matched: np.ndarray = field(default_factory=lambda: np.empty((0, 4, 2)))
    stretch: tuple[float, float] | None = None  # in a video, the times of the first and last indexed frames that match

    def __post_init__(self) -> None:
        if not len(self.matched):
            object.__setattr__(self, "matched", self.outlines)

    @property
    def locator(self) -> Locator:
        return Locator(self.page, self.seconds)

    @property
    def link(self) -> str | None:
        """For a canvas of a IIIF manifest, the URL of the region that matches, or else of the whole picture."""
        url = self.metadata.get("iiif_image")
        if not is_web_url(url) or not len(self.matched):
            return url if is_web_url(url) else None
        part = np.maximum(self.matched[0], 0).round().astype(int)
        low, high = part.min(axis=0), part.max(axis=0)
        region = ",".join(map(str, [*low, *np.maximum(high - low, 1)]))  # the service cuts it at the far edges
        return re.sub(r"/full/(?=(full|max)/0/default\.jpg(\?|$))", f"/{region}/", str(url))

    def to_json(self) -> dict[str, Any]:
        """The fields as plain values."""
        plain = {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in vars(self).items()}
        plain |= {"link": self.link} if self.link else {}
        return plain | {"path": self.path and str(self.path), "taken": self.taken and self.taken.isoformat()}

    def __eq__(self, other: object) -> bool:
        """Compare all but `key`, which depends on the order in which an index was built."""
        return isinstance(other, Hit) and self.to_json() | {"key": 0} == other.to_json() | {"key": 0}

    def __hash__(self) -> int:
        return hash((self.id, self.locator, self.score))


@dataclass(frozen=True, eq=False)
class Identified:
    """An entry that a photo shows at one place."""

    id: str
    path: Path | None
    key: int  # the number in the index of its picture that fits best
    metadata: dict[str, Any]
    # 4x2, in the photo's pixels: the entry's top-left corner, then clockwise, without a plain margin.
    outline: np.ndarray
    probability: float
    likely: bool  # the probability is 0.5 or more
    alternatives: list[tuple[str, float]]  # the look-alikes that lost, with their probabilities

    def to_json(self) -> dict[str, Any]:
        """Return the fields as plain values."""
        return vars(self) | {"path": self.path and str(self.path), "outline": self.outline.tolist()}
