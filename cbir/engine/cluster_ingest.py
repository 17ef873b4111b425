"""Building on a cluster: workers extract, encode and write segments, and the one writer commits them."""

import os
import shutil
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path
from typing import Any

from cbir.engine import cluster
from cbir.engine import ingest as local
from cbir.engine.batches import Batch, Recipe, encoder_of, write_batch
from cbir.engine.results import UpdateReport
from cbir.engine.sources import Extraction, Source, extract
from cbir.engine.upkeep import Upkeep
from cbir.errors import ClusterError, ImageError, IndexDamagedError
from cbir.features import Extractor
from cbir.store.failures import translated
from cbir.store.files import Stamp

_TASKS_PER_BATCH = 4
_KEYS_PER_TASK = 2**24  # keys are given out before the pages are counted
_ATTEMPTS = 12  # at one task; Dask itself tries a few times within each


@dataclass(frozen=True)
class _Task:
    recipe: Recipe
    sources: dict[int, Source]  # by their number in this update
    first_key: int
    incoming: Path
    mark: str  # a file that begins so names a source that was being read when a worker died

    def __call__(self) -> tuple[Batch, dict[int, Source]]:
        """Runs on a worker. Gives the segment, and the sources that it left out as suspects."""
        extractor, items, suspects = Extractor(self.recipe.options), [], {}
        with translated(self.incoming):
            for number, source in self.sources.items():
                if (marker := self.incoming / f"{self.mark}-{number}").exists():
                    suspects[number] = source
                    continue
                marker.touch()
                items.append(extract(extractor, bool(self.recipe.embedder), source))
                marker.unlink(missing_ok=True)
        recipe = self.recipe
        try:
            for model in recipe.models:
                encoder_of(recipe.parts, model, recipe.options)
        except IndexDamagedError:  # retrained meanwhile, so the writer encodes this segment
            recipe = replace(recipe, models=())
        return write_batch(recipe, items, self.first_key, self.incoming, workers=1), suspects


@dataclass(frozen=True)
class ClusterIngest:
    client: cluster.Client

    def __call__(self, upkeep: Upkeep, sources: Iterable[Source], total: int | None, report: UpdateReport) -> None:
        run = _Run(self.client, upkeep, report)
        try:
            for done in run.commit_all(enumerate(sources)):
                if done % local.BATCH == 0:
                    upkeep.between_batches()
                upkeep.report("Extracting", done, total)
        finally:
            run.close()


class _Run:
    def __init__(self, client: cluster.Client, upkeep: Upkeep, report: UpdateReport) -> None:
        self._client, self._upkeep, self._report = client, upkeep, report
        self._store = upkeep.writer.store
        # Outside `parts`, where a merge would take an uncommitted file for garbage.
        self._incoming = self._store.incoming / os.urandom(8).hex()
        self._keys = count(local.next_key(upkeep.writer), _KEYS_PER_TASK)
        self._pending: deque[tuple[_Task, Any]] = deque()

    def commit_all(self, sources: Iterator[tuple[int, Source]]) -> Iterator[int]:
        """Commit in the order of the sources, and yield how many are done."""
        done, ahead = 0, 0
        while True:
            while len(self._pending) <= ahead and (some := dict(islice(sources, local.BATCH // _TASKS_PER_BATCH or 1))):
                ahead = ahead or self._start()
                task = _Task(self._upkeep.recipe(), some, next(self._keys), self._incoming, "shared")
                self._pending.append((task, cluster.submit(self._client, task)))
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
        cluster.check_workers(self._client, self._store.catalogue)
        with translated(self._incoming):
            self._incoming.mkdir(parents=True)
            self._store.parts.mkdir(exist_ok=True)
        return 2 * sum(cluster.threads_by_worker(self._client).values())

    def _outcome(self, task: _Task, future: Any) -> tuple[Batch, dict[int, Source]]:
        for _ in range(_ATTEMPTS):
            if result := cluster.result_of(self._client, future):
                return result
            future = cluster.submit(self._client, task)
        raise ClusterError("the Dask workers keep dying; see their logs, give them more memory, and run it again")

    def _try_alone(self, task: _Task) -> None:
        """With nothing else running, a second death is this image's doing, and not a neighbour's or chance."""
        cluster.wait_for(self._client, [future for _, future in self._pending])
        batch, guilty = self._outcome(task, cluster.submit(self._client, task))
        for source in guilty.values():
            item = Extraction(source.path, source.name, source.previous)
            item.problem = ImageError(source.label, "it killed the cluster worker that read it, twice")
            with suppress(OSError):
                item.stamp = Stamp.of(os.stat(source.path or ""))
            batch.items.append(item)
        self._commit(batch)

    def _commit(self, batch: Batch) -> None:
        current = self._store.snapshot().models.values()
        batch.derived = [(model, part) for model, part in batch.derived if model in current]
        self._upkeep.writer.adopt(self._incoming, [*batch.own.values(), *(part for _, part in batch.derived)])
        self._upkeep.complete(batch)
        local.commit(self._upkeep.writer, batch, self._report)
