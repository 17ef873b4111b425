"""Average query expansion over words: a vote per word on the signatures (Tolias and Jégou 2014)."""

from collections.abc import Sequence

import numpy as np

from cbir.kernels import SIGNATURE_BITS, kernel
from cbir.ranking.protocols import Support
from cbir.vocabulary import Bag
from cbir.vocabulary.signatures import pack_signs

_NEW_WORDS = 2  # at most this many for each word of the query
_OWN_VOTE, _SUPPORT_VOTE = 3, 2  # the query outvotes one supporting feature, but not two


def expand(bag: Bag, support: Sequence[Support]) -> Bag:
    """The query's words and the new words that most of the supporting features fall in."""
    if not support:
        return bag
    words = np.concatenate([bag.words, *(hit.words for hit in support)])
    signatures = np.concatenate([bag.signatures, *(hit.signatures for hit in support)])
    order = np.argsort(words << 32 | np.arange(len(words)))
    starts = np.flatnonzero(np.diff(words[order], prepend=-1))
    sizes, leaders = np.diff(starts, append=len(words)), order[starts]
    own = leaders < len(bag.words)
    # Among equally frequent words, those of better hits come first.
    priority = np.where(own, 0, (len(words) - sizes) << 32 | leaders)
    chosen = np.sort(np.argsort(priority)[: round(len(bag.words) * (1 + _NEW_WORDS))])
    voted = _vote(signatures, order, starts[chosen], sizes[chosen])
    counts = sizes.astype(bag.counts.dtype)
    counts[own] += bag.counts - 1
    return Bag(words[leaders[chosen]], voted, counts[chosen])


@kernel
def _vote(signatures: np.ndarray, order: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    voted = np.empty((len(starts), 2), np.uint64)
    votes = np.empty(SIGNATURE_BITS, np.int64)
    for word in range(len(starts)):
        votes[:] = 0
        for place in range(sizes[word]):
            voter = order[starts[word] + place]
            weight = _SUPPORT_VOTE if place else _OWN_VOTE  # the first voter is the query, or else the best hit
            for half in range(2):
                bits, tally = signatures[voter, half], votes[64 * half :]
                for bit in range(64):
                    tally[bit] += weight if (bits >> np.uint64(bit)) & np.uint64(1) else -weight
        voted[word, 0], voted[word, 1] = pack_signs(votes, 0), pack_signs(votes, 1)
    return voted
