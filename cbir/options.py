"""What can be chosen when building and when searching."""

from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

from cbir.errors import InputError

DEFAULT_MAX_SIDE = 640
DEFAULT_FEATURES = 2000
PRESETS: dict[str, dict[str, Any]] = {
    "fast": {"features": 784, "detector": "dog-quick", "keep_descriptors": False},
    "balanced": {},
    "accurate": {"features": 2500, "max_side": 800, "detector": "hessian"},
}
CHOICES = {
    "kmeans": {
        "approximate": "Train the vocabulary with a two-level search for each descriptor's word.",
        "exact": "Train it by comparing each descriptor with every word.",
    },
    "assignment": {
        "hard": "A feature counts in its nearest word alone.",
        "soft": "It counts in several: with tfidf, weighted and on both sides; otherwise the query's five nearest.",
    },
    "idf": {"plain": "Rare words weigh more.", "lp": "Lp-norm IDF: words that come in bursts also weigh less."},
    "expansion": {
        "average": "Search again with the verified hits' features added to the query.",
        "discriminative": "Search again with a linear SVM between the verified hits and the worst ones.",
        "multiple": "Search again for each of the best hits, and merge the rankings.",
    },
    "colour_constancy": {
        "none": "The colour methods see colours as they are.",
        "gray-world": "They see each picture with a grey mean colour.",
        "scale-by-max": "They see each picture with white as its brightest colour.",
    },
}


def _check_choices(options: object) -> None:
    for name, known in CHOICES.items():
        if (value := getattr(options, name, None)) not in (None, *known):
            raise InputError(f"unknown {name} {value!r}; choose from {', '.join(known)}")


def whole_number(name: str, value: object, least: int, most: int | None = None) -> int:
    if not isinstance(value, Integral) or int(value) < least or (most is not None and int(value) > most):
        limits = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise InputError(f"{name} must be a whole number {limits}, not {value!r}")
    return int(value)


def parse_region(text: str) -> tuple[float, ...]:
    try:
        x, y, width, height = map(float, text.split(","))
    except ValueError:
        raise InputError(f"a region is four numbers, as in 120,80,300,200, not {text!r}") from None
    return x, y, width, height


@dataclass(frozen=True)
class BuildOptions:
    """How images become features. An index records these and describes queries the same way."""

    max_side: int = DEFAULT_MAX_SIDE  # pixels on the long side after downscaling
    features: int = DEFAULT_FEATURES  # keypoints kept per image
    detector: str = "dog"
    descriptor: str = "rootsift"
    preset: str = "balanced"  # what the other fields started from
    keep_descriptors: bool = True  # without them an index is far smaller, and needs the photos to retrain
    affine: bool = False  # adapt blobs to ellipses
    canonical: bool = True  # flip pictures to one handedness; off only to measure what that hides
    kmeans: str = "approximate"
    vocabulary: str | None = None  # the folder of the index that it was taken from
    learned: str | None = field(default=None, repr=False)  # the model, if `descriptor` is "learned"
    colour_constancy: str = "none"

    def __post_init__(self) -> None:
        _check_choices(self)
        object.__setattr__(self, "max_side", whole_number("max_side", self.max_side, 32, 4096))
        object.__setattr__(self, "features", whole_number("features", self.features, 1, 50_000))

    @property
    def describing(self) -> tuple[object, ...]:
        """Features made with the same of these are interchangeable. SIFT is stored as its root."""
        return self.detector, self.affine, self.learned, {"sift": "rootsift"}.get(self.descriptor, self.descriptor)

    @classmethod
    def choose(cls, max_side: int | None = None, features: int | None = None, **asked: Any) -> "BuildOptions":
        """Fill in what is None from the preset. More pixels get more features, or the detail would be thrown away."""
        given = {name: value for name, value in asked.items() if value is not None}
        if (preset := given.get("preset", cls.preset)) not in PRESETS:
            raise InputError(f"unknown preset {preset!r}; choose from {', '.join(PRESETS)}")
        base = cls(**PRESETS[preset] | given)
        side = base.max_side if max_side is None else cls(max_side).max_side
        more = base.features * max(side, base.max_side) // base.max_side
        return replace(base, max_side=side, features=more if features is None else features)


@dataclass(frozen=True)
class SearchOptions:
    """The stages of one search."""

    method: str = "asmk"  # a row of cbir.ranking.RANKERS
    mirror: bool = True  # find mirrored copies too
    verify: bool = True  # check the shortlist's geometry
    expand: bool = True  # search again with what the verified hits show; needs `verify`
    refine: bool = True  # fit a homography to each verified hit that is returned
    stop_early: bool = True  # stop verifying after a run of failures
    exclude_self: bool = False  # leave out the query's own entry
    verified_only: bool = False
    semantic: bool | None = None  # fuse with the embeddings; None is yes if the index has them
    assignment: str | None = None  # this and the next three are None for the method's own way
    idf: str | None = None
    neighbours: str | None = None  # a row of cbir.neighbours.NEIGHBOURS
    distance: str | None = None
    expansion: str = "average"
    augment: bool = False  # give each image its verified neighbours' features
    words: str | None = None  # only images that are tagged with, or predicted to show, all of these

    @property
    def ranking(self) -> tuple[object, ...]:
        """What a ranker depends on."""
        return self.method, self.assignment, self.idf, self.neighbours, self.distance

    def __post_init__(self) -> None:
        _check_choices(self)
        if self.expansion != SearchOptions.expansion and not (self.verify and self.expand):
            raise InputError(f"{self.expansion} expansion needs verified hits, so leave verification and expansion on")
        if self.verified_only and not self.verify:
            raise InputError("verified matches cannot be listed with verification switched off")
