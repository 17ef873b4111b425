"""Tentative matches between two images, from their words and signatures."""

import math
from typing import NamedTuple

import numpy as np

from cbir.features.orientation import UP
from cbir.features.table import POSITION_STEPS, ROUND, SHAPE_STEPS, STEPS_PER_OCTAVE, STEPS_PER_TURN
from cbir.kernels import hamming, kernel

# Distances are in bits, of 128. Unrelated features of one word differ in about 64.
UNLIKE = 52
_ALIKE = 36  # features this close count as a whole repeat
_FADING = 8  # a rival that is this much further than a match counts 1/e
_MATCHING = 46
_CLEAR = 28  # a match this close has its full weight
_UPRIGHT_WEIGHT = 0.6  # of a keypoint with no direction of its own, as its angle agrees in any upright picture
_AMBIGUITY = 0.75  # the power by which a feature's repeats lower its weight
_MOST_REPEATS = 7.0  # that count in the hit, which may show the thing many times

# By distance: how far a feature is a repeat in itself, and its strength as a rival. A match is weighed by the lesser
# count, as features of a kind that the vocabulary has not met all have much the same signature.
LIKENESS = np.array(
    [
        [min((UNLIKE - bits) / (UNLIKE - _ALIKE), 1), (bits < UNLIKE) * math.exp(-bits / _FADING)]
        for bits in range(UNLIKE + 1)
    ],
    np.float32,
)

# The columns of a match. The hit is mirrored first when the match is between opposite handednesses.
# Between ellipses, the local map is a similarity plus [[STRETCH, SHEAR], [SHEAR, -STRETCH]].
# SIZE is the hit's keypoint's. REPEATED runs from 0 to 1, where both pictures have the feature elsewhere too.
QUERY_X, QUERY_Y, HIT_X, HIT_Y, SCALE, COSINE, SINE, WEIGHT, STRETCH, SHEAR, SIZE, DISTANCE, REPEATED = range(13)
_UP = UP * STEPS_PER_TURN // 360


class Partners(NamedTuple):
    """Of a hit's features in the query, for one handedness. Several may have one partner, as the thing may recur."""

    closest: np.ndarray  # (hit's features, 2) int32: the query's row, and the distance
    in_hit: np.ndarray  # (query's features, 2): for each, the sum of `LIKENESS` over the hit's features
    in_query: np.ndarray  # and over those elsewhere in the query


