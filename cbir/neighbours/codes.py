"""The nearest binary codes. They are held as (words, n) uint64, so that a scan runs in vector registers."""

import numpy as np

from cbir.kernels import kernel, popcount

_SCANNED = 512  # codes at a time


def words_of(codes: np.ndarray) -> np.ndarray:
    """(n, words), from rows of bytes."""
    return np.pad(codes, ((0, 0), (0, -codes.shape[1] % 8))).view(np.uint64)


@kernel
def nearest_by_scan(codes: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    nearest, tally = np.empty((len(queries), k), np.int64), np.empty(64 * len(codes) + 1, np.int64)
    found, distances = np.empty(codes.shape[1], np.uint32), np.empty(codes.shape[1], np.int64)
    for query in range(len(queries)):
        count = scan(codes, queries[query], k, found, distances, tally)
        keep_nearest(found[:count], distances, tally, nearest[query])
    return nearest


@kernel
def scan(
    codes: np.ndarray, query: np.ndarray, k: int, found: np.ndarray, distances: np.ndarray, tally: np.ndarray
) -> int:
    """Record each code that is nearer than the k-th so far, tally them by distance, and return how many they are."""
    tally[:] = 0
    count, limit, nearer, block = 0, len(tally), 0, np.empty(_SCANNED, np.int64)
    for first in range(0, codes.shape[1], _SCANNED):
        block[:] = 0
        for word in range(len(query)):
            column, asked = codes[word, first : first + _SCANNED], query[word]
            for at in range(len(column)):
                block[at] += popcount(column[at] ^ asked)
        for at in range(min(_SCANNED, codes.shape[1] - first)):
            if block[at] < limit:
                found[count], distances[count] = first + at, block[at]
                tally[block[at]] += 1
                count, nearer = count + 1, nearer + 1
                while nearer >= k:
                    limit -= 1
                    nearer -= tally[limit]
    return count


@kernel
def keep_nearest(found: np.ndarray, distances: np.ndarray, tally: np.ndarray, nearest: np.ndarray) -> None:
    """Fill `nearest` by a counting sort."""
    places = np.cumsum(tally) - tally
    for at, row in enumerate(found):
        place = places[distances[at]]
        if place < len(nearest):
            nearest[place] = row
        places[distances[at]] += 1
