"""Holidays and Oxford among many real, unrelated photos: accuracy, false verdicts, and the cost of the build.

The index is kept from run to run. Delete indexes/benchmark/crowd to time it again.
"""

import time
from pathlib import Path

import numpy as np

import cbir
from benchmarks.common import INDEXES, THREADS, parser, print_table, read
from benchmarks.costs import sift_seconds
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


def main() -> None:
    options = parser(__doc__)
    options.add_argument("distractors", type=Path, help="a folder of photos that show nothing of the three sets")
    arguments = options.parse_args()
    sets = [read(arguments.data, name) for name in ("oxford", "holidays")]
    strangers = set(map(Path, Walk().files(str(arguments.distractors.resolve()))))
    images = sorted(strangers.union(*(dataset.images for dataset in sets)))
    images = [images[at] for at in np.random.default_rng(0).permutation(len(images))]

    start = time.process_time()
    index = cbir.Index.build(INDEXES / "crowd", images, workers=THREADS)
    seconds = (time.process_time() - start) / len(index)
    rows = {"images": f"{len(index):,}", "KB an image": f"{index.info().bytes / len(index) / 1000:.1f}"}
    if index.last_update and index.last_update.added == len(index):
        sift = np.mean([sift_seconds(path)[0] for path in images[:100]])
        rows["build, processor ms an image"] = f"{1000 * seconds:.1f}"
        rows["build, against SIFT"] = f"{seconds / sift:.2f}"
    print_table(["", "measured"], rows.items())

    rows = {}
    for dataset in sets:
        score, wrong = _accuracy(dataset, index, strangers)
        rows[f"{dataset.name} mAP"] = f"{score:.1f}"
        rows[f"{dataset.name} queries that verify a distractor"] = f"{wrong} of {len(dataset.tasks)}"
    found = index.search_many(read(arguments.data, "ukbench").images, None, verified_only=True, refine=False)
    rows["UKBench photos with any verified hit"] = f"{sum(map(bool, found))} of {len(found)}"
    print_table(["", "measured"], rows.items())
