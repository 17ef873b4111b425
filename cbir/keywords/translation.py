"""The translation model: nodes that each emit a region from a Gaussian and a keyword from a table, fitted by EM.

P(keyword, region) is the sum over nodes of P(node) P(keyword | node) P(region | node). Which keyword belongs to which
region is not known, so each region is paired with all of its image's keywords.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

_LEAST_VARIANCE = 0.25  # of a feature's variance over all regions
_REGIONS_PER_NODE, _MOST_NODES = 12, 4000
_ITERATIONS = 8
_WIDE = 1.0  # in variances of the tagged images' regions
_TEMPERATURE = 1.5  # features are correlated, so a diagonal Gaussian is surer than it should be
_BLOCK = 512


@dataclass(frozen=True)
class TranslationModel:
    """Regions come as (images, regions, features); a zero row is no region. Tags are (images, keywords), sparse."""

    columns: np.ndarray  # the features that it uses
    centre: np.ndarray
    scale: np.ndarray
    priors: np.ndarray  # P(node)
    means: np.ndarray
    variances: np.ndarray
    tables: np.ndarray  # (keywords, nodes): P(keyword | node)
    likelihoods: np.ndarray  # the mean log likelihood before each iteration

    @classmethod
    def fit(
        cls,
        regions: np.ndarray,
        tags: Any,
        columns: np.ndarray,
        nodes: int | None = None,
        iterations: int = _ITERATIONS,
    ) -> Self:
        present = regions.any(axis=2) & (tags.sum(axis=1) > 0)[:, None]
        raw, keywords = regions[present][:, columns], sparse.csr_array(tags, dtype=np.float32)[np.nonzero(present)[0]]
        keywords = sparse.csr_array(keywords / keywords.sum(axis=1)[:, None])
        centre, scale = raw.mean(axis=0), np.maximum(raw.std(axis=0), 1e-3)
        points = (raw - centre) / scale
        # A node must gather several regions, or it could not tell which of their images' keywords they share.
        usual = max(len(points) // _REGIONS_PER_NODE, int(np.clip(len(points) // 4, 8, 200)))
        nodes = min(len(points), nodes or min(usual, _MOST_NODES))
        means = points[np.random.default_rng(0).choice(len(points), nodes, replace=False)]
        tables = np.repeat(keywords.mean(axis=0)[:, None], nodes, axis=1).astype(np.float32)
        model = cls(
            columns, centre, scale, np.full(nodes, 1 / nodes), means, np.full_like(means, 0.5), tables, np.empty(0)
        )
        for _ in range(iterations):
            model = model._improved(points, keywords)
        return model

    def _log_joint(self, points: np.ndarray) -> np.ndarray:
        """log P(node) P(region | node)."""
        constants = (
            np.log(self.priors) - (np.log(2 * np.pi * self.variances) + self.means**2 / self.variances).sum(axis=1) / 2
        )
        weights = np.hstack([self.means / self.variances, -0.5 / self.variances])
        return np.hstack([points, points**2]) @ weights.T + constants.astype(np.float32)

    def _improved(self, points: np.ndarray, keywords: Any) -> Self:
        sums, counts = np.zeros((len(self.priors), 2 * points.shape[1] + 1)), np.zeros(self.tables.shape)
        likelihood = 0.0
        for first in range(0, len(points), _BLOCK):
            block, paired = points[first : first + _BLOCK], keywords[first : first + _BLOCK]
            odds, peaks = _odds(self._log_joint(block))
            rows = np.arange(len(block)).repeat(np.diff(paired.indptr))
            joint = np.einsum("pn,pn->p", odds[rows], self.tables[paired.indices])
            likelihood += float(paired.data @ (np.log(joint, dtype=float) + peaks[rows]))
            shares = sparse.csr_array((paired.data / joint, paired.indices, paired.indptr), paired.shape)
            counts += self.tables * (shares.T @ odds)
            sums += (odds * (shares @ self.tables)).T @ np.hstack([np.ones_like(block[:, :1]), block, block**2])
        mass = np.maximum(sums[:, :1], 1e-9)
        means, squares = np.hsplit((sums[:, 1:] / mass).astype(np.float32), 2)
        variances, tables = (
            np.maximum(squares - means**2, _LEAST_VARIANCE),
            np.maximum(counts / mass.T, 1e-12).astype(np.float32),
        )
        history = np.append(self.likelihoods, likelihood / len(points))
        return type(self)(
            self.columns, self.centre, self.scale, mass[:, 0] / mass.sum(), means, variances, tables, history
        )

    def of_regions(self, regions: np.ndarray) -> np.ndarray:
        """P(keyword | region), for (n, features)."""
        return self._nodes(regions) @ self.tables.T

    def of_images(self, regions: np.ndarray) -> np.ndarray:
        """P(keyword | image): the mean over its regions; zero if it has none."""
        present, predictions = np.asarray(regions.any(axis=2)), []
        for block in np.array_split(np.arange(len(regions)), 1 + present.size // _BLOCK):
            nodes = self._nodes(regions[block].reshape(-1, regions.shape[2])).reshape(len(block), regions.shape[1], -1)
            shares = (present[block] / np.maximum(present[block].sum(axis=1, keepdims=True), 1)).astype(np.float32)
            predictions.append(np.einsum("irn,ir->in", nodes, shares) @ self.tables.T)
        return np.concatenate(predictions)

    def familiarity(self, regions: np.ndarray) -> np.ndarray:
        """The share of each image's regions that the nodes explain better than a wide Gaussian around them all."""
        present, shares = np.asarray(regions.any(axis=2)), []
        for block in np.array_split(np.arange(len(regions)), 1 + present.size // _BLOCK):
            points = (regions[block].reshape(-1, regions.shape[2])[:, self.columns] - self.centre) / self.scale
            anything = -(np.log(2 * np.pi * _WIDE) + points**2 / _WIDE).sum(axis=1) / 2
            known = (self._log_joint(points).max(axis=1) > anything).reshape(len(block), regions.shape[1])
            shares.append((known & present[block]).sum(axis=1) / np.maximum(present[block].sum(axis=1), 1))
        return np.concatenate(shares)

    def _nodes(self, regions: np.ndarray) -> np.ndarray:
        odds = _odds(self._log_joint((regions[:, self.columns] - self.centre) / self.scale) / _TEMPERATURE)[0]
        return odds / odds.sum(axis=1, keepdims=True)


def _odds(logarithms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Relative to each row's peak, and never so small as to be slow denormals."""
    peaks = logarithms.max(axis=1)
    return np.exp(np.maximum(logarithms - peaks[:, None], -40)), peaks
