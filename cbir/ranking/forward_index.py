"""The forward index: each feature's word and signature, image by image, as spatial verification reads them.

A feature that has a word to itself in its image has the signature of that word's posting, and it is stored only there.
`in_postings` has a bit set for each such feature. `feature_signatures` holds the others', in order, and
`own_counts` says how many of those each image has.
"""

from functools import cached_property

import numpy as np

from cbir.features.table import starts_of
from cbir.kernels import frozen, kernel, prefetch
from cbir.ranking.protocols import Arrays


class ForwardIndex:
    """Reads the forward index of one `words` part."""

    def __init__(self, part: Arrays) -> None:
        self._part, self.starts = part, starts_of(part["feature_counts"])
        self._words, self._own = frozen(part["feature_words"]), frozen(part["feature_signatures"])
        self._postings = tuple(frozen(part[name]) for name in ("offsets", "entries", "signatures"))

    @cached_property
    def _own_starts(self) -> np.ndarray:
        return starts_of(self._part["own_counts"])

    def in_postings(self, first: int, last: int) -> np.ndarray:
        """Mark which of these features of the part have their signature in a posting."""
        bits = self._part["in_postings"][first // 8 : last // 8 + 1]
        return np.unpackbits(bits, count=first % 8 + last - first)[first % 8 :].view(bool)

    def words(self, row: int) -> np.ndarray:
        return self._words[self.starts[row] : self.starts[row + 1]]

    def signatures(self, row: int, wanted: np.ndarray | None = None) -> np.ndarray:
        """Return (n, 2) signatures of one image. Those not `wanted` may be left 0, which saves a read for each."""
        own, images = self._own[self._own_starts[row] : self._own_starts[row + 1]], len(self.starts) - 1
        posted = self.in_postings(self.starts[row], self.starts[row + 1])
        return _gather_signatures(
            row, images, self.words(row), posted, posted if wanted is None else wanted, own, *self._postings
        )

    def all_signatures(self) -> np.ndarray:
        return np.concatenate([self.signatures(row) for row in range(len(self.starts) - 1)])


@kernel
def _gather_signatures(
    row: int,
    rows: int,
    words: np.ndarray,
    posted: np.ndarray,
    wanted: np.ndarray,
    own: np.ndarray,
    offsets: np.ndarray,
    entries: np.ndarray,
    signatures: np.ndarray,
) -> np.ndarray:
    """Collect an image's signatures from its own rows and from the posting lists. Stored numbers are not trusted.

    It works in three passes, each of which prefetches the memory that the next reads.
    """
    found, expanded_vectors = np.zeros((len(words), 2), np.uint64), np.empty((len(words), 4), np.int64)
    count, taken = 0, 0
    for at in range(len(words)):
        if not posted[at] and taken < len(own):
            found[at, 0], found[at, 1] = own[taken, 0], own[taken, 1]
            taken += 1
        expanded_vectors[count, 0] = at
        count += posted[at] & wanted[at] & (words[at] >> 1 < len(offsets) - 1)
    share = (row + 0.5) / rows
    for at in range(count):
        pair = np.int64(words[expanded_vectors[at, 0]] >> 1)
        first, end = max(offsets[pair], 0), min(offsets[pair + 1], len(entries))
        guess = first + int((end - first) * share)  # a list is sorted by image, and spread about evenly over them
        expanded_vectors[at, 1], expanded_vectors[at, 2], expanded_vectors[at, 3] = first, end, guess
        prefetch(entries, guess * entries.itemsize)
    for at in range(count):
        entry = 2 * row + int(words[expanded_vectors[at, 0]] & 1)
        expanded_vectors[at, 1] = _galloping_search(
            entry, entries, expanded_vectors[at, 1], expanded_vectors[at, 2], expanded_vectors[at, 3]
        )
        prefetch(signatures, 16 * expanded_vectors[at, 1])
    for at in range(count):
        feature, posting = expanded_vectors[at, 0], expanded_vectors[at, 1]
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
