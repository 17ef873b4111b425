"""The translation model of Barnard et al. (2003), fitted by expectation-maximisation (EM).

It is a mixture of nodes, each of which emits a region from a Gaussian and a keyword from a table.
P(keyword, region) is the sum over nodes of P(node) P(keyword | node) P(region | node). Which keyword belongs to which
region is not known, so each region is paired with all of its image's keywords. The regions compete for each keyword
(Duygulu et al. 2002), or a node would learn what happened to lie beside its regions as firmly as what they show.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from cbir.features.table import starts_of
from cbir.kernels import kernel, true_indices
from cbir.keywords.parameters import PARAMETERS
from cbir.parallel import stream

_REGIONS_PER_BLOCK = 512
_IMAGES_PER_TASK = 512  # of a thread, in one iteration
_NEGLIGIBLE = 16  # a node whose log probability is this far below a region's best is not trained on it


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
    likelihoods: np.ndarray  # the mean log likelihood before each iteration; competition may lower it

    @classmethod
    def fit(
        cls,
        regions: np.ndarray,
        tags: Any,
        columns: np.ndarray,
        nodes: int | None = None,
        iterations: int = PARAMETERS.em_iterations,
        workers: int = 1,
    ) -> Self:
        """Fit to the tagged images' regions, in any order, using only these `columns` of their features."""
        present = regions.any(axis=2) & (tags.sum(axis=1) > 0)[:, None]
        raw, used = regions[present][:, columns], np.flatnonzero(present.any(axis=1))
        keywords, starts = sparse.csr_array(tags > 0)[used], starts_of(present[used].sum(axis=1))
        centre = raw.mean(axis=0, dtype=float).astype(np.float32)
        scale = np.maximum(raw.std(axis=0, dtype=float), 1e-3).astype(np.float32)
        points = np.ascontiguousarray((raw - centre) / scale, np.float32)
        # A small collection gets more nodes for its size.
        usual = max(len(points) // PARAMETERS.regions_per_node, int(np.clip(len(points) // 4, 8, 200)))
        nodes = min(len(points), nodes or min(usual, PARAMETERS.max_nodes))
        # The nodes start at evenly spaced quantiles of the regions, where a random sample could miss a whole kind.
        means = points[np.argsort(points.sum(axis=1))[(2 * np.arange(nodes) + 1) * len(points) // (2 * nodes)]]
        tables = np.repeat((keywords.sum(axis=0) / keywords.sum())[:, None], nodes, axis=1).astype(np.float32)
        priors, variances = np.full(nodes, 1 / nodes), np.full_like(means, 0.5)
        model = cls(columns, centre, scale, priors, means, variances, tables, np.empty(0))
        for _ in range(iterations):
            model = model._em_step(points, starts, keywords, workers)
        return model

    @cached_property
    def _weights(self) -> np.ndarray:
        """The coefficients of `_moments` in each node's log P(node) P(region | node)."""
        normalisers = (np.log(2 * np.pi * self.variances) + self.means**2 / self.variances).sum(axis=1) / 2
        terms = [np.log(self.priors) - normalisers, self.means / self.variances, -0.5 / self.variances]
        return np.column_stack(terms).T.astype(np.float32, order="C")

    def _log_joint(self, points: np.ndarray) -> np.ndarray:
        """Return log P(node) P(region | node)."""
        return _moments(points) @ self._weights

    def _expected(self, points: np.ndarray, starts: np.ndarray, keywords: Any, first: int) -> tuple[Any, ...]:
        """Return some images' log likelihood, and what they add to each node's moments and keyword counts."""
        likelihood, last = 0.0, min(first + _IMAGES_PER_TASK, len(starts) - 1)
        sums, counts = np.zeros(self._weights.shape[::-1], np.float32), np.zeros_like(self.tables)
        words, step = keywords.indices.astype(np.int64), _REGIONS_PER_BLOCK // int(np.diff(starts).max()) + 1
        for at in range(first, last, step):
            images = slice(at, min(at + step, last) + 1)
            moments = _moments(points[starts[at] : starts[images][-1]])
            logs, bounds = moments @ self._weights, (starts[images] - starts[at], keywords.indptr[images].astype(int))
            given = moments, logs, logs.max(axis=1), *bounds, words, self.tables, PARAMETERS.competition
            likelihood += _add_expectations(*given, sums, counts)
        return likelihood, sums, counts

    def _em_step(self, points: np.ndarray, starts: np.ndarray, keywords: Any, workers: int) -> Self:
        likelihood, sums, counts = 0.0, np.zeros(self._weights.shape[::-1]), np.zeros(self.tables.shape)
        firsts = range(0, len(starts) - 1, _IMAGES_PER_TASK)
        for more in stream(partial(self._expected, points, starts, keywords), firsts, workers):
            likelihood, sums, counts = likelihood + more[0], sums + more[1], counts + more[2]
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
        odds = self._log_joint(points) / PARAMETERS.temperature
        odds -= odds.max(axis=1, keepdims=True)
        np.exp(np.maximum(odds, -40, out=odds), out=odds)  # the floor avoids slow denormal numbers
        return odds / odds.sum(axis=1, keepdims=True)


def _moments(points: np.ndarray) -> np.ndarray:
    return np.hstack([np.ones_like(points[:, :1]), points, points**2])


@kernel
def _add_expectations(
    moments: np.ndarray,
    logs: np.ndarray,
    peaks: np.ndarray,
    region_starts: np.ndarray,
    word_starts: np.ndarray,
    words: np.ndarray,
    tables: np.ndarray,
    competition: float,
    sums: np.ndarray,
    counts: np.ndarray,
) -> float:
    """Do EM's expectation step for some images: add to `sums` and `counts`, and return the log likelihood.

    `logs` is `_log_joint` of their regions, which is overwritten, and `peaks` the highest of each row.
    """
    likelihood = 0.0
    for image in range(len(region_starts) - 1):
        regions = range(region_starts[image], region_starts[image + 1])
        own = words[word_starts[image] : word_starts[image + 1]]
        near = [true_indices(logs[each] > peaks[each] - _NEGLIGIBLE) for each in regions]
        joint, claims = np.zeros((len(regions), len(own))), np.empty((len(regions), len(own)))
        all_claims = np.zeros(len(own))
        for row, region in enumerate(regions):
            total = 0.0
            for node in near[row]:
                logs[region, node] = odds = np.exp(logs[region, node] - peaks[region])
                total += odds
                for at, word in enumerate(own):
                    joint[row, at] += odds * tables[word, node]
            for at in range(len(own)):
                likelihood += (np.log(joint[row, at]) + peaks[region]) / len(own)
                claims[row, at] = (joint[row, at] / total) ** competition
                all_claims[at] += claims[row, at]
        for row, region in enumerate(regions):
            pairings = claims[row] / all_claims * (len(regions) / len(own)) / joint[row]
            for node in near[row]:
                mass = np.float32(0)
                for at, word in enumerate(own):
                    share = np.float32(pairings[at] * logs[region, node] * tables[word, node])
                    counts[word, node] += share
                    mass += share
                for at in range(moments.shape[1]):
                    sums[node, at] += mass * moments[region, at]
    return likelihood
