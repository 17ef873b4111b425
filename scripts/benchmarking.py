"""What the benchmark scripts share."""

import argparse
import multiprocessing
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from cbir.evaluation.datasets import READERS, Dataset

T = TypeVar("T")
PROJECT = Path(__file__).resolve().parents[1]
INDEXES = PROJECT / "indexes" / "benchmark"
SETS = ("ukbench", "holidays", "oxford")
THREADS = 2


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument("data", type=Path, help="the folder that holds ukbench/, holidays/ and oxford/")
    return result


def read(data: Path, name: str) -> Dataset:
    return READERS[name](data / name)


def timed(work: Callable[..., T], *arguments: Any, **options: Any) -> tuple[T, float]:
    start = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - start


def isolated(work: Callable[..., object], *arguments: Any) -> tuple[float, float]:
    """The seconds and peak megabytes of `work` in a new process. Needs Linux."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, work, *arguments).result()


def _measure(work: Callable[..., object], *arguments: Any) -> tuple[float, float]:
    seconds = timed(work, *arguments)[1]
    with open("/proc/self/status") as status:  # getrusage would report the parent's peak if that were higher
        return seconds, next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown."""
    for row in chain([headings, ["---"] * len(headings)], rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print(flush=True)
