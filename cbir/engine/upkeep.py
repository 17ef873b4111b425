"""Keeping an index in shape: training and retraining, merging segments and purging tombstones."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from cbir.engine.progress import Reporter
from cbir.engine.semantic import SETTING, Embeddings
from cbir.features import Descriptor, Extractor, FeatureTable
from cbir.features.table import starts_of
from cbir.options import BuildOptions
from cbir.ranking import ENCODERS, Collection, Encoder
from cbir.ranking.protocols import EMBEDDINGS, WORDS
from cbir.store import FEATURES, Model, Segment, Snapshot, Writer, segments
from cbir.store.parts import PartFile, Pieces

_TRAINED_ENOUGH = 32_768  # images; a model trained on this many is kept for good
_TRAIN_MIDWAY = 2048  # new images after which a long update trains without waiting for its end
_FAN_IN = 4
_FULL_SEGMENT = 8192
_MOST_DEAD = 0.2


def collection_of(tables: Sequence[FeatureTable], alive: Sequence[np.ndarray], descriptor: Descriptor) -> Collection:
    """The live images by content hash, so that training does not depend on names or on the order of arrival."""
    images = [(table, row) for table, live in zip(tables, alive, strict=True) for row in np.flatnonzero(live).tolist()]
    hashes = np.concatenate([table.arrays["hashes"][live] for table, live in zip(tables, alive, strict=True)])
    return Collection([images[at] for at in np.argsort(hashes, kind="stable")], descriptor)


def next_merge(candidates: Sequence[Segment]) -> list[Segment]:
    """Segments to rewrite as one: any with many tombstones, or several of like size, so that few images are copied."""
    tiers = defaultdict(list)
    for segment in candidates:
        if len(segment.dead) > _MOST_DEAD * segment.size:
            return [segment]
        if segment.live < _FULL_SEGMENT:
            tiers[math.floor(math.log(_FULL_SEGMENT / (segment.live + 0.5), _FAN_IN))].append(segment)
    return next((tier[:_FAN_IN] for _, tier in sorted(tiers.items(), reverse=True) if len(tier) >= _FAN_IN), [])


class Upkeep:
    def __init__(self, writer: Writer, workers: int, report: Reporter) -> None:
        self.writer, self.workers, self.report = writer, workers, report
        self._store = writer.store
        self.extractor = Extractor(BuildOptions(**self._store.setting("options")))
        self.embeddings = Embeddings(writer, workers, report) if self._store.setting(SETTING, optional=True) else None
        self._encoders: dict[str, tuple[Model, Encoder]] = {}

    def between_batches(self) -> None:
        self._merge_all()
        self._train_words(_TRAIN_MIDWAY)

    def finish(self) -> None:
        self._merge_all()
        self._train_words(1)
        snapshot = self._store.snapshot()
        stale = [
            model
            for model in (*snapshot.models.values(), *snapshot.staged.values())
            if model.name != EMBEDDINGS
            and (not snapshot.segments or (model.name != WORDS and self._outgrown(model, snapshot, 1)))
        ]
        if stale:  # another method's model is trained again when that method is next used
            with self.writer.commit() as files:
                for model in stale:
                    segments.drop_derived(files.db, model.file)

    def encode_new(self, table: FeatureTable) -> list[tuple[Model, PartFile]]:
        """The words of a segment that is about to be committed, if there is a vocabulary yet."""
        model = self._store.snapshot().models.get(WORDS)
        return [(model, self._encode(model, table))] if model else []

    def _encoder(self, model: Model) -> Encoder:
        if model.name not in self._encoders or self._encoders[model.name][0] != model:
            arrays = self._store.read(model.file, thorough=True)
            self._encoders[model.name] = model, ENCODERS[model.name](arrays, self.extractor.descriptor)
        return self._encoders[model.name][1]

    def _encode(self, model: Model, table: FeatureTable) -> PartFile:
        return self.writer.write(model.name, self._encoder(model).encode(table, self.workers), model)

    def _outgrown(self, model: Model | None, snapshot: Snapshot, least_new: int) -> bool:
        """Whether as many images have arrived since training as the model was trained on."""
        if model is None:
            return snapshot.live >= least_new
        with self._store.transaction() as db:
            needed = max(model.images, least_new)
            return model.images < _TRAINED_ENOUGH and segments.images_after(db, model.last_key) >= needed

    def _train_words(self, least_new: int) -> None:
        """Stage a vocabulary if one is due, encode each segment in a commit of its own, then switch."""
        snapshot = self._store.snapshot()
        model = snapshot.staged.get(WORDS) or snapshot.models.get(WORDS)
        if self._outgrown(model, snapshot, least_new):
            model = self._stage_vocabulary(snapshot)
        if model is None:
            return
        waiting = [segment for segment in snapshot.segments if not segment.part(model)]
        done, total = 0, sum(segment.size for segment in waiting)
        for segment in waiting:
            self.report("Encoding", done, total)
            part = self._encode(model, FeatureTable(self._store.read(segment.features, thorough=True)))
            with self.writer.commit() as files:
                segments.add_part(files.db, segment.id, model, part)
            self.report("Encoding", done := done + segment.size, total)
        if model != snapshot.models.get(WORDS):
            with self.writer.commit() as files:
                segments.activate_model(files.db, model)
            self.writer.collect_garbage()

    def _stage_vocabulary(self, snapshot: Snapshot) -> Model:
        self.report("Training", 0, 1)
        tables = [FeatureTable(self._store.read(segment.features)) for segment in snapshot.segments]
        alive = [segment.alive() for segment in snapshot.segments]
        arrays = ENCODERS[WORDS].fit(collection_of(tables, alive, self.extractor.descriptor), self.workers)
        file = self.writer.write(f"{WORDS}-model", arrays)
        with self.writer.commit() as files:
            model = Model(WORDS, file, snapshot.live, segments.last_key(files.db))
            segments.stage_model(files.db, model)
        self.report("Training", 1, 1)
        return model

    def _merge_all(self) -> None:
        while group := next_merge((snapshot := self._store.snapshot()).segments):
            if any(segment.live for segment in group):
                self._merge(group, snapshot)
            else:
                with self.writer.commit() as files:
                    segments.drop_segments(files.db, group)
            self.writer.collect_garbage()

    def _merge(self, group: Sequence[Segment], snapshot: Snapshot) -> None:
        # Checksums first: damage must not be copied into a file with a fresh one.
        tables = [FeatureTable(self._store.read(segment.features, thorough=True)) for segment in group]
        keep = [segment.alive() for segment in group]
        kept = list(zip(tables, keep, strict=True))
        per_image = {
            name: np.concatenate([table.arrays[name][live] for table, live in kept])
            for name in ("keys", "hashes", "frames")
        }
        spans = [(table, table.span(row)) for table, live in kept for row in np.flatnonzero(live).tolist()]
        per_feature = {
            name: Pieces([table.arrays[name][span] for table, span in spans]) for name in ("keypoints", "descriptors")
        }
        starts = starts_of([span.stop - span.start for _, span in spans])
        features = self.writer.write(FEATURES, {**per_image, **per_feature, "starts": starts})
        derived = []
        for model in snapshot.models.values():
            stored = [segment.part(model) for segment in group]
            if any(stored) and model.name in ENCODERS:
                encoder = self._encoder(model)
                parts = [
                    self._store.read(part, thorough=True) if part else encoder.encode(table, self.workers)
                    for part, table in zip(stored, tables, strict=True)
                ]
                derived.append((model, self.writer.write(model.name, encoder.merge(parts, keep), model)))
        with self.writer.commit() as files:
            merged = segments.add_segment(files.db, len(spans), features, derived)
            segments.move_images(files.db, per_image["keys"].tolist(), merged)
            segments.drop_segments(files.db, group)
