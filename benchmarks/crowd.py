"""Holidays and Oxford among many real, unrelated photos: accuracy, false verdicts, and the cost of the build.

The index is kept from run to run. Delete indexes/benchmark/crowd to time it again.
"""

import time
from pathlib import Path

import cv2
import numpy as np

import cbir
from benchmarks.common import INDEXES, THREADS, parser, print_table, read, with_own_memory
from benchmarks.costs import sift_seconds
from benchmarks.mark_sets import Marks
from cbir.evaluation.datasets import Dataset
from cbir.images.finding import Walk

_DEPTH = 1000  # hits that are checked and scored; a positive below them counts as missed


def _accuracy(dataset: Dataset, index: cbir.Index, strangers: set[Path]) -> tuple[float, int]:
    """The score, and the number of queries that verify one of `strangers`."""
    scores, wrong = [], 0
    for task in dataset.tasks:
        hits = index.search(task.image, _DEPTH, region=task.region, refine=False)
        scores.append(dataset.score_task(task, (hit.path for hit in hits)))
        wrong += any(hit.verified and hit.path in strangers for hit in hits)
    return float(np.mean(scores)), wrong


def _build(images: list[Path]) -> dict[str, float]:
    report = cbir.Index.build(INDEXES / "crowd", images, workers=THREADS).last_update
    return {"seconds": time.process_time(), "added": report.added if report else 0}


def main() -> None:
    cv2.setNumThreads(1)  # its idle threads spin, which would count against it
    options = parser(__doc__)
    options.add_argument("distractors", type=Path, help="a folder of photos that show nothing of the three sets")
    arguments = options.parse_args()
    sets = [read(arguments.data, name) for name in ("oxford", "holidays")]
    strangers = set(map(Path, Walk().files(str(arguments.distractors.resolve()))))
    images = sorted(strangers.union(*(dataset.images for dataset in sets)))
    built = with_own_memory(_build, images)
    index = cbir.Index.open(INDEXES / "crowd")
    rows = {"images": f"{len(index):,}", "KB an image": f"{index.info().bytes / len(index) / 1000:.1f}"}
    if built["added"] == len(index):
        sift = np.mean([sift_seconds(path)[0] for path in images[:: len(images) // 100]])
        rows["build, processor ms an image"] = f"{1000 * built['seconds'] / len(index):.1f}"
        rows["build, against SIFT"] = f"{built['seconds'] / len(index) / sift:.2f}"
        rows["build, own memory, MB"] = f"{built['own MB']:.0f}"
    print_table(["", "measured"], rows.items())

    rows = {}
    for dataset in sets:
        score, wrong = _accuracy(dataset, index, strangers)
        rows[f"{dataset.name} mAP"] = f"{score:.1f}"
        rows[f"{dataset.name} queries that verify a distractor"] = f"{wrong} of {len(dataset.tasks)}"
    found = index.search_many(read(arguments.data, "ukbench").images, None, verified_only=True, refine=False)
    rows["UKBench photos with any verified hit"] = f"{sum(map(bool, found))} of {len(found)}"
    boxes = Marks.read(arguments.data / "letters").dataset.tasks
    found = [index.search(task.image, None, region=task.region, verified_only=True, refine=False) for task in boxes]
    rows["boxed letterheads with any verified hit"] = f"{sum(map(bool, found))} of {len(found)}"
    print_table(["", "measured"], rows.items())
