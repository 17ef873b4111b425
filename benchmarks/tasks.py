"""The tasks on which verdicts are fitted and judged. data/README.md says where their images come from.

Each function takes `fitting`, which gives other queries, or other images, than those that are reported on.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from benchmarks.common import INDEXES, pixels_of, read
from benchmarks.mark_sets import Marks
from cbir.evaluation.datasets import Dataset, Task

_SMALL = 0.4  # of a photo's height, for a pasted picture, of which the subject fills about two thirds


def _within_groups(name: str, groups: Iterable[Sequence[Path]], others: Sequence[Path] = ()) -> Dataset:
    """Every image of a group is a query for the rest of it."""
    tasks = [Task(path.name, path, frozenset(group) - {path}, frozenset([path])) for group in groups for path in group]
    return Dataset(name, [*(task.image for task in tasks), *others], tasks)


def typed_pages(data: Path, fitting: bool = False) -> Dataset:
    """Whole letters in a small library of letters and photos. A letter of the same firm is right."""
    pages, photos = Marks.read(data / "letters").pages, read(data, "ukbench").images
    firms = [sorted(pages["chief"] | pages["centenary"]), sorted(pages["lorillard"]), sorted(pages["three-leaves"])]
    if not fitting:
        return _within_groups("typed", [firm[:14] for firm in firms], photos[:88])
    others = [sorted(pages[label])[:14] for label in ("rjr", "shield")]
    return _within_groups("typed-fitting", [*(firm[14:28] for firm in firms), *others], photos[88:176])


def marks(data: Path, name: str, fitting: bool = False) -> Dataset:
    """The boxed `letters` or `logos`."""
    return Marks.read(data / name, slice(3, 9) if fitting else slice(3)).dataset


def objects(data: Path, fitting: bool = False) -> Dataset:
    """Boxed toys, signs and buildings in cluttered photos."""
    folder = (data / "objects").resolve()
    lines = (folder / "examples/example_result/rank_groundtruth.txt").read_text().strip().splitlines()
    groups = [sorted(folder / "Images" / f"{int(number):04}.jpg" for number in line.split()[1:]) for line in lines]
    tasks = []
    for group in groups:
        for path in [path for path in group if path.with_suffix(".txt").exists()][
            slice(5, 12) if fitting else slice(5)
        ]:
            x, y, width, height = map(float, path.with_suffix(".txt").read_text().split()[:4])
            tasks.append(Task(path.name, path, frozenset(group) - {path}, frozenset([path]), (x, y, width, height)))
    return Dataset(
        "objects", sorted({folder / "Images" / f"{at:04}.jpg" for at in range(1, 751)}.union(*groups)), tasks
    )


def groceries(data: Path, fitting: bool = False) -> Dataset:
    """Phone photos of packaged products, against one catalogue picture of each product."""
    folder = (data / "groceries").resolve()
    catalogue = {path.parent.name: path for path in sorted(folder.glob("iconic-images-and-descriptions/**/*.jpg"))}
    split, count = ("train", 8) if fitting else ("test", 5)
    tasks = [
        Task(product.name, photo, frozenset([catalogue[product.name]]))
        for product in sorted(folder.glob(f"{split}/Packages/*/*"))
        for photo in sorted(product.glob("*.jpg"))[:count]
    ]
    return Dataset("groceries", list(catalogue.values()), tasks)


def night(data: Path, fitting: bool = False) -> Dataset:
    """A walk by night, against the same walk by day. A frame at most two away is right."""
    day, dark = (sorted((data / "night" / name).resolve().glob("*.jpg")) for name in ("day_left", "night_right"))
    tasks = [Task(path.name, path, frozenset(day[max(at - 2, 0) : at + 3])) for at, path in enumerate(dark)]
    return Dataset("night", day, tasks[fitting::2])


def thermal(data: Path, fitting: bool = False) -> Dataset:
    """Infrared pictures of roads, against the same scenes in visible light."""
    folder = (data / "thermal").resolve()
    visible = {path.stem: path for path in sorted(folder.glob("crop_HR_visible/*.jpg"))}
    tasks = [Task(path.name, path, frozenset([visible[path.stem]])) for path in sorted(folder.glob("infrared/*.png"))]
    return Dataset("thermal", list(visible.values()), tasks[fitting::2])


def subjects(data: Path) -> Dataset:
    """Pets and toys in other poses, some of them in the same places, among holiday photos."""
    folders = sorted(path for path in (data / "subjects").resolve().iterdir() if path.is_dir())
    others = [path for path in read(data, "holidays").images if path.stem.endswith("00")][:150]
    return _within_groups("subjects", [sorted(folder.glob("*.jpg")) for folder in folders], others)


def small_subjects(data: Path) -> Dataset:
    """Boxed pets and toys, sought in holiday photos in which another picture of them is about a quarter as high."""
    (folder := INDEXES / "pasted-subjects").mkdir(parents=True, exist_ok=True)
    whole, random = subjects(data), np.random.default_rng(0)
    grounds = [path for path in read(data, "holidays").images if path.stem.endswith("01")]
    pasted = {task.image: folder.resolve() / f"{at}.jpg" for at, task in enumerate(whole.tasks)}
    for (source, path), ground in zip(pasted.items(), grounds[::-1], strict=False):
        photo = Image.fromarray(pixels_of(ground))
        small = ImageOps.contain(Image.fromarray(pixels_of(source)), (side := round(_SMALL * photo.height), side))
        photo.paste(small, random.integers(np.subtract(photo.size, small.size)).tolist())
        if not path.exists():
            photo.save(path, quality=90)
    tasks = []
    for task in whole.tasks:
        size = np.array(Image.open(task.image).size)
        right, own = frozenset(map(pasted.__getitem__, task.positives)), frozenset([pasted[task.image]])
        tasks.append(Task(task.name, task.image, right, own, (*(0.15 * size), *(0.7 * size))))
    return Dataset("small-subjects", [*pasted.values(), *whole.images[len(pasted) :]], tasks)


def unboxed(dataset: Dataset) -> Dataset:
    """The same queries as whole images."""
    return replace(dataset, tasks=[replace(task, region=None) for task in dataset.tasks])


def strangers(dataset: Dataset, queries: Iterable[Task]) -> Dataset:
    """Queries from another set, for which nothing is right."""
    return replace(dataset, tasks=[replace(task, positives=frozenset(), ignored=frozenset()) for task in queries])


def holidays(data: Path) -> Dataset:
    """Holidays, ignoring the groups of nearby numbers: they are from the same outing, and often show the same place."""
    dataset, tasks = read(data, "holidays"), []
    for task in dataset.tasks:
        nearby = {path for path in dataset.images if abs(int(path.stem[:4]) - int(task.image.stem[:4])) <= 25}
        tasks.append(replace(task, ignored=frozenset(nearby - task.positives)))
    return replace(dataset, tasks=tasks)
