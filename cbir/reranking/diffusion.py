"""What the best hits of a semantic search say about each other, through the graph of their embeddings.

Scores diffuse between mutual neighbours (Iscen et al. 2017), which raises a hit that resembles better hits more than it
resembles the query. And a true hit has the same neighbours as the query (Zhong et al. 2017).
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class DiffusionParameters:
    hits: int = 200  # the best, which form the graph
    neighbours: int = 10  # two hits are joined if each is among so many nearest of the other
    edge_power: float = 3.0  # an edge weighs their cosine to this power
    own_weight: float = 0.05  # of a hit's own score, against its edges
    neighbour_power: float = 4.0  # a hit counts as a neighbour by its cosine to this power


DIFFUSION = DiffusionParameters()


def diffused(scores: np.ndarray, cosines: np.ndarray) -> np.ndarray:
    """Raise each score to the mean of its own and its neighbours' new scores. `cosines` has a zero diagonal."""
    nearest = cosines >= np.sort(cosines, axis=1)[:, -DIFFUSION.neighbours :][:, :1]
    edges = (cosines**DIFFUSION.edge_power * (nearest & nearest.T)).astype(float)
    laplacian = np.diag(edges.sum(axis=1) + DIFFUSION.own_weight) - edges
    return np.maximum(np.linalg.solve(laplacian, DIFFUSION.own_weight * scores), scores)


def neighbour_evidence(scores: np.ndarray, cosines: np.ndarray, to_query: np.ndarray) -> dict[str, np.ndarray]:
    """Measure how far each hit shares the query's neighbours, by Jaccard's index, and how near it is to worse hits."""
    of_query, of_hits = (each**DIFFUSION.neighbour_power for each in (to_query, cosines + np.diag(to_query)))
    both, either = (bound(of_query, of_hits).sum(axis=1) for bound in (np.minimum, np.maximum))
    return {
        "shared_neighbours": both / (either + 1e-9),
        "nearest_below": (cosines * (scores <= scores[:, None])).max(axis=1, initial=0),
    }
