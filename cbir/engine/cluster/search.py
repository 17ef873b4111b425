"""Searching on a cluster: workers scan their share of the segments, with the whole collection's statistics."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cbir.engine.cluster import connection
from cbir.engine.searching.shortlists import ranker_of
from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot import Snapshot
from cbir.errors import ClusterError
from cbir.options import SearchOptions
from cbir.ranking import Query, Scorer, Support
from cbir.store import State, Store

_mapped: dict[Path, Parts] = {}  # on a worker: the last index that it was asked about
_lock = threading.Lock()


def scorer_on(client: connection.Client | None, parts: Parts, options: SearchOptions) -> Scorer | None:
    return _ClusterScorer(client, parts, options) if client is not None and parts.snapshot.state.live else None


@dataclass(frozen=True)
class _Scan:
    folder: Path
    state: State
    options: SearchOptions
    probe: Any
    segments: list[int]

    def __call__(self) -> dict[int, np.ndarray]:
        with _lock:
            parts = _mapped.get(self.folder)
            if parts is None or parts.snapshot.state.generation != self.state.generation:
                parts = Parts(Snapshot(Store(self.folder), parts.snapshot if parts else None, self.state), parts)
                _mapped.clear()
                _mapped[self.folder] = parts
        ranker = ranker_of(parts, self.options)
        return {segment: ranker.scan(self.probe, segment) for segment in self.segments}


class _ClusterScorer:
    """Scores on the workers. A segment goes to the same worker each time, which so keeps it in memory."""

    def __init__(self, client: connection.Client, parts: Parts, options: SearchOptions) -> None:
        connection.check_workers(client, parts.snapshot.store.catalogue)
        self._ranker = ranker_of(parts, options)  # its parts are derived once here, not by every worker
        self._client, self._asked = client, (parts.snapshot.store.folder, parts.snapshot.state, options)
        self._shares: dict[str, list[int]] = {worker: [] for worker in connection.threads_by_worker(client)}
        sizes, loads = list(map(len, parts.alive)), dict.fromkeys(self._shares, 0)
        for segment in sorted(range(len(sizes)), key=lambda segment: -sizes[segment]):
            worker = min(loads, key=loads.__getitem__)
            self._shares[worker].append(segment)
            loads[worker] += sizes[segment]

    def score(self, query: Query, support: Sequence[Support] = ()) -> np.ndarray:
        asked = *self._asked, self._ranker.prepare(query, support)
        futures = [
            connection.submit(self._client, _Scan(*asked, share), workers=[worker], allow_other_workers=True)
            for worker, share in self._shares.items()
            if share
        ]
        scores: dict[int, np.ndarray] = {}
        for future in futures:
            if (result := connection.result_of(self._client, future)) is None:
                raise ClusterError("the Dask workers died during the search; see their logs")
            scores |= result
        return np.concatenate([scores[segment] for segment in range(len(scores))])
