"""The token matching stage: comparing the query's patch tokens with those of the best candidates.

It follows the reranking of EffoVPR (Tzachor et al. 2025), on binary codes. Its geometry is that of GMS (Bian et al.
2017): a match is believed if its neighbours move with it, which a change of pose or viewpoint leaves true.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cbir.features import Frame
from cbir.geometry.matched_part import heaviest_box
from cbir.geometry.placement import corners
from cbir.kernels import kernel
from cbir.ranking import Query
from cbir.ranking.tokens import TokenQuery, best_matches, similarities_of, typical_level
from cbir.reranking.scorer import is_strong
from cbir.reranking.stages import Stage


@dataclass(frozen=True)
class TokenMatchingParameters:
    verified: int = 10  # the best of the inverted file, whose keypoints are verified as well
    rivals_quantile: float = 0.85  # a match is distinctive as far as it beats this share of the other candidates'
    min_rivals: int = 64  # fewer candidates are filled up with matches by chance
    neighbourhood: int = 2  # in patches, to each side
    tolerance: int = 1  # in patches: how differently a neighbour may move
    outline_level: float = 0.2  # between a hit's background and its best patch; the outline holds what is above
    background_quantile: float = 0.1  # of a hit's patches


TOKEN_MATCHING = TokenMatchingParameters()


class TokenMatching(Stage):
    reads = frozenset({"tokens"})

    def rerank(self) -> None:
        if not any(map(is_strong, self.shortlist.geometries().values())):  # the tokens must then decide alone
            self.query.embed_mirror()
        self.nominated = np.max([hand.votes() for hand in self.query.tokens] * self.query.allowed.T, axis=0)
        list(self.shortlist.walk(self.nominated, TOKEN_MATCHING.verified, TOKEN_MATCHING.verified))

    def survey(self, positions: np.ndarray) -> Mapping[str, np.ndarray]:
        own, mirrored = self.query.tokens
        images, allowed = own.index.tokens(positions), self.query.allowed[positions].T
        first, second = _compared(own, images), _compared(mirrored, images)
        evidence = {name: np.maximum(first[name] * allowed[0], second[name] * allowed[1]) for name in first}
        return evidence | {"subject_inliers": np.array([self._subject_inliers(at) for at in positions.tolist()])}

    def _subject_inliers(self, position: int) -> float:
        """Measure how much of the query's subject has keypoint inliers, as a shared background has them too."""
        if not ((candidate := self.shortlist.candidates.get(position)) and (geometry := candidate.geometry)):
            return 0.0
        side = math.isqrt(len(salience := self.query.tokens[0].salience))
        x, y = (side * geometry.query_inliers[:2] / geometry.sizes[:2, None]).astype(int).clip(0, side - 1)
        return math.sqrt(salience[np.unique(side * y + x)].sum() / len(salience))


def _compared(query: TokenQuery, images: np.ndarray) -> dict[str, np.ndarray]:
    """Return the evidence about each image in one handedness."""
    similarities, partners = best_matches(query.codes, images)
    rivals = typical_level(similarities, TOKEN_MATCHING.rivals_quantile, TOKEN_MATCHING.min_rivals, query.chance)
    excess, distinctive = (np.maximum(similarities - level, 0) for level in (query.chance, rivals))
    support = np.sqrt(_neighbours_in_step(partners, TOKEN_MATCHING.neighbourhood, TOKEN_MATCHING.tolerance))
    by_token = {
        "tokens": excess**2,
        "subject_tokens": excess**2 * query.salience,
        "token_geometry": distinctive * support,
    }
    return {name: np.sqrt(values.mean(axis=1)) for name, values in by_token.items()}


@kernel
def _neighbours_in_step(partners: np.ndarray, reach: int, tolerance: int) -> np.ndarray:
    """Count, for each mutual match, the matches around it that move in the same way."""
    side, counts = int(math.sqrt(partners.shape[1])), np.zeros(partners.shape)
    across, down = np.arange(side * side) % side, np.arange(side * side) // side
    for image in range(len(partners)):
        own = partners[image]
        for patch in range(len(own)):
            if own[patch] < 0:
                continue
            right, lower = across[own[patch]] - across[patch], down[own[patch]] - down[patch]
            for y in range(max(down[patch] - reach, 0), min(down[patch] + reach + 1, side)):
                for x in range(max(across[patch] - reach, 0), min(across[patch] + reach + 1, side)):
                    other = own[side * y + x]
                    if other >= 0 and other != own[patch]:
                        error = max(abs(across[other] - x - right), abs(down[other] - y - lower))
                        counts[image, patch] += error <= tolerance
    return counts


def outline_in(query: Query, position: int, frame: Frame) -> np.ndarray | None:
    """Return the corners, in the original's pixels, of the box where an image's tokens resemble the query's subject."""
    if not (query.tokens and (index := query.tokens[0].index).present[position]):
        return None
    [image] = index.tokens(np.array([position]))
    heat = sum(
        hand.salience @ np.maximum(similarities_of(hand.codes, image) - hand.chance[:, None], 0) ** 2
        for hand in query.tokens
    )
    heat, side = np.sqrt(heat), math.isqrt(len(image))
    background = np.quantile(heat, TOKEN_MATCHING.background_quantile)
    level = background + TOKEN_MATCHING.outline_level * (heat.max() - background)
    left, top, width, height = np.array(heaviest_box((heat - level).reshape(side, side))) / side
    left = 1 - left - width if frame.flipped else left
    return corners(left, top, width, height) * (frame.source_width, frame.source_height)
