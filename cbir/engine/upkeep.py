"""Keeping an index in shape: when to merge, to train and retrain, and to let go of held descriptors."""

from collections.abc import Sequence

from cbir.engine.batches import Batch, Recipe, encoder_of
from cbir.engine.derived import SEPARATOR
from cbir.engine.merging import merge_all
from cbir.engine.progress import Reporter
from cbir.engine.semantic import SETTING, Embeddings
from cbir.engine.tables import collection_of, read_table, with_descriptors
from cbir.errors import ImageError
from cbir.features import Extractor, FeatureTable
from cbir.options import BuildOptions
from cbir.ranking import ENCODERS
from cbir.ranking.inverted_file import DESCRIPTORS_FOR_MOST_PAIRS
from cbir.ranking.protocols import EMBEDDINGS, TAGGER, WORDS, Reads
from cbir.store import Model, Segment, Snapshot, Writer, segments

_TRAINED_ENOUGH = 32_768  # images; a model trained on this many is kept for good
_TRAIN_MIDWAY = 2048  # new images after which a long update trains without waiting for its end


class Upkeep:
    def __init__(self, writer: Writer, workers: int, report: Reporter) -> None:
        self.writer, self.workers, self.report = writer, workers, report
        self._store = writer.store
        self.options = BuildOptions(**self._store.setting("options"))
        self.extractor = Extractor(self.options)
        self.embeddings = Embeddings(writer, workers, report) if self._store.setting(SETTING, optional=True) else None
        self.notices: list[str] = []
        self._may_retrain = True
        # Without stored descriptors a retrain reads the photos, so it stops once the vocabulary has its full size.
        full_size = min(_TRAINED_ENOUGH, DESCRIPTORS_FOR_MOST_PAIRS // self.options.features)
        self._trained_enough = _TRAINED_ENOUGH if self.options.keep_descriptors else full_size

    def recipe(self) -> Recipe:
        """For the next batch. Other methods derive their parts on first use, unless that would need the photos."""
        models = self._store.snapshot().models
        others = [] if self.options.keep_descriptors else [name for name in ENCODERS if name in models]
        names = dict.fromkeys(
            name for name in (WORDS, *others) if name in models and ENCODERS[name].reads == Reads.DESCRIPTORS
        )
        embedder = self.embeddings.choice if self.embeddings else None
        chosen = tuple(models[name] for name in names)
        return Recipe(self._store.parts, self.options, chosen, not self._is_final(models.get(WORDS)), embedder)

    def complete(self, batch: Batch) -> None:
        """Encode a batch that was written while the vocabulary was changing."""
        model = self._store.snapshot().models.get(WORDS)
        if model and batch.own and model not in dict(batch.derived):
            arrays = {name: array for part in batch.own.values() for name, array in self._store.read(part).items()}
            part = encoder_of(self._store.parts, model, self.options).encode(FeatureTable(arrays), self.workers)
            batch.derived.append((model, self.writer.write(WORDS, part, model)))

    def between_batches(self) -> None:
        self.settle(_TRAIN_MIDWAY)

    def settle(self, least_new: int = 1) -> None:
        merge_all(self.writer, self.options, self.workers)
        self._train_words(least_new)
        if self._is_final(self._store.snapshot().models.get(WORDS)):
            self._drop_held()

    def finish(self) -> None:
        self.settle()
        self._drop_held()
        merge_all(self.writer, self.options, self.workers)
        snapshot = self._store.snapshot()
        stale = [
            model for model in (*snapshot.models.values(), *snapshot.staged.values()) if self._is_stale(model, snapshot)
        ]
        if stale:  # another method's model is trained again when that method is next used
            with self.writer.commit() as files:
                for model in stale:
                    segments.drop_derived(files.db, model.file)

    def _is_stale(self, model: Model, snapshot: Snapshot) -> bool:
        part = model.name.partition(SEPARATOR)[0]
        if model.name in (EMBEDDINGS, TAGGER) or (
            model.name == WORDS and (snapshot.segments or self.options.vocabulary)
        ):
            return False
        if not snapshot.segments or part not in ENCODERS:
            return True
        trained = part != model.name or ENCODERS[part].reads == Reads.DESCRIPTORS
        return trained and self._outgrown(model, snapshot, 1)

    def _drop_held(self) -> None:
        if held := [segment.held for segment in self._store.snapshot().segments if segment.held]:
            with self.writer.commit() as files:
                for part in held:
                    segments.drop_derived(files.db, part)

    def _is_final(self, model: Model | None) -> bool:
        return model is not None and (model.images >= self._trained_enough or not self._may_retrain)

    def _outgrown(self, model: Model | None, snapshot: Snapshot, least_new: int) -> bool:
        """Whether as many images have arrived since training as the model was trained on."""
        if model is None:
            return snapshot.live >= least_new
        if self._is_final(model):
            return False
        with self._store.transaction() as db:
            return segments.images_after(db, model.last_key) >= max(model.images, least_new)

    def _train_words(self, least_new: int) -> None:
        """Stage a vocabulary if one is due, encode each segment in a commit of its own, then switch."""
        snapshot = self._store.snapshot()
        active, staged = snapshot.models.get(WORDS), snapshot.staged.get(WORDS)
        model = staged or active
        due = self._outgrown(model, snapshot, least_new)
        waiting = [segment for segment in snapshot.segments if due or (model and not segment.part(model))]
        try:
            tables = self._tables(waiting)
        except ImageError as error:
            self.notices.append(f"kept the vocabulary, as retraining this index needs its photos: {error}")
            self._may_retrain = False
            if staged:
                with self.writer.commit() as files:
                    segments.drop_derived(files.db, staged.file)
            if active:
                waiting = [segment for segment in snapshot.segments if not segment.part(active)]
                self._encode(active, waiting, self._tables(waiting))
            return
        if due:
            model = self._stage_vocabulary(snapshot, tables)
        if model:
            self._encode(model, waiting, tables)
        if model and model != active:
            with self.writer.commit() as files:
                segments.activate_model(files.db, model)
            self.writer.collect_garbage()

    def _tables(self, chosen: Sequence[Segment]) -> list[FeatureTable]:
        tables = [read_table(self._store, segment, thorough=True) for segment in chosen]
        tables, read = with_descriptors(self._store, tables, self.extractor, self.workers)
        if read:
            self.notices.append(f"extracted {read:,} image(s) again to retrain, as this index stores no descriptors")
        return tables

    def _encode(self, model: Model, waiting: Sequence[Segment], tables: Sequence[FeatureTable]) -> None:
        done, total = 0, sum(segment.size for segment in waiting)
        for segment, table in zip(waiting, tables, strict=True):
            self.report("Encoding", done, total)
            encoder = encoder_of(self._store.parts, model, self.options)
            part = self.writer.write(model.name, encoder.encode(table, self.workers), model)
            with self.writer.commit() as files:
                segments.add_part(files.db, segment.id, model, part)
            self.report("Encoding", done := done + segment.size, total)

    def _stage_vocabulary(self, snapshot: Snapshot, tables: Sequence[FeatureTable]) -> Model:
        self.report("Training", 0, 1)
        alive = [segment.alive() for segment in snapshot.segments]
        arrays = ENCODERS[WORDS].fit(collection_of(tables, alive, self.extractor), self.workers)
        file = self.writer.write(f"{WORDS}-model", arrays)
        with self.writer.commit() as files:
            model = Model(WORDS, file, snapshot.live, segments.last_key(files.db))
            segments.stage_model(files.db, model)
        self.report("Training", 1, 1)
        return model
