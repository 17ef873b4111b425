"""Making an expanded query from verified hits. The reranking stage chooses those hits.

Average query expansion over words is Hamming query expansion (Tolias and Jégou 2014). Discriminative query expansion
(Arandjelović and Zisserman 2012) takes a linear SVM's weights as the new query.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cbir.kernels import SIGNATURE_BITS, kernel, positive_bits
from cbir.ranking.parameters import RANKING, RankingParameters
from cbir.ranking.protocols import Support
from cbir.vocabulary import BagOfWords


def expand_bag(bag: BagOfWords, support: Sequence[Support], parameters: RankingParameters = RANKING) -> BagOfWords:
    """Add the words that most supporting features fall in, and give each word the majority's signature."""
    if not support:
        return bag
    words = np.concatenate([bag.words, *(hit.words for hit in support)])
    signatures = np.concatenate([bag.signatures, *(hit.signatures for hit in support)])
    order = np.sort(words << 32 | np.arange(len(words))) & 0xFFFFFFFF  # a far quicker argsort
    starts = np.flatnonzero(np.diff(words[order], prepend=-1))
    sizes, firsts = np.diff(starts, append=len(words)), order[starts]
    own = firsts < len(bag.words)
    # Among equally frequent words, those of better hits come first.
    priority = np.where(own, 0, (len(words) - sizes) << 32 | firsts)
    count = min(round(len(bag.words) * (1 + parameters.new_words_per_word)), len(priority))
    chosen = np.flatnonzero(priority <= np.partition(priority, count - 1)[count - 1]) if count else starts[:0]
    voted = _majority_signatures(signatures, order, starts[chosen], sizes[chosen])
    counts = sizes.astype(bag.counts.dtype)
    counts[own] += bag.counts - 1
    return BagOfWords(words[firsts[chosen]], voted, counts[chosen])


@kernel
def _majority_signatures(
    signatures: np.ndarray, order: np.ndarray, starts: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Return a signature for each word, by a vote of its features on each bit."""
    voted = np.empty((len(starts), 2), np.uint64)
    votes = np.empty(SIGNATURE_BITS, np.int32)
    for word in range(len(starts)):
        if sizes[word] == 1:
            voted[word, 0], voted[word, 1] = signatures[order[starts[word]], 0], signatures[order[starts[word]], 1]
            continue
        votes[:] = 0
        for place in range(sizes[word]):
            voter = order[starts[word] + place]
            weight = 2 if place else 3  # the first voter, the query or else the best hit, breaks a tie
            for half in range(2):
                bits, tally = signatures[voter, half], votes[64 * half :]
                for bit in range(64):
                    tally[bit] += weight if (bits >> np.uint64(bit)) & np.uint64(1) else -weight
        voted[word, 0], voted[word, 1] = positive_bits(votes, 0), positive_bits(votes, 1)
    return voted


def separating_direction(positives: Any, negatives: Any) -> np.ndarray:
    """Fit a linear SVM to two dense or sparse matrices of examples, and return the normal of its hyperplane."""
    from scipy import sparse
    from sklearn.svm import SVC

    examples = (sparse.vstack if sparse.issparse(positives) else np.vstack)([positives, negatives])
    products = examples @ examples.T  # there are far fewer examples than dimensions
    labels = np.arange(examples.shape[0]) < positives.shape[0]
    svm = SVC(kernel="precomputed", class_weight="balanced").fit(
        products.toarray() if sparse.issparse(products) else products, labels
    )
    return examples[svm.support_].T @ svm.dual_coef_[0]


def discriminative_word_weights(
    words: np.ndarray, idf: np.ndarray, positives: Sequence[np.ndarray], negatives: Sequence[np.ndarray]
) -> np.ndarray:
    """Return an SVM's unit weights over the ascending `words`. Each example is given as its features' words."""
    from scipy import sparse

    def histograms(images: Sequence[np.ndarray]) -> Any:
        every, rows = np.concatenate(images), np.arange(len(images)).repeat([len(image) for image in images])
        known = (places := column_of[np.minimum(every, len(column_of) - 1)]) >= 0
        matrix = sparse.csr_array((idf[places[known]], (rows[known], places[known])), (len(images), len(words)))
        return sparse.diags_array(1 / np.maximum(np.sqrt((matrix * matrix).sum(axis=1)), 1e-12)) @ matrix

    column_of = np.full(words[-1] + 2, -1)
    column_of[words] = np.arange(len(words))
    weights = separating_direction(histograms(positives), histograms(negatives))
    return weights / max(np.linalg.norm(weights), 1e-12)
