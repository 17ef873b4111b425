"""Figures from inside an open index."""

from typing import Any

import cbir
from benchmarks.common import THREADS, timed
from cbir.engine.duplicates import Grouping
from cbir.engine.search import glimpse_of, search_features
from cbir.engine.tagging import store_tagger
from cbir.engine.view import View
from cbir.evaluation.datasets import Task
from cbir.options import SearchOptions
from cbir.ranking.protocols import TAGGER


def view_of(index: cbir.Index) -> View:
    return index.with_view(lambda view: view)


def search_seconds(index: cbir.Index, task: Task, **options: Any) -> tuple[float, float]:
    """A search for ten hits in two parts: reading the query and extracting its local features, and all the rest."""
    view, chosen = view_of(index), SearchOptions(**options)
    features, extraction = timed(lambda: view.extractor.extract_query(view.extractor.read(task.image, task.region)))

    def search() -> None:
        glimpse = glimpse_of(view, task.image, task.region, features.frame, chosen)
        search_features(view.store, view, features, 10, chosen, glimpse=glimpse)

    return extraction, timed(search)[1]


def method_bytes(index: cbir.Index) -> int:
    """The size of what this object's searches have used, beyond the local features and their visual words."""
    parts = [part for encoding in view_of(index).derived.everything().values() for part in encoding.parts.values()]
    return sum(array.nbytes for part in parts if "feature_words" not in part for array in part.values())


def lasting_bytes(index: cbir.Index) -> int:
    """The size of the parts, without the descriptors that an unfinished update holds."""
    return sum(part.size for part in view_of(index).snapshot.files() if not part.name.startswith("descriptors"))


def pixel_comparisons(index: cbir.Index) -> int:
    """How many pairs a search for duplicates compares pixel by pixel."""
    grouping = Grouping(view_of(index), None, False, THREADS, lambda *_: None)
    grouping.groups()
    return grouping.comparisons


def lend_tagger(teacher: cbir.Index, index: cbir.Index) -> None:
    """Make `index` predict keywords with the model that `teacher` has learned."""
    view = view_of(teacher)
    model = view.snapshot.models[TAGGER]
    store_tagger(view_of(index).store, view.store.read(model.file), model.images)
