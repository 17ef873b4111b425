"""From two pictures' tentative matches to the maps that they agree on, and the verdict."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cbir.features import Frame
from cbir.geometry.anchoring import is_anchored, is_laid_on, sees_overlay
from cbir.geometry.consensus import find_maps
from cbir.geometry.evidence import exact_inliers, support_of
from cbir.geometry.matching import HIT_X, HIT_Y, QUERY_X, QUERY_Y, REPEATED, SCALE, SIZE, WEIGHT, Partners, matches_of
from cbir.kernels import frozen

VERIFIED = 3.0  # the evidence that it takes
_FEWEST_INLIERS = 3
_MAPS = 2  # refined for each handedness
_WORTH_A_LOOK = 0.6  # support
_MOST_OVERLAYS = 5
_WORTH_SETTING_ASIDE = 1.5  # support
_RIVALLING = 0.3  # of the best support
# Where the query is one thing, the support is multiplied by this much if none of it is there, and if all of it is.
_NONE_THERE, _ALL_THERE = 0.1, 3.2
_SHARE_UNSEEN = 0.1  # assumed for a map that is not worth a look
_MOST_OCCURRENCES = 64


@dataclass(frozen=True)
class Agreement:
    """A map from the query's frame to a candidate's, which is mirrored first if `opposite`."""

    opposite: bool
    affine: np.ndarray
    matches: np.ndarray  # the columns of cbir.geometry.matching
    inliers: np.ndarray  # a mask over them
    count: int  # of inliers
    evidence: float
    inverted: bool = False  # dark in one is light in the other

    @classmethod
    def identical(cls) -> "Agreement":
        """Of two pictures that are the same, and have too few keypoints to show it."""
        return cls(False, np.eye(2, 3), np.empty((REPEATED + 1, 0), np.float32), np.empty(0, bool), 0, VERIFIED)

    @property
    def verified(self) -> bool:
        return self.evidence >= VERIFIED

    @property
    def in_query(self) -> np.ndarray:
        """The rows x, y and size of its inliers there."""
        x, y, size, scale = self.matches[[QUERY_X, QUERY_Y, SIZE, SCALE]].compress(self.inliers, axis=1)
        return np.array([x, y, size / scale])

    @property
    def exactness(self) -> float:
        """Near 1 for a copy, and far less for another view."""
        return min(1.0, exact_inliers(self.matches, self.inliers, self.affine) / (1.2 * self.count + 10))


class Comparison:
    """One way of seeing a query against one image.

    `share_there` is given if the query is one thing. It says how much of that a map finds in the image.
    If it is `boxed`, it is wanted even if it is a watermark.
    """

    def __init__(
        self,
        partners: Mapping[bool, Partners],
        frames: tuple[Frame, Frame],
        keypoints: tuple[np.ndarray, np.ndarray],
        share_there: Callable[[Agreement], float] | None = None,
        inverted: bool = False,
        boxed: bool = False,
    ) -> None:
        self._sizes = np.array([*frames[0][:2], *frames[1][:2]], float)
        self._keypoints = frozen(keypoints[0]), frozen(keypoints[1])
        self._share_there, self._inverted, self._boxed = share_there, inverted, boxed
        self.overlays: list[Agreement] = []  # that have been set aside
        self._matches = {
            opposite: matches_of(*own, *self._keypoints, self._sizes, opposite) for opposite, own in partners.items()
        }

    def proposals(self) -> Iterator[Agreement]:
        """The best few maps, with their support as evidence."""
        for opposite, matches in self._matches.items():
            seeds = np.argsort(-matches[WEIGHT], kind="stable")
            for affine, inliers in zip(*find_maps(matches, seeds, self._sizes, _MAPS), strict=True):
                if (count := int(np.count_nonzero(inliers))) >= _FEWEST_INLIERS:
                    support = support_of(matches, inliers, affine, self._sizes)
                    yield Agreement(opposite, affine, matches, inliers, count, support, self._inverted)

    def most_from(self, proposal: Agreement) -> float:
        return proposal.evidence * (_ALL_THERE if self._share_there else 1)

    def weighed(self, proposal: Agreement) -> Agreement:
        if not self._share_there:
            return proposal
        share = self._share_there(proposal) if proposal.evidence >= _WORTH_A_LOOK else _SHARE_UNSEEN
        return replace(proposal, evidence=proposal.evidence * (_NONE_THERE + share * (_ALL_THERE - _NONE_THERE)))

    def is_overlay(self, found: Agreement) -> bool:
        if self._boxed or found.evidence < _WORTH_SETTING_ASIDE:
            return False
        if not is_anchored(found.matches, found.inliers, found.affine, self._sizes):
            return False
        inliers = found.matches.compress(found.inliers, axis=1)
        return is_laid_on(inliers, found.affine, self._sizes, self._keypoints, found.opposite)

    def drop_overlay(self, found: Agreement) -> None:
        """In both handednesses, as some of its letters are their own mirror images."""
        self.overlays.append(found)
        for opposite, matches in self._matches.items():
            x = matches[HIT_X] if opposite == found.opposite else np.float32(self._sizes[2]) - matches[HIT_X]
            in_hit = sees_overlay(
                x, matches[HIT_Y], found.matches[[HIT_X, HIT_Y, SIZE]].compress(found.inliers, axis=1)
            )
            self._keep(opposite, ~(in_hit | sees_overlay(matches[QUERY_X], matches[QUERY_Y], found.in_query)))

    def drop_inside(self, found: Agreement) -> None:
        """Forget the matches that lie where `found` puts the query."""
        back = np.linalg.inv(np.vstack([found.affine, (0, 0, 1)]))[:2]
        for opposite, matches in self._matches.items():
            x, y = matches[HIT_X : HIT_X + 2]
            x = x if opposite == found.opposite else self._sizes[2] - x
            seen = np.column_stack([x, y]) @ back[:, :2].T + back[:, 2]
            self._keep(opposite, ((seen < 0) | (seen > self._sizes[:2])).any(axis=1))

    def _keep(self, opposite: bool, kept: np.ndarray) -> None:
        self._matches[opposite] = self._matches[opposite].compress(kept, axis=1)


def best_of(comparisons: Sequence[Comparison]) -> Agreement | None:
    """The map with the most evidence, once any overlays are set aside."""
    for _ in range(_MOST_OVERLAYS + 1):
        proposals = [(each, proposal) for each in comparisons for proposal in each.proposals()]
        proposals.sort(key=lambda pair: -pair[1].evidence)
        if not (overlay := _overlay_among(proposals)):
            return _weightiest(proposals)
        for each in comparisons:
            each.drop_overlay(overlay)
    return None


def _overlay_among(proposals: Sequence[tuple[Comparison, Agreement]]) -> Agreement | None:
    """A mark also matches itself in other ways, which may have more support. One with far less is beside the point."""
    least = _RIVALLING * proposals[0][1].evidence if proposals else 0
    return next((found for each, found in proposals if found.evidence >= least and each.is_overlay(found)), None)


def _weightiest(proposals: Sequence[tuple[Comparison, Agreement]]) -> Agreement | None:
    best = None
    for each, proposal in proposals:
        if best and each.most_from(proposal) <= best.evidence:
            break
        if (found := each.weighed(proposal)).evidence > (best.evidence if best else 0):
            best = found
    return best


def occurrences(comparisons: Sequence[Comparison], first: Agreement) -> list[Agreement]:
    """`first`, and each further place where the query is verified."""
    found = [first]
    while len(found) < _MOST_OCCURRENCES:
        for each in comparisons:
            each.drop_inside(found[-1])
        if not ((further := best_of(comparisons)) and further.verified):
            break
        found.append(further)
    return [first, *sorted(found[1:], key=lambda further: -further.evidence)]
