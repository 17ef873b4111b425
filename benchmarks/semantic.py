"""Semantic and text search, their speed, and the similarity measures on edited copies and derived sets."""

import csv
import os
import shutil
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import cbir
from benchmarks import tasks
from benchmarks.common import INDEXES, PROJECT, SETS, THREADS, parser, pixels_of, print_table, read
from benchmarks.generators.synthetic import random_crop
from cbir.evaluation import pavlidis
from cbir.evaluation.datasets import Dataset, Task, evenly
from cbir.evaluation.pavlidis import OCCLUDERS, brightened
from cbir.features import embedding
from cbir.measures import Comparer
from cbir.parallel import stream

Row = tuple[str, str]
MEASURES = ("local", "semantic")
TASKS: dict[str, Callable[[Path], Dataset]] = {
    **{task.__name__: task for task in (tasks.night, tasks.thermal, tasks.groceries, tasks.subjects, tasks.objects)},
    **{name: partial(tasks.marks, name=name) for name in ("logos", "letters")},
    **{name: partial(read, name=name) for name in SETS},
    "typed": tasks.typed_pages,
    "small": tasks.small_subjects,
}
_QUERIES = """
import sys, time, cbir
index = cbir.Index.build("index", photos := sys.argv[1:], semantic=True, workers=1)
index.search(photos[0])
start = time.process_time()
for photo in photos:
    index.search(photo)
print(1000 * (time.process_time() - start) / len(photos))
"""


def semantic_index(dataset: Dataset) -> cbir.Index:
    folder = INDEXES / f"{dataset.name}-semantic"
    if not folder.exists() and (plain := INDEXES / dataset.name).exists():
        shutil.copytree(plain, folder)
    return cbir.Index.build(folder, dataset.images, semantic=True, workers=THREADS)


def _overlap(outline: np.ndarray | None, path: Path) -> float:
    """Return the intersection over union of an outline's bounding box and the box that is given beside an image."""
    if outline is None:
        return 0.0
    corner, size = np.reshape(path.with_suffix(".txt").read_text().split()[:4], (2, 2)).astype(float)
    low, high = outline.min(axis=0), outline.max(axis=0)
    shared = np.prod(np.maximum(np.minimum(high, corner + size) - np.maximum(low, corner), 0))
    return shared / (np.prod(size) + np.prod(high - low) - shared)


def _judged(dataset: Dataset, index: cbir.Index) -> Iterator[Row]:
    """The set's score, and how good `likely` and the outlines are. A query's own file counts only in UKBench."""
    overlaps: list[tuple[float, bool]] = []  # with whether the hit is verified

    def judge(task: Task) -> tuple[float, bool, int, int, int]:
        hits = index.search(task.image, 200, region=task.region, refine=False, exclude_self=dataset.metric == "mAP")
        others = [hit for hit in hits if hit.path not in task.ignored and hit.path != task.image]
        likely = {hit.path for hit in others if hit.likely}
        if dataset.name == "objects":
            boxed = {path for path in task.positives if path.with_suffix(".txt").exists()}
            overlaps.extend((_overlap(hit.outline, hit.path), hit.verified) for hit in others if hit.path in boxed)
        score, first = dataset.score_task(task, (hit.path for hit in hits)), others[0].path in task.positives
        return score, first, len(likely & task.positives), len(likely), len(task.positives - {task.image})

    scores, first, right, said, wanted = np.array(list(stream(judge, dataset.tasks, THREADS))).T
    likely = f"{100 * np.mean(right / wanted):.1f}, {100 * right.sum() / max(said.sum(), 1):.1f}"
    yield (
        f"{dataset.name}: {dataset.metric} / first hit right / likely: recall, precision",
        f"{scores.mean():.3f} / {100 * first.mean():.1f} / {likely}",
    )
    if overlaps:
        good = [[overlap >= 0.5 for overlap, verified in overlaps if verified == kind] for kind in (True, False)]
        counts = " / ".join(f"{sum(each)} of {len(each)}" for each in good)
        yield f"{dataset.name}: true hits whose outline overlaps the given box by half: verified / not", counts


def search(asked: Namespace) -> Iterator[Row]:
    for name in asked.sets:
        dataset = TASKS[name](asked.data)
        yield from _judged(replace(dataset, tasks=dataset.tasks[:: asked.every]), semantic_index(dataset))


