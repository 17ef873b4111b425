"""Building on a cluster: workers extract, encode and write segments, and the one writer commits them."""

import os
import shutil
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path
from typing import Any

from cbir.engine.cluster import connection
from cbir.engine.results import UpdateReport
from cbir.engine.segments.compaction import encoder_of
from cbir.engine.segments.maintenance import Maintenance
from cbir.engine.updating import ingest as local
from cbir.engine.updating.batches import Batch, BatchWriter
from cbir.engine.updating.extraction import Extraction, ImageInput, extract
from cbir.errors import ClusterError, ImageError, IndexDamagedError
from cbir.features import Extractor, FeatureTable
from cbir.store import DESCRIPTORS, FEATURES, Stamp
from cbir.store.failures import translated

_TASKS_PER_BATCH = 4
_KEYS_PER_TASK = 2**24  # keys are given out before the pages are counted
_ATTEMPTS = 12  # at one task; Dask itself tries a few times within each


@dataclass(frozen=True)
class _Task:
    writer: BatchWriter
    sources: dict[int, ImageInput]  # by their number in this update
    first_key: int
    incoming: Path
    mark: str  # a file that begins so names a source that was being read when a worker died

    def __call__(self) -> tuple[Batch, dict[int, ImageInput]]:
        """Extract and write one segment on a worker. Returns it with the inputs that were left out as suspects."""
        extractor, items, suspects = Extractor(self.writer.options), [], {}
        with translated(self.incoming):
            for number, source in self.sources.items():
                if (marker := self.incoming / f"{self.mark}-{number}").exists():
                    suspects[number] = source
                    continue
                marker.touch()
                items.append(extract(extractor, self.writer.embedders, source))
                marker.unlink(missing_ok=True)
        writer = self.writer
        try:
            for model in writer.models:
                encoder_of(writer.parts, model, writer.options)
        except IndexDamagedError:  # retrained meanwhile, so the writer encodes this segment
            writer = replace(writer, models=[])
        return writer.write(items, self.first_key, self.incoming, workers=1), suspects


def ingest_on(client: connection.Client | None) -> local.Ingest:
    """Return the function that ingests on this cluster, or on this machine if there is none."""

    def ingest(
        maintenance: Maintenance, sources: Iterable[ImageInput], total: int | None, report: UpdateReport
    ) -> None:
        with closing(_ClusterIngestion(client, maintenance, report)) as ingestion:
            for done in ingestion.commit_all(enumerate(sources)):
                if done % local.BATCH == 0:
                    maintenance.compact_and_retrain()
                maintenance.report("Extracting", done, total)

    return local.ingest if client is None else ingest


class _ClusterIngestion:
    def __init__(self, client: connection.Client, maintenance: Maintenance, report: UpdateReport) -> None:
        self._client, self._upkeep, self._report = client, maintenance, report
        self._store = maintenance.store
        # Outside `parts`, where a merge would take an uncommitted file for garbage.
        self._incoming = self._store.incoming / os.urandom(8).hex()
        self._keys = count(self._upkeep.writer.state.last_key + 1, _KEYS_PER_TASK)
        self._pending: deque[tuple[_Task, Any]] = deque()

    def commit_all(self, sources: Iterator[tuple[int, ImageInput]]) -> Iterator[int]:
        """Commit in the order of the sources, and yield how many are done."""
        done, ahead = 0, 0
        while True:
            while len(self._pending) <= ahead and (some := dict(islice(sources, local.BATCH // _TASKS_PER_BATCH or 1))):
                ahead = ahead or self._start()
                task = _Task(BatchWriter.of(self._upkeep), some, next(self._keys), self._incoming, "shared")
                self._pending.append((task, connection.submit(self._client, task)))
            if not self._pending:
                return
            task, future = self._pending[0]
            batch, suspects = self._outcome(task, future)
            self._pending.popleft()
            self._commit(batch)
            for place, (number, source) in enumerate(suspects.items()):
                first_key = task.first_key + (place + 1) * (_KEYS_PER_TASK // (len(suspects) + 1))
                self._try_alone(replace(task, sources={number: source}, first_key=first_key, mark="alone"))
            yield (done := done + len(task.sources))

    def close(self) -> None:
        with suppress(Exception):  # the scheduler may be gone, and the error that said so is on its way
            for _, future in self._pending:
                future.release()
        shutil.rmtree(self._store.incoming, ignore_errors=True)

    def _start(self) -> int:
        """Check the cluster, and return how many tasks keep it busy."""
        connection.check_workers(self._client, self._store.catalogue)
        with translated(self._incoming):
            self._incoming.mkdir(parents=True)
            self._store.parts.mkdir(exist_ok=True)
        return 2 * sum(connection.threads_by_worker(self._client).values())

    def _outcome(self, task: _Task, future: Any) -> tuple[Batch, dict[int, ImageInput]]:
        for _ in range(_ATTEMPTS):
            if result := connection.result_of(self._client, future):
                return result
            future = connection.submit(self._client, task)
        raise ClusterError("the Dask workers keep dying; see their logs, give them more memory, and run it again")

    def _try_alone(self, task: _Task) -> None:
        """Try a suspect with nothing else running, so that a second death is its doing and not a neighbour's."""
        connection.wait_for(self._client, [future for _, future in self._pending])
        batch, guilty = self._outcome(task, connection.submit(self._client, task))
        for source in guilty.values():
            item = Extraction(source.path, source.name, source.previous, origin=source.origin)
            item.problem = ImageError(source.label, "it killed the cluster worker that read it, twice")
            with suppress(OSError):
                item.stamp = Stamp.of(os.stat(source.path or ""))
            batch.items.append(item)
        self._commit(batch)

    def _commit(self, batch: Batch) -> None:
        current = self._upkeep.writer.state.models.values()
        batch.derived = {model: part for model, part in batch.derived.items() if model in current}
        self._upkeep.writer.adopt(self._incoming, [*batch.own.values(), *batch.derived.values()])
        arrays = {
            name: array
            for part in filter(None, map(batch.own.get, (FEATURES, DESCRIPTORS)))
            for name, array in self._store.read(part).items()
        }
        if "descriptors" in arrays:  # the vocabulary may have changed since it was written
            BatchWriter.of(self._upkeep).encode(batch, FeatureTable(arrays), self._store.parts, self._upkeep.workers)
        local.commit(self._upkeep.writer, batch, self._report)
