"""Several pictures of one thing as one query."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from cbir.engine.hit import Hit
from cbir.engine.searching.query import ImageQuery
from cbir.ranking.vectors import unit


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
