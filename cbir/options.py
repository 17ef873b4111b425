"""What can be chosen when building and when searching."""

from dataclasses import dataclass
from numbers import Integral

from cbir.errors import InputError

DEFAULT_MAX_SIDE = 640
DEFAULT_FEATURES = 2000


def whole_number(name: str, value: object, least: int, most: int | None = None) -> int:
    if not isinstance(value, Integral) or int(value) < least or (most is not None and int(value) > most):
        limits = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise InputError(f"{name} must be a whole number {limits}, not {value!r}")
    return int(value)


@dataclass(frozen=True)
class BuildOptions:
    """How images become features. An index records these and describes queries the same way."""

    max_side: int = DEFAULT_MAX_SIDE  # pixels on the long side after downscaling
    features: int = DEFAULT_FEATURES  # keypoints kept per image
    detector: str = "dog"
    descriptor: str = "rootsift"

    def __post_init__(self) -> None:
        object.__setattr__(self, "max_side", whole_number("max_side", self.max_side, 32, 4096))
        object.__setattr__(self, "features", whole_number("features", self.features, 1, 50_000))

    @classmethod
    def choose(cls, max_side: int | None = None, features: int | None = None) -> "BuildOptions":
        """Fill in what is not given. More pixels get more features, or the extra detail would be thrown away."""
        side = cls(DEFAULT_MAX_SIDE if max_side is None else max_side).max_side
        if features is None:
            features = DEFAULT_FEATURES * max(side, DEFAULT_MAX_SIDE) // DEFAULT_MAX_SIDE
        return cls(side, features)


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

    def __post_init__(self) -> None:
        if self.verified_only and not self.verify:
            raise InputError("verified matches cannot be listed with verification switched off")
