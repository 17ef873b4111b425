"""What each feature costs, as a ratio to a yardstick in the same run. Most are in processor time.

`threads` and `gil` need two idle cores, and `gil` needs py-spy. `first` compiles everything, so it runs only if named.
"""

import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

import cbir
from benchmarks import tasks
from benchmarks.common import PROJECT, THREADS, corel_photos, index_of, parser, print_table, read, timed
from cbir.evaluation.datasets import Dataset
from cbir.features import Extractor
from cbir.images import load
from cbir.options import BuildOptions

Row = tuple[str, Any, Any]  # what is measured, its amount, and that of its yardstick
_SAMPLE = 40  # images
_LARGE = (4000, 3000)
_TAGGED = 100  # images, as in `interfaces`
_THREADED_SECONDS = 2  # for each number of threads
_SAMPLES_A_SECOND = 200
_WORKLOADS = PROJECT / "benchmarks/internals/workloads.py"
_FIRST_RUN = """import sys, cbir
cbir.Index.build(sys.argv[1], sys.argv[2:]).search(sys.argv[2])"""
# The libraries get their defaults, as they do in a user's program.
_ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}


def _ms(work: Callable[..., object], *arguments: Any, **options: Any) -> float:
    start = time.process_time()
    work(*arguments, **options)
    return 1000 * (time.process_time() - start)


def _process_ms(*arguments: object, **variables: str) -> float:
    before = os.times()
    subprocess.run(
        [sys.executable, *map(str, arguments)], check=True, capture_output=True, env=_ENVIRONMENT | variables
    )
    return 1000 * (sum(os.times()[2:4]) - sum(before[2:4]))


def _workload(name: str, variables: Mapping[str, str] = {}, under: Sequence[Any] = (), **arguments: Any) -> list[float]:
    """Return the processor and wall seconds of one of `workloads`, run with these environment variables."""
    given, environment = json.dumps({"name": name, **arguments}, default=str), {"PYTHONPATH": str(PROJECT), **variables}
    command = [*under, sys.executable, "-P", _WORKLOADS]
    output = subprocess.check_output(command, input=given, text=True, env=_ENVIRONMENT | environment)
    return json.loads(next(line for line in output.splitlines() if line.startswith("[")))


def _resized(path: Path) -> np.ndarray:
    grey = load(path).pixels
    scale = Extractor(BuildOptions(max_side=640)).scale(*grey.shape)
    return cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)


def sift_seconds(path: Path) -> tuple[float, float]:
    """OpenCV's SIFT at 640 pixels, with decoding and without."""
    sift = cv2.SIFT_create(2000, contrastThreshold=0.01, enable_precise_upscale=True)
    alone = _ms(sift.detectAndCompute, _resized(path), None)
    return (alone + _ms(_resized, path)) / 1000, alone / 1000


