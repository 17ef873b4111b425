"""Readers of the benchmark sets, whole as their authors distribute them or in part."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from cbir.errors import InputError
from cbir.evaluation.metrics import average_precision, count_in_top_four
from cbir.images.finding import Walk
from cbir.text import composed

# The words for the two sides of a split.
SIDES = dict.fromkeys(("query", "queries", "probe"), "query") | dict.fromkeys(
    ("gallery", "reference", "references", "ref", "database", "db", "index"), "gallery"
)
_ALWAYS_SIDES = {"query", "queries", "reference", "references"}  # a folder so named is never an object

_log = logging.getLogger("cbir")


@dataclass(frozen=True)
class Task:
    """One query and its ground truth."""

    name: str
    image: Path
    positives: frozenset[Path]
    ignored: frozenset[Path] = frozenset()
    region: tuple[float, float, float, float] | None = None


@dataclass(frozen=True)
class Dataset:
    """The images to index, and the queries with their ground truth."""

    name: str
    images: list[Path]
    tasks: list[Task]
    metric: str = "mAP"  # or "top-4"

    def __post_init__(self) -> None:
        if not self.tasks:
            raise InputError(f"this {self.name} set has no query with a matching image; see data/README.md for layouts")

    def score_task(self, task: Task, ranking: Iterable[Path | None]) -> float:
        kept = (path for path in ranking if path not in task.ignored)
        if self.metric == "top-4":
            return count_in_top_four(kept, task.positives)
        return 100 * average_precision(kept, task.positives)

    def score(self, rankings: Iterable[Iterable[Path | None]]) -> float:
        return fmean(self.score_task(task, ranking) for task, ranking in zip(self.tasks, rankings, strict=True))


def images_in(folder: Path) -> list[Path]:
    """Return the image files in and below a folder."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    return list(map(Path, Walk().files(str(folder))))


def evenly(paths: Sequence[Path], count: int) -> list[Path]:
    """Return up to `count` of the paths, evenly spaced."""
    return [paths[at] for at in np.unique(np.linspace(0, len(paths) - 1, min(count, len(paths))).round().astype(int))]


def _images(folder: Path, stem: str = ".*") -> list[Path]:
    """Return the absolute paths of a data set's images, whose names match the pattern `stem`."""
    paths = images_in(Path(os.path.abspath(folder)))
    found = sorted(path for path in paths if re.fullmatch(stem, path.stem, re.IGNORECASE | re.DOTALL))
    if not found:
        raise InputError(f"{folder} holds none of this set's images; see data/README.md for layouts")
    return found


def _groups(images: Sequence[Path], key: Callable[[Path], Any]) -> dict[Any, list[Path]]:
    groups = defaultdict(list)
    for path in images:
        groups[key(path)].append(path)
    return groups


def _leave_one_out(name: str, query: Path, group: Sequence[Path]) -> Task:
    return Task(name, query, frozenset(group) - {query}, frozenset([query]))


