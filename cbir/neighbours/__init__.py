"""Nearest-neighbour indexes behind one interface, for cbir's vectors and for your own.

`exact` is the linear scan. The approximate ones are locality-sensitive hashing (`lsh`), randomised kd-trees
(`kd_trees`), and HNSW and IVF-PQ (`faiss_indexes`). `multi_index_hashing` is for binary codes.
"""

from cbir.neighbours.interface import NEIGHBOURS, NeighbourIndex, nearest_neighbours

__all__ = ["NEIGHBOURS", "NeighbourIndex", "nearest_neighbours"]
