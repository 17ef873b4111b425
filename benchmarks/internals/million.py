"""A very large index through the real store, from one encoded segment that is written again and again."""

import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from benchmarks.distractors import Distractors
from cbir.engine.results import UpdateReport
from cbir.engine.segments.compaction import encoder_of, full_size
from cbir.engine.segments.maintenance import Maintenance
from cbir.engine.updating.extraction import ImageInput
from cbir.engine.updating.ingest import ingest
from cbir.features import FeatureTable
from cbir.locators import WHOLE
from cbir.options import BuildOptions
from cbir.ranking import ENCODERS, Collection
from cbir.ranking.inverted_file import DESCRIPTORS_FOR_MAX_PAIRS
from cbir.ranking.protocols import WORDS
from cbir.store import FEATURES, Stamp, Store, Writer

OPTIONS = BuildOptions.choose(preset="fast")


def fill(folder: Path, size: int, real: Sequence[Path], pool: Sequence[Path], workers: int) -> dict[str, float]:
    """Each further segment has the first one's words, with a quarter of its signatures' bits flipped at random."""
    random, count = np.random.default_rng(0), min(size, full_size(OPTIONS))
    with Writer.locked(store := Store(folder), create=True) as writer:
        writer.create(asdict(OPTIONS))
        maintenance = Maintenance(writer, workers, lambda *_: None)
        distractors = Distractors(pool, maintenance.extractor, folder.parent / "pool-fast.npz", workers)
        table = FeatureTable(FeatureTable.join([distractors.make(random) for _ in range(count)]))
        sample = [(table, row) for row in range(min(count, 1 + DESCRIPTORS_FOR_MAX_PAIRS // OPTIONS.features))]
        vocabulary = ENCODERS[WORDS].fit(Collection(sample, maintenance.extractor.descriptor, OPTIONS), workers)
        model = writer.install(WORDS, vocabulary, replace(ENCODERS[WORDS].declared, outgrown=False, given=True))
        words = dict(encoder_of(store.parts, model, OPTIONS).encode(table, workers))
        features = {name: array for name, array in table.arrays.items() if name != "descriptors"}
        ingest(maintenance, [ImageInput(os.fspath(path)) for path in real], None, UpdateReport())
        maintenance.finish()
        while (state := writer.state).live < size:
            flips = np.bitwise_and(*random.integers(2**64, size=(2, 1021), dtype=np.uint64))
            varied = {
                name: array ^ np.resize(flips, array.shape) for name, array in words.items() if "signatures" in name
            }
            keys = state.last_key + 1 + np.arange(count)
            own = writer.write(FEATURES, features | {"keys": keys, "hashes": keys.astype(np.uint64)})
            part = writer.write(WORDS, words | varied, model)
            with writer.commit() as changes:
                segment = changes.add_segment(count, {FEATURES: own}, {model: part})
                for row, key in enumerate(keys.tolist()):
                    changes.add_image(key, changes.insert(None, f"synthetic {key}", Stamp(), None), WHOLE, segment, row)
    return {}
