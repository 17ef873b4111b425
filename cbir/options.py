"""What can be chosen when building and when searching, listed once for the API, the command and HTTP."""

from collections.abc import Callable, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from numbers import Integral
from typing import Any, get_args, get_origin

from cbir.errors import InputError
from cbir.filters import conditions_of, paths_of, period_of
from cbir.urls import location_of

DEFAULT_MAX_SIDE = 640
DEFAULT_FEATURES = 2000
PRESETS: dict[str, dict[str, Any]] = {
    "fast": {"features": 600, "max_side": 512},
    "balanced": {},
    "accurate": {"features": 3500, "max_side": 900},
}
CHOICES = {
    "preset": {
        "fast": "Fewer pixels and features, for the smallest index and the quickest build.",
        "balanced": "The default.",
        "accurate": "More pixels and more features.",
    },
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


def _option(
    default: Any,
    about: str,
    metavar: str | None = None,
    limits: tuple[int, int] | None = None,
    flag: str = "",
    http: bool = False,
) -> Any:
    """A field that users can set. `flag` is its name in a command, if that differs; `http` lets a request set it."""
    return field(
        default=default, metadata={"help": about, "metavar": metavar, "limits": limits, "flag": flag, "http": http}
    )


def offered(kind: Any) -> dict[str, Field]:
    """The fields that users can set."""
    return {each.name: each for each in fields(kind) if each.metadata}


def _check(options: object) -> None:
    for name, option in offered(options).items():
        value = getattr(options, name)
        if name in CHOICES and value not in (None, *CHOICES[name]):
            raise InputError(f"unknown {name} {value!r}; choose from {', '.join(CHOICES[name])}")
        if limits := option.metadata["limits"]:
            object.__setattr__(options, name, whole_number(name, value, *limits))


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


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """How images become features. An index records every field, so a new one needs a migration that fills it in."""

    max_side: int = _option(DEFAULT_MAX_SIDE, "Long side after downscaling.", "PIXELS", (32, 4096))
    features: int = _option(DEFAULT_FEATURES, "Keypoints per image; more with --max-side.", "N", (1, 50_000))
    adaptive: bool = _option(True, "More pixels and keypoints for pages and huge photos; off with --max-side.")
    detector: str = _option("dog-saddles", "See `cbir methods`.", "NAME")
    descriptor: str = _option("rootsift-quick", "Or a learned one's file.", "NAME")
    preset: str = _option("balanced", "What the other options start from.")
    keep_descriptors: bool = _option(False, "Store raw descriptors, so that no method or retraining needs the photos.")
    thumbnails: bool = _option(True, "Store a small picture of each image, for the web page and reports.")
    affine: bool = _option(False, "Adapt blobs to ellipses.")
    canonical: bool = _option(True, "Flip pictures to one handedness; off only to measure what that hides.")
    kmeans: str = _option("approximate", "How the vocabulary is trained.")
    vocabulary: str | None = _option(None, "Take the vocabulary of this index.", "DIR")
    learned: str | None = field(default=None, repr=False)  # the model, if `descriptor` is "learned"
    colour_constancy: str = _option("none", "For the colour methods.")

    def __post_init__(self) -> None:
        _check(self)

    @property
    def describing(self) -> tuple[object, ...]:
        """Features made with the same of these are interchangeable. SIFT is stored as its root."""
        stored = {"sift": "rootsift", "sift-quick": "rootsift-quick"}.get(self.descriptor, self.descriptor)
        return self.detector, self.affine, self.learned, stored

    @classmethod
    def choose(cls, max_side: int | None = None, features: int | None = None, **asked: Any) -> "BuildOptions":
        """Fill in what is None from the preset. More pixels get more features, or the detail would be thrown away."""
        given = {name: value for name, value in asked.items() if value is not None}
        given.setdefault("adaptive", max_side is None)
        base = cls(**PRESETS[cls(**given).preset] | given)
        side = base.max_side if max_side is None else cls(max_side=max_side).max_side
        more = base.features * max(side, base.max_side) // base.max_side
        return replace(base, max_side=side, features=more if features is None else features)


@dataclass(frozen=True, kw_only=True)
class Filter:
    """Which entries take part in a listing. An entry must meet every condition that is given.

    >>> Filter.of({"taken": 2019, "where": {"shelf": ["a", "b"]}, "k": 5})
    Filter(within=None, without=None, taken='2019..2019', where=(('shelf', ('a', 'b')),))
    """

    within: tuple[str, ...] | None = _option(None, "Only images in this folder. Repeatable.", "PATH", http=True)
    without: tuple[str, ...] | None = _option(None, "Not matching files or folders. Repeatable.", "GLOB", http=True)
    taken: str | None = _option(None, "Only photos taken then, as in 2019..2020-06.", "FROM..TO", http=True)
    where: tuple[tuple[str, tuple[str, ...]], ...] | None = _option(
        None, "Only images with this metadata. Repeatable.", "NAME=VALUE", http=True
    )

    def __post_init__(self) -> None:
        readers: dict[str, Callable[[Any], Any]] = {
            "within": lambda paths: tuple(map(location_of, paths_of("within", paths))),
            "without": lambda globs: paths_of("without", globs),
            "taken": period_of,
            "where": conditions_of,
        }
        for name, read in readers.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, read(value))

    @staticmethod
    def of(options: Mapping[str, Any]) -> "Filter":
        """From options that may hold others too."""
        return Filter(**{name: options.get(name) for name in offered(Filter)})


