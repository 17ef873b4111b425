"""Accuracy on slices of the real sets, when CBIR_DATA names them. Each floor is a little under today's figure."""

from dataclasses import replace

import pytest

import cbir
from benchmarks import tasks
from benchmarks.common import read
from benchmarks.mark_sets import Marks
from cbir.evaluation.retrieval import evaluate


def sliced(dataset, images, queries):
    """Every so many of its images and queries. A query without a positive among those images is left out."""
    kept = set(dataset.images[::images])
    asked = [replace(task, positives=task.positives & kept) for task in dataset.tasks[::queries]]
    return replace(dataset, images=sorted(kept), tasks=[task for task in asked if task.positives])


def test_oxford(data, tmp_path):
    dataset = sliced(read(data, "oxford"), 3, 2)
    assert evaluate(dataset, cbir.Index.build(tmp_path, dataset.images)) >= 84


@pytest.mark.parametrize(("name", "step", "floors"), [("letters", 5, (92, 87, 92)), ("logos", 2, (73, 49, 96))])
def test_marks(data, tmp_path, name, step, floors):
    """The floors are of mAP, and of the verified hits' recall and precision."""
    dataset = sliced(tasks.marks(data, name), step, 2)
    index = cbir.Index.build(tmp_path, dataset.images)

    def search(task, verified):
        return [hit.path for hit in index.search(task.image, None, region=task.region, verified_only=verified)]

    scores = Marks(dataset, {}).scores(search)
    assert all(score >= floor for score, floor in zip(scores, floors, strict=True)), scores