@kernel
def closest(
    offsets: np.ndarray,
    query_rows: np.ndarray,
    query_words: np.ndarray,
    query_signatures: np.ndarray,
    query_count: int,
    words: np.ndarray,
    signatures: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The first two fields of `Partners`, for each handedness. The query's words are listed by pair, from `offsets`."""
    partners, in_hit = np.full((2, len(words), 2), UNLIKE, np.int32), np.zeros((2, query_count, 2), np.float32)
    for row in range(len(words)):
        pair = words[row] >> 1
        if pair + 1 >= len(offsets):  # a damaged file
            continue
        for entry in range(offsets[pair], offsets[pair + 1]):
            distance = hamming(query_signatures, entry, signatures, row)
            if distance < UNLIKE:
                hand = (words[row] ^ query_words[entry]) & 1
                in_hit[hand, query_rows[entry], 0] += LIKENESS[distance, 0]
                in_hit[hand, query_rows[entry], 1] += LIKENESS[distance, 1]
                if distance < partners[hand, row, 1]:
                    partners[hand, row, 0], partners[hand, row, 1] = query_rows[entry], distance
    return partners, in_hit


@kernel
def repeats_within(
    offsets: np.ndarray,
    rows: np.ndarray,
    words: np.ndarray,
    signatures: np.ndarray,
    assignments: np.ndarray,
    places: np.ndarray,
) -> np.ndarray:
    """The last field of `Partners`. `places` has each one's x, y and size.

    One place may be described several times, so the count is in units of what is like it at its own.
    """
    near, far = np.zeros((len(places), 1), np.float32), np.zeros((len(places), 2), np.float32)
    for nearest in range(len(words)):
        if assignments[nearest] == 0:
            pair, row = words[nearest] >> 1, rows[nearest]
            for entry in range(offsets[pair], offsets[pair + 1]):
                if words[entry] == words[nearest]:
                    other, distance = rows[entry], min(hamming(signatures, entry, signatures, nearest), UNLIKE)
                    apart = (places[other, 0] - places[row, 0]) ** 2 + (places[other, 1] - places[row, 1]) ** 2
                    if apart > places[row, 2] ** 2:
                        far[other, 0] += LIKENESS[distance, 0]
                        far[other, 1] += LIKENESS[distance, 1]
                    else:
                        near[other, 0] += LIKENESS[distance, 0]
    return far / np.maximum(near, np.float32(1))


@kernel
def matches_of(
    partners: np.ndarray,
    in_hit: np.ndarray,
    in_query: np.ndarray,
    query_keypoints: np.ndarray,
    keypoints: np.ndarray,
    sizes: np.ndarray,
    opposite: bool,
) -> np.ndarray:
    """The columns above, for the hit's features that have a partner. `sizes` is both frames' width and height."""
    count = 0
    for row in range(len(partners)):
        count += partners[row, 1] <= _MATCHING
    matches, at = np.zeros((REPEATED + 1, count), np.float32), 0
    for row in range(len(partners)):
        partner, distance = partners[row, 0], partners[row, 1]
        if distance > _MATCHING:
            continue
        x, angle = float(keypoints[row, 0]), float(keypoints[row, 3])
        if opposite:
            x, angle = POSITION_STEPS - x, STEPS_PER_TURN / 2 - angle
        turn = np.float32((angle - query_keypoints[partner, 3]) * (2 * math.pi / STEPS_PER_TURN))
        matches[QUERY_X, at] = query_keypoints[partner, 0] * sizes[0] / POSITION_STEPS
        matches[QUERY_Y, at] = query_keypoints[partner, 1] * sizes[1] / POSITION_STEPS
        matches[HIT_X, at] = x * sizes[2] / POSITION_STEPS
        matches[HIT_Y, at] = keypoints[row, 1] * sizes[3] / POSITION_STEPS
        matches[SIZE, at] = np.exp2(np.float32(keypoints[row, 2] / STEPS_PER_OCTAVE))
        matches[SCALE, at] = matches[SIZE, at] / np.exp2(np.float32(query_keypoints[partner, 2] / STEPS_PER_OCTAVE))
        matches[COSINE, at], matches[SINE, at] = math.cos(turn), math.sin(turn)
        if keypoints.shape[1] > 4:
            hand = -1.0 if opposite else 1.0
            ours = complex(float(query_keypoints[partner, 4]) - ROUND, float(query_keypoints[partner, 5]) - ROUND)
            theirs = complex(float(keypoints[row, 4]) - ROUND, hand * (float(keypoints[row, 5]) - ROUND))
            _between_ellipses(ours / SHAPE_STEPS, theirs / SHAPE_STEPS, matches[:, at])
        in_theirs, in_ours, own = (
            max(in_hit[partner, 0] - LIKENESS[distance, 0], 0),
            in_query[partner, 0],
            LIKENESS[distance, 1],
        )
        theirs_again = max(min(in_theirs, in_hit[partner, 1] / own - 1, _MOST_REPEATS), 0.0)
        ours_again = min(in_ours, in_query[partner, 1] / own)
        clarity = min((UNLIKE - distance) / (UNLIKE - _CLEAR), 1.0) * (
            _UPRIGHT_WEIGHT if keypoints[row, 3] == _UP else 1
        )
        matches[WEIGHT, at] = clarity / np.float32((1 + theirs_again) * (1 + ours_again)) ** np.float32(_AMBIGUITY)
        matches[DISTANCE, at], matches[REPEATED, at] = distance, min(in_theirs, in_ours, 1.0)
        at += 1
    return matches


@kernel
def _between_ellipses(ours: complex, theirs: complex, match: np.ndarray) -> None:
    """Undo the query's shape, turn, and apply the hit's. With points as complex z, each is z -> a z + b conj(z)."""
    turn = complex(match[COSINE], match[SINE])
    a, b = turn * math.cosh(abs(ours)), -turn * ours * math.sinh(abs(ours) + 1e-9) / (abs(ours) + 1e-9)
    c, d = math.cosh(abs(theirs)), theirs * math.sinh(abs(theirs) + 1e-9) / (abs(theirs) + 1e-9)
    similar, skew = c * a + d * b.conjugate(), c * b + d * a.conjugate()
    match[COSINE], match[SINE] = similar.real / abs(similar), similar.imag / abs(similar)
    match[STRETCH], match[SHEAR] = match[SCALE] * skew.real, match[SCALE] * skew.imag
