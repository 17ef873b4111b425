"""What a nearest-neighbour index provides, their parameters, and the table of them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from cbir.errors import InputError
from cbir.kernels import frozen
from cbir.neighbours.distances import squared_distances
from cbir.options import whole_number
from cbir.parallel import stream, worker_count
from cbir.registry import Registry

Arrays = Mapping[str, np.ndarray]
_QUERIES_PER_TASK = 256


@dataclass(frozen=True)
class NeighbourParameters:
    """How the indexes are built. What a query may spend is its `effort`."""

    training_sample: int = 4000  # vectors from which principal axes and hyperplanes are learned
    hnsw_links: int = 16  # M, the neighbours that a node keeps on each layer
    pq_shortlist: int = 4  # times k: product codes give only a rough order, so more are measured exactly
    lsh_tables: int = 32
    lsh_max_bits: int = 20  # of a table's key
    lsh_max_probes: int = 1024  # buckets opened in each table
    cph_tables: int = 8
    cph_axes: int = 64  # the principal axes in whose span the hyperplanes are learned
    cph_margin: float = 0.15  # in standard deviations: a point this near a hyperplane may be parted from its neighbours
    cph_balance: float = 4.0  # the weight of even buckets, against that of few points in the margin
    cph_iterations: int = 12  # of L-BFGS, for each hyperplane
    kd_trees: int = 8
    kd_leaf_size: int = 32  # a leaf holds from half this many vectors to this many
    kd_axis_choices: int = 5  # a node cuts one of this many axes of largest variance, at random
    kd_variance_sample: int = 128  # vectors from which a node estimates those variances
    mih_code_bits: int = 256  # to which a real vector is hashed
    mih_max_key_bits: int = 24
    mih_lookup_cost: int = 64  # in scanned codes; four times the real cost, so that giving up wastes a quarter scan


PARAMETERS = NeighbourParameters()


class NeighbourIndex(ABC):
    """Vectors with a structure that proposes candidates, which are then measured exactly.

    `structure` is plain arrays, so an index is saved by saving those, and restored by passing them back.
    """

    default_effort: ClassVar[int] = 1
    takes_codes: ClassVar[bool] = False  # it can search packed bits by Hamming distance

    def __init__(self, vectors: np.ndarray, structure: Arrays | None = None) -> None:
        self.vectors = frozen(vectors)
        self.by_cosine = False  # its vectors have length 1, and queries are scaled likewise
        self.structure = self.build(self.vectors) if structure is None or not self.fits(structure) else dict(structure)

    def fits(self, structure: Arrays) -> bool:
        """Say whether a saved structure can be used. One in an earlier layout is built again."""
        return True

    @classmethod
    @abstractmethod
    def build(cls, vectors: np.ndarray) -> Arrays:
        """Build the structure. The same vectors always give the same one."""

    @abstractmethod
    def candidates(self, queries: np.ndarray, k: int, effort: int) -> np.ndarray:
        """Return for each query distinct rows that probably include its `k` nearest; -1 fills the rest."""

    def search(
        self, queries: ArrayLike, k: int = 10, effort: int | None = None, *, workers: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the (n, k) distances and rows, nearest first; inf and -1 where fewer were found.

        A large batch is shared among `workers` threads: by default, one for each core.
        """
        asked, k = _checked(np.atleast_2d(queries), self.vectors.dtype == np.uint8), whole_number("k", k, 1)
        effort = whole_number("effort", self.default_effort if effort is None else effort, 1)
        if asked.shape[1] != self.vectors.shape[1]:
            raise InputError(f"the queries have {asked.shape[1]} columns, and the vectors {self.vectors.shape[1]}")
        asked = _normalised(asked, "query") if self.by_cosine else asked
        distances, rows = np.full((len(asked), k), np.inf, np.float32), np.full((len(asked), k), -1)

        def fill(first: int) -> None:
            block, span = frozen(asked[first : first + _QUERIES_PER_TASK]), slice(first, first + _QUERIES_PER_TASK)
            found = self.candidates(block, min(k, len(self.vectors)), effort).astype(np.int64)
            if block.dtype == np.uint8:
                measured = np.bitwise_count(self.vectors[found] ^ block[:, None]).sum(axis=2, dtype=np.float32)
            else:
                squares = squared_distances(self.vectors, block, found)
                measured = squares / 2 if self.by_cosine else np.sqrt(squares)
            measured[found < 0] = np.inf
            best = np.lexsort((found, measured))[:, :k]
            for out, values in ((distances, measured), (rows, found)):
                out[span, : best.shape[1]] = np.take_along_axis(values, best, axis=1)

        firsts, workers = range(0, len(asked), _QUERIES_PER_TASK), worker_count(workers)
        list(stream(fill, firsts, workers) if len(firsts) > 1 else map(fill, firsts))
        return distances, rows


