"""What the benchmarks share: options, data, indexes, clocks and tables."""

import argparse
import io
import json
import multiprocessing
import threading
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image

import cbir
from cbir.evaluation.datasets import READERS, Dataset
from cbir.images import Region, load

T = TypeVar("T")
PROJECT = Path(__file__).resolve().parents[1]
INDEXES = PROJECT / "indexes" / "benchmark"
SETS = ("ukbench", "holidays", "oxford")
THREADS = 2


def parser(description: str | None, parts: Collection[str] = ()) -> argparse.ArgumentParser:
    """With `parts`, `--only` chooses among them."""
    result = argparse.ArgumentParser(description=description)
    result.add_argument("data", type=Path, help="the folder that holds ukbench/, holidays/ and oxford/")
    if parts:
        result.add_argument("--only", nargs="+", choices=parts, default=list(parts), help="the parts to run")
    return result


def read(data: Path, name: str) -> Dataset:
    return READERS[name]((data / name).resolve())


def corel_photos(data: Path) -> list[Path]:
    return sorted((data.resolve() / "corel5k").rglob("*.jpeg"))


def index_of(dataset: Dataset) -> cbir.Index:
    """With the default options, and kept from run to run."""
    return cbir.Index.build(INDEXES / dataset.name, dataset.images, workers=THREADS)


def pixels_of(path: Path, region: Region | None = None) -> np.ndarray:
    return load(path, region=region, colour=True).pixels


def jpeg(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "JPEG", quality=90)
    return buffer.getvalue()


def timed(work: Callable[..., T], *arguments: Any, **options: Any) -> tuple[T, float]:
    start = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - start


def isolated(work: Callable[..., object], *arguments: Any) -> tuple[float, float]:
    """The seconds and peak megabytes of `work` in a new process. Needs Linux."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, work, *arguments).result()


def _measure(work: Callable[..., object], *arguments: Any) -> tuple[float, float]:
    return timed(work, *arguments)[1], megabytes("VmHWM")  # getrusage would report the parent's peak if higher


def with_own_memory(work: Callable[..., dict[str, float]], *arguments: Any) -> dict[str, float]:
    """The figures of `work` from a new process, with its peak memory apart from mapped files. Needs Linux."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_watch, work, *arguments).result()


def _watch(work: Callable[..., dict[str, float]], *arguments: Any) -> dict[str, float]:
    peak, finished = [0.0], threading.Event()

    def sample() -> None:
        while not finished.wait(0.05):
            peak[0] = max(peak[0], megabytes("RssAnon"))

    threading.Thread(target=sample, daemon=True).start()
    try:
        return work(*arguments) | {"own MB": peak[0]}
    finally:
        finished.set()


def megabytes(field: str, process: int | str = "self") -> float:
    with open(f"/proc/{process}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field)) / 1024


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown."""
    for row in chain([headings, ["---"] * len(headings)], rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print(flush=True)


def remembered(folder: Path, name: str, work: Callable[[], Any]) -> Any:
    """Kept in a file, so that a run can resume. Delete the folder to measure again."""
    if not (file := folder / f"{name}.json").exists():
        file.write_text(json.dumps(work()))
    return json.loads(file.read_text())


def label_of(options: dict[str, Any]) -> str:
    words = (
        f"--{name}" if value is True else f"--no-{name}" if value is False else f"--{name} {value}"
        for name, value in options.items()
    )
    return " ".join(words)
