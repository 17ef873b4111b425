"""The translation model of Barnard et al. (2003), fitted by expectation-maximisation (EM).

It is a mixture of nodes, each of which emits a region from a Gaussian and a keyword from a table.
P(keyword, region) is the sum over nodes of P(node) P(keyword | node) P(region | node). Which keyword belongs to which
region is not known, so each region is paired with all of its image's keywords.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from cbir.keywords.parameters import PARAMETERS

_REGIONS_PER_BLOCK = 512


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
        iterations: int = PARAMETERS.em_iterations,
    ) -> Self:
        """Fit to the tagged images' regions, using only these `columns` of their features."""
        present = regions.any(axis=2) & (tags.sum(axis=1) > 0)[:, None]
        raw, keywords = regions[present][:, columns], sparse.csr_array(tags, dtype=np.float32)[np.nonzero(present)[0]]
        keywords = sparse.csr_array(keywords / keywords.sum(axis=1)[:, None])
        centre, scale = raw.mean(axis=0), np.maximum(raw.std(axis=0), 1e-3)
        points = (raw - centre) / scale
        # A small collection gets more nodes for its size.
        usual = max(len(points) // PARAMETERS.regions_per_node, int(np.clip(len(points) // 4, 8, 200)))
        nodes = min(len(points), nodes or min(usual, PARAMETERS.max_nodes))
        means = points[np.random.default_rng(0).choice(len(points), nodes, replace=False)]
        tables = np.repeat(keywords.mean(axis=0)[:, None], nodes, axis=1).astype(np.float32)
        priors, variances = np.full(nodes, 1 / nodes), np.full_like(means, 0.5)
        model = cls(columns, centre, scale, priors, means, variances, tables, np.empty(0))
        for _ in range(iterations):
            model = model._em_step(points, keywords)
        return model

    def _log_joint(self, points: np.ndarray) -> np.ndarray:
        """Return log P(node) P(region | node)."""
        normalisers = (np.log(2 * np.pi * self.variances) + self.means**2 / self.variances).sum(axis=1) / 2
        weights = np.hstack([self.means / self.variances, -0.5 / self.variances])
        return np.hstack([points, points**2]) @ weights.T + (np.log(self.priors) - normalisers).astype(np.float32)

    def _em_step(self, points: np.ndarray, keywords: Any) -> Self:
        sums, counts = np.zeros((len(self.priors), 2 * points.shape[1] + 1)), np.zeros(self.tables.shape)
        likelihood = 0.0
        for first in range(0, len(points), _REGIONS_PER_BLOCK):
            block, paired = points[first : first + _REGIONS_PER_BLOCK], keywords[first : first + _REGIONS_PER_BLOCK]
            odds, peaks = _odds(self._log_joint(block))
            rows = np.arange(len(block)).repeat(np.diff(paired.indptr))
            joint = np.einsum("pn,pn->p", odds[rows], self.tables[paired.indices])
            likelihood += float(paired.data @ (np.log(joint, dtype=float) + peaks[rows]))
            shares = sparse.csr_array((paired.data / joint, paired.indices, paired.indptr), paired.shape)
            counts += self.tables * (shares.T @ odds)
            sums += (odds * (shares @ self.tables)).T @ np.hstack([np.ones_like(block[:, :1]), block, block**2])
        mass = np.maximum(sums[:, :1], 1e-9)
        means, squares = np.hsplit((sums[:, 1:] / mass).astype(np.float32), 2)
        variances = np.maximum(squares - means**2, PARAMETERS.min_variance)
        tables = np.maximum(counts / mass.T, 1e-12).astype(np.float32)
        priors, history = mass[:, 0] / mass.sum(), np.append(self.likelihoods, likelihood / len(points))
        return replace(self, priors=priors, means=means, variances=variances, tables=tables, likelihoods=history)

    def of_regions(self, regions: np.ndarray) -> np.ndarray:
        """Return P(keyword | region) for (n, features)."""
        return self._nodes(regions) @ self.tables.T

    def of_images(self, regions: np.ndarray) -> np.ndarray:
        """Return P(keyword | image), the mean over its regions; zero if it has none."""
        present, predictions = np.asarray(regions.any(axis=2)), []
        for block in np.array_split(np.arange(len(regions)), 1 + present.size // _REGIONS_PER_BLOCK):
            nodes = self._nodes(regions[block].reshape(-1, regions.shape[2])).reshape(len(block), regions.shape[1], -1)
            shares = (present[block] / np.maximum(present[block].sum(axis=1, keepdims=True), 1)).astype(np.float32)
            predictions.append(np.einsum("irn,ir->in", nodes, shares) @ self.tables.T)
        return np.concatenate(predictions)

    def familiarity(self, regions: np.ndarray) -> np.ndarray:
        """Return the share of each image's regions that a node explains better than one Gaussian over all regions."""
        present, shares = np.asarray(regions.any(axis=2)), []
        for block in np.array_split(np.arange(len(regions)), 1 + present.size // _REGIONS_PER_BLOCK):
            points = (regions[block].reshape(-1, regions.shape[2])[:, self.columns] - self.centre) / self.scale
            background = -(np.log(2 * np.pi) + points**2).sum(axis=1) / 2
            known = (self._log_joint(points).max(axis=1) > background).reshape(len(block), regions.shape[1])
            shares.append((known & present[block]).sum(axis=1) / np.maximum(present[block].sum(axis=1), 1))
        return np.concatenate(shares)

    def _nodes(self, regions: np.ndarray) -> np.ndarray:
        """Return P(node | region)."""
        points = (regions[:, self.columns] - self.centre) / self.scale
        odds = _odds(self._log_joint(points) / PARAMETERS.temperature)[0]
        return odds / odds.sum(axis=1, keepdims=True)


def _odds(logarithms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the exponentials relative to each row's peak, and the peaks. A floor avoids slow denormal numbers."""
    peaks = logarithms.max(axis=1)
    return np.exp(np.maximum(logarithms - peaks[:, None], -40)), peaks
