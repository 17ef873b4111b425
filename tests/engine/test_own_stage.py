"""A reranking stage from outside the package."""

from typing import ClassVar

import numpy as np
import pytest

from cbir.reranking import STAGES, Stage
from tests.helpers import tiny


class PrefersRed(Stage):
    reads = frozenset({"picture"})
    weights: ClassVar = {"red": np.log(50)}

    def examine(self, candidate):
        red, green, _ = candidate.picture.mean(axis=(0, 1))
        return {"red": float(red > 1.5 * green)}


def test_it_reads_the_pictures_and_its_evidence_changes_the_order(build, monkeypatch):
    index = build({"grey": tiny(0)[..., 1], "red": np.uint8(tiny(0)[..., 1:2] * [1, 0.5, 0.5]), "other": tiny(1)})
    before = {hit.id: hit.score for hit in index.search(tiny(0))}
    monkeypatch.setattr(STAGES, "_rows", dict(STAGES._rows))
    STAGES.register(prefers_red=PrefersRed)
    after = {hit.id: hit.score for hit in index.search(tiny(0))}
    assert list(after)[:2] == ["red", "grey"]
    assert (after["red"], after["grey"]) == pytest.approx((50 * before["red"], before["grey"]))
