"""Keeping an index in shape: when to merge, to train and retrain, and to let go of held descriptors."""

from collections.abc import Mapping

from cbir.declarations import Reads
from cbir.engine.progress import Reporter
from cbir.engine.segments.embeddings import Embeddings
from cbir.engine.segments.erasing import erase_previews
from cbir.engine.segments.merging import encoder_of, merge_all
from cbir.engine.snapshot import Snapshot
from cbir.engine.snapshot.descriptors import collection_of, with_descriptors
from cbir.errors import ImageError
from cbir.features import Extractor, FeatureTable
from cbir.options import BuildOptions
from cbir.ranking import ENCODERS
from cbir.ranking.inverted_file import DESCRIPTORS_FOR_MOST_PAIRS
from cbir.ranking.protocols import WORDS
from cbir.store import Model, State, Writer

_TRAINED_ENOUGH = 32_768  # images; a model trained on this many is kept for good
_TRAIN_MIDWAY = 2048  # new images after which a long update trains without waiting for its end


class Upkeep:
    """One writer's work on the parts."""

    def __init__(self, writer: Writer, workers: int, report: Reporter) -> None:
        self.writer, self.workers, self.report, self.store = writer, workers, report, writer.store
        self.options = BuildOptions(**(state := self.writer.state).options)
        self.extractor = Extractor(self.options)
        self.embeddings = Embeddings(writer, state.embedder, workers, report) if state.embedder else None
        self.notices: list[str] = []
        self._may_retrain = True
        # Without stored descriptors a retrain reads the photos, so it stops once the vocabulary has its full size.
        full_size = min(_TRAINED_ENOUGH, DESCRIPTORS_FOR_MOST_PAIRS // self.options.features)
        self._trained_enough = _TRAINED_ENOUGH if self.options.keep_descriptors else full_size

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
        """Whether a vocabulary is still to be trained."""
        return not self._is_final(state.models.get(WORDS))

    def settle(self, least_new: int | None = None) -> None:
        """Between batches, a model is retrained only after many new images."""
        merge_all(self.writer, self.options, self.workers)
        kept_up = (model.name for model in self.encoding_now(self.writer.state) if model.declared.at_update)
        for name in dict.fromkeys([WORDS, *kept_up]):
            self._train(name, least_new or _TRAIN_MIDWAY)
        if not self.needs_descriptors(self.writer.state):
            self._drop_held()

    def finish(self, purge: bool = True) -> None:
        self.settle(1)
        self._drop_held()
        merge_all(self.writer, self.options, self.workers, purge)
        erase_previews(self.writer, self.workers)
        state = self.writer.state
        # Such a model is trained again when its method is next used.
        self.writer.drop([model.file for model in state.every_model if self._is_stale(model, state)])

    def _is_stale(self, model: Model, state: State) -> bool:
        declared = model.declared
        if not state.segments:
            return not declared.given and (declared.outgrown or not declared.at_update)
        return not declared.at_update and self._is_outgrown(model, state, 1)

    def _drop_held(self) -> None:
        self.writer.drop([segment.held for segment in self.writer.state.segments if segment.held])

    def _is_final(self, model: Model | None) -> bool:
        return model is not None and not (
            model.declared.outgrown and model.images < self._trained_enough and self._may_retrain
        )

    def _is_outgrown(self, model: Model | None, state: State, least_new: int) -> bool:
        """Whether as many images have arrived since training as the model was trained on."""
        if model is None:
            return state.live >= least_new
        with self.store.reading() as catalogue:
            return not self._is_final(model) and catalogue.images_after(model.last_key) >= max(model.images, least_new)

    def _train(self, name: str, least_new: int) -> None:
        """Stage a model if one is due, encode each segment in a commit of its own, then switch."""
        state = (snapshot := Snapshot(self.store, state=self.writer.state)).state
        active, staged = state.models.get(name), state.staged.get(name)
        model = staged or active
        due = self._is_outgrown(model, state, least_new)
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
        with self.writer.commit() as changes:
            changes.stage_model(model)
        self.report("Training", 1, 1)
        return model
