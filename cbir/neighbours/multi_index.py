"""Multi-index hashing (Norouzi et al. 2012): exact neighbours in Hamming distance."""

import numpy as np

from cbir.kernels import frozen, kernel, popcount
from cbir.neighbours.buckets import collect, filed
from cbir.neighbours.codes import keep_nearest, scan, words_of
from cbir.neighbours.interface import Arrays, NeighbourIndex

_CODE_BITS = 256  # for real vectors
_MOST_KEY_BITS = 24
_LOOKUP_SHARE = 64  # a lookup costs about 16 scanned codes, and the tables may take a quarter of a scan's time
_BLOCK = 8192


class MultiIndexHashing(NeighbourIndex):
    """Exact for binary codes. Real vectors are cut to sign bits, and effort times k of their neighbours measured."""

    default_effort = 32
    takes_codes = True

    def fits(self, structure: Arrays) -> bool:
        return "code_words" in structure and structure["code_words"].shape[1] == len(self.vectors)

    @classmethod
    def build(cls, vectors: np.ndarray) -> Arrays:
        structure, codes = {}, vectors
        if vectors.dtype != np.uint8:
            planes = np.random.default_rng(0).standard_normal((vectors.shape[1], _CODE_BITS), np.float32)
            structure = {"planes": planes, "offsets": vectors.mean(axis=0) @ planes}
            codes = np.concatenate([_signs(block, structure) for block in _blocks(vectors)])
        bits = _key_bits(codes.shape[1], len(codes))
        keys = np.concatenate([_keys(block, bits) for block in _blocks(codes)])
        return structure | filed(keys, keys.shape[1] << bits) | {"code_words": np.ascontiguousarray(words_of(codes).T)}

    def candidates(self, queries: np.ndarray, k: int, effort: int) -> np.ndarray:
        if queries.dtype != np.uint8:
            queries, k = _signs(queries, self.structure), min(k * effort, len(self.vectors))
        codes, starts, rows = (frozen(self.structure[name]) for name in ("code_words", "bucket_starts", "bucket_rows"))
        bits = _key_bits(queries.shape[1], len(self.vectors))
        return _nearest_codes(codes, words_of(queries), _keys(queries, bits), (bits, starts, rows), k)


def _blocks(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, 1 + len(rows) // _BLOCK)


def _signs(vectors: np.ndarray, structure: Arrays) -> np.ndarray:
    return np.packbits(vectors @ structure["planes"] > structure["offsets"], axis=1)


def _key_bits(width: int, count: int) -> int:
    """About as many buckets as codes, with nearly all of a code's bits in some key."""
    return 8 * width // -(-8 * width // min(_MOST_KEY_BITS, max(4, count.bit_length())))


def _keys(codes: np.ndarray, bits: int) -> np.ndarray:
    """Each code's bucket in each table, numbered across the tables."""
    tables = 8 * codes.shape[1] // bits
    pieces = np.unpackbits(codes, axis=1)[:, : tables * bits].reshape(len(codes), tables, bits)
    return pieces @ (1 << np.arange(bits)) + (np.arange(tables) << bits)


@kernel
def _nearest_codes(
    codes: np.ndarray, queries: np.ndarray, keys: np.ndarray, tables: tuple[int, np.ndarray, np.ndarray], k: int
) -> np.ndarray:
    """`codes` is (words, n). A query so far from everything that the tables would be slower gets a scan."""
    size, nearest = codes.shape[1], np.empty((len(queries), k), np.int64)
    seen, found, distances = np.zeros(size, np.bool_), np.empty(size, np.uint32), np.empty(size, np.int64)
    for query in range(len(queries)):
        tally = np.zeros(64 * len(codes) + 1, np.int64)  # of the codes found, by distance
        count, settled = _look_up(codes, queries[query], keys[query], tables, k, seen, (found, distances, tally))
        for row in found[:count]:
            seen[row] = False
        if not settled:
            count = scan(codes, queries[query], k, found, distances, tally)
        keep_nearest(found[:count], distances, tally, nearest[query])
    return nearest


@kernel
def _look_up(
    codes: np.ndarray,
    query: np.ndarray,
    keys: np.ndarray,
    tables: tuple[int, np.ndarray, np.ndarray],
    k: int,
    seen: np.ndarray,
    out: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> tuple[int, bool]:
    """Widen the radius table by table. After s such steps, every code within s - 1 bits has been found."""
    (bits, starts, rows), (found, distances, tally) = tables, out
    count, lookups, certain, ring = 0, 0, 0, 1
    for radius in range(bits + 1):
        for table, key in enumerate(keys):
            lookups += ring
            if (lookups + count) * _LOOKUP_SHARE > len(seen):
                return count, False
            before, count = count, collect(_ring(key, bits, radius, ring), starts, rows, seen, found, count)
            for at in range(before, count):
                distances[at] = 0
                for word in range(len(query)):
                    distances[at] += popcount(codes[word, found[at]] ^ query[word])
                tally[distances[at]] += 1
            certain += tally[radius * len(keys) + table]
            if certain >= k:
                return count, True
        ring = ring * (bits - radius) // (radius + 1)
    return count, False


@kernel
def _ring(key: int, bits: int, radius: int, size: int) -> np.ndarray:
    """The `size` keys that differ from `key` in `radius` bits."""
    ring, mask = np.empty(size, np.int64), (1 << radius) - 1
    for at in range(size):
        ring[at], carried = key ^ mask, mask + (mask & -mask)
        mask = carried | (mask ^ carried) >> (2 + popcount((mask & -mask) - 1))  # the next with as many bits set
    return ring
