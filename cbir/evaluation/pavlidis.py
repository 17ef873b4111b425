"""Pavlidis's challenge: inequalities between the similarities of eleven pictures with set roles.

His equations are reconstructed from the prose of "A Set of Images for Testing CBIR Techniques" (2008).
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image

from cbir.errors import InputError
from cbir.evaluation.datasets import images_in
from cbir.images import ImageLike, load
from cbir.measures import Comparer
from cbir.measures.comparer import distance_from, similarity_from
from cbir.measures.own import Function

ROLES = "ABCDEFGHKLM"
GROUPS = {1: "brightness, scale and crop", 2: "subject over background", 3: "occlusion"}
_INEQUALITIES = {
    1: "AB>AC AB>BC AF>AC AG>AC AB>AG AF>AG",
    2: "AD>AK AE>AK AD>AC AE>AC AH>AC AD>DK AE>EK",
    3: "AL>AC AM>AC AL>AK AM>AK AL>AD AM>AD",
}
CLAIMS = [(group, claim[:2], claim[3:]) for group, text in _INEQUALITIES.items() for claim in text.split()]
_ALIASES = {"J": "D"}  # his page gives D both letters
_MIN_SIDE_OF_A = 128  # pixels: a derived A is reduced up to four times, but not to under this

Pictures = Mapping[str, ImageLike]  # by role
Occluder = Callable[[np.ndarray, float, np.random.Generator], np.ndarray]  # hides this share of a picture


@dataclass(frozen=True)
class Inequality:
    """Sim(`greater`) > Sim(`lesser`), and equally Dist(`greater`) < Dist(`lesser`). A tie fails."""

    group: int
    greater: str
    lesser: str
    similarities: tuple[float, float]
    distances: tuple[float, float]
    margin: float  # in the measure's own units

    @property
    def holds(self) -> bool:
        return self.margin > 0


@dataclass(frozen=True)
class Outcome:
    """One measure on one set. Inequalities that need a missing role are left out."""

    name: str
    measure: str
    roles: str
    matrix: np.ndarray  # as the measure gives them: similarities, unless `is_distance`
    is_distance: bool = False

    def value(self, pair: str) -> float:
        return float(self.matrix[self.roles.index(pair[0]), self.roles.index(pair[1])])

    def similarity(self, pair: str) -> float:
        return similarity_from(self.value(pair), self.is_distance)

    def distance(self, pair: str) -> float:
        return distance_from(self.value(pair), self.is_distance)

    def _closeness(self, pair: str) -> float:
        """Return a value that orders pairs exactly. Two tiny distances could round to one similarity."""
        return -self.value(pair) if self.is_distance else self.value(pair)

    @property
    def missing(self) -> str:
        return "".join(role for role in ROLES if role not in self.roles)

    @property
    def inequalities(self) -> list[Inequality]:
        return [
            Inequality(
                group,
                greater,
                lesser,
                (self.similarity(greater), self.similarity(lesser)),
                (self.distance(greater), self.distance(lesser)),
                self._closeness(greater) - self._closeness(lesser),
            )
            for group, greater, lesser in CLAIMS
            if set(greater + lesser) <= set(self.roles)
        ]

    @property
    def ranked_pairs(self) -> list[tuple[str, float]]:
        pairs = ((first + second, self.similarity(first + second)) for first, second in combinations(self.roles, 2))
        return sorted(pairs, key=lambda pair: -self._closeness(pair[0]))


def evaluate(name: str, pictures: Pictures, measure: str | Function) -> Outcome:
    """Compare all the pictures by a measure: a name, or a similarity or distance function of two RGB arrays."""
    roles, comparer = "".join(role for role in ROLES if role in pictures), Comparer(measure)
    return Outcome(name, comparer.name, roles, comparer.values(pictures[role] for role in roles), comparer.is_distance)


def roles_among(paths: Sequence[Path]) -> dict[str, Path]:
    """Return the files that are named for a role, in any format and letter case."""
    found: dict[str, Path] = {}
    for path in paths:
        if (role := path.stem.upper()) in (*ROLES, *_ALIASES) and found.setdefault(role, path) != path:
            raise InputError(f"both {found[role]} and {path} claim the role {role}; keep one")
    aliased = {_ALIASES[role]: found.pop(role) for role in list(found) if role in _ALIASES}
    return aliased | found


def read_sets(folder: Path) -> dict[str, dict[str, Path]]:
    """Return the set in `folder`, or those in the folders below it."""
    paths = images_in(folder)
    by_folder = {parent: roles_among([p for p in paths if p.parent == parent]) for parent in {p.parent for p in paths}}
    sets = {
        folder.resolve().name if parent == folder else parent.relative_to(folder).as_posix(): roles
        for parent, roles in sorted(by_folder.items())
        if "A" in roles and len(roles) > 2
    }
    if not sets:
        raise InputError(f"{folder} holds no set of pictures named A to M; make one from a photo with --derive")
    return sets


def brightened(rgb: np.ndarray) -> np.ndarray:
    return (255 * (rgb / 255) ** 0.6 + 20).clip(0, 255).astype(np.uint8)


def _bars(*angles: float, coloured: bool = False) -> Occluder:
    """Return an occluder that draws sets of bars at these angles from the vertical."""

    def occlude(rgb: np.ndarray, hidden: float, random: np.random.Generator) -> np.ndarray:
        y, x = np.indices(rgb.shape[:2])
        period, width = max(rgb.shape[:2]) / random.uniform(6, 12), 1 - (1 - hidden) ** (1 / len(angles))
        result = rgb.copy()
        for angle in map(math.radians, angles):
            bar, within = np.divmod((x * math.cos(angle) + y * math.sin(angle)) / period + random.random(), 1)
            palette = random.integers(0, 256, (16, 3)) if coloured else np.zeros((16, 3))
            result[within < width] = palette[bar[within < width].astype(int) % 16]
        return result

    return occlude


OCCLUDERS = {
    "vertical": _bars(0),
    "horizontal": _bars(90),
    "coloured": _bars(0, coloured=True),
    "fence": _bars(45, -45),
}


def derive(photo: ImageLike, unrelated: Sequence[ImageLike], occluder: str = "vertical", seed: int = 0) -> Pictures:
    """Make A, B, F, L and M from `photo`. C is the one of `unrelated` that is nearest to B in colour."""
    if occluder not in OCCLUDERS:
        raise InputError(f"unknown occluder {occluder!r}; choose from {', '.join(OCCLUDERS)}")
    source, random = load(photo, colour=True).pixels, np.random.default_rng(seed)
    size = np.array(source.shape[:2])
    crop = np.maximum(size * random.uniform(0.75, 0.9, 2), 1).astype(int)
    near = (size - crop) * random.uniform(0, 0.3, 2)
    full, shifted = (
        source[top : top + crop[0], left : left + crop[1]]
        for top, left in (near.astype(int), (size - crop - near).astype(int))
    )
    a = np.asarray(Image.fromarray(full).reduce(int(np.clip(crop.min() // _MIN_SIDE_OF_A, 1, 4))))
    pictures: dict[str, ImageLike] = {"A": a, "B": brightened(a), "F": shifted}
    pictures |= {role: OCCLUDERS[occluder](a, hidden, random) for role, hidden in (("L", 0.25), ("M", 0.5))}
    if unrelated:
        colours = Comparer("colour-histogram")
        bright = colours.describe(pictures["B"])
        pictures["C"] = max(unrelated, key=lambda image: colours.compare(bright, colours.describe(image)))
    return pictures
