"""Duplicates among Holidays and UKBench photos with seeded edits and lookalikes; leaks; and speed beside pHash."""

import hashlib
import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps
from scipy.sparse.csgraph import connected_components

import cbir
from benchmarks.common import INDEXES, PROJECT, THREADS, corel_photos, parser, print_table, read
from benchmarks.generators.copies import EDITS, pairwise, web_copy
from benchmarks.generators.lookalikes import LOOKALIKES
from cbir.duplicates.keeper import ORIGINAL_UNKNOWN
from cbir.images.capture import capture_time

WORK = PROJECT / "data/benchmark/duplicates"
_HASH_BITS = 10  # imagededup's default distance
_CASES, _COPIES_EACH = 60, 3
PLAIN_EDITS = ("resized", "recompressed", "enlarged", "softened")  # whose copies should be redundant
_OFFSET = "offset crops"


class Case(NamedTuple):
    kind: str
    first: Path  # the original, if there is one
    second: Path


def _opened(path: Path) -> Image.Image:
    return Image.open(path).convert("RGB")


def _write(path: Path, content: bytes, second: int | None = None) -> Path:
    """With a camera's metadata if it has a `second`. All files get one date, so that this cannot tell the original."""
    if second is not None:
        (exif := Image.Exif())[ExifTags.Base.Model] = "Benchmark"
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = (
            f"2020:06:01 12:{second // 60:02}:{second % 60:02}"
        )
        content = content[:2] + b"\xff\xe1" + (len(exif.tobytes()) + 2).to_bytes(2) + exif.tobytes() + content[2:]
    path.write_bytes(content)
    os.utime(path, (10**9, 10**9))
    return path


def _encoded(image: Image.Image, quality: int | None) -> bytes:
    image.save(content := io.BytesIO(), "JPEG" if quality else "PNG", quality=quality, compress_level=1)
    return content.getvalue()


