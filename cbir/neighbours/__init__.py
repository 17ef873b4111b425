"""Nearest-neighbour indexes behind one interface, for cbir's vectors and for your own."""

from cbir.neighbours.interface import NEIGHBOURS, NeighbourIndex, nearest_neighbours

__all__ = ["NEIGHBOURS", "NeighbourIndex", "nearest_neighbours"]