def crops(asked: Namespace) -> Iterator[Row]:
    random = np.random.default_rng(0)
    for name in SETS:
        index, sources = semantic_index(dataset := read(asked.data, name)), evenly(dataset.images, asked.images // 10)
        queries = [random_crop(pixels_of(path), random).pixels for path in sources]
        plain, mirrored = index.search_many(queries), index.search_many(map(np.fliplr, queries))
        first = sum(hits[0].path == path for hits, path in zip(plain, sources, strict=True))
        rankings = [[[(hit.id, hit.score) for hit in hits] for hits in found] for found in (plain, mirrored)]
        same = sum(ours == theirs for ours, theirs in zip(*rankings, strict=True))
        yield (
            f"{name}: crops whose source is first / ranked the same in a mirror",
            f"{first} / {same} of {len(sources)}",
        )


def text(asked: Namespace) -> Iterator[Row]:
    """Every eighth photo by name, the first 1,000, each sought by its first caption."""
    if not (asked.flickr and asked.captions):
        yield "text", "needs --flickr and --captions"
        return
    photos = sorted(asked.flickr.resolve().glob("*.jpg"))[::8][:1000]
    captions = dict(reversed(list(csv.reader(asked.captions.read_text(encoding="utf-8").splitlines()))))
    index, ranks, likely = cbir.Index.build(INDEXES / "flickr-text", photos, text=True, workers=THREADS), [], []
    for photo in photos:
        hits = index.search(text=captions[photo.name])
        ranks.append(next((rank for rank, hit in enumerate(hits, 1) if hit.path == photo), len(photos)))
        likely.append(any(hit.likely and hit.path == photo for hit in hits))
    recalls = (f"{100 * np.mean(np.array(ranks) <= depth):.1f}" for depth in (1, 5, 10))
    yield "text: recall at 1 / 5 / 10", " / ".join(recalls)
    yield "text: the caption's own photo is a likely hit among those 10", f"{100 * np.mean(likely):.1f}"


def _milliseconds(work: Callable[[Any], object], items: Sequence[Any]) -> float:
    """Of processor time, for each."""
    work(items[0])
    start = time.process_time()
    for item in items:
        work(item)
    return 1000 * (time.process_time() - start) / len(items)


def speed(asked: Namespace) -> Iterator[Row]:
    import torch
    from transformers import AutoModel

    photos = evenly(read(asked.data, "holidays").images, asked.images // 4)
    pictures = list(map(pixels_of, photos))
    torch.set_num_threads(1)
    for name in (embedding.DEFAULT_MODEL, *([embedding.DEFAULT_TEXT_MODEL] if asked.flickr else [])):
        model = getattr(both := AutoModel.from_pretrained(name), "vision_model", both).requires_grad_(False)
        batches = [torch.rand(8, 3, 224, 224)]
        plain = _milliseconds(model, batches) / 8
        ours = _milliseconds(embedding.embedder_of(embedding.record_of(name)).embed, pictures)
        yield f"{name}: ms an image, float32 transformers / cbir", f"{plain:.0f} / {ours:.0f} = {plain / ours:.2f}"
    if asked.release:
        before, now = (_query_time(source, photos) for source in (asked.release.resolve(), PROJECT))
        yield "ms a warm query, in that release / now", f"{before:.0f} / {now:.0f} = {before / now:.2f}"


def tokens(asked: Namespace) -> Iterator[Row]:
    """What tokens add to a build and to a query on Oxford, and what a query costs among the distractors."""
    index = semantic_index(oxford := read(asked.data, "oxford"))
    photos, queries = evenly(oxford.images, asked.images), [task.image for task in oxford.tasks]

    def build(_: object) -> None:
        with tempfile.TemporaryDirectory() as folder:
            cbir.Index.build(folder, photos, semantic=True, workers=1).close()

    built, searched = _milliseconds(build, [0]), _milliseconds(index.search, queries)
    embedding._embedder.cache_clear()
    with patch.object(embedding, "_has_tokens", return_value=False):
        plain_build, plain_search = _milliseconds(build, [0]), _milliseconds(index.search, queries)
    embedding._embedder.cache_clear()
    yield "a build, with tokens against without", f"{built / plain_build:.2f}"
    yield "ms a query, with tokens / without", f"{searched:.0f} / {plain_search:.0f} = {searched / plain_search:.2f}"
    if asked.distractors:
        crowd = cbir.Index.build(INDEXES / "crowd-semantic", [asked.distractors, *oxford.images], semantic=True)
        among = _milliseconds(crowd.search, queries)
        yield (
            f"ms a query among {len(crowd):,} / {len(index):,}",
            f"{among:.0f} / {searched:.0f} = {among / searched:.2f}",
        )


def _query_time(source: Path, photos: list[Path]) -> float:
    """In a new process, with the cbir in `source`, among these photos."""
    with tempfile.TemporaryDirectory() as folder:
        command, paths = [sys.executable, "-c", _QUERIES, *map(str, photos)], {"PYTHONPATH": str(source)}
        return float(subprocess.check_output(command, cwd=folder, env=os.environ | paths | {"OMP_NUM_THREADS": "1"}))


def _copies_that_win(measure: str, photos: list[Path]) -> np.ndarray:
    comparer = Comparer(measure)
    originals = list(stream(comparer.describe, photos, THREADS))

    def wins(at: int) -> list[bool]:
        pixels, random = pixels_of(photos[at]), np.random.default_rng(at)
        height, width = (round(side * random.uniform(0.5, 0.9)) for side in pixels.shape[:2])
        top, left = random.integers(len(pixels) - height), random.integers(pixels.shape[1] - width)
        crop, barred = pixels[top : top + height, left : left + width], OCCLUDERS["vertical"](pixels, 0.5, random)
        unrelated = comparer.compare(originals[at], originals[at - len(photos) // 2])
        edits = (brightened(pixels), crop, barred)
        return [comparer.compare(originals[at], comparer.describe(edit)) > unrelated for edit in edits]

    return np.sum(list(stream(wins, range(len(photos)), THREADS)), axis=0)


def copies(asked: Namespace) -> Iterator[Row]:
    photos = evenly(read(asked.data, "holidays").images, asked.images)
    for measure in MEASURES:
        counts = " / ".join(map(str, _copies_that_win(measure, photos)))
        yield f"{measure}: brightened / cropped / barred copies above an unrelated photo", f"{counts} of {len(photos)}"


def derived(asked: Namespace) -> Iterator[Row]:
    """Each set's A, B, F, L and M made anew from its F, with each occluder and another crop."""
    for measure in MEASURES:
        comparer, held, failures = Comparer(measure), 0, []
        for name, given in pavlidis.read_sets(asked.data / "pavlidis").items():
            described = {role: comparer.describe(path) for role, path in given.items()}
            for seed, occluder in enumerate(OCCLUDERS):
                made = pavlidis.derive(given["F"], [], occluder, seed)
                described |= {role: comparer.describe(image) for role, image in made.items()}
                pairs = {pair for _, *both in pavlidis.CLAIMS for pair in both}
                values = {pair: comparer.compare(described[pair[0]], described[pair[1]]) for pair in pairs}
                for group, greater, lesser in pavlidis.CLAIMS:
                    if (measure, group) == ("local", 2):  # it makes no claim to know a subject
                        continue
                    if values[greater] > values[lesser]:
                        held += 1
                    else:
                        failures.append(f"{name} {occluder} {greater}>{lesser}")
        yield f"{measure}: derived sets", f"{held} of {held + len(failures)}; fails: {', '.join(failures) or 'none'}"


def main() -> None:
    parts = {part.__name__: part for part in (search, crops, text, speed, tokens, copies, derived)}
    options = parser(__doc__, parts)
    options.add_argument(
        "--images", type=int, default=100, help="photos to edit; a quarter are timed and a tenth cropped"
    )
    options.add_argument("--sets", nargs="+", choices=TASKS, default=list(TASKS), help="the tasks to search")
    options.add_argument("--every", type=int, default=1, help="take only every so many of their queries")
    options.add_argument("--flickr", type=Path, help="the folder of Flickr8k's photos")
    options.add_argument("--captions", type=Path, help="its captions, as a CSV of file names and texts")
    options.add_argument("--distractors", type=Path, help="a folder of other photos, to time a query among")
    options.add_argument("--release", type=Path, help="the source of another cbir, to time a query against")
    arguments = options.parse_args()
    for name in arguments.only:
        print_table(["", "measured"], parts[name](arguments))
