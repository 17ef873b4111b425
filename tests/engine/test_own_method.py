"""A method from outside the package, with a trained part of its own, through the life of an index."""

from typing import ClassVar

import numpy as np
import pytest

import cbir
from cbir.declarations import Declaration, Reads
from cbir.ranking import ENCODERS, RANKERS, Ranker
from cbir.store import Store
from tests.helpers import tiny


class CentredMeans:
    """Each image's mean descriptor, less that of the collection."""

    declared = Declaration(Reads.DESCRIPTORS, outgrown=True)
    calls: ClassVar[list] = []

    def __init__(self, model, descriptor):
        self.centre = model["centre"]

    @classmethod
    def fit(cls, collection, workers):
        cls.calls.append(("fit", len(collection.images)))
        return {"centre": np.mean([table[row].descriptors.mean(axis=0) for table, row in collection.images], axis=0)}

    def vector(self, features):
        return features.descriptors.mean(axis=0) - self.centre

    def encode(self, table, workers):
        self.calls.append(("encode", len(table)))
        return {"means": np.array([self.vector(table[row]) for row in range(len(table))])}

    def merge(self, parts, keep):
        self.calls.append(("merge", len(parts)))
        return {"means": np.concatenate([part["means"][kept] for part, kept in zip(parts, keep, strict=True)])}


class ByMeans(Ranker):
    """The nearest mean descriptor."""

    needs = "centred-means"

    def prepare(self, query, support):
        return self.encoder.vector(query.features)

    def scan(self, prepared, segment):
        return np.outer(1 / (1 + np.linalg.norm(self.parts[segment]["means"] - prepared, axis=1)), [1, 0])


@pytest.mark.parametrize("at_update", [False, True])
def test_it_goes_through_add_merge_retrain_repair_and_reopen(build, monkeypatch, at_update):
    for table in (ENCODERS, RANKERS):
        monkeypatch.setattr(table, "_rows", dict(table._rows))
    monkeypatch.setattr(CentredMeans, "declared", Declaration(Reads.DESCRIPTORS, at_update, outgrown=True))
    monkeypatch.setattr(CentredMeans, "calls", calls := [])
    ENCODERS.register(centred_means=CentredMeans)
    RANKERS.register(means=ByMeans)
    index = build([(seed, tiny(seed)) for seed in range(8)], keep_descriptors=True)

    def work_to_find(seeds):
        """What it takes for a newly opened index to give each picture itself, at a distance of 0."""
        reopened = cbir.Index.open(index.directory)
        hits = [reopened.search(tiny(seed), 1, method="means", verify=False)[0] for seed in seeds]
        assert [(hit.id, hit.score) for hit in hits] == [(str(seed), pytest.approx(1)) for seed in seeds]
        work, calls[:] = calls[:], []
        return work

    assert work_to_find(range(8)) == [("fit", 8), ("encode", 8)]
    assert work_to_find(range(8)) == []
    index.add([(8, tiny(8))])
    assert bool(calls) == at_update
    assert work_to_find([8]) == [("encode", 1)]
    for seed in (9, 10, 11):
        index.add([(seed, tiny(seed))])
    assert sorted(work_to_find(range(12))) == [("encode", 1)] * 3 + [("merge", 4)]
    index.add([(seed, tiny(seed)) for seed in range(12, 16)])
    assert ("fit", 16) in work_to_find(range(16))

    build()  # adopts what the last search derived
    state = Store(index.directory).state()
    victim = state.segments[0].part(state.models["centred-means"])
    index.close()
    (index.directory / "parts" / victim.name).unlink()
    calls.clear()
    assert cbir.check(index.directory, repair=True).ok
    assert work_to_find(range(16)) == [("encode", state.segments[0].size)]
