"""Searching on a cluster: workers scan their share of the segments, with the whole collection's statistics."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cbir.engine import cluster
from cbir.engine.view import View
from cbir.errors import ClusterError
from cbir.options import SearchOptions
from cbir.ranking import Query, Support
from cbir.store import Snapshot, Store

_views: dict[Path, View] = {}  # on a worker: the last index that it was asked about
_lock = threading.Lock()


@dataclass(frozen=True)
class _Scan:
    folder: Path
    snapshot: Snapshot
    options: SearchOptions
    probe: Any
    segments: list[int]

    def __call__(self) -> dict[int, np.ndarray]:
        with _lock:
            view = _views.get(self.folder)
            if view is None or view.snapshot.generation != self.snapshot.generation:
                view = View(Store(self.folder), view, self.snapshot)
                _views.clear()
                _views[self.folder] = view
        ranker = view.ranker(self.options)
        return {segment: ranker.scan(self.probe, segment) for segment in self.segments}


class ClusterScorer:
    """A segment goes to the same worker each time, which so keeps it in memory."""

    def __init__(self, client: cluster.Client, view: View, options: SearchOptions) -> None:
        self._client, self._view, self._options = client, view, options
        self._shares: dict[str, list[int]] = {worker: [] for worker in cluster.threads_by_worker(client)}
        sizes, loads = [segment.size for segment in view.snapshot.segments], dict.fromkeys(self._shares, 0)
        for segment in sorted(range(len(sizes)), key=lambda segment: -sizes[segment]):
            worker = min(loads, key=loads.__getitem__)
            self._shares[worker].append(segment)
            loads[worker] += sizes[segment]

    def score(self, query: Query, support: Sequence[Support] = ()) -> np.ndarray:
        ranker = self._view.ranker(self._options)
        asked = self._view.store.folder, self._view.snapshot, self._options, ranker.prepare(query, support)
        futures = [
            cluster.submit(self._client, _Scan(*asked, share), workers=[worker], allow_other_workers=True)
            for worker, share in self._shares.items()
            if share
        ]
        scores: dict[int, np.ndarray] = {}
        for future in futures:
            if (result := cluster.result_of(self._client, future)) is None:
                raise ClusterError("the Dask workers died during the search; see their logs")
            scores |= result
        return np.concatenate([scores[segment] for segment in range(len(scores))])
