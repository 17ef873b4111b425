"""Several pictures of one thing as one query."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from cbir.engine.hit import Hit
from cbir.engine.keywords.predictions import KeywordQuery
from cbir.engine.searching.query import ImageQuery, query_image
from cbir.engine.searching.search import search
from cbir.engine.segments.parts import Parts
from cbir.errors import InputError
from cbir.images import ImageLike, Region
from cbir.options import SearchOptions
from cbir.ranking import Scorer
from cbir.ranking.vectors import unit

Example: TypeAlias = ImageLike | tuple[ImageLike, Region | None]


def _is_boxed(example: Any) -> bool:
    """Tell a pair of an image and a region from a pair of images. No image is a flat row of numbers."""
    if not isinstance(example, list | tuple) or len(example) != 2:
        return False
    region = example[1]
    return region is None or (
        isinstance(region, list | tuple | np.ndarray) and all(isinstance(x, Real) for x in region)
    )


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
    like, unlike = ([KeywordQuery(parts, image, box, options) for image, box in each] for each in examples)
    if len(like) + len(unlike) > 1:
        if options.copies:
            raise InputError("copies are of one picture, so they cannot go with several examples or counter-examples")
        return search_together(like, k, partial(search, k=k, scorer=scorer))
    if options.copies:
        from cbir.engine.discovering.copies import search_copies

        return search_copies(like[0], k)
    return search(like[0], k, scorer)


def search_together(
    queries: Sequence[ImageQuery], k: int | None, search: Callable[[ImageQuery], list[Hit]]
) -> list[Hit]:
    """Each example is sought with what they all share. A hit gets its best score, and its best verdict."""
    if embeddings := [query.embedding for query in queries if query.embedding is not None]:
        for query, own in zip(queries, embeddings, strict=True):
            query.embedding = unit(own + np.mean(embeddings, axis=0))
    left_out = np.logical_or.reduce([~query.allowed.any(axis=1) for query in queries])  # by `exclude_self`
    found: dict[object, Hit] = {}
    for number, query in enumerate(queries):
        query.allowed[left_out] = False
        for hit in search(query):
            hit = replace(hit, example=number)
            both = found.get((hit.id, hit.locator), hit), hit
            surest = max(both, key=lambda each: (each.verified, each.probability, each.score))
            found[hit.id, hit.locator] = replace(surest, score=max(each.score for each in both))
    return sorted(found.values(), key=lambda hit: -hit.score)[:k]
