"""One-to-one matches between two images, from their words and signatures."""

import math

import numpy as np

from cbir.features.orientation import UP
from cbir.features.table import POSITION_STEPS, ROUND, SHAPE_STEPS, STEPS_PER_OCTAVE, STEPS_PER_TURN
from cbir.kernels import hamming, kernel

MAX_DISTANCE = 44  # of 128 bits; unrelated features of one word differ in about 64
_CLEAR_MARGIN = 16  # a match this much closer than any rival is unambiguous
NO_RIVAL = MAX_DISTANCE + 8

# The columns of a match. The hit is mirrored first when the match is between opposite handednesses.
# Between ellipses, the local map is a similarity plus [[STRETCH, SHEAR], [SHEAR, -STRETCH]].
# UPRIGHT is 1 where the hit's keypoint has no direction of its own.
QUERY_X, QUERY_Y, HIT_X, HIT_Y, SCALE, COSINE, SINE, WEIGHT, STRETCH, SHEAR, UPRIGHT = range(11)
_UP = UP * STEPS_PER_TURN // 360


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
    """For each handedness and feature of each image: its closest partner, their distance, and the runner-up's.

    The query's assignments are listed by word pair, from `offsets`.
    """
    of_query = np.full((2, query_count, 3), NO_RIVAL, np.int32)
    of_hit = np.full((2, len(words), 3), NO_RIVAL, np.int32)
    for row in range(len(words)):
        pair = words[row] >> 1
        if pair + 1 >= len(offsets):  # a damaged file
            continue
        for entry in range(offsets[pair], offsets[pair + 1]):
            distance = hamming(query_signatures, entry, signatures, row)
            if distance < NO_RIVAL:
                hand = (words[row] ^ query_words[entry]) & 1
                _offer(of_query, hand, query_rows[entry], row, distance)
                _offer(of_hit, hand, row, query_rows[entry], distance)
    return of_query, of_hit


@kernel
def _offer(table: np.ndarray, hand: int, row: int, partner: int, distance: int) -> None:
    table[hand, row, 2] = min(table[hand, row, 2], max(table[hand, row, 1], distance))
    if distance < table[hand, row, 1]:
        table[hand, row, 0], table[hand, row, 1] = partner, distance


@kernel
def mutual_matches(
    of_query: np.ndarray,
    of_hit: np.ndarray,
    query_keypoints: np.ndarray,
    keypoints: np.ndarray,
    sizes: np.ndarray,
    opposite: bool,
) -> np.ndarray:
    """Features that are each other's closest, as rows of the columns above. `sizes` is both frames' width, height.

    The weight falls towards 0 where a rival is almost as close, as on text and repeated texture.
    """
    matches = np.zeros((min(len(of_query), len(of_hit)), 11), np.float32)
    count = 0
    for row in range(len(of_hit)):
        partner, distance = of_hit[row, 0], of_hit[row, 1]
        if distance > MAX_DISTANCE or of_query[partner, 0] != row:
            continue
        x, angle = float(keypoints[row, 0]), float(keypoints[row, 3])
        if opposite:
            x, angle = POSITION_STEPS - x, STEPS_PER_TURN / 2 - angle
        turn = (angle - query_keypoints[partner, 3]) * (2 * math.pi / STEPS_PER_TURN)
        matches[count, QUERY_X] = query_keypoints[partner, 0] * sizes[0] / POSITION_STEPS
        matches[count, QUERY_Y] = query_keypoints[partner, 1] * sizes[1] / POSITION_STEPS
        matches[count, HIT_X] = x * sizes[2] / POSITION_STEPS
        matches[count, HIT_Y] = keypoints[row, 1] * sizes[3] / POSITION_STEPS
        matches[count, SCALE] = 2 ** ((float(keypoints[row, 2]) - query_keypoints[partner, 2]) / STEPS_PER_OCTAVE)
        matches[count, COSINE], matches[count, SINE] = math.cos(turn), math.sin(turn)
        matches[count, UPRIGHT] = keypoints[row, 3] == _UP
        if keypoints.shape[1] > 4:
            hand = -1.0 if opposite else 1.0
            ours = complex(float(query_keypoints[partner, 4]) - ROUND, float(query_keypoints[partner, 5]) - ROUND)
            theirs = complex(float(keypoints[row, 4]) - ROUND, hand * (float(keypoints[row, 5]) - ROUND))
            _between_ellipses(ours / SHAPE_STEPS, theirs / SHAPE_STEPS, matches[count])
        margin = min(of_hit[row, 2], of_query[partner, 2]) - distance
        matches[count, WEIGHT] = min(1.0, (margin + 1) / _CLEAR_MARGIN)
        count += 1
    return matches[:count]


@kernel
def _between_ellipses(ours: complex, theirs: complex, match: np.ndarray) -> None:
    """Undo the query's shape, turn, and apply the hit's. With points as complex z, each is z -> a z + b conj(z)."""
    turn = complex(match[COSINE], match[SINE])
    a, b = turn * math.cosh(abs(ours)), -turn * ours * math.sinh(abs(ours) + 1e-9) / (abs(ours) + 1e-9)
    c, d = math.cosh(abs(theirs)), theirs * math.sinh(abs(theirs) + 1e-9) / (abs(theirs) + 1e-9)
    similar, skew = c * a + d * b.conjugate(), c * b + d * a.conjugate()
    match[COSINE], match[SINE] = similar.real / abs(similar), similar.imag / abs(similar)
    match[STRETCH], match[SHEAR] = match[SCALE] * skew.real, match[SCALE] * skew.imag
