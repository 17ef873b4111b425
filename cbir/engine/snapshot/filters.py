"""The entries that a `Filter` leaves."""

import logging
import os
from collections.abc import Iterable, Iterator

import numpy as np

from cbir.engine.snapshot.entries import taken_of
from cbir.images.finding import Exclusions
from cbir.options import Filter
from cbir.parallel import stream, worker_count
from cbir.store import Catalogue, Store
from cbir.store.roots import Kind
from cbir.text import composed

_MIN_FILES_FOR_NOTICE = 1000  # fewer are read too quickly to mention

_log = logging.getLogger("cbir")


def admitted(store: Store, keys: np.ndarray, filters: Filter) -> np.ndarray:
    """Return whether each of `keys` meets every condition."""

    def among(found: Iterable[np.ndarray]) -> np.ndarray:
        return np.isin(keys, np.concatenate([keys[:0], *found]))

    mask = np.ones(len(keys), bool)
    with store.reading() as catalogue:
        if filters.within is not None:
            mask &= among(found for path in filters.within for found in _within(catalogue, path))
        if filters.without:
            mask &= ~among(_excluded(catalogue, Exclusions(filters.without)))
        for name, texts in filters.where or ():
            mask &= among(some for each in _spellings(catalogue, name) for some in catalogue.select.having(each, texts))
    if filters.taken:
        mask &= among(_taken_in(store, filters.taken))
    return mask


def _within(catalogue: Catalogue, path: str) -> list[np.ndarray]:
    if not any(map(len, found := list(catalogue.select.within(path)))):
        _log.warning("no indexed image is in %s", path)
    return found


def _excluded(catalogue: Catalogue, globs: Exclusions) -> Iterator[np.ndarray]:
    """Yield the keys of the images that the globs match, as in an update. An id is matched like a path."""
    for root in catalogue.roots:
        watched = [above.path for above in catalogue.roots.around(root.path) if above.kind == Kind.WATCHED]
        keys, paths = catalogue.select.paths_in(root)
        yield keys[list(globs.matching(os.path.join(root.path, ""), paths, watched[-1] if watched else root.path))]
    keys, names = catalogue.select.names()
    yield keys[list(globs.matching(os.sep, names, os.sep))]


def _spellings(catalogue: Catalogue, name: str) -> list[str]:
    """Return the name or, if no image has it, its forms in other letter cases, as a table's heading often is."""
    if catalogue.select.has_name(name):
        return [name]
    known = catalogue.metadata_names()
    if not (alike := [each for each in known if composed(each).casefold() == composed(name).casefold()]):
        _log.warning("no image has metadata named %r; the names are: %s", name, ", ".join(known[:20]) or "none")
    return alike


def _taken_in(store: Store, period: str) -> Iterator[np.ndarray]:
    first, last = period.split("..")
    first, end = first or "0", f"{last}~"  # so all that starts with `last` is in, and the empty text is out
    with store.reading() as catalogue:
        recorded = catalogue.select.taken_between(first, end)
        undated = {record: [*catalogue.keys_of(record).values()] for record in catalogue.undated()}
    yield recorded
    if len(undated) >= _MIN_FILES_FOR_NOTICE:
        _log.warning("reading the capture times of %d files; `cbir index` records them for good", len(undated))
    times = zip(undated.values(), stream(taken_of, undated, worker_count(None)), strict=True)
    yield np.array([key for keys, taken in times if taken and first <= taken < end for key in keys], np.int64)
