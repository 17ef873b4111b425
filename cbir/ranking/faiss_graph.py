"""VLAD vectors in a faiss graph."""

import numpy as np

from cbir.options import SearchOptions
from cbir.ranking.graph import Graph, build_graph
from cbir.ranking.protocols import Arrays, Source
from cbir.ranking.vlad import VladEncoder, VladRanker

_NEIGHBOURS = 256  # asked of each segment


class GraphEncoder(VladEncoder):
    def structure(self, vectors: np.ndarray) -> Arrays:
        return {"graph": build_graph(vectors)}


class GraphRanker(VladRanker):
    needs = "faiss"

    def __init__(self, source: Source, options: SearchOptions) -> None:
        super().__init__(source, options)
        self._graphs = [Graph(part["graph"]) for part in self.parts]

    def candidates(self, segment: int, vector: np.ndarray) -> np.ndarray:
        return self._graphs[segment].neighbours(vector[None], _NEIGHBOURS)
