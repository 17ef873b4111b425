"""A tagged collection laid out as Corel 5k is, with its regions cached on disk."""

import hashlib
import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np

import cbir
from cbir.atomic import atomic_write
from cbir.engine.progress import Reporter
from cbir.engine.snapshot.pictures import reduced
from cbir.errors import InputError
from cbir.features.global_descriptors import PICTURE_SIDE, fitted
from cbir.images.constancy import ILLUMINANTS, corrected, estimate, relit
from cbir.keywords.lexicon import tag_matrix
from cbir.keywords.regions import describe_regions
from cbir.keywords.segmenters import PARAMETERS, SEGMENTERS
from cbir.keywords.tag_files import read_tags
from cbir.parallel import stream, worker_count


class TaggedSet:
    """The images that `train.tsv` and `test.tsv` name, with their tags. Each subfolder is one CD, of one topic."""

    def __init__(self, folder: Path, cache: Path, report: Reporter) -> None:
        folder = Path(os.path.abspath(folder))
        train, test = (
            read_tags(folder / f"{name}.tsv", lambda name: os.path.isfile(folder / name)) for name in ("train", "test")
        )
        rows = [row for row in (*train, *test) if row.keywords]
        self.paths = [folder / row.image for row in rows]
        if missing := [path for path in self.paths if not path.is_file()]:
            raise InputError(f"{missing[0]} is listed but missing")
        self.keywords, self.tags = tag_matrix([row.keywords for row in rows])
        self.is_test = np.arange(len(rows)) >= sum(bool(row.keywords) for row in train)
        self.discs = np.unique([str(path.parent) for path in self.paths], return_inverse=True)[1]
        contents = [
            cbir.__version__,
            *((str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in self.paths),
        ]
        self.cache, self._report = cache / hashlib.sha256(repr(contents).encode()).hexdigest()[:16], report

    def regions(self, segmenter: str, changed: bool = False, constancy: str | None = None) -> np.ndarray:
        """Return each image's region features. `changed` relights it by a random illuminant, but keeps its regions."""
        lights = np.random.default_rng(0).integers(len(ILLUMINANTS), size=len(self.paths))
        target: dict[str, np.ndarray] = {}

        def describe(at: int) -> np.ndarray:
            rgb = self._pictures[at]
            seen = corrected(relit(rgb, lights[at]) if changed else rgb, constancy, target.get("colour"))
            return describe_regions(seen, labels[at, : len(rgb), : rgb.shape[1]])

        name = "-".join(filter(None, [segmenter, "changed" * changed, constancy]))
        if not (self.cache / f"{name}.npz").exists():
            labels = self._labels(segmenter)
            if constancy:  # the canonical light is the one under which the collection was taken
                target["colour"] = np.mean([estimate(rgb, constancy) for rgb in self._pictures], axis=0)
        return self._cached(name, describe)

    def _labels(self, segmenter: str) -> np.ndarray:
        chosen, pictures = SEGMENTERS[segmenter](), self._pictures

        def segment(at: int) -> np.ndarray:
            return np.pad(
                chosen.segment(pictures[at]), [(0, PARAMETERS.side - side) for side in pictures[at].shape[:2]]
            )

        return self._cached(f"{segmenter}-labels", segment)

    @cached_property
    def _pictures(self) -> list[np.ndarray]:
        pictures = stream(lambda path: reduced(path, PICTURE_SIDE).pixels, self.paths, worker_count(None))
        return [fitted(rgb, PARAMETERS.side) for rgb in pictures]

    def _cached(self, name: str, work: Callable[[int], np.ndarray]) -> np.ndarray:
        if not (file := self.cache / f"{name}.npz").exists():
            rows = []
            for row in stream(work, range(len(self.paths)), worker_count(None)):
                rows.append(row)
                self._report(name, len(rows), len(self.paths))
            self.cache.mkdir(parents=True, exist_ok=True)
            with atomic_write(file) as temporary, open(temporary, "wb") as opened:
                np.savez_compressed(opened, rows=rows)
        with np.load(file) as stored:
            return stored["rows"]
