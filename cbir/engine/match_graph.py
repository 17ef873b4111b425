"""Which indexed images verify each other, and how much of each the other shows."""

import numpy as np

from cbir.engine.neighbours import stored_query, verified_neighbours
from cbir.engine.view import View
from cbir.parallel import stream, worker_count
from cbir.ranking import Arrays
from cbir.ranking.protocols import WORDS
from cbir.reranking.expansion import back_project, share_seen

_MOST, _PATIENCE = 24, 8


def match_graph(view: View) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The arguments of `Augmented`. An edge serves both ways, so a new image's edges augment the old ones too."""
    if "match graph" not in view.memo:
        parts = view.structure(WORDS, "match-graph", lambda segment: _edges(view, segment))
        keys, opposite, shares = (
            np.concatenate([part[name] for part in parts]) for name in ("keys", "opposite", "shares")
        )
        order = np.argsort(view.keys)
        ends = order[np.minimum(view.keys.searchsorted(keys, sorter=order), len(order) - 1)]
        known = ((view.keys[ends] == keys) & view.live[ends]).all(axis=1)
        takers, givers = ends[known].ravel(), ends[known, ::-1].ravel()
        first = np.unique(takers * len(order) + givers, return_index=True)[1]
        view.memo["match graph"] = (
            takers[first],
            givers[first],
            opposite[known].repeat(2)[first],
            shares[known].ravel()[first],
        )
    return view.memo["match graph"]


def _edges(view: View, segment: int) -> Arrays:
    def of(position: int) -> list[tuple[int, int, bool, float, float]]:
        query, others, edges = stored_query(view, position, thorough=True), view.live.copy(), []
        others[position] = False
        for other, agreement in verified_neighbours(view, query, others, _MOST, _PATIENCE):
            if agreement.verified:
                candidate, frame = view.candidate(other), query.features.frame
                taken = len(back_project(other, candidate, agreement, frame).words) / len(candidate.words)
                given = share_seen(query.features, agreement, candidate.frame)
                edges.append((view.keys[position], view.keys[other], agreement.opposite, taken, given))
        return edges

    positions = (view.starts[segment] + np.flatnonzero(view.alive[segment])).tolist()
    edges = np.array([edge for found in stream(of, positions, worker_count(None)) for edge in found], float).reshape(
        -1, 5
    )
    return {"keys": edges[:, :2].astype(np.int64), "opposite": edges[:, 2].astype(np.int8), "shares": edges[:, 3:]}
