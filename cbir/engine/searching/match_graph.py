"""Which indexed images verify each other, and how much of each the other shows."""

from functools import partial

import numpy as np

from cbir.engine.searching.shortlists import shortlist_of, stored_query
from cbir.engine.segments.parts import Parts
from cbir.parallel import stream, worker_count
from cbir.ranking import Arrays
from cbir.ranking.protocols import WORDS
from cbir.reranking.augmentation import AUGMENTATION, shares_in_common
from cbir.reranking.scorer import SCORING


def match_graph(parts: Parts) -> tuple[np.ndarray, ...]:
    """Return the arguments of `Augmented`. An edge serves both ways, so a new image augments the old ones too."""

    def join() -> tuple[np.ndarray, ...]:
        edges, snapshot = parts.structure(WORDS, "match-graph", partial(_edges, parts)), parts.snapshot
        keys, opposite, shares = (
            np.concatenate([each[name] for each in edges]) for name in ("keys", "opposite", "shares")
        )
        order = np.argsort(snapshot.keys)
        ends = order[np.minimum(snapshot.keys.searchsorted(keys, sorter=order), len(order) - 1)]
        known = ((snapshot.keys[ends] == keys) & snapshot.live[ends]).all(axis=1)
        takers, givers = ends[known].ravel(), ends[known, ::-1].ravel()
        first = np.unique(takers * len(order) + givers, return_index=True)[1]
        return takers[first], givers[first], opposite[known].repeat(2)[first], shares[known].ravel()[first]

    return parts.once(match_graph, join)


def _edges(parts: Parts, segment: int) -> Arrays:
    keys = parts.snapshot.keys

    def of(position: int) -> list[tuple[int, int, bool, float, float]]:
        query = stored_query(parts, position, parts.snapshot.allowed(without=[position]), thorough=True)
        if not len(query.features.keypoints):
            return []
        (shortlist := shortlist_of(parts, query)).verify(AUGMENTATION.neighbours, AUGMENTATION.patience)
        return [
            (
                keys[position],
                keys[at],
                found.opposite,
                *shares_in_common(query.features, shortlist.images.features(at), found),
            )
            for at, found in shortlist.geometries(SCORING.strong_support).items()
        ]

    found = stream(of, (parts.starts[segment] + np.flatnonzero(parts.alive[segment])).tolist(), worker_count(None))
    edges = np.array([edge for some in found for edge in some], float).reshape(-1, 5)
    return {"keys": edges[:, :2].astype(np.int64), "opposite": edges[:, 2].astype(np.int8), "shares": edges[:, 3:]}
