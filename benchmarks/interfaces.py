"""Every feature through the API, the command and HTTP, on a small and a large folder of real photos.

Times are processor seconds, those of the command and the server included. The command's include starting its process.
Long work costs the same through each interface, so a large folder has it done only once, through the API.
The semantic and text rows come last, as their builds add to the index. They need the semantic extra and its models.
"""

import argparse
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import psutil

import cbir
from benchmarks.common import INDEXES, print_table, remembered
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
    "groups",
    "motifs",
    "pairs",
    "keywords: learn",
    "keywords: search",
    *(name for search, build in _LEARNED.items() for name in (build, search)),
)
_QUICK = {"update", *_SEARCHES, "compare", "keywords: search", *_LEARNED}  # these run often, and the others once
_QUERIES, _MIN_SECONDS = 10, 2  # a quick feature runs for each of so many photos, or until it has taken this long
_MAX_SMALL = 1000  # photos
_INTERFACES = "API", "command", "HTTP"
_TAGGED = 100
_BOX, _TEXT = "40,40,100,100", "a dog on a beach"


def _by_api(folder: Path, photos: Sequence[Path], tags: Path) -> Work:
    index, queries = cache(lambda: cbir.Index.open(folder)), cycle(photos[:_QUERIES])
    return {
        "build": lambda: cbir.Index.build(folder, [photos[0].parent]),
        "update": lambda: cbir.Index.build(folder),
        "search": lambda: index().search(next(queries)),
        "search: a box": lambda: index().search(next(queries), region=parse_region(_BOX)),
        "search: copies": lambda: index().search(next(queries), copies=True),
        "identify": lambda: index().identify(next(queries)),
        "compare": lambda: cbir.similarity(next(queries), photos[1]),
        "duplicates": lambda: index().duplicates(),
        "groups": lambda: index().groups(),
        "motifs": lambda: index().motifs(),
        "pairs": lambda: index().pairs(),
        "keywords: learn": lambda: index().words.learn(tags),
        "keywords: search": lambda: index().words.search("kind0"),
        "semantic: build": lambda: cbir.Index.build(folder, semantic=True),
        "semantic: search": lambda: index().search(next(queries), semantic=True),
        "text: build": lambda: cbir.Index.build(folder, text=True),
        "text: search": lambda: index().search(text=_TEXT),
    }


def _by_command(folder: Path, photos: Sequence[Path], tags: Path) -> Work:
    def run(*arguments: object) -> Callable[[], object]:
        """An ellipsis stands for the next query."""
        where = () if arguments[0] == "compare" else ("-i", folder)
        queries = cycle(photos[:_QUERIES])
        return lambda: subprocess.run(
            command(*(next(queries) if each is ... else each for each in arguments), *where),
            check=True,
            capture_output=True,
        )

    return {
        "build": run("index", photos[0].parent),
        "update": run("index"),
        "search": run("search", ...),
        "search: a box": run("search", ..., "--region", _BOX),
        "search: copies": run("search", ..., "--copies"),
        "identify": run("identify", ...),
        "compare": run("compare", ..., photos[1]),
        "duplicates": run("duplicates"),
        "groups": run("groups"),
        "motifs": run("motifs"),
        "pairs": run("pairs"),
        "keywords: learn": run("words", "learn", tags),
        "keywords: search": run("words", "search", "kind0"),
        "semantic: build": run("index", "--semantic"),
        "semantic: search": run("search", ..., "--semantic"),
        "text: build": run("index", "--text"),
        "text: search": run("search", "--text", _TEXT),
    }


@contextmanager
def _by_http(folder: Path, photos: Sequence[Path]) -> Iterator[Work]:
    with served(folder) as address, httpx.Client(base_url=address, timeout=600, trust_env=False) as client:
        key = client.get("/api/images").json()["images"][1]["key"]

        def post(path: str, **fields: object) -> Callable[[], object]:
            uploads = cycle([{"image": photo.read_bytes()} for photo in photos[:_QUERIES]])
            return lambda: client.post(path, files=next(uploads), data=fields).raise_for_status()

        def when_done(path: str) -> None:
            while not client.get(path).raise_for_status().json()["done"]:
                time.sleep(0.5)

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
            "groups": lambda: when_done("/api/groups"),
            "motifs": lambda: when_done("/api/motifs"),
            "keywords: search": lambda: client.get("/api/words/search?q=kind0").raise_for_status(),
            "semantic: search": post("/api/search"),
            "text: search": lambda: client.post("/api/search", data={"text": _TEXT}).raise_for_status(),
        }


