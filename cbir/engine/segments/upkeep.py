"""Keeping an index in shape: when to merge, to train and retrain, and to let go of held descriptors."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cbir.declarations import Reads
from cbir.engine.progress import Reporter
from cbir.engine.segments.embeddings import Embeddings
from cbir.engine.segments.merging import compact, encoder_of, erase_pictures, prune_rebuild
from cbir.engine.snapshot import Snapshot
from cbir.engine.snapshot.descriptors import collection_of, with_descriptors
from cbir.errors import ImageError
from cbir.features import Extractor, FeatureTable
from cbir.features.table import locate
from cbir.options import BuildOptions
from cbir.ranking import ENCODERS, Arrays
from cbir.ranking.inverted_file import DESCRIPTORS_FOR_MOST_PAIRS
from cbir.ranking.protocols import WORDS
from cbir.store import Model, State, Writer

_TRAINED_ENOUGH = 32_768  # images; a model trained on this many grows no further
_FEATURES_MIDWAY = DESCRIPTORS_FOR_MOST_PAIRS
_GROWTH_TO_CHECK = 0.5  # so all retraining together costs at most three builds
_LEAST_LIKENESS = 0.5  # it is 0.7 to 1 between sets of photos, and about 0.2 between photos and scanned letters
_SAMPLE = 500  # images


class Upkeep:
    """One writer's work on the parts."""

    def __init__(self, writer: Writer, workers: int, report: Reporter) -> None:
        self.writer, self.workers, self.report, self.store = writer, workers, report, writer.store
        self.options = BuildOptions(**(state := self.writer.state).options)
        self.extractor = Extractor(self.options)
        self.embedders = state.embedders
        self.embeddings = [Embeddings(writer, *each, workers, report) for each in self.embedders.items()]
        self.notices: list[str] = []
        self._may_retrain = True

    def encoding_now(self, state: State) -> list[Model]:
        """The models that encode new images. The others wait for their first use, unless that would need the photos."""
        return [
            model
            for model in state.models.values()
            if model.declared.reads is Reads.DESCRIPTORS
            and model.name in ENCODERS
            and (model.declared.at_update or not self.options.keep_descriptors)
        ]

    def needs_descriptors(self, state: State) -> bool:
        """Whether the vocabulary is still to be trained, or to grow."""
        return (model := state.models.get(WORDS)) is None or self._may_grow(model)

    def settle(self, midway: bool = True) -> None:
        """Midway through an update, a model is trained only when there is enough for a vocabulary of full size."""
        compact(self.writer, self.workers)
        kept_up = (model.name for model in self.encoding_now(self.writer.state) if model.declared.at_update)
        for name in dict.fromkeys([WORDS, *kept_up]):
            self._train(name, midway)
        if not self.needs_descriptors(self.writer.state):
            self._drop_held()

    def finish(self, purge: bool = True) -> None:
        self.settle(midway=False)
        self._drop_held()
        compact(self.writer, self.workers, purge)
        if any(len(segment.dead) != segment.erased for segment in self.writer.state.segments):
            with self.writer.commit() as changes:
                erase_pictures(self.writer, changes, self.workers)
        prune_rebuild(self.writer, self.workers)
        state = self.writer.state
        # Such a model is trained again when its method is next used.
        self.writer.drop([model.file for model in state.every_model if self._is_stale(model, state)])

    def _is_stale(self, model: Model, state: State) -> bool:
        declared = model.declared
        if not state.segments:
            return not declared.given and (declared.outgrown or not declared.at_update)
        return not declared.at_update and self._is_outgrown(model)

    def _drop_held(self) -> None:
        self.writer.drop([segment.held for segment in self.writer.state.segments if segment.held])

    def _may_grow(self, model: Model) -> bool:
        return self._may_retrain and model.declared.outgrown and not model.full and model.images < _TRAINED_ENOUGH

    def _is_outgrown(self, model: Model) -> bool:
        """A growing model is when the collection has doubled; one of full size, when what came since is unlike it."""
        with self.store.reading() as catalogue:
            growth = catalogue.images_after(model.last_key) / max(model.images, 1)
        if not (model.full and self._may_retrain and growth >= _GROWTH_TO_CHECK):
            return growth >= 1 and self._may_grow(model)
        snapshot = Snapshot(self.store, state=(state := self.writer.state))
        groups = (_sample(snapshot, model, (snapshot.keys > model.last_key) == new) for new in (False, True))
        encoder: Any = encoder_of(self.store.parts, model, self.options)
        if encoder.likeness(*groups) < _LEAST_LIKENESS:
            return True
        with self.writer.commit() as changes:  # it serves these too
            changes.activate_model(replace(model, images=state.live, last_key=state.last_key))
        return False

    def _train(self, name: str, midway: bool) -> None:
        """Stage a model if one is due, encode each segment in a commit of its own, then switch."""
        state = (snapshot := Snapshot(self.store, state=self.writer.state)).state
        active, staged = state.models.get(name), state.staged.get(name)
        model = staged or active
        due = state.live > 0 if model is None else not staged and self._is_outgrown(model)
        if due and midway:
            due = sum(snapshot.table(segment).starts[-1] for segment in snapshot.segments) >= _FEATURES_MIDWAY
        try:
            tables = self._tables(snapshot, None if due else model) if due or model else {}
        except ImageError as error:
            self.notices.append(f"kept the vocabulary, as retraining this index needs its photos: {error}")
            self._may_retrain = False
            self.writer.drop([staged.file] if staged else [])
            if active:
                self._encode(active, state, self._tables(snapshot, active))
            return
        if due:
            model = self._stage(name, snapshot, tables)
        if model:
            self._encode(model, state, tables)
        if model and model != active:
            with self.writer.commit() as changes:
                changes.activate_model(model)
            self.writer.collect_garbage()

    def _tables(self, snapshot: Snapshot, model: Model | None) -> dict[int, FeatureTable]:
        """Of the segments that lack this model's part."""
        waiting = [at for at, segment in enumerate(snapshot.state.segments) if not (model and segment.part(model))]
        tables, read = with_descriptors(snapshot, waiting, self.workers)
        if read:
            self.notices.append(f"extracted {read:,} image(s) again to retrain, as this index stores no descriptors")
        return tables

    def _encode(self, model: Model, state: State, tables: Mapping[int, FeatureTable]) -> None:
        done, total = 0, sum(map(len, tables.values()))
        for segment, table in tables.items():
            self.report("Encoding", done, total)
            encoder = encoder_of(self.store.parts, model, self.options)
            part = self.writer.write(model.name, encoder.encode(table, self.workers), model)
            with self.writer.commit() as changes:
                changes.put_part(state.segments[segment].id, model, part)
            self.report("Encoding", done := done + len(table), total)

    def _stage(self, name: str, snapshot: Snapshot, tables: Mapping[int, FeatureTable]) -> Model:
        self.report("Training", 0, 1)
        file = self.writer.write(f"{name}-model", ENCODERS[name].fit(collection_of(snapshot, tables), self.workers))
        model = Model(name, file, ENCODERS[name].declared, snapshot.state.live, snapshot.state.last_key)
        encoder: Any = encoder_of(self.store.parts, model, self.options)
        if hasattr(encoder, "likeness"):
            model = replace(model, full=encoder.is_full or model.images >= _TRAINED_ENOUGH)
        with self.writer.commit() as changes:
            changes.stage_model(model)
        self.report("Training", 1, 1)
        return model


def _sample(snapshot: Snapshot, model: Model, among: np.ndarray) -> list[tuple[Arrays, int]]:
    """Some live images, chosen by their content, as rows of the model's parts."""
    positions = np.flatnonzero(snapshot.live & among)
    chosen = positions[np.argsort(snapshot.column("hashes", np.empty(0, np.uint64))[positions])[:_SAMPLE]]
    files = [segment.part(model) for segment in snapshot.state.segments]
    places = (locate(snapshot.starts, position) for position in chosen)
    return [(snapshot.read(file), row) for segment, row in places if (file := files[segment])]
