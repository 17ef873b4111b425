"""Exact neighbours in Hamming distance: multi-index hashing (Norouzi et al. 2012), and the linear scan.

Codes are held as (words, n) uint64, so that the scan runs in vector registers.
"""

import numpy as np

from cbir.kernels import frozen, kernel, popcount
from cbir.neighbours.buckets import bucket_lists, collect_rows, in_blocks
from cbir.neighbours.interface import PARAMETERS, Arrays, NeighbourIndex

_CODES_PER_BLOCK = 512  # so that their distances stay in the cache

_Tables = tuple[int, np.ndarray, np.ndarray, int]  # bits of a key, bucket starts, bucket rows, and a lookup's cost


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
            shape = vectors.shape[1], PARAMETERS.mih_code_bits
            planes = np.random.default_rng(0).standard_normal(shape, np.float32)
            structure = {"planes": planes, "offsets": vectors.mean(axis=0) @ planes}
            codes = np.concatenate([_signs(block, structure) for block in in_blocks(vectors)])
        bits = _key_bits(codes.shape[1], len(codes))
        keys = np.concatenate([_keys(block, bits) for block in in_blocks(codes)])
        return (
            structure
            | bucket_lists(keys, keys.shape[1] << bits)
            | {"code_words": np.ascontiguousarray(words_of(codes).T)}
        )

    def candidates(self, queries: np.ndarray, k: int, effort: int) -> np.ndarray:
        if queries.dtype != np.uint8:
            queries, k = _signs(queries, self.structure), min(k * effort, len(self.vectors))
        codes, starts, rows = (frozen(self.structure[name]) for name in ("code_words", "bucket_starts", "bucket_rows"))
        bits = _key_bits(queries.shape[1], len(self.vectors))
        tables = bits, starts, rows, PARAMETERS.mih_lookup_cost
        return _nearest_codes(codes, words_of(queries), _keys(queries, bits), tables, k)


def words_of(codes: np.ndarray) -> np.ndarray:
    """Pack rows of bytes into (n, words) uint64."""
    return np.pad(codes, ((0, 0), (0, -codes.shape[1] % 8))).view(np.uint64)


def _signs(vectors: np.ndarray, structure: Arrays) -> np.ndarray:
    return np.packbits(vectors @ structure["planes"] > structure["offsets"], axis=1)


def _key_bits(width: int, count: int) -> int:
    """Choose a key length that gives about as many buckets as codes, and leaves few of a code's bits unused."""
    return 8 * width // -(-8 * width // min(PARAMETERS.mih_max_key_bits, max(4, count.bit_length())))


def _keys(codes: np.ndarray, bits: int) -> np.ndarray:
    """Return each code's bucket in each table, numbered across the tables."""
    tables = 8 * codes.shape[1] // bits
    pieces = np.unpackbits(codes, axis=1)[:, : tables * bits].reshape(len(codes), tables, bits)
    return pieces @ (1 << np.arange(bits)) + (np.arange(tables) << bits)


@kernel
def _nearest_codes(codes: np.ndarray, queries: np.ndarray, keys: np.ndarray, tables: _Tables, k: int) -> np.ndarray:
    """Return each query's `k` nearest codes. A query so far from them that the tables would be slower gets a scan."""
    size, nearest = codes.shape[1], np.empty((len(queries), k), np.int64)
    seen, found, distances = np.zeros(size, np.bool_), np.empty(size, np.uint32), np.empty(size, np.int64)
    for query in range(len(queries)):
        tally = np.zeros(64 * len(codes) + 1, np.int64)  # of the codes found, by distance
        count, settled = _look_up(codes, queries[query], keys[query], tables, k, seen, (found, distances, tally))
        for row in found[:count]:
            seen[row] = False
        if not settled:
            count = _scan(codes, queries[query], k, found, distances, tally)
        _keep_nearest(found[:count], distances, tally, nearest[query])
    return nearest


@kernel
def _look_up(
    codes: np.ndarray,
    query: np.ndarray,
    keys: np.ndarray,
    tables: _Tables,
    k: int,
    seen: np.ndarray,
    out: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> tuple[int, bool]:
    """Collect codes from the tables. Return how many, and whether the `k` nearest are surely among them.

    The radius widens table by table. After s such steps, every code within s - 1 bits has been found.
    """
    (bits, starts, rows, lookup_cost), (found, distances, tally) = tables, out
    count, lookups, certain, ring = 0, 0, 0, 1
    for radius in range(bits + 1):
        for table, key in enumerate(keys):
            lookups += ring
            if (lookups + count) * lookup_cost > len(seen):
                return count, False
            before, count = count, collect_rows(_ring(key, bits, radius, ring), starts, rows, seen, found, count)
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
    """Return the `size` keys that differ from `key` in `radius` bits."""
    ring, mask = np.empty(size, np.int64), (1 << radius) - 1
    for at in range(size):
        ring[at], carried = key ^ mask, mask + (mask & -mask)
        mask = carried | (mask ^ carried) >> (2 + popcount((mask & -mask) - 1))  # Gosper's hack
    return ring


@kernel
def nearest_by_scan(codes: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    nearest, tally = np.empty((len(queries), k), np.int64), np.empty(64 * len(codes) + 1, np.int64)
    found, distances = np.empty(codes.shape[1], np.uint32), np.empty(codes.shape[1], np.int64)
    for query in range(len(queries)):
        count = _scan(codes, queries[query], k, found, distances, tally)
        _keep_nearest(found[:count], distances, tally, nearest[query])
    return nearest


@kernel
def _scan(
    codes: np.ndarray, query: np.ndarray, k: int, found: np.ndarray, distances: np.ndarray, tally: np.ndarray
) -> int:
    """Record each code that is nearer than the k-th so far, tally them by distance, and return how many they are."""
    tally[:] = 0
    count, limit, nearer, block = 0, len(tally), 0, np.empty(_CODES_PER_BLOCK, np.int64)
    for first in range(0, codes.shape[1], _CODES_PER_BLOCK):
        block[:] = 0
        for word in range(len(query)):
            column, asked = codes[word, first : first + _CODES_PER_BLOCK], query[word]
            for at in range(len(column)):
                block[at] += popcount(column[at] ^ asked)
        for at in range(min(_CODES_PER_BLOCK, codes.shape[1] - first)):
            if block[at] < limit:
                found[count], distances[count] = first + at, block[at]
                tally[block[at]] += 1
                count, nearer = count + 1, nearer + 1
                while nearer >= k:
                    limit -= 1
                    nearer -= tally[limit]
    return count


@kernel
def _keep_nearest(found: np.ndarray, distances: np.ndarray, tally: np.ndarray, nearest: np.ndarray) -> None:
    """Fill `nearest` from `found` by a counting sort on their distances."""
    places = np.cumsum(tally) - tally
    for at, row in enumerate(found):
        place = places[distances[at]]
        if place < len(nearest):
            nearest[place] = row
        places[distances[at]] += 1