def ukbench(folder: Path) -> Dataset:
    """Groups of four by number. Every image is a query, and counts as its own match."""
    images = _images(folder, r"ukbench\d{5}")
    full = [path for path in images if path.parent.name == "full"]  # the archive has thumbnails of the same names
    images = full or images
    groups = _groups(images, lambda path: int(path.stem[-5:]) // 4).values()
    tasks = [Task(path.name, path, frozenset(group)) for group in groups for path in group]
    return Dataset("ukbench", images, tasks, "top-4")


def holidays(folder: Path) -> Dataset:
    """Groups by the first four digits. The query ends in 00."""
    images = _images(folder, r"\d{6}")
    groups = [group for group in _groups(images, lambda path: path.stem[:4]).values() if len(group) > 1]
    tasks = [_leave_one_out(path.name, path, group) for group in groups for path in group if path.stem.endswith("00")]
    return Dataset("holidays", images, tasks)


def split(
    name: str, queries: Mapping[Path, Collection[str]], gallery: Mapping[Path, Collection[str]], top: Path
) -> Dataset:
    """Make a data set from each image's labels. Only the gallery is searched, and no query is its own match."""
    labelled = defaultdict(set)
    for path, labels in gallery.items():
        for label in labels:
            labelled[label].add(path)
    outside, tasks = frozenset(queries.keys() - gallery.keys()), []  # a kept index may hold them
    for query, labels in queries.items():
        if positives := frozenset().union(*(labelled[label] for label in labels)) - {query}:
            ignored = outside if query in outside else outside | {query}
            tasks.append(Task(_name_in(top, query), query, positives, ignored))
    if tasks and len(tasks) < len(queries):
        unmatched = sorted(queries.keys() - {task.image for task in tasks})
        _log.warning(
            "left out %d of %d queries, as nothing in the gallery has their label; one is %s",
            *(len(unmatched), len(queries), unmatched[0]),
        )
    return Dataset(name, sorted(gallery), tasks)


def _name_in(top: Path, path: Path) -> str:
    return (path.relative_to(top) if path.is_relative_to(top) else path).as_posix()


def folders(folder: Path) -> Dataset:
    """One subfolder per object, or a Query and a Reference folder with the same names inside.

    Any other images are distractors.
    """
    images, top = _images(folder), Path(os.path.abspath(folder))
    groups = _groups(images, lambda path: path.relative_to(top).parts[0])
    words = {name: re.sub(r"[ _-]?(images?|imgs?|photos?|set)$", "", name.lower()) for name in groups}
    sides = {name: SIDES[word] for name, word in words.items() if word in SIDES}
    if len(set(sides.values())) == 2:
        return _split_folders(top, groups, sides)
    if alone := [name for name in sides if words[name] in _ALWAYS_SIDES]:
        raise InputError(
            f"{top / alone[0]} looks like one half of a split; name the halves Query and Reference, or rename it if it"
            " is an object, or list the ground truth for `cbir eval csv`"
        )
    objects = [group for group in groups.values() if len(group) > 1]
    tasks = [_leave_one_out(_name_in(top, path), path, group) for group in objects for path in group]
    return Dataset("folders", images, tasks)


def _split_folders(top: Path, groups: Mapping[str, Sequence[Path]], sides: Mapping[str, str]) -> Dataset:
    """Read Query and Reference folders, where an image's label is its subfolder, or else its name."""

    def label(path: Path) -> str:
        _, *subfolders, _ = path.relative_to(top).parts
        return composed(subfolders[0] if subfolders else path.stem).lower()

    queries, gallery = dict[Path, list[str]](), dict[Path, list[str]]()
    for name, group in groups.items():
        side = queries if sides.get(name) == "query" else gallery
        side |= {path: [label(path)] if name in sides else [] for path in group}
    known = set().union(*gallery.values())
    # Names that agree for only some files, as two cameras' numbers do, say nothing of what is shown.
    unmatched = [path for path in queries if label(path) not in known]
    if loose := [path for path in unmatched if path.parent.parent == top or len(unmatched) == len(queries)]:
        raise InputError(
            f"{top} has queries and references, but nothing says which match {_name_in(top, loose[0])}; give a query"
            " and its matches the same file name or subfolder name, or list the ground truth for `cbir eval csv`"
        )
    _log.info("taking as a query's matches the references with its file name or subfolder name")
    return split("folders", queries, gallery, top)


def oxford(folder: Path) -> Dataset:
    """Lists named `*_query.txt`, `*_good.txt`, `*_ok.txt` and `*_junk.txt`, cut to the images present.

    A query is its file in `queries/`, already cropped, or else its box in the source image.
    """
    found = _images(folder)
    cropped = {path.stem: path for path in found if path.parent.name == "queries"}
    images = {path.stem: path for path in found if path.parent.name != "queries"}

    def listed(query_file: Path, *kinds: str) -> frozenset[Path]:
        files = (query_file.with_name(query_file.name.replace("_query.txt", f"_{kind}.txt")) for kind in kinds)
        return frozenset(images[stem] for file in files for stem in _fields(file) if stem in images)

    tasks = []
    for query_file in sorted(folder.rglob("[!.]*_query.txt")):
        name = query_file.name.removesuffix("_query.txt")
        positives, junk = listed(query_file, "good", "ok"), listed(query_file, "junk")
        source, region = _query_box(query_file)
        if positives and name in cropped:
            tasks.append(Task(name, cropped[name], positives, junk))
        elif positives and source in images:
            tasks.append(Task(name, images[source], positives, junk, region))
    return Dataset("oxford", list(images.values()), tasks)


def _fields(file: Path) -> list[str]:
    try:
        return file.read_text(encoding="utf-8-sig").split()
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read the ground truth {file}: {error}") from error


def _query_box(file: Path) -> tuple[str, tuple[float, float, float, float]]:
    fields = _fields(file)
    try:
        left, top, right, bottom = map(float, fields[1:])
    except ValueError:
        raise InputError(f"{file} should hold an image name and four numbers: left, top, right, bottom") from None
    return fields[0].removeprefix("oxc1_"), (left, top, right - left, bottom - top)


READERS: dict[str, Callable[[Path], Dataset]] = {read.__name__: read for read in (ukbench, holidays, oxford, folders)}
