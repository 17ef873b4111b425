"""Duplicates among Holidays and UKBench photos with seeded edits, beside perceptual hashes; leaks; and growth."""

import hashlib
import shutil
from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

import imagehash
import numpy as np
from PIL import Image, ImageOps
from scipy.sparse.csgraph import connected_components

import cbir
from benchmarks.common import (
    INDEXES,
    PROJECT,
    THREADS,
    corel_photos,
    parser,
    print_table,
    read,
    timed,
)
from benchmarks.internals.probes import pixel_comparisons
from cbir.evaluation.copies import EDITS, pairwise, web_copy

WORK = PROJECT / "data/benchmark/duplicates"
_HASH_BITS = 10  # imagededup's default distance


def edited(photos: Sequence[Path], folder: Path, sources: int, each: int, seed: int) -> dict[Path, tuple[Path, str]]:
    """Each copy's source and kind of edit."""
    folder.mkdir(parents=True, exist_ok=True)
    random, kinds, copies = np.random.default_rng(seed), list(EDITS), {}
    for number, chosen in enumerate(random.choice(len(photos), sources, replace=False).repeat(each).tolist()):
        kind = kinds[number % len(kinds)]
        copies[path := folder / f"{number}-{photos[chosen].stem}-{kind}.jpg"] = photos[chosen], kind
        if not path.exists():
            EDITS[kind](Image.open(photos[chosen]).convert("RGB"), np.random.default_rng([seed, number])).save(
                path, quality=85
            )
    return copies


def content_of(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def hash_groups(paths: Sequence[Path], name: str) -> list[list[Path]]:
    bits = np.array([getattr(imagehash, name)(Image.open(path)).hash.ravel() for path in paths], np.float32)
    labels = connected_components(bits @ (1 - bits.T) + (1 - bits) @ bits.T <= _HASH_BITS)[1]
    groups = defaultdict(list)
    for label, path in zip(labels, paths, strict=True):
        groups[label].append(path)
    return list(groups.values())


def accuracy(photos: list[Path], seed: int) -> None:
    copies = edited(photos, WORK / f"seed-{seed}", 160, 3, seed)
    paths = [*photos, *copies]
    index = cbir.Index.build(INDEXES / f"duplicates-seed-{seed}", paths, workers=THREADS)
    # By content, as Holidays repeats some photos.
    source_of: dict[Hashable, Hashable] = {
        path: content_of(copies[path][0] if path in copies else path) for path in paths
    }
    found: dict[str, Sequence[Sequence[Hashable]]] = {"cbir": index.duplicates(workers=THREADS)}
    found |= {name: hash_groups(paths, name) for name in ("phash", "dhash")}
    rows = defaultdict(list)
    for groups in found.values():
        number_of = {path: number for number, group in enumerate(groups) for path in group}
        for kind in EDITS:
            hits = [
                number_of.get(copy, -1) == number_of.get(source)
                for copy, (source, made) in copies.items()
                if made == kind
            ]
            rows[f"{kind}, of {len(hits)}"].append(str(sum(hits)))
        for label, value in zip(("pairwise precision", "pairwise recall"), pairwise(groups, source_of), strict=True):
            rows[label].append(f"{value:.3f}")
    print_table(["", *found], ([label, *values] for label, values in rows.items()))
    random = np.random.default_rng(seed)
    asked = [photos[at] for at in random.choice(len(photos), 100, replace=False)]
    answers = [index.search(web_copy(Image.open(path).convert("RGB"), random), None, copies=True) for path in asked]
    right = sum(any(hit.path == path for hit in hits) for path, hits in zip(asked, answers, strict=True))
    wrong = sum(
        source_of[hit.path] != source_of[path] for path, hits in zip(asked, answers, strict=True) for hit in hits
    )
    print(f"Web copies whose original was found: {right} of {len(asked)}, with {wrong} wrong hit(s)\n")


def _thing(photo: Path) -> object:
    return int(photo.stem[-5:]) // 4 if photo.stem.startswith("ukbench") else photo.stem[:4]


def leaks(photos: list[Path], seed: int) -> None:
    """Half of the photos are for training. The test set is the other half, and 100 changed training photos."""
    rows, photos = [], list({content_of(path): path for path in photos}.values())  # Holidays repeats some
    for side in (32, 64):
        random, tiny = (
            np.random.default_rng(seed),
            [ImageOps.fit(Image.open(path).convert("RGB"), (256, 256)) for path in photos],
        )
        train = {str(at): image.resize((side, side), Image.Resampling.LANCZOS) for at, image in enumerate(tiny)}
        test = {name: train.pop(name) for name in list(train)[1::2]}
        for number, name in enumerate(random.choice(list(train), 100, replace=False).tolist()):
            shifted = tiny[int(name)].crop(tuple(np.array([0, 0, 240, 240]) + np.tile(random.integers(0, 17, 2), 2)))
            edit = EDITS[("recoloured", "mirrored", "recompressed")[number % 3]]
            test[f"{name} again"] = edit(shifted if number % 2 else tiny[int(name)], random).resize(
                (side, side), Image.Resampling.BICUBIC
            )
        shutil.rmtree(folder := INDEXES / "leaks", ignore_errors=True)
        first, second = (
            cbir.Index.build(folder / label, images.items()) for label, images in (("train", train), ("test", test))
        )
        groups = second.duplicates(against=first)
        right = sum(f"{name} again" in group for group in groups for name in group)
        numbers = [{int(str(name).split()[0]) for name in group} for group in groups]
        things = [len({_thing(photos[number]) for number in group}) for group in numbers]
        unrelated = sum(things) - len(groups)
        rows.append([side, right, sum(map(len, numbers)) - len(groups) - unrelated, unrelated])
    print_table(["pixels", "leaks found, of 100", "other views joined", "unrelated photos joined"], rows)


def growth(photos: list[Path], seed: int) -> None:
    """Corel photos, each with one edited copy, in indexes of the fast preset."""
    rows = []
    copies = list(edited(photos, WORK / "growth", 5000, 1, seed).items())
    for size in (1000, 10_000):
        paths = [path for copy, (source, _) in copies[: size // 2] for path in (source, copy)]
        index = cbir.Index.build(INDEXES / f"duplicates-{size}", paths, preset="fast", workers=THREADS)
        seconds = timed(index.duplicate_groups, workers=THREADS)[1]
        rows.append([size, f"{seconds:.1f}", f"{pixel_comparisons(index) / size:.2f}"])
    print_table(["images", "seconds", "pixel comparisons for each image"], rows)


def main() -> None:
    options = parser(__doc__, ("accuracy", "leaks", "growth"))
    options.add_argument("--seed", type=int, default=1, help="the thresholds were chosen with seed 0")
    arguments = options.parse_args()
    photos = [path for name in ("holidays", "ukbench") for path in read(arguments.data, name).images]
    if "accuracy" in arguments.only:
        accuracy(photos, arguments.seed)
    if "leaks" in arguments.only:
        leaks(photos, arguments.seed)
    if "growth" in arguments.only:
        growth(corel_photos(arguments.data), arguments.seed)
