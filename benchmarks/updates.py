"""What a living library costs: small updates, an index grown bit by bit, and very large photos."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import cbir
from benchmarks.common import (
    THREADS,
    index_of,
    isolated,
    parser,
    print_table,
    read,
    timed,
)
from benchmarks.generators.synthetic import scene
from cbir.evaluation.retrieval import evaluate

Row = tuple[str, str]


def updates(data: Path, scratch: Path) -> Iterator[Row]:
    images, photos = read(data, "oxford").images, scratch / "photos"
    photos.mkdir()
    for path in images[:1000]:
        shutil.copy(path, photos)
    seconds = timed(cbir.Index.build, scratch / "index", [photos], workers=THREADS)[1]
    yield "building 1,000 Oxford images", f"{seconds:.1f} s"
    unchanged = timed(cbir.Index.build, scratch / "index", workers=THREADS)[1]
    yield "an update with nothing changed", f"{unchanged:.2f} s, {unchanged / seconds:.2%} of the build"
    for path in read(data, "ukbench").images[:10]:
        shutil.copy(path, photos)
    added = timed(cbir.Index.build, scratch / "index", workers=THREADS)[1]
    yield "adding 10 images", f"{added:.2f} s, {added / seconds:.2%} of the build"


def growth(data: Path, scratch: Path) -> Iterator[Row]:
    dataset = read(data, "holidays")
    index = cbir.Index.build(scratch / "index", dataset.images[:5], workers=THREADS)
    for rows in np.array_split(np.arange(5, len(dataset.images)), 20):
        index.add([dataset.images[row] for row in rows], workers=THREADS)
    whole = index_of(dataset)
    for label, built in (("grown from 5 images in 20 updates", index), ("built at once", whole)):
        yield f"Holidays mAP, {label}", f"{evaluate(dataset, built, refine=False):.1f}"


def _index_and_find(folder: Path, query: np.ndarray) -> None:
    if len(cbir.Index.build(folder / "index", [folder], workers=4).search(query, verified_only=True)) != 4:
        raise RuntimeError(f"the copies in {folder} were not all found")


def large(data: Path, scratch: Path) -> Iterator[Row]:
    random = np.random.default_rng(0)
    photo, panorama = scene(random, 640, 480), scene(random, 4800, 320)
    for name, pixels, size in (
        ("photo.jpg", photo, (16320, 12240)),
        ("photo.png", photo, (16320, 12240)),
        ("panorama.jpg", panorama, (60000, 4000)),
    ):
        (folder := scratch / name).mkdir()
        Image.fromarray(pixels).resize(size, Image.Resampling.NEAREST).save(folder / name, compress_level=1)
        for number in range(3):
            shutil.copy(folder / name, folder / f"{number}-{name}")
        seconds, peak = isolated(_index_and_find, folder, pixels[:, :640])
        yield f"four copies of a {size[0]}x{size[1]} {name}, four workers", f"{seconds:.1f} s, peak {peak:.0f} MB"


def main() -> None:
    parts = {part.__name__: part for part in (updates, growth, large)}
    arguments = parser(__doc__, parts).parse_args()
    rows: list[Row] = []
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as scratch:
            rows += parts[name](arguments.data, Path(scratch))
    print_table(["", "measured"], rows)
