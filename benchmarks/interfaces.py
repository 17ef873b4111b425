"""Every feature through the API, the command and HTTP, on a small and a large folder of real photos.

The command's times include starting its process. The server gets the index that the API has used.
The semantic and text rows come last, as their builds add to that index. They need the semantic extra and its models.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from statistics import median

import httpx
import numpy as np

import cbir
from benchmarks.common import print_table, timed
from benchmarks.server import command, served
from cbir.images.finding import Walk
from cbir.options import parse_region

Work = dict[str, Callable[[], object]]  # by feature
_SEARCHES = ("search", "search: a box", "search: copies", "identify")
_LEARNED = {"semantic: search": "semantic: build", "text: search": "text: build"}  # each with the build that it needs
FEATURES = (
    "build",
    "update",
    *_SEARCHES,
    "compare",
    "duplicates",
    "motifs",
    "pairs",
    "keywords: learn",
    "keywords: search",
    *(name for search, build in _LEARNED.items() for name in (build, search)),
)
_REPEATED = {"update", *_SEARCHES, "compare", "keywords: search", *_LEARNED}  # the median of three; the others run once
_TAGGED = 100
_BOX, _TEXT = "40,40,100,100", "a dog on a beach"


def _by_api(folder: Path, photos: Sequence[Path], tags: Path) -> Work:
    index = cache(lambda: cbir.Index.open(folder))
    return {
        "build": lambda: cbir.Index.build(folder, [photos[0].parent]),
        "update": lambda: cbir.Index.build(folder),
        "search": lambda: index().search(photos[0]),
        "search: a box": lambda: index().search(photos[0], region=parse_region(_BOX)),
        "search: copies": lambda: index().search(photos[0], copies=True),
        "identify": lambda: index().identify(photos[0]),
        "compare": lambda: cbir.similarity(photos[0], photos[1]),
        "duplicates": lambda: index().duplicates(),
        "motifs": lambda: index().motifs(),
        "pairs": lambda: index().pairs(),
        "keywords: learn": lambda: index().words.learn(tags),
        "keywords: search": lambda: index().words.search("kind0"),
        "semantic: build": lambda: cbir.Index.build(folder, semantic=True),
        "semantic: search": lambda: index().search(photos[0], semantic=True),
        "text: build": lambda: cbir.Index.build(folder, text=True),
        "text: search": lambda: index().search(text=_TEXT),
    }


def _by_command(folder: Path, photos: Sequence[Path], tags: Path) -> Work:
    def run(*arguments: object) -> Callable[[], object]:
        where = () if arguments[0] == "compare" else ("-i", folder)
        return lambda: subprocess.run(command(*arguments, *where), check=True, capture_output=True)

    return {
        "build": run("index", photos[0].parent),
        "update": run("index"),
        "search": run("search", photos[0]),
        "search: a box": run("search", photos[0], "--region", _BOX),
        "search: copies": run("search", photos[0], "--copies"),
        "identify": run("identify", photos[0]),
        "compare": run("compare", *photos[:2]),
        "duplicates": run("duplicates"),
        "motifs": run("motifs"),
        "pairs": run("pairs"),
        "keywords: learn": run("words", "learn", tags),
        "keywords: search": run("words", "search", "kind0"),
        "semantic: build": run("index", "--semantic"),
        "semantic: search": run("search", photos[0], "--semantic"),
        "text: build": run("index", "--text"),
        "text: search": run("search", "--text", _TEXT),
    }


@contextmanager
def _by_http(folder: Path, photos: Sequence[Path]) -> Iterator[Work]:
    with served(folder) as address, httpx.Client(base_url=address, timeout=600, trust_env=False) as client:
        upload, key = {"image": photos[0].read_bytes()}, client.get("/api/images").json()["images"][1]["key"]

        def post(path: str, **fields: object) -> Callable[[], object]:
            return lambda: client.post(path, files=upload, data=fields).raise_for_status()

        def when_done(path: str) -> None:
            while not client.get(path).raise_for_status().json()["done"]:
                time.sleep(0.05)

        store = cbir.Index.open(folder).store
        for kept in store.cached_results:
            kept.unlink(missing_ok=True)
        yield {
            "search": post("/api/search"),
            "search: a box": post("/api/search", region=_BOX),
            "search: copies": post("/api/search", copies=True),
            "identify": post("/api/identify"),
            "compare": post("/api/match", hit=key),
            "duplicates": lambda: when_done("/api/duplicates"),
            "motifs": lambda: when_done("/api/motifs"),
            "keywords: search": lambda: client.get("/api/words/search?q=kind0").raise_for_status(),
            "semantic: search": post("/api/search"),
            "text: search": lambda: client.post("/api/search", data={"text": _TEXT}).raise_for_status(),
        }


def _seconds(work: Work, only: set[str]) -> dict[str, float]:
    seconds = {}
    for name in (name for name in work if name in only):
        seconds[name] = median(timed(work[name])[1] for _ in range(3 if name in _REPEATED else 1))
        print(f"{name}: {seconds[name]:.3g} s", file=sys.stderr)
    return seconds


def measure(sources: Sequence[str], scratch: Path, only: Sequence[str]) -> list[dict[str, float]]:
    (folder := scratch / "photos").mkdir()
    photos = [Path(shutil.copy(source, folder / f"{at:05}{Path(source).suffix}")) for at, source in enumerate(sources)]
    (tags := scratch / "tags.tsv").write_text(
        "".join(f"{path}\tkind{at % 5}\n" for at, path in enumerate(photos[:_TAGGED]))
    )
    learned = {name for search, build in _LEARNED.items() if {search, build} & set(only) for name in (search, build)}
    api, by_command = _by_api(scratch / "api", photos, tags), _by_command(scratch / "command", photos, tags)
    columns: list[dict[str, float]] = [{}, {}, {}]
    for names in filter(None, ({"build", *only} - learned, learned)):  # embeddings would change the other rows
        for column, work in zip(columns, (api, by_command), strict=False):
            column |= _seconds(work, names)
        with _by_http(scratch / "api", photos) as work:
            columns[2] |= _seconds(work, names)
    return columns


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("data", type=Path, help="a folder with at least as many photos as the largest size")
    options.add_argument("--only", nargs="+", choices=FEATURES, default=FEATURES, help="the features to time")
    options.add_argument("--sizes", nargs="+", type=int, default=[100, 10_000], help="the numbers of photos")
    arguments = options.parse_args()
    found = list(Walk().files(str(arguments.data)))
    sources, columns = np.random.default_rng(0).permutation(found).tolist(), []
    for size in [10, *arguments.sizes]:  # the first loads the kernels
        with tempfile.TemporaryDirectory() as scratch:
            columns += measure(sources[:size], Path(scratch), arguments.only)
    headings = [f"{name}, {size:,}" for size in arguments.sizes for name in ("API", "command", "HTTP")]
    rows = ([name, *(f"{each[name]:.3g}" if name in each else "" for each in columns[3:])] for name in FEATURES)
    print_table(["seconds", *headings], rows)