EVERYTHING = Filter()


def is_repeatable(option: Field) -> bool:
    """Whether a command or a form gives it as any number of texts."""
    return any(get_origin(kind) is tuple for kind in get_args(option.type))


@dataclass(frozen=True, kw_only=True)
class SearchOptions(Filter):
    """The stages of one search. For `assignment` to `distance`, None is the method's own way."""

    verified_only: bool = _option(False, "Every verified match, and nothing else.", flag="--all", http=True)
    likely_only: bool = _option(False, "Every likely match, and nothing else.", flag="--likely", http=True)
    text: str | None = _option(None, "What the pictures should show, in your own words.", "TEXT", http=True)
    copies: bool = _option(False, "Only copies of this very picture, the best first.", http=True)
    words: str | None = _option(None, "Only images that show all these words.", "TEXT", http=True)
    method: str = _option("asmk", "See `cbir methods`.", "NAME", http=True)
    assignment: str | None = _option(None, "Of features to words.")
    idf: str | None = _option(None, "The weight of a word.")
    neighbours: str | None = _option(None, "The index for a vector method.  [default: exact]", "NAME")
    distance: str | None = _option(None, "Between global descriptors.", "NAME")
    expansion: str = _option("average", "How to search again.")
    augment: bool = _option(False, "Give each image its verified neighbours' features.")
    mirror: bool = _option(True, "Find mirrored copies too.", http=True)
    verify: bool = _option(True, "Check the geometry of the shortlist.")
    expand: bool = _option(True, "Search again with what the verified hits show.")
    refine: bool = _option(True, "Fit a homography to each verified hit.")
    stop_early: bool = _option(True, "Stop verifying after a run of failures.")
    exclude_self: bool = _option(False, "Leave out the query's own entry.")
    semantic: bool | None = _option(None, "Use the embeddings.  [default: if the index has them]")

    @property
    def ranking(self) -> tuple[object, ...]:
        """What a ranker depends on."""
        return self.method, self.assignment, self.idf, self.neighbours, self.distance

    @property
    def filters(self) -> Filter:
        return Filter.of(vars(self))

    def __post_init__(self) -> None:
        super().__post_init__()
        _check(self)
        if not isinstance(self.words, str | None):
            object.__setattr__(self, "words", ",".join(self.words))
        if self.text is not None and not (isinstance(self.text, str) and self.text.strip()):
            raise InputError(f"text must say what to look for, as in 'a dog on a beach', not {self.text!r}")
        if self.copies and self.text:
            raise InputError("copies show what the picture shows, so they cannot be sought with a text")
        if self.copies and (not self.verify or self.words or self.ranking != SearchOptions().ranking):
            raise InputError(
                "copies are found and verified in a way of their own; leave the method and stages as they are"
            )
        if self.expansion != SearchOptions.expansion and not (self.verify and self.expand):
            raise InputError(f"{self.expansion} expansion needs verified hits, so leave verification and expansion on")
        if self.verified_only and not self.verify:
            raise InputError("verified matches cannot be listed with verification switched off")
