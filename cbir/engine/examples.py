"""Reading the pictures of a query, and choosing the search that answers it."""

from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from cbir.engine.hit import Hit
from cbir.engine.keywords.predictions import KeywordQuery
from cbir.engine.searching.query import query_image
from cbir.engine.searching.search import search, search_together
from cbir.engine.segments.parts import Parts
from cbir.errors import InputError
from cbir.images import ImageLike, Region
from cbir.options import SearchOptions
from cbir.ranking import Scorer

Example: TypeAlias = ImageLike | tuple[ImageLike, Region | None]


def _is_boxed(example: Any) -> bool:
    """Tell a pair of an image and a region from a pair of images. No image is a flat row of numbers."""
    if not isinstance(example, list | tuple) or len(example) != 2:
        return False
    region = example[1]
    is_row = isinstance(region, list | tuple | np.ndarray) and all(isinstance(value, Real) for value in region)
    return region is None or is_row


def listed(examples: Any) -> list[tuple[ImageLike, Region | None]]:
    """Return one example, or several, as pairs of an image and its region."""
    several = examples if isinstance(examples, list | tuple) and not _is_boxed(examples) else [examples]
    return [tuple(each) if _is_boxed(each) else (each, None) for each in several if each is not None]


class Examples(NamedTuple):
    """What a search is to find, and what not. Each picture has a region, or None if it counts as a whole."""

    like: list[tuple[ImageLike, Region | None]]
    unlike: list[tuple[ImageLike, Region | None]]

    @classmethod
    def of(cls, like: Any, unlike: Any, region: Region | None, page: int | None, seconds: float | None) -> Self:
        """Read the arguments of `Index.search`."""
        wanted = [(query_image(image, page, seconds), box) for image, box in listed(like)]
        if not wanted:
            raise InputError("the list of example images is empty")
        if region is not None:
            if len(wanted) > 1 or wanted[0][1] is not None:
                raise InputError("`region` is of one picture; give each of several examples as (image, region)")
            wanted = [(wanted[0][0], region)]
        return cls(wanted, [(query_image(image, None, None), box) for image, box in listed(unlike)])


def search_by_examples(
    parts: Parts, examples: Examples, options: SearchOptions, k: int | None, scorer: Scorer | None
) -> list[Hit]:
    """Answer a query that has pictures. `scorer` stands in for the method's own ranker."""
    against = replace(options, exclude_self=True, verified_only=False, likely_only=False)
    like = [KeywordQuery(parts, image, box, options) for image, box in examples.like]
    unlike = [KeywordQuery(parts, image, box, against) for image, box in examples.unlike]
    if len(like) + len(unlike) > 1:
        if options.copies:
            raise InputError("copies are of one picture, so they cannot go with several examples or counter-examples")
        return search_together(like, unlike, k, scorer)
    if options.copies:
        from cbir.engine.discovering.copies import search_copies

        return search_copies(like[0], k)
    return search(like[0], k, scorer)
