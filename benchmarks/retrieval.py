"""Accuracy, build time, query time and peak memory, beside the asmk package and COLMAP's vocabulary tree."""

import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Any

import cv2
import numpy as np
from PIL import Image

import cbir
from benchmarks.common import (
    INDEXES,
    PROJECT,
    SETS,
    THREADS,
    index_of,
    isolated,
    jpeg,
    parser,
    pixels_of,
    print_table,
    read,
    timed,
)
from benchmarks.internals.probes import search_seconds
from benchmarks.peers.launch import PEERS, run_peer
from cbir.evaluation.datasets import Dataset, Task
from cbir.features import Extractor
from cbir.options import BuildOptions
from cbir.parallel import stream

DEFAULT = "cbir, default"
VARIANTS: dict[str, dict[str, Any]] = {
    "asmk ranking alone": {"verify": False},
    "+ verification": {"expand": False},
    DEFAULT: {},
    "default without early stopping": {"stop_early": False},
    "default without mirror matching": {"mirror": False},
}
TIMED_QUERIES = 45


def build(folder: Path, images: list[Path]) -> None:
    cbir.Index.build(folder, images, workers=THREADS)


def bare_extraction(images: list[Path]) -> None:
    """The floor for a build: decode, resize and OpenCV's SIFT at cbir's settings, keeping nothing."""
    extractor = Extractor(BuildOptions())

    def describe(path: Path) -> None:
        grey = np.asarray(Image.open(path).convert("L"))
        scale = extractor.scale(*grey.shape)
        grey = cv2.resize(
            grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        )
        sift = cv2.SIFT_create(
            nfeatures=extractor.options.features, contrastThreshold=0.01, enable_precise_upscale=True
        )
        sift.detectAndCompute(grey, None)

    list(stream(describe, images, THREADS))


def accuracy(dataset: Dataset, index: cbir.Index) -> dict[str, list[float]]:
    """Each variant's score on each query."""

    def scores(task: Task) -> dict[str, float]:
        pixels = pixels_of(task.image, task.region)
        found = {name: index.search(pixels, None, refine=False, **options) for name, options in VARIANTS.items()}
        mirrored = index.search(pixels[:, ::-1], None, refine=False)
        found["default, query mirrored and saved as JPEG"] = index.search(jpeg(pixels[:, ::-1]), None, refine=False)
        identical = [(hit.path, hit.score, hit.verified) for hit in found[DEFAULT]] == [
            (hit.path, hit.score, hit.verified) for hit in mirrored
        ]
        ranked = {name: dataset.score_task(task, (hit.path for hit in hits)) for name, hits in found.items()}
        return {**ranked, "% of mirrored queries with identical hits": 100 * identical}

    rows = list(stream(scores, dataset.tasks, THREADS))
    return {name: [row[name] for row in rows] for name in rows[0]}


def query_times(dataset: Dataset, index: cbir.Index) -> dict[str, float]:
    """Medians in milliseconds, one query at a time."""
    seconds = defaultdict(list)

    def run(*arguments: str | Path) -> None:
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    for task in dataset.tasks[:: max(1, len(dataset.tasks) // TIMED_QUERIES)]:
        for name, verify in (("ranking", False), ("whole search", True)):
            extraction, search = search_seconds(index, task, verify=verify)
            seconds["query extraction"].append(extraction)
            seconds[f"{name} after extraction"].append(search)
    for task in dataset.tasks[:5]:
        seconds["`cbir search` process"].append(
            timed(run, "-m", "cbir", "search", task.image, "-i", index.directory)[1]
        )
        seconds["process importing cv2, faiss, h5py, numba"].append(
            timed(run, "-c", "import cv2, faiss, h5py, numba")[1]
        )
    return {f"{name}, ms": 1000 * median(values) for name, values in seconds.items()}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    options.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    options.add_argument("--costs", nargs="*", choices=SETS, default=["oxford"], help="the sets to rebuild and time")
    arguments = options.parse_args()
    scores: dict[str, dict[str, str]] = defaultdict(dict)
    for name in arguments.sets:
        dataset, folder = read(arguments.data, name), INDEXES / name
        peers = {peer: run_peer(peer, dataset, PROJECT / "data/benchmark" / name, THREADS) for peer in arguments.peers}
        if name in arguments.costs:
            shutil.rmtree(folder, ignore_errors=True)
            costs = dict(
                zip(("cbir build, s", "cbir peak memory, MB"), isolated(build, folder, dataset.images), strict=True)
            )
            costs["bare decode and SIFT, s"] = isolated(bare_extraction, dataset.images)[0]
            index = cbir.Index.open(folder)
            costs |= {"index, KB per image": index.info().bytes / len(index) / 1000, **query_times(dataset, index)}
            for peer, result in peers.items():
                costs[f"{peer} build, s"], costs[f"{peer} peak memory, MB"] = result["build_s"], result["peak_mb"]
                costs[f"{peer} search after extraction, ms"] = result["rank_ms"]
            print_table([name, "cost"], ((label, f"{value:.1f}") for label, value in costs.items()))

        by_query = {peer: result["scores"] for peer, result in peers.items()}
        by_query |= accuracy(dataset, index_of(dataset))
        for row, values in by_query.items():
            scores[row][name] = f"{np.mean(values):.{2 if dataset.metric == 'top-4' else 1}f}"
    print_table(["", *scores[DEFAULT]], ([row, *columns.values()] for row, columns in scores.items()))
