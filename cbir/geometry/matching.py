"""Tentative matches between two images, from their visual words and binary signatures (Jégou et al. 2008)."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from cbir.features.orientation import UPRIGHT
from cbir.features.table import POSITION_STEPS, SHAPE_STEPS, SHAPE_ZERO, STEPS_PER_OCTAVE, STEPS_PER_TURN
from cbir.kernels import hamming, kernel


class MatchingParameters(NamedTuple):
    """Distances are Hamming distances between signatures of 128 bits. Unrelated features differ in about 64."""

    unrelated_distance: int = 52  # features this far apart have nothing in common
    max_distance: int = 46  # the furthest that two features may be and still match
    clear_distance: int = 28  # a match this close has its full weight
    repeat_distance: int = 36  # another feature this close counts as a whole repeat
    rival_decay: float = 8.0  # a rival that is this much further away than the match counts 1/e of a repeat
    max_repeats: float = 7.0  # more repeats in the hit are ignored, as it may show the object many times
    burstiness_power: float = 0.75  # a match's weight is divided by its number of repeats to this power
    upright_weight: float = 0.6  # for a keypoint with no direction, whose angle agrees in any upright picture


# Matches are the columns of a float32 array with the rows below. The hit is mirrored first if its handedness is
# opposite to the query's. SIZE is that of the hit's keypoint. Between two ellipses, the local transform is a
# similarity plus [[STRETCH, SHEAR], [SHEAR, -STRETCH]]. REPEATED is 1 if both pictures have the feature elsewhere too.
QUERY_X, QUERY_Y, HIT_X, HIT_Y, SCALE, COSINE, SINE, WEIGHT, STRETCH, SHEAR, SIZE, DISTANCE, REPEATED = range(13)
_UP = UPRIGHT * STEPS_PER_TURN // 360


# An image can match a query in four ways, or channels: as it is or mirrored, and against the query or its negative.
CHANNELS, OPPOSITE, INVERTED = 4, 1, 2


class WordLists(NamedTuple):
    """A query's features, sorted by visual word. A feature is listed once for each word that it was assigned to."""

    offsets: np.ndarray  # where each pair of mirror words starts
    rows: np.ndarray  # of the features
    channels: np.ndarray  # in which each matches a feature that has the pair's even word
    signatures: np.ndarray


@cache
def repeat_weights(parameters: MatchingParameters) -> np.ndarray:
    """For each distance, how much a feature counts as a repeat: in itself, and as a rival to a closer match.

    A match is weighed by the smaller of the two sums. Features of a kind that the vocabulary has not met all have
    much the same signature, so the first sum alone would call them all repeats.
    """
    limit, decay = parameters.unrelated_distance, parameters.rival_decay
    rows = [
        [min((limit - bits) / (limit - parameters.repeat_distance), 1), (bits < limit) * math.exp(-bits / decay)]
        for bits in range(limit + 1)
    ]
    return np.array(rows, np.float32)


