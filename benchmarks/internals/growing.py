"""Growing an index through the real store, with real photos among synthetic distractors."""

import os
import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from benchmarks.distractors import Distractors
from cbir.engine.results import UpdateReport
from cbir.engine.segments.maintenance import Maintenance
from cbir.engine.updating.extraction import Extraction, ImageInput, Page
from cbir.engine.updating.ingest import ingest, store_extractions
from cbir.locators import WHOLE
from cbir.options import BuildOptions
from cbir.store import Stamp, Store, Writer

OPTIONS = BuildOptions(keep_descriptors=False)


def start_from(smaller: Path, folder: Path) -> None:
    """Parts are never changed, so the larger index can share them."""
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    shutil.copytree(smaller / "parts", partial / "parts", copy_function=os.link)
    shutil.copyfile(smaller / "catalogue.sqlite", partial / "catalogue.sqlite")
    partial.rename(folder)


def grow(folder: Path, size: int, real: Sequence[Path], pool: Sequence[Path], workers: int) -> dict[str, float]:
    """Carries on from what the index holds. Distractors are encoded on one thread, and timed without their making."""
    store = Store(folder)
    with Writer.locked(store, create=True) as writer:
        if not store.exists():
            writer.create(asdict(OPTIONS))
        since = {"time": time.perf_counter(), "making": 0.0, "images": 0}

        def restart_after_training(stage: str, done: int, total: int | None) -> None:
            if stage == "Encoding":
                since.update(time=time.perf_counter(), making=0.0, images=0)

        maintenance = Maintenance(writer, workers, restart_after_training)
        distractors = Distractors(pool, maintenance.extractor, folder.parent / "pool.npz", workers)
        with store.reading() as catalogue:
            known = catalogue.under(None)
        ingest(maintenance, [ImageInput(str(path)) for path in real if str(path) not in known], None, UpdateReport())

        def made(numbers: range) -> Iterator[Extraction]:
            for number in numbers:
                start = time.perf_counter()
                page = Page(WHOLE, distractors.make(random := np.random.default_rng(number)), {})
                extraction = Extraction(None, f"synthetic {number}", None, Stamp(), random.bytes(32), [page])
                since["making"] += time.perf_counter() - start
                since["images"] += 1
                yield extraction

        maintenance.workers, numbers, start = 1, range(store.state().live, size), time.perf_counter()
        restart_after_training("Encoding", 0, 0)
        store_extractions(maintenance, made(numbers), None, UpdateReport())
        steady = (time.perf_counter() - since["time"] - since["making"], since["images"])
        maintenance.compact_and_retrain(
            midway=False
        )  # not `finish`: the next size needs the descriptors, until the vocabulary is final
    return {
        "images a second": len(numbers) / (time.perf_counter() - start),
        "commit ms": 1000 * steady[0] / max(steady[1], 1),
    }
