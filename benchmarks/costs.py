"""What extraction, a build and a search cost in processor time, as ratios to OpenCV's SIFT in the same run."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

import cbir
from benchmarks.common import THREADS, parser, print_table, read
from cbir.features import Extractor
from cbir.images import load
from cbir.options import BuildOptions

Row = tuple[str, float, float]  # what is timed, its seconds, and those of its yardstick
_SAMPLE = 40  # images
_LARGE = (4000, 3000)
_FIRST_RUN = """import sys, cbir
cbir.Index.build(sys.argv[1], sys.argv[2:]).search(sys.argv[2])"""


def _seconds(work: Callable[..., object], *arguments: Any, **options: Any) -> float:
    start = time.process_time()
    work(*arguments, **options)
    return time.process_time() - start


def _resized(path: Path) -> np.ndarray:
    grey = load(path).pixels
    scale = Extractor(BuildOptions(max_side=640)).scale(*grey.shape)
    return cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)


def sift_seconds(path: Path) -> tuple[float, float]:
    """OpenCV's SIFT at 640 pixels, with decoding and without."""
    sift = cv2.SIFT_create(2000, contrastThreshold=0.01, enable_precise_upscale=True)
    alone = _seconds(sift.detectAndCompute, _resized(path), None)
    return alone + _seconds(_resized, path), alone


def _build_seconds(folder: Path, images: list[Path]) -> float:
    return _seconds(cbir.Index.build, folder, images, workers=THREADS) / len(images)


def oxford(data: Path, scratch: Path) -> Iterator[Row]:
    dataset, extractor = read(data, "oxford"), Extractor(BuildOptions())
    sample = dataset.images[:: max(1, len(dataset.images) // _SAMPLE)]
    times = np.array([(*sift_seconds(path), _seconds(extractor.extract, load(_resized(path)))) for path in sample])
    sift, sift_alone, extraction = times.mean(axis=0)
    yield "extraction, against OpenCV's alone", extraction, sift_alone
    yield "the whole build of Oxford, against SIFT", _build_seconds(scratch / "oxford", dataset.images), sift
    index = cbir.Index.open(scratch / "oxford")
    index.search(sample[0])
    searches = [_seconds(index.search, task.image, region=task.region) for task in dataset.tasks]
    yield "a whole search on Oxford, against SIFT", float(np.mean(searches)), sift


def large(data: Path, scratch: Path) -> Iterator[Row]:
    """Oxford's photos, enlarged to 12 megapixels and given a sensor's noise."""
    paths, noise = [], np.random.default_rng(0).normal(0, 3, (*_LARGE[::-1], 3)).astype(np.int8)
    for number, source in enumerate(read(data, "oxford").images[:_SAMPLE]):
        pixels = cv2.add(cv2.resize(load(source, colour=True).pixels, _LARGE), noise, dtype=cv2.CV_8U)
        paths.append(scratch / f"{number}.jpg")
        Image.fromarray(pixels).save(paths[-1], quality=90)
    decoding = float(np.mean([_seconds(Extractor(BuildOptions()).read, path) for path in paths]))
    yield "the build of 12-megapixel JPEGs, against decoding them", _build_seconds(scratch / "large", paths), decoding


def first(data: Path, scratch: Path) -> Iterator[Row]:
    def run(name: str) -> float:
        command: list[Any] = [sys.executable, "-c", _FIRST_RUN, scratch / name, *read(data, "ukbench").images[:40]]
        before = os.times()
        subprocess.run(command, check=True, env=os.environ | {"NUMBA_CACHE_DIR": str(scratch / "kernels")})
        return sum(os.times()[2:4]) - sum(before[2:4])

    yield "a first build and search, which compile, against a second", run("cold"), run("warm")


def process(data: Path, scratch: Path) -> Iterator[Row]:
    def run(*arguments: object) -> float:
        before = os.times()
        subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
        return sum(os.times()[2:4]) - sum(before[2:4])

    dataset = read(data, "oxford")
    index = cbir.Index.build(scratch / "oxford", dataset.images, workers=THREADS)
    search = "-m", "cbir", "search", dataset.tasks[0].image, "-i", index.directory
    own, imports = np.median([(run(*search), run("-c", "import cv2, faiss, h5py, numba")) for _ in range(9)], axis=0)
    yield "a warm `cbir search` process, against importing cv2, faiss, h5py and numba", own, imports


def main() -> None:
    parts = {part.__name__: part for part in (oxford, process, large, first)}
    arguments = parser(__doc__, parts).parse_args()
    cv2.setNumThreads(1)  # its idle threads spin, which would count against it
    with tempfile.TemporaryDirectory() as scratch:
        some = read(arguments.data, "oxford").images[:40]
        cbir.Index.build(Path(scratch, "loading the kernels"), some).search(some[0])
        rows = (row for name in arguments.only for row in parts[name](arguments.data, Path(scratch)))
        print_table(
            ["", "processor ms", "yardstick, ms", "ratio"],
            ((label, f"{1000 * own:.1f}", f"{1000 * other:.1f}", f"{own / other:.3f}") for label, own, other in rows),
        )