def _processor_seconds() -> float:
    """Return those of this process and its children, whether they have ended or not."""
    own = psutil.Process()
    return sum(sum(process.cpu_times()[:4]) for process in (own, *own.children()))


def _seconds(work: Callable[[], object], quick: bool) -> float:
    if quick:
        work()  # which loads or derives what it needs
    start, runs = _processor_seconds(), 0
    while not runs or (quick and runs < _QUERIES and _processor_seconds() - start < _MIN_SECONDS):
        work()
        runs += 1
    return (_processor_seconds() - start) / runs


def _laid_out(sources: Sequence[str], folder: Path) -> tuple[list[Path], Path]:
    """Copy the photos into one folder, and return them with a file of tags."""
    photos = [folder / "photos" / f"{at:05}{Path(source).suffix}" for at, source in enumerate(sources)]
    photos[0].parent.mkdir(parents=True, exist_ok=True)
    for source, photo in zip(sources, photos, strict=True):
        if not photo.exists():
            shutil.copy(source, photo)
    (folder / "tags.tsv").write_text("".join(f"{path}\tkind{at % 5}\n" for at, path in enumerate(photos[:_TAGGED])))
    return photos, folder / "tags.tsv"


def measure(sources: Sequence[str], folder: Path, only: Sequence[str]) -> list[dict[str, float]]:
    """Return a column of figures for each interface. They are kept in `folder`, with the photos and the indexes."""
    (photos, tags), small = _laid_out(sources, folder), len(sources) <= _MAX_SMALL
    columns: dict[str, dict[str, float]] = {name: {} for name in _INTERFACES}

    def fill(interface: str, work: Work, names: set[str]) -> None:
        for name in (name for name in work if name in names and (small or interface == "API" or name in _QUICK)):
            seconds = partial(_seconds, work[name], name in _QUICK)
            columns[interface][name] = remembered(folder, f"{interface} {name.replace(':', '')}", seconds)
            print(f"{interface}, {name}: {columns[interface][name]:.3g} s", file=sys.stderr)

    learned = {name for search, build in _LEARNED.items() if {search, build} & set(only) for name in (search, build)}
    for names in filter(None, ({"build", *only} - learned, learned)):  # embeddings would change the other rows
        fill("API", _by_api(folder / "api", photos, tags), names)
        fill("command", _by_command(folder / ("command" if small else "api"), photos, tags), names)
        with _by_http(folder / "api", photos) as work:
            fill("HTTP", work, names)
    return list(columns.values())


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("data", type=Path, help="a folder with at least as many photos as the largest size")
    options.add_argument("--only", nargs="+", choices=FEATURES, default=FEATURES, help="the features to time")
    options.add_argument("--sizes", nargs="+", type=int, default=[100, 10_000], help="the numbers of photos")
    options.add_argument("--work", type=Path, default=INDEXES / "interfaces", help="kept, so that a run can resume")
    arguments = options.parse_args()
    found = list(Walk().files(str(arguments.data)))
    sources, columns = np.random.default_rng(0).permutation(found).tolist(), []
    with TemporaryDirectory() as scratch:  # the API's first calls load their kernels
        for name, work in _by_api(Path(scratch, "api"), *_laid_out(sources[:_QUERIES], Path(scratch))).items():
            if name in {"build", *arguments.only, *map(_LEARNED.get, arguments.only)}:
                work()
    for size in arguments.sizes:
        columns += measure(sources[:size], arguments.work.resolve() / str(size), arguments.only)
    headings = [f"{name}, {size:,}" for size in arguments.sizes for name in _INTERFACES]
    rows = ([name, *(f"{each[name]:.3g}" if name in each else "" for each in columns)] for name in FEATURES)
    print_table(["processor seconds", *headings], rows)