@kernel
def nearest_in_word(
    query: WordLists, query_count: int, words: np.ndarray, signatures: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each channel, find the query's nearest feature to each of a hit's, and count the query's repeats in the hit.

    The first result has the query's row and the distance. The second sums `repeat_weights` for each query feature.
    """
    unrelated, offsets = len(weights) - 1, query.offsets
    nearest = np.full((CHANNELS, len(words), 2), unrelated, np.int32)
    repeats = np.zeros((CHANNELS, query_count, 2), np.float32)
    for row in range(len(words)):
        pair = words[row] >> 1
        if pair + 1 >= len(offsets):  # a damaged file
            continue
        for entry in range(offsets[pair], offsets[pair + 1]):
            distance = hamming(query.signatures, entry, signatures, row)
            if distance < unrelated:
                channel, partner = query.channels[entry] ^ (words[row] & OPPOSITE), query.rows[entry]
                repeats[channel, partner, 0] += weights[distance, 0]
                repeats[channel, partner, 1] += weights[distance, 1]
                if distance < nearest[channel, row, 1]:
                    nearest[channel, row, 0], nearest[channel, row, 1] = partner, distance
    return nearest, repeats


@kernel
def repeats_within(query: WordLists, is_nearest: np.ndarray, circles: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Sum `repeat_weights` for each query feature over those elsewhere in the query. `circles` has x, y and size.

    One spot may be described several times, so the sum is divided by the number of like features at that spot.
    """
    near, far = np.zeros((len(circles), 1), np.float32), np.zeros((len(circles), 2), np.float32)
    offsets, rows, channels, signatures = query
    for pair in range(len(offsets) - 1):
        for own in range(offsets[pair], offsets[pair + 1]):
            for entry in range(offsets[pair], offsets[pair + 1] * is_nearest[own]):
                if channels[entry] == channels[own]:
                    row, other = rows[own], rows[entry]
                    distance = min(hamming(signatures, entry, signatures, own), len(weights) - 1)
                    apart = (circles[other, 0] - circles[row, 0]) ** 2 + (circles[other, 1] - circles[row, 1]) ** 2
                    if apart > circles[row, 2] ** 2:
                        far[other, 0] += weights[distance, 0]
                        far[other, 1] += weights[distance, 1]
                    else:
                        near[other, 0] += weights[distance, 0]
    return far / np.maximum(near, np.float32(1))


@kernel
def tentative_matches(
    nearest: np.ndarray,
    repeats_in_hit: np.ndarray,
    repeats_in_query: np.ndarray,
    query_keypoints: np.ndarray,
    keypoints: np.ndarray,
    sizes: np.ndarray,
    opposite: bool,
    weights: np.ndarray,
    parameters: MatchingParameters,
) -> np.ndarray:
    """Make a match of each feature of the hit whose nearest is close enough. `sizes` has both frames' sides.

    A match weighs less the further apart its signatures are, and the more often its feature repeats (burstiness).
    """
    count = 0
    for row in range(len(nearest)):
        count += nearest[row, 1] <= parameters.max_distance
    matches, at = np.zeros((REPEATED + 1, count), np.float32), 0
    for row in range(len(nearest)):
        partner, distance = nearest[row, 0], nearest[row, 1]
        if distance > parameters.max_distance:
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
            ours = complex(
                float(query_keypoints[partner, 4]) - SHAPE_ZERO, float(query_keypoints[partner, 5]) - SHAPE_ZERO
            )
            theirs = complex(float(keypoints[row, 4]) - SHAPE_ZERO, hand * (float(keypoints[row, 5]) - SHAPE_ZERO))
            _between_ellipses(ours / SHAPE_STEPS, theirs / SHAPE_STEPS, matches[:, at])
        alike_in_hit = max(repeats_in_hit[partner, 0] - weights[distance, 0], 0)
        alike_in_query, own = repeats_in_query[partner, 0], weights[distance, 1]
        in_hit = max(min(alike_in_hit, repeats_in_hit[partner, 1] / own - 1, parameters.max_repeats), 0.0)
        in_query = min(alike_in_query, repeats_in_query[partner, 1] / own)
        unrelated = parameters.unrelated_distance
        weight = min((unrelated - distance) / (unrelated - parameters.clear_distance), 1.0)
        weight *= parameters.upright_weight if keypoints[row, 3] == _UP else 1
        burst = np.float32((1 + in_hit) * (1 + in_query))
        matches[WEIGHT, at] = weight / burst ** np.float32(parameters.burstiness_power)
        matches[DISTANCE, at], matches[REPEATED, at] = distance, min(alike_in_hit, alike_in_query, 1.0)
        at += 1
    return matches


@kernel
def _between_ellipses(ours: complex, theirs: complex, match: np.ndarray) -> None:
    """Set a match's local transform: undo the query's shape, rotate, and apply the hit's shape.

    With points as complex numbers z, each of these steps is z -> a z + b conj(z).
    """
    turn = complex(match[COSINE], match[SINE])
    a, b = turn * math.cosh(abs(ours)), -turn * ours * math.sinh(abs(ours) + 1e-9) / (abs(ours) + 1e-9)
    c, d = math.cosh(abs(theirs)), theirs * math.sinh(abs(theirs) + 1e-9) / (abs(theirs) + 1e-9)
    similar, skew = c * a + d * b.conjugate(), c * b + d * a.conjugate()
    match[COSINE], match[SINE] = similar.real / abs(similar), similar.imag / abs(similar)
    match[STRETCH], match[SHEAR] = match[SCALE] * skew.real, match[SCALE] * skew.imag