def library(photos: list[Path], folder: Path, seed: int, cases_each: int = _CASES) -> tuple[list[Case], list[Path]]:
    """The cases, and the photos that none of them uses.

    Every other original has camera metadata, which one copy in four keeps. One copy in ten is a PNG, and the rest are
    JPEGs of quality 70 to 95. Every other pair of exposures has capture times.
    """
    folder.mkdir(parents=True, exist_ok=True)
    random, cases, kinds = np.random.default_rng(seed), [], list(EDITS) * cases_each
    unused = [photos[at] for at in random.permutation(len(photos))]
    random.shuffle(kinds)
    for number in range(len(kinds) // _COPIES_EACH):
        second = number if number % 2 else None
        original = _write(folder / f"{number}.jpg", unused.pop().read_bytes(), second)
        for copy in range(_COPIES_EACH):
            kind, quality = kinds.pop(), int(random.integers(70, 96)) if random.random() < 0.9 else None
            content, keeps = (
                _encoded(EDITS[kind](_opened(original), random), quality),
                quality and random.random() < 0.25,
            )
            path = folder / f"{number}-{copy}-{kind}.{'jpg' if quality else 'png'}"
            cases.append(Case(kind, original, _write(path, content, second if keeps else None)))
    for kind in (_OFFSET, *LOOKALIKES):
        for number in range(cases_each):
            photo, quality = _opened(unused.pop()), int(random.integers(85, 96))
            if kind == _OFFSET:
                step = photo.width // 5
                two = [photo.crop((left, 0, left + 4 * step, photo.height)) for left in (0, step)]
            else:
                two = list(LOOKALIKES[kind](photo, _opened(unused.pop() if kind == "dark" else unused[number]), random))
            timed = number % 2 and kind in ("passer-by", "tripod", "burst")
            paths = (
                _write(folder / f"{kind}-{number}-{at}.jpg", _encoded(image, quality), at if timed else None)
                for at, image in enumerate(two)
            )
            cases.append(Case(kind, *paths))
    return cases, unused


def content_of(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def hash_groups(paths: Sequence[Path], name: str) -> list[list[Path]]:
    import imagehash

    bits = np.array([getattr(imagehash, name)(Image.open(path)).hash.ravel() for path in paths], np.float32)
    labels = connected_components(bits @ (1 - bits.T) + (1 - bits) @ bits.T <= _HASH_BITS)[1]
    groups = defaultdict(list)
    for label, path in zip(labels, paths, strict=True):
        groups[label].append(path)
    return list(groups.values())


def accuracy(photos: list[Path], seed: int) -> None:
    cases, unused = library(photos, WORK / f"seed-{seed}", seed)
    source_of: dict[Hashable, Hashable] = {path: path for case in cases for path in case[1:]}
    source_of |= {case.second: case.first for case in cases if case.kind not in LOOKALIKES}
    source_of |= {path: path for path in unused}
    paths = sorted(map(Path, map(str, source_of)))
    index = cbir.Index.build(INDEXES / f"duplicates-seed-{seed}", paths, workers=THREADS)
    index.store.comparisons.unlink(missing_ok=True)
    found: dict[str, Sequence[Sequence[Hashable]]] = {"cbir": index.duplicates(workers=THREADS)}
    found |= {name: hash_groups(paths, name) for name in ("phash", "dhash")}
    rows = defaultdict(list)
    for groups in found.values():
        number_of = {path: number for number, group in enumerate(groups) for path in group}
        joined = Counter(case.kind for case in cases if number_of.get(case.first, -1) == number_of.get(case.second))
        for kind in (*EDITS, _OFFSET, *LOOKALIKES):
            rows[f"{kind}: {'wrongly ' * (kind in LOOKALIKES)}joined, of {_CASES}"].append(str(joined[kind]))
        for label, value in zip(("pairwise precision", "pairwise recall"), pairwise(groups, source_of), strict=True):
            rows[label].append(f"{value:.4f}")
    print_table(["", *found], ([label, *values] for label, values in rows.items()))
    _print_best(listed := index.duplicate_groups(), {case.first for case in cases if case.kind in EDITS})
    plain = {case.second for case in cases if case.kind in PLAIN_EDITS}
    wrong = sum(
        copy.redundant and source_of[copy.path] != source_of[group[0].path] for group in listed for copy in group
    )
    right = len(plain.intersection(listed.redundant))
    print(f"Redundant: {right} of {len(plain)} plain copies, and {wrong} that are none\n")
    burst_of = {
        path: number for number, burst in enumerate(index.duplicates(bursts=True, workers=THREADS)) for path in burst
    }
    bursts = Counter(case.kind for case in cases if burst_of.get(case.first, -1) == burst_of.get(case.second))
    print(f"Listed as bursts, of {_CASES}: {', '.join(f'{kind} {bursts[kind]}' for kind in LOOKALIKES)}\n")
    random = np.random.default_rng(seed)
    asked = unused[:100]
    answers = [index.search(web_copy(Image.open(path).convert("RGB"), random), None, copies=True) for path in asked]
    right = sum(any(hit.path == path for hit in hits) for path, hits in zip(asked, answers, strict=True))
    wrong = sum(
        source_of[hit.path] != source_of[path] for path, hits in zip(asked, answers, strict=True) for hit in hits
    )
    print(f"Web copies whose original was found: {right} of {len(asked)}, with {wrong} wrong hit(s)\n")


def _print_best(groups: cbir.Groups, originals: set[Path]) -> None:
    rows = defaultdict(list)
    for group in groups:
        for original in (copy for copy in group if copy.path in originals):
            dated = [copy for copy in group if capture_time(copy.id)]
            which = "only the original" if dated == [original] else "several" if dated else "none"
            for label in ("any", which):
                rows[label].append(
                    (original is group[0], group[0].reason.startswith(ORIGINAL_UNKNOWN), original.redundant)
                )
    print_table(
        ["with camera metadata", "groups", "the original is best", "said not to be told", "original called redundant"],
        ([label, len(outcomes), *np.sum(outcomes, axis=0)] for label, outcomes in sorted(rows.items())),
    )


def _thing(photo: Path) -> object:
    return int(photo.stem[-5:]) // 4 if photo.stem.startswith("ukbench") else photo.stem[:4]


def leaks(photos: list[Path], seed: int) -> None:
    """Half of the photos are for training. The test set is the other half, and 100 changed training photos."""
    rows = []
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


def augly(photos: list[Path], folder: Path) -> None:
    """Print how many of the edits from `scripts/augly_edits.py` are found as copies, in each of the three ways."""
    by_stem, edits = {path.stem: path for path in photos}, sorted(folder.resolve().glob("*.jpg"))
    source_of = {path: path for path in photos} | {path: by_stem[path.stem.split("-")[0]] for path in edits}
    index = cbir.Index.build(INDEXES / "augly-photos", photos, workers=THREADS)
    edited = cbir.Index.build(INDEXES / f"augly-{folder.name}", edits, workers=THREADS)
    both = cbir.Index.build(
        INDEXES / f"augly-{folder.name}-mixed", sorted({*edits, *(source_of[path] for path in edits)})
    )
    for each in (index, edited, both):
        each.store.comparisons.unlink(missing_ok=True)
    listed = both.duplicate_groups(workers=THREADS)
    found: dict[str, Sequence[Sequence[Any]]] = {
        "--copies": [[path, *(hit.path for hit in index.search(path, None, copies=True))] for path in edits],
        "--against": edited.duplicates(against=index, workers=THREADS),
        "duplicates": [[copy.path for copy in group] for group in listed],
    }
    counts = {
        way: Counter(path.stem.partition("-")[2] for group in groups for path in group if source_of[path] in group)
        for way, groups in found.items()
    }
    counts["redundant"] = Counter(path.stem.partition("-")[2] for path in listed.redundant)
    kinds = Counter(path.stem.partition("-")[2] for path in edits)
    rows = [[f"{kind}, of {count}", *(each[kind] for each in counts.values())] for kind, count in kinds.items()]
    rows.append(["all", *(f"{sum(each[kind] for kind in kinds) / len(edits):.1%}" for each in counts.values())])
    wrong = (sum(len({source_of[path] for path in group}) - 1 for group in groups) for groups in found.values())
    print_table(["", *counts], [*rows, ["other photos joined; originals redundant", *wrong, counts["redundant"][""]]])


_TIMED = """
import sys, time, cbir
cbir.Index.build(sys.argv[1] + "-warm", sys.stdin.read().splitlines()[:60], preset="fast").duplicates()
for _ in range(2):
    started = time.perf_counter(), time.process_time()
    groups = cbir.Index.open(sys.argv[1]).duplicate_groups(workers=int(sys.argv[2]))
    print(time.perf_counter() - started[0], time.process_time() - started[1], len(groups))
"""
_BUILD = "import sys, cbir; cbir.Index.build(sys.argv[1], sys.stdin.read().splitlines(), preset='fast')"


def with_copies(photos: list[Path], folder: Path, seed: int, size: int) -> list[Path]:
    """Return `size` files: photos, each followed by an edited copy that is written to `folder`."""
    random, paths = np.random.default_rng(seed), []
    for number, at in enumerate(random.permutation(len(photos))[: size // 2]):
        edit = list(EDITS.values())[number % 8]  # those that 0.2 was timed on
        paths += [photos[at], _write(folder / f"{number}.jpg", _encoded(edit(_opened(photos[at]), random), 85))]
    return paths


def speed(photos: list[Path], seed: int, sizes: list[int], earlier: Path | None, workers: int) -> None:
    """Corel photos, each with one edited copy, in new indexes of the fast preset."""
    (folder := WORK / f"speed-{seed}").mkdir(parents=True, exist_ok=True)
    paths, rows = with_copies(photos, folder, seed, max(sizes)), []
    for size in sizes:
        for name, source in {"cbir": PROJECT, **({"earlier cbir": earlier.resolve()} if earlier else {})}.items():
            with tempfile.TemporaryDirectory() as scratch:
                for program in (_BUILD, _TIMED):
                    command = [sys.executable, "-c", program, f"{scratch}/index", str(workers)]
                    listing, places = "\n".join(map(str, paths[:size])), {**os.environ, "PYTHONPATH": str(source)}
                    output = subprocess.check_output(command, input=listing, text=True, cwd=scratch, env=places)
            for run, line in zip((name, f"{name}, again"), output.splitlines(), strict=True):
                rows.append([size, run, *(f"{float(value):.2f}" for value in line.split()[:2]), line.split()[2]])
        started = time.perf_counter(), time.process_time()
        groups = sum(len(group) > 1 for group in hash_groups(paths[:size], "phash"))
        rows.append(
            [
                size,
                "pHash",
                f"{time.perf_counter() - started[0]:.2f}",
                f"{time.process_time() - started[1]:.2f}",
                groups,
            ]
        )
    print_table(["images", "", "seconds", "processor seconds", "groups, of one for each two images"], rows)


def main() -> None:
    options = parser(__doc__, ("accuracy", "leaks", "augly", "speed"))
    options.add_argument("--edits", type=Path, help="the folder that scripts/augly_edits.py wrote, for `augly`")
    options.add_argument("--seed", type=int, default=7, help="the rules were designed with seeds 0 to 8")
    options.add_argument("--sizes", type=int, nargs="+", default=[1000, 10_000], help="of the timed collections")
    options.add_argument("--earlier", type=Path, help="a checkout of another version, to time beside this one")
    options.add_argument("--workers", type=int, default=THREADS, help="in the timed runs")
    arguments = options.parse_args()
    everything = [path for name in ("holidays", "ukbench") for path in read(arguments.data, name).images]
    photos = list({content_of(path): path for path in everything}.values())  # Holidays repeats some
    if "accuracy" in arguments.only:
        accuracy(photos, arguments.seed)
    if "leaks" in arguments.only:
        leaks(photos, arguments.seed)
    if "augly" in arguments.only and arguments.edits:
        augly(photos, arguments.edits)
    if "speed" in arguments.only:
        speed(corel_photos(arguments.data), arguments.seed, arguments.sizes, arguments.earlier, arguments.workers)
