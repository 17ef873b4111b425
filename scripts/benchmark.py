"""Accuracy, build time, query time and peak memory, beside the asmk package and COLMAP's vocabulary tree."""

import io
import shutil
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import cv2
import numpy as np
from benchmarking import INDEXES, PROJECT, SETS, THREADS, isolated, parser, print_table, read, timed
from peers.launch import PEERS, run_peer
from PIL import Image

import cbir
from cbir.engine.search import search_features
from cbir.engine.view import View
from cbir.evaluation.datasets import Dataset, Task
from cbir.features import Extractor
from cbir.images import load
from cbir.options import BuildOptions, SearchOptions
from cbir.parallel import stream
from cbir.store import Store

DEFAULT = "cbir, default"
VARIANTS = {
    "asmk ranking alone": SearchOptions(verify=False),
    "+ verification": SearchOptions(expand=False),
    DEFAULT: SearchOptions(),
    "default without early stopping": SearchOptions(stop_early=False),
    "default without mirror matching": SearchOptions(mirror=False),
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
    """Each variant's score on each query. A query is extracted once for all the variants."""
    store = Store(index.directory)
    view = View(store)

    def scores(task: Task) -> dict[str, float]:
        pixels = load(task.image, region=task.region, colour=True).pixels
        features = view.extractor.extract(load(pixels))
        found = {
            name: search_features(store, view, features, None, replace(options, refine=False))
            for name, options in VARIANTS.items()
        }
        mirrored = index.search(pixels[:, ::-1], None, refine=False)
        Image.fromarray(pixels[:, ::-1]).save(jpeg := io.BytesIO(), "JPEG", quality=90)
        found["default, query mirrored and saved as JPEG"] = index.search(jpeg.getvalue(), None, refine=False)
        identical = [(hit.path, hit.score, hit.verified and not hit.mirrored) for hit in found[DEFAULT]] == [
            (hit.path, hit.score, hit.mirrored) for hit in mirrored
        ]
        ranked = {name: dataset.score_task(task, (hit.path for hit in hits)) for name, hits in found.items()}
        return {**ranked, "% of mirrored queries with identical hits": 100 * identical}

    rows = list(stream(scores, dataset.tasks, THREADS))
    return {name: [row[name] for row in rows] for name in rows[0]}


def query_times(dataset: Dataset, index: cbir.Index) -> dict[str, float]:
    """Medians in milliseconds, one query at a time."""
    store, seconds = Store(index.directory), defaultdict(list)
    view = View(store)

    def extract(task: Task) -> Any:
        return view.extractor.extract(load(task.image, region=task.region, needed_scale=view.extractor.scale))

    def run(*arguments: str | Path) -> None:
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    for task in dataset.tasks[:: max(1, len(dataset.tasks) // TIMED_QUERIES)]:
        features, extraction = timed(extract, task)
        seconds["query extraction"].append(extraction)
        for name, options in (("ranking", SearchOptions(verify=False)), ("whole search", SearchOptions())):
            seconds[f"{name} after extraction"].append(timed(search_features, store, view, features, 10, options)[1])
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

        # Settings were chosen on every other landmark, by name; the rest is held out.
        landmarks = sorted({task.name.rpartition("_")[0] for task in dataset.tasks})
        tuned = np.array([task.name.rpartition("_")[0] in landmarks[::2] for task in dataset.tasks])
        halves = {"oxford, tuning half": tuned, "oxford, held-out half": ~tuned} if name == "oxford" else {}
        by_query = {peer: result["scores"] for peer, result in peers.items()}
        by_query |= accuracy(dataset, cbir.Index.build(folder, dataset.images, workers=THREADS))
        for row, values in by_query.items():
            for column, chosen in {name: np.ones_like(tuned), **halves}.items():
                scores[row][column] = f"{np.mean(np.array(values)[chosen]):.{2 if dataset.metric == 'top-4' else 1}f}"
    print_table(["", *scores[DEFAULT]], ([row, *columns.values()] for row, columns in scores.items()))


if __name__ == "__main__":
    main()
