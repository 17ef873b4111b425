"""Figures from inside an open index."""

from typing import Any

import cbir
from benchmarks.common import timed
from cbir.engine.keywords.predictions import KeywordQuery
from cbir.engine.searching.search import search
from cbir.engine.segments.parts import Parts
from cbir.evaluation.datasets import Task
from cbir.options import SearchOptions
from cbir.ranking.protocols import TAGGER
from cbir.store import Writer


def parts_of(index: cbir.Index) -> Parts:
    return index.with_parts(lambda parts: parts)


def search_seconds(index: cbir.Index, task: Task, **options: Any) -> tuple[float, float]:
    """A search for ten hits in two parts: reading the query and extracting its local features, and all the rest."""
    query = KeywordQuery(parts_of(index), task.image, task.region, SearchOptions(**options))
    return timed(lambda: query.features)[1], timed(search, query, 10)[1]


def method_bytes(index: cbir.Index) -> int:
    """The size of what this object's searches have used, beyond the local features and their visual words."""
    used = [made for key, made in parts_of(index)._made.items() if isinstance(key, tuple) and key[0] == "parts"]
    return sum(array.nbytes for each in used for part in each if "feature_words" not in part for array in part.values())


def lasting_bytes(index: cbir.Index) -> int:
    """The size of the parts, without the descriptors that an unfinished update holds."""
    return sum(part.size for part in index.store.state().files() if not part.name.startswith("descriptors"))


def lend_tagger(teacher: cbir.Index, index: cbir.Index) -> None:
    """Make `index` predict keywords with the model that `teacher` has learned."""
    model = teacher.store.state().models[TAGGER]
    with Writer.locked(index.store) as writer:
        writer.install(TAGGER, teacher.store.read(model.file), model.declared)
