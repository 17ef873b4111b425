"""When to compact segments, to train and retrain models, and to delete the descriptors that were held for that."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cbir.declarations import Reads
from cbir.engine.progress import Reporter
from cbir.engine.segments.compaction import compact, encoder_of, erase_pictures, prune_rebuild
from cbir.engine.segments.embeddings import Embeddings
from cbir.engine.snapshot import Snapshot
from cbir.engine.snapshot.descriptors import collection_of, with_descriptors
from cbir.errors import ImageError
from cbir.features import Extractor, FeatureTable
from cbir.features.table import locate
from cbir.options import BuildOptions
from cbir.ranking import ENCODERS, Arrays
from cbir.ranking.inverted_file import DESCRIPTORS_FOR_MAX_PAIRS
from cbir.ranking.protocols import WORDS
from cbir.store import Model, State, Writer


@dataclass(frozen=True)
class RetrainingParameters:
    """When a model, such as the vocabulary, is trained again."""

    max_images: int = 32_768  # a model that was trained on this many grows no further
    min_features_midway: int = DESCRIPTORS_FOR_MAX_PAIRS  # to train before an update has ended
    growth_to_check: float = 0.5  # of the collection, so that all retraining together costs at most three builds
    min_likeness: float = 0.5  # of new images to old; sets of photos have 0.7 to 1, and photos and letters about 0.2
    sample_images: int = 500  # of each, to measure that


RETRAINING = RetrainingParameters()


class Maintenance:
    """Compacts the segments and retrains the models during one write, whose writer, options and workers it holds."""

    def __init__(self, writer: Writer, workers: int, report: Reporter) -> None:
        self.writer, self.workers, self.report, self.store = writer, workers, report, writer.store
        self.options = BuildOptions(**(state := self.writer.state).options)
        self.extractor = Extractor(self.options)
        self.embedders = state.embedders
        self.embeddings = [Embeddings(writer, *each, workers, report) for each in self.embedders.items()]
        self.notices: list[str] = []
        self._may_retrain, self._earlier = True, {segment.id for segment in state.segments}

    def encoding_now(self, state: State) -> list[Model]:
        """Return the models that encode new images.

        The others wait for their first use, unless that would need the photos.
        """
        return [
            model
            for model in state.models.values()
            if model.declared.reads is Reads.DESCRIPTORS
            and model.name in ENCODERS
            and (model.declared.at_update or not self.options.keep_descriptors)
        ]

    def needs_descriptors(self, state: State) -> bool:
        """Return whether the vocabulary is still to be trained, or to grow."""
        return (model := state.models.get(WORDS)) is None or self._may_grow(model)

    def compact_and_retrain(self, midway: bool = True) -> None:
        """Compact, and train the models that are due.

        `midway` through an update, one is trained only when there is enough for a vocabulary of full size.
        """
        compact(self.writer, self.workers)
        at_update = (model.name for model in self.encoding_now(self.writer.state) if model.declared.at_update)
        for name in dict.fromkeys([WORDS, *at_update]):
            self._train(name, midway)
        if not self.needs_descriptors(self.writer.state):
            self._drop_held()

    def finish(self, purge: bool = True) -> None:
        """End a write: compact, retrain, erase what was deleted, and drop the models that have gone stale."""
        self.compact_and_retrain(midway=False)
        self._drop_held()
        compact(self.writer, self.workers, purge, self._earlier)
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
        return self._may_retrain and model.declared.outgrown and not model.full and model.images < RETRAINING.max_images

    def _is_outgrown(self, model: Model) -> bool:
        """Return whether a model is due for retraining.

        One that may still grow is due when the collection has doubled, and one of full size when the images that came
        since are unlike those that it was trained on.
        """
        with self.store.reading() as catalogue:
            growth = catalogue.images_after(model.last_key) / max(model.images, 1)
        if not (model.full and self._may_retrain and growth >= RETRAINING.growth_to_check):
            return growth >= 1 and self._may_grow(model)
        snapshot = Snapshot(self.store, state=(state := self.writer.state))
        groups = (_sample(snapshot, model, (snapshot.keys > model.last_key) == new) for new in (False, True))
        encoder: Any = encoder_of(self.store.parts, model, self.options)
        if encoder.likeness(*groups) < RETRAINING.min_likeness:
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
            due = (
                sum(snapshot.table(segment).starts[-1] for segment in snapshot.segments)
                >= RETRAINING.min_features_midway
            )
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
        """Return the features of the segments that lack this model's part."""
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
            model = replace(model, full=encoder.is_full or model.images >= RETRAINING.max_images)
        with self.writer.commit() as changes:
            changes.stage_model(model)
        self.report("Training", 1, 1)
        return model


def _sample(snapshot: Snapshot, model: Model, among: np.ndarray) -> list[tuple[Arrays, int]]:
    """Return some live images, chosen by their content, as rows of the model's parts."""
    positions = np.flatnonzero(snapshot.live & among)
    chosen = positions[
        np.argsort(snapshot.column("hashes", np.empty(0, np.uint64))[positions])[: RETRAINING.sample_images]
    ]
    files = [segment.part(model) for segment in snapshot.state.segments]
    places = (locate(snapshot.starts, position) for position in chosen)
    return [(snapshot.read(file), row) for segment, row in places if (file := files[segment])]
