"""How far `verified` and `outline` can be trusted: strangers, true pairs, shared overlays, crops and pages."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import cbir
from benchmarks.common import SETS, index_of, jpeg, parser, pixels_of, print_table, read
from benchmarks.generators.synthetic import DISTRACTIONS, illustrated_page, random_crop

Row = tuple[str, int, int]


def unrelated_photos(data: Path, count: int, random: np.random.Generator) -> list[Path]:
    """Holidays queries: one photo of each scene."""
    tasks = read(data, "holidays").tasks
    return [tasks[at].image for at in random.choice(len(tasks), count, replace=False)]


def is_placed(hits: Sequence[cbir.Hit], name: str, outline: np.ndarray, shape: Sequence[int]) -> bool:
    """Whether `name` comes first, with every corner within 1% of its diagonal."""
    if not hits or hits[0].id != name or hits[0].outline is None:
        return False
    return bool(np.hypot(*(hits[0].outline - outline).T).max() <= 0.01 * np.hypot(shape[0], shape[1]))


def strangers(data: Path, random: np.random.Generator) -> Iterator[Row]:
    photos = read(data, "holidays").images
    found = index_of(read(data, "ukbench")).search_many(photos, None, verified_only=True)
    yield "Holidays photos with any verified hit in UKBench", sum(map(bool, found)), len(photos)


def pairs(data: Path, random: np.random.Generator) -> Iterator[Row]:
    for name, step in (("ukbench", 4), ("holidays", 1)):
        dataset = read(data, name)
        tasks = dataset.tasks[::step]
        found = index_of(dataset).search_many([task.image for task in tasks], None, verified_only=True, refine=False)
        wanted = [task.positives - {task.image} for task in tasks]
        verified = sum(len(true & {hit.path for hit in hits}) for true, hits in zip(wanted, found, strict=True))
        yield f"true {name} pairs verified", verified, sum(map(len, wanted))


def distractions(data: Path, random: np.random.Generator) -> Iterator[Row]:
    for name, distract in DISTRACTIONS.items():
        images = [jpeg(distract(pixels_of(path), random)) for path in unrelated_photos(data, 100, random)]
        with tempfile.TemporaryDirectory() as folder, cbir.Index.build(folder, enumerate(images[:50])) as index:
            found = index.search_many(images[50:], None, verified_only=True)
        yield f"unrelated photos with any verified hit, all with a {name}", sum(map(bool, found)), len(found)


def crops(data: Path, random: np.random.Generator) -> Iterator[Row]:
    for name in SETS:
        dataset = read(data, name)
        sources = [dataset.images[at] for at in random.choice(len(dataset.images), 100, replace=False)]
        made = [random_crop(pixels_of(path), random) for path in sources]
        found = index_of(dataset).search_many([crop.pixels for crop in made], 1)
        placed = sum(
            is_placed(hits, str(path), crop.outline, pixels_of(path).shape) and hits[0].mirrored == crop.mirrored
            for hits, path, crop in zip(found, sources, made, strict=True)
        )
        yield f"{name} crops whose source is first, outlined within 1%", placed, len(sources)


def pages(data: Path, random: np.random.Generator) -> Iterator[Row]:
    photos = unrelated_photos(data, 50, random)
    made = [illustrated_page(pixels_of(path), random) for path in photos]
    entries = ((number, jpeg(page)) for number, (page, _) in enumerate(made))
    with tempfile.TemporaryDirectory() as folder, cbir.Index.build(folder, entries) as index:
        found = index.search_many(photos, 1)
    placed = sum(is_placed(found[at], str(at), outline, page.shape) for at, (page, outline) in enumerate(made))
    yield "pictures found and outlined on their text page", placed, len(photos)


def main() -> None:
    checks = {check.__name__: check for check in (strangers, pairs, distractions, crops, pages)}
    options = parser(__doc__, checks)
    options.add_argument("--seed", type=int, default=0)
    arguments = options.parse_args()
    rows = (
        row for name in arguments.only for row in checks[name](arguments.data, np.random.default_rng(arguments.seed))
    )
    print_table(["", "count", "share"], ((label, f"{count} of {of}", f"{count / of:.1%}") for label, count, of in rows))