NEIGHBOURS: Registry[NeighbourIndex] = Registry(
    "nearest-neighbour index",
    exact="cbir.neighbours.exact:LinearScan",
    ivf_pq="cbir.neighbours.faiss_indexes:IVFPQ",
    hnsw="cbir.neighbours.faiss_indexes:HNSW",
    lsh="cbir.neighbours.lsh:RandomHyperplaneLSH",
    cph="cbir.neighbours.lsh:ComplementaryProjectionHashing",
    kd_trees="cbir.neighbours.kd_trees:KdForest",
    mih="cbir.neighbours.multi_index_hashing:MultiIndexHashing",
)


def nearest_neighbours(
    vectors: ArrayLike, kind: str = "exact", *, metric: str = "euclidean", structure: Arrays | None = None
) -> NeighbourIndex:
    """Index a copy of the rows of `vectors`, an (n, dimension) array, by the `kind` of index that `cbir methods` names.

    Distances are Euclidean, not squared. For `metric="cosine"` they are 1 minus the cosine, from 0 to 2. For
    `metric="hamming"`, rows are uint8 from `numpy.packbits`, and distances are in bits. `structure` is that of an
    earlier index of the same kind, metric and vectors, and saves building it again.

    >>> import cbir
    >>> index = cbir.nearest_neighbours([[0, 0], [3, 4], [6, 8]], "hnsw")
    >>> distances, rows = index.search([[6, 8], [0, 0]], k=2)
    >>> distances.tolist(), rows.tolist()
    ([[0.0, 5.0], [0.0, 5.0]], [[2, 1], [0, 1]])
    >>> cbir.nearest_neighbours([[0, 9], [5, 0], [-1, 0]], metric="cosine").search([2, 0], k=3)[0].tolist()
    [[0.0, 1.0, 2.0]]
    """
    if metric not in ("euclidean", "cosine", "hamming"):
        raise InputError(f"unknown metric {metric!r}; choose from euclidean, cosine, hamming")
    if metric == "hamming" and not NEIGHBOURS[kind].takes_codes:
        raise InputError(f"{kind} divides a Euclidean space; for Hamming distance use exact or mih")
    if not len(checked := _checked(np.asarray(vectors), metric == "hamming")):
        raise InputError("there are no vectors to index")
    index = NEIGHBOURS[kind](_normalised(checked, "vector") if metric == "cosine" else checked.copy(), structure)
    index.by_cosine = metric == "cosine"
    return index


def _normalised(vectors: np.ndarray, noun: str) -> np.ndarray:
    """Scale the vectors to length 1, where half the squared distance is 1 minus the cosine."""
    lengths = np.sqrt(np.einsum("nd,nd->n", vectors, vectors, dtype=float))  # float32 squares may overflow or vanish
    if not lengths.all():
        raise InputError(f"{noun} {lengths.argmin()} is all zeros, so it has no cosine with anything; leave it out")
    return np.divide(vectors, lengths[:, None], out=np.empty(vectors.shape, np.float32), casting="same_kind")


def _checked(vectors: np.ndarray, codes: bool) -> np.ndarray:
    if vectors.ndim != 2 or not vectors.shape[1] or vectors.dtype.kind not in "buif":
        raise InputError(f"vectors are the rows of a numeric matrix, not {vectors.dtype} of shape {vectors.shape}")
    if codes and vectors.dtype != np.uint8:
        raise InputError(f"binary codes are uint8 rows from numpy.packbits, not {vectors.dtype}")
    if not np.isfinite(vectors := vectors if codes else vectors.astype(np.float32, copy=False)).all():
        raise InputError("the vectors hold NaN or infinity")
    return vectors
