"""The forward index: each feature's word and signature, image by image, as spatial verification reads them.

A feature that has a word to itself in its image has the signature of that word's posting, and it is stored only there.
`in_postings` has a bit set for each such feature. `feature_signatures` holds the others', in order, and
`own_counts` says how many of those each image has.
"""

from typing import NamedTuple

import numpy as np

from cbir.features.table import starts_of
from cbir.kernels import frozen, kernel, prefetch
from cbir.ranking.protocols import Arrays


class ForwardArrays(NamedTuple):
    """A forward index as kernels take it."""

    starts: np.ndarray  # of each image's features
    words: np.ndarray
    in_postings: np.ndarray
    own_starts: np.ndarray
    own_signatures: np.ndarray
    offsets: np.ndarray  # these three are the inverted file
    entries: np.ndarray
    signatures: np.ndarray


class ForwardIndex:
    """Reads the forward index of one `words` part."""

    def __init__(self, part: Arrays) -> None:
        self.starts, own_starts = starts_of(part["feature_counts"]), starts_of(part["own_counts"])
        features = self.starts, part["feature_words"], part["in_postings"], own_starts, part["feature_signatures"]
        self.arrays = ForwardArrays(*map(frozen, (*features, part["offsets"], part["entries"], part["signatures"])))

    def in_postings(self, first: int, last: int) -> np.ndarray:
        """Mark which of these features of the part have their signature in a posting."""
        bits = self.arrays.in_postings[first // 8 : last // 8 + 1]
        return np.unpackbits(bits, count=first % 8 + last - first)[first % 8 :].view(bool)

    def words(self, row: int) -> np.ndarray:
        return self.arrays.words[self.starts[row] : self.starts[row + 1]]

    def signatures(self, row: int, wanted: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the (n, 2) signatures of an image's features, or of those that a mask or their rows select."""
        return gather_signatures(self.arrays, row, np.arange(len(self.words(row)))[wanted])

    def all_signatures(self) -> np.ndarray:
        return np.concatenate([self.signatures(row) for row in range(len(self.starts) - 1)])


@kernel
def gather_signatures(index: ForwardArrays, row: int, features: np.ndarray) -> np.ndarray:
    """Collect features' signatures from their image's rows and from the posting lists. Stored numbers are not trusted.

    It works in passes, each of which prefetches the memory that the next reads.
    """
    start, offsets, entries, signatures = index.starts[row], index.offsets, index.entries, index.signatures
    words = index.words[start : index.starts[row + 1]][: max(8 * len(index.in_postings) - start, 0)]
    own = index.own_signatures[index.own_starts[row] : index.own_starts[row + 1]]
    own_rows, taken = np.empty(len(words), np.int32), 0  # -1 for a feature whose signature is in a posting
    for at in range(len(words)):
        posted = np.int64(index.in_postings[np.uint64(start + at) >> np.uint64(3)]) >> (7 - ((start + at) & 7)) & 1
        own_rows[at], taken = taken | -posted, taken + 1 - posted
    found, lookups, count = np.zeros((len(features), 2), np.uint64), np.empty((len(features), 5), np.int64), 0
    for at, feature in enumerate(features):
        if feature < len(words):
            if len(own):  # a posting's signature overwrites this, which is quicker than a branch
                own_row = min(max(own_rows[feature], 0), len(own) - 1)
                found[at, 0], found[at, 1] = own[own_row, 0], own[own_row, 1]
            lookups[count, 0], lookups[count, 4] = at, words[feature]
            count += (own_rows[feature] < 0) & (words[feature] >> 1 < len(offsets) - 1)
    share = (row + 0.5) / (len(index.starts) - 1)
    for at in range(count):
        pair = lookups[at, 4] >> 1
        first, end = max(offsets[pair], 0), min(offsets[pair + 1], len(entries))
        guess = first + int((end - first) * share)  # a list is sorted by image, and spread about evenly over them
        lookups[at, 1], lookups[at, 2], lookups[at, 3] = first, end, guess
        prefetch(entries, guess * entries.itemsize)
    for at in range(count):
        entry = 2 * row + (lookups[at, 4] & 1)
        lookups[at, 1] = _galloping_search(entry, entries, lookups[at, 1], lookups[at, 2], lookups[at, 3])
        prefetch(signatures, 16 * lookups[at, 1])
    for at in range(count):
        feature, posting = lookups[at, 0], lookups[at, 1]
        if posting >= 0:
            found[feature, 0], found[feature, 1] = signatures[posting, 0], signatures[posting, 1]
    return found


@kernel
def _galloping_search(entry: int, entries: np.ndarray, first: int, end: int, guess: int) -> int:
    """Find `entry` in the sorted `entries[first:end]`, searching outwards from a guess. Returns -1 if that is empty."""
    if first >= end:
        return -1
    reach = 8
    while (guess - reach > first and entries[guess - reach] > entry) or (
        guess + reach < end and entries[guess + reach] <= entry
    ):
        reach *= 4
    low = max(first, guess - reach)
    size = min(end, guess + reach) - low
    while size > 1:
        half = size >> 1
        low += half * (entries[np.uint64(low + half)] <= entry)
        size -= half
    return low
