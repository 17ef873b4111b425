"""What it costs to build and update an index from each kind of source, and to watch a folder, against plain files."""

import argparse
import importlib
import multiprocessing
import queue
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import cbir
from benchmarks.common import THREADS, isolated, print_table
from benchmarks.generators.sources import Files, Site, manifest_of, write_parquet, write_tar, write_zip

_KINDS = ("shards", "parquet", "zip", "manifest", "watch", "memory")
_DELAY, _SHARDS, _ARRIVALS = 0.1, 4, 5


def _costs(work: Callable[[], object]) -> tuple[float, float]:
    """Return the processor seconds and the seconds on the clock that `work` takes."""
    processor, clock = time.process_time(), time.perf_counter()
    work()
    return time.process_time() - processor, time.perf_counter() - clock


def _serve(files: Files, address: Any) -> None:
    with Site(files, _DELAY) as site:
        address.put(site.publish("manifest.json", manifest_of(site.url, files)))
        threading.Event().wait()


@contextmanager
def _given(kind: str, files: Files, folder: Path) -> Iterator[list[Any]]:
    """Yield the pictures as one kind of source. A server has a process of its own, so that its work is not counted."""
    if kind == "manifest":
        context = multiprocessing.get_context("spawn")
        (server := context.Process(target=_serve, args=(files, address := context.Queue()), daemon=True)).start()
        yield [address.get()]
        server.terminate()
    elif kind == "shards":
        yield [write_tar(folder / f"{at}.tar", [*files.items()][at::_SHARDS]) for at in range(_SHARDS)]
    elif kind == "files":
        (folder / kind).mkdir()
        for name, content in files.items():
            (folder / kind / name).write_bytes(content)
        yield [folder / kind]
    else:
        yield [(write_zip if kind == "zip" else write_parquet)(folder / f"all.{kind}", files)]


def _build_rows(kinds: list[str], files: Files, folder: Path) -> Iterator[list[object]]:
    plain = (0.0, 0.0)
    for kind in ("files", *kinds):
        with _given(kind, files, folder) as given:

            def build(directory: Path = folder / f"{kind}-index", given: list[Any] = given) -> None:
                if len(cbir.Index.build(directory, given, workers=THREADS)) != len(files):
                    raise SystemExit(f"{directory.name} lacks some of the images")

            built, updated = _costs(build), _costs(build)
        plain = built if kind == "files" else plain
        yield [
            kind,
            *(f"{value:.2f}" for value in (*built, *np.divide(built, plain))),
            *(f"{share:.2%}" for share in np.divide(updated, built)),
        ]


def _watch_row(photos: Path, directory: Path, arrivals: list[Path]) -> list[object]:
    index, stop, reports = cbir.Index.build(directory, [photos]), threading.Event(), queue.Queue[cbir.UpdateReport]()
    (thread := threading.Thread(target=index.watch, args=[stop], kwargs={"updated": reports.put})).start()
    reports.get()

    def arrive(path: Path) -> None:
        shutil.copy(path, photos / f"new-{arrivals.index(path)}.jpg")
        while not reports.get().added:
            pass

    costs = [_costs(lambda path=path: arrive(path)) for path in arrivals]  # type: ignore[misc]
    stop.set()
    thread.join()
    return [len(index), f"{median(each[0] for each in costs):.3f}", f"{max(each[1] for each in costs):.2f}"]


def _read_through(file: Path) -> None:
    from cbir.sources.opening import SOURCES, probe

    found = probe(str(file))
    if not all(isinstance(item.content, bytes) for item in SOURCES[found.kind](found.id).items(lambda *_: True)):
        raise SystemExit(f"{file} could not be read")


def _memory_rows(files: Files, folder: Path) -> Iterator[list[object]]:
    for copies in (1, 10, 30):
        many = {f"{at}-{name}": content + bytes(at) for at in range(copies) for name, content in files.items()}
        for file in (write_tar(folder / "big.tar", many), write_parquet(folder / "big.parquet", many)):
            yield [file.suffix, len(many), round(file.stat().st_size / 1e6), round(isolated(_read_through, file)[1])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="a folder with JPEG files at any depth")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--only", nargs="+", choices=_KINDS, default=list(_KINDS))
    options = parser.parse_args()
    found = sorted(options.images.rglob("*.jpg"))
    chosen = [found[at] for at in np.random.default_rng(0).permutation(len(found))[: options.count + _ARRIVALS]]
    files = {f"{at:05}.jpg": path.read_bytes() for at, path in enumerate(chosen[_ARRIVALS:])}
    with tempfile.TemporaryDirectory() as scratch:
        (few := (folder := Path(scratch)) / "few").mkdir()
        for name in [*files][:100]:
            (few / name).write_bytes(files[name])
        cbir.Index.build(folder / "few-index", [few])  # which also loads the kernels
        for module in ("pyarrow.parquet", "requests"):  # likewise once in a process, whatever the count
            importlib.import_module(module)
        headings = ["processor s", "clock s", "processor ratio", "clock ratio", "update, processor", "update, clock"]
        print_table(
            ["source", *headings], _build_rows([each for each in options.only if each in _KINDS[:4]], files, folder)
        )
        if "watch" in options.only:
            rows = (
                _watch_row(folder / name, folder / f"{name}-index", chosen[:_ARRIVALS]) for name in ("few", "files")
            )
            print_table(["images", "processor s for a new photo", "longest wait, s"], rows)
        if "memory" in options.only:
            print_table(["reading through", "images", "MB", "peak MB of the process"], _memory_rows(files, folder))