def _queries(dataset: Dataset) -> list[Any]:
    return [(task.image, task.region) for task in dataset.tasks[:: len(dataset.tasks) // _SAMPLE + 1]]


def _search(index: cbir.Index, query: Any) -> None:
    index.search(query[0], region=query[1])


def _post(client: Any, query: Any) -> None:
    fields = {"region": ",".join(map(str, query[1]))} if query[1] else {}
    client.post("/api/search", files={"image": query[0].read_bytes()}, data=fields).raise_for_status()


def _searches_a_second(search: Callable[[Any], object], queries: list[Any], threads: int) -> float:
    """Share the queries among some threads, for a whole number of rounds."""

    def one_round() -> float:
        with ThreadPoolExecutor(threads) as pool:
            return timed(lambda: list(pool.map(search, queries)))[1]

    seconds = [one_round()]
    while sum(seconds) < _THREADED_SECONDS:
        seconds.append(one_round())
    return len(seconds) * len(queries) / sum(seconds)


class Costs:
    """Each public method is a part. Those that do not time a build keep their indexes from run to run."""

    def __init__(self, data: Path, scratch: Path, images: int, earlier: Path | None) -> None:
        self._data, self._scratch, self._images, self._earlier = data, scratch, images, earlier
        self._photos = read(data, "oxford")

    def _build(self, name: str, images: Sequence[Path], **options: Any) -> tuple[cbir.Index, float]:
        """Return a new index, and its processor milliseconds an image."""
        cost = _ms(cbir.Index.build, self._scratch / name, images, workers=THREADS, **options)
        return cbir.Index.open(self._scratch / name), cost / len(images)

    @cached_property
    def _wholes(self) -> dict[str, Any]:
        """The index of Oxford, and its queries without their boxes."""
        return {"index": index_of(self._photos).directory, "queries": _queries(tasks.unboxed(self._photos))}

    @cached_property
    def _boxes(self) -> dict[str, Any]:
        """The index of the objects, and their boxed queries."""
        dataset = tasks.objects(self._data)
        return {"index": index_of(dataset).directory, "queries": _queries(dataset)}

    def oxford(self) -> Iterator[Row]:
        sample, extract = (
            self._photos.images[:: len(self._photos.images) // _SAMPLE + 1],
            Extractor(BuildOptions()).extract,
        )
        sift, sift_alone = 1000 * np.mean(list(map(sift_seconds, sample)), axis=0)
        yield (
            "extraction, against OpenCV's alone, ms",
            np.mean([_ms(extract, load(_resized(path))) for path in sample]),
            sift_alone,
        )
        index, building = self._build("oxford", self._photos.images)
        yield "the whole build of Oxford, against SIFT, ms", building, sift
        index.search(sample[0])
        searches = [_ms(index.search, task.image) for task in self._photos.tasks]
        yield "a whole-image search on Oxford, against SIFT, ms", np.mean(searches), sift
        strangers = [_ms(index.search, query) for query, _ in _queries(read(self._data, "ukbench"))]
        yield "a search there that finds nothing, against SIFT, ms", np.mean(strangers), sift
        photo = np.mean([path.stat().st_size for path in self._photos.images])
        yield "the index, against the photo, KB", index.info().bytes / len(index) / 1000, photo / 1000

    def box(self) -> Iterator[Row]:
        def search_ms(variables: Mapping[str, str] = {}, **other: Any) -> float:
            return 1000 * _workload("searches", variables, **self._boxes | other)[0] / len(self._boxes["queries"])

        idle, label = search_ms(), "a box search on the objects, against the earlier version's"
        if self._earlier:
            source, index = {"PYTHONPATH": str(self._earlier.resolve())}, self._scratch / "earlier"
            yield f"{label}, ms", idle, search_ms(source, index=index, images=tasks.objects(self._data).images)
            held = search_ms(source | {"OPENBLAS_NUM_THREADS": "1"}, index=index)
            yield f"{label} with BLAS held to one thread, ms", idle, held
        with ExitStack() as stack:
            for _ in range(2):
                stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
            busy = search_ms()
        yield "a box search beside two busy processes, against idle, ms", busy, idle

    def threads(self) -> Iterator[Row]:
        import httpx

        from benchmarks.server import served

        for kind, searches in (("whole-image", self._wholes), ("box", self._boxes)):
            folder, queries = searches["index"], searches["queries"]
            with served(folder) as address, httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
                ways = {"by the API": partial(_search, cbir.Index.open(folder)), "over HTTP": partial(_post, client)}
                for way, search in ways.items():
                    list(map(search, queries[:3]))
                    one, two, eight = (_searches_a_second(search, queries, threads) for threads in (1, 2, 8))
                    yield f"{kind} searches a second {way}: two threads, against one", two, one
                    yield f"{kind} searches a second {way}: eight threads, against two", eight, two

    def gil(self) -> Iterator[Row]:
        """The samples in which a thread holds the GIL, against the wall time of the work on one thread."""
        if not (profiler := shutil.which("py-spy")):
            sys.exit("the part `gil` needs py-spy")
        workloads: dict[str, dict[str, Any]] = {
            "whole-image searches": {"name": "searches", **self._wholes},
            "box searches": {"name": "searches", **self._boxes},
            "a build": {"name": "build", "index": self._scratch / "gil", "images": self._photos.images[:200]},
        }
        for label, workload in workloads.items():
            stacks, rate = self._scratch / "stacks", str(_SAMPLES_A_SECOND)
            under = [profiler, "record", "--gil", "--nonblocking", "-r", rate, "-f", "raw", "-o", stacks, "--"]
            wall = _workload(under=under, **workload)[1]
            held = sum(
                int(line.rpartition(" ")[2])
                for line in stacks.read_text().splitlines()
                if ("measured (" in line or "_worker (" in line)
                and "importlib" not in line
                and "load_overload" not in line
            )
            yield f"holding the GIL in {label}, against all the time, ms", 1000 * held / _SAMPLES_A_SECOND, 1000 * wall

    def large(self) -> Iterator[Row]:
        """Oxford's photos, enlarged to 12 megapixels and given a sensor's noise."""
        paths, noise = [], np.random.default_rng(0).normal(0, 3, (*_LARGE[::-1], 3)).astype(np.int8)
        for number, source in enumerate(self._photos.images[:_SAMPLE]):
            pixels = cv2.add(cv2.resize(load(source, colour=True).pixels, _LARGE), noise, dtype=cv2.CV_8U)
            paths.append(self._scratch / f"{number}.jpg")
            Image.fromarray(pixels).save(paths[-1], quality=90)
        decoding = np.mean([_ms(Extractor(BuildOptions()).read, path) for path in paths])
        yield "the build of 12-megapixel JPEGs, against decoding them, ms", self._build("large", paths)[1], decoding

    def duplicates(self) -> Iterator[Row]:
        """As `duplicates --only speed`: Corel photos, each with one edited copy, in an index of the fast preset."""
        from benchmarks.duplicates import hash_groups, with_copies

        (folder := self._scratch / "edited").mkdir()
        paths = with_copies(corel_photos(self._data), folder, 7, self._images)
        self._build("some copies", paths[:20], preset="fast")[0].duplicates()
        hash_groups(paths[:2], "phash")
        own, hashing = _ms(self._build("copies", paths, preset="fast")[0].duplicates), _ms(hash_groups, paths, "phash")
        yield f"duplicates among {len(paths):,}, against pHash, ms an image", own / len(paths), hashing / len(paths)

    def learning(self) -> Iterator[Row]:
        """Corel's photos are small and so quick to index, which makes these ratios high."""
        photos = corel_photos(self._data)
        photos = photos[:: max(1, len(photos) // self._images)][: self._images]
        tags: dict[Any, str] = {path: f"kind{at % 5}" for at, path in enumerate(photos[:_TAGGED])}
        few = self._build("few", photos[:20])[0]
        few.words.learn({path: tags[path] for path in photos[:20]})
        few.pairs()
        index, building = self._build("corel", photos)
        for name, work in (("learning keywords", lambda: index.words.learn(tags)), ("pairs", index.pairs)):
            yield f"{name} among {len(photos):,}, against their build, ms an image", _ms(work) / len(photos), building

    def process(self) -> Iterator[Row]:
        compileall.compile_dir(PROJECT / "cbir", quiet=1)  # as installing does
        search = "-m", "cbir", "search", self._photos.tasks[0].image, "-i", self._wholes["index"]
        runs = [(_process_ms(*search), _process_ms("-c", "import cv2, faiss, h5py, numba")) for _ in range(5)]
        own, imports = np.median(runs, axis=0)
        yield "a warm `cbir search` process, against importing cv2, faiss, h5py and numba, ms", own, imports

    def first(self) -> Iterator[Row]:
        images, kernels = read(self._data, "ukbench").images[:40], str(self._scratch / "kernels")
        cold, warm = (
            _process_ms("-c", _FIRST_RUN, self._scratch / name, *images, NUMBA_CACHE_DIR=kernels)
            for name in ("cold", "warm")
        )
        yield "a first build and search, which compile, against a second, ms", cold, warm


def main() -> None:
    parts = [name for name in vars(Costs) if not name.startswith("_")]
    options = parser(__doc__, parts)
    options.set_defaults(only=[name for name in parts if name != "first"])
    options.add_argument("--images", type=int, default=1000, help="for `duplicates` and `learning`")
    options.add_argument("--earlier", type=Path, help="a checkout of another version, to time a box search in")
    arguments = options.parse_args()
    cv2.setNumThreads(1)  # its idle threads spin, which would count against the yardstick
    with tempfile.TemporaryDirectory() as scratch:
        some = read(arguments.data, "oxford").images[:20]
        cbir.Index.build(Path(scratch, "loading the kernels"), some).search(some[0], region=(0, 0, 400, 400))
        costs = Costs(arguments.data, Path(scratch), arguments.images, arguments.earlier)
        rows = (row for name in arguments.only for row in getattr(costs, name)())
        print_table(
            ["", "measured", "yardstick", "ratio"],
            ((label, f"{own:.4g}", f"{other:.4g}", f"{own / other:.3f}") for label, own, other in rows),
        )
