"""A service's writes. They are extracted side by side, wait in line, and are committed together."""

import logging
import threading
import time
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple

from cbir.engine.results import Item, UpdateReport
from cbir.engine.segments.compaction import erase_pictures, merge
from cbir.engine.segments.maintenance import Maintenance
from cbir.engine.snapshot.entries import item_of
from cbir.engine.snapshot.pictures import Embedders
from cbir.engine.updating.batches import BatchWriter
from cbir.engine.updating.extraction import Extraction, ImageInput, extract
from cbir.engine.updating.ingest import BATCH, enter
from cbir.engine.updating.removing import remove_in
from cbir.errors import IndexLockedError, UnknownEntryError
from cbir.features import Extractor
from cbir.options import BuildOptions
from cbir.ranking.protocols import WORDS
from cbir.store import Changes, State, Store, Writer

PURGE_SECONDS = 60.0  # that deleted features wait, so that one rewrite of a segment serves many deletions
_PURGING_SHARE = 0.1  # of the time, at most

_log = logging.getLogger("cbir")


class _ExtractionSettings(NamedTuple):
    """What an extraction depends on. Another process may change it, by a rebuild."""

    options: BuildOptions
    embedders: Embedders

    @classmethod
    def of(cls, state: State) -> "_ExtractionSettings":
        return cls(BuildOptions(**state.options), state.embedders)


@dataclass
class Write:
    """One request.

    With `content` it adds or replaces, with only `metadata` it replaces that, and otherwise it deletes.
    """

    name: str
    content: bytes | None = None
    metadata: Mapping[str, str] | None = None  # as JSON
    extracted: tuple[_ExtractionSettings, Extraction] | None = None
    done: Future[Item] = field(default_factory=Future)  # what it has written or deleted


class WriteQueue:
    """Commits a server's writes on one thread. It holds the lock only while it has work, so others get their turns."""

    def __init__(self, store: Store, workers: int) -> None:
        self._store, self._workers, self._settings = store, workers, _ExtractionSettings.of(state := store.state())
        self._waiting, self._changed = deque[Write](), threading.Condition()
        self._thread: threading.Thread | None = None
        self._purge_at: float | None = None
        self._closed = False
        if any(segment.purge for segment in state.segments):  # the last server was killed
            with self._changed:
                self._purge_at = time.monotonic() + PURGE_SECONDS
                self._wake()

    def prepare(self, write: Write) -> Write:
        """Extract the image, which is the slow part, on the caller's thread. Raises `ImageError` for a bad image."""
        settings = self._settings
        if write.content is not None and (not write.extracted or write.extracted[0] != settings):
            source = ImageInput(None, write.name, write.content, metadata=write.metadata)
            if (item := extract(Extractor(settings.options), settings.embedders, source)).problem:
                raise item.problem
            write.extracted = settings, item
        return write

    def submit(self, write: Write) -> Future[Item]:
        """Queue a write. It is done once it is durable and searchable, and the preview that it replaces is erased."""
        with self._changed:
            self._waiting.append(write)
            self._wake()
        return write.done

    def close(self) -> None:
        """Finish all that is waiting or put off."""
        with self._changed:
            self._closed, thread = True, self._thread
            self._changed.notify()
        if thread:
            thread.join()

    def _wake(self) -> None:
        if self._thread is None:
            self._thread = threading.Thread(target=self._work, name="cbir writer", daemon=True)
            self._thread.start()
        self._changed.notify()

    def _work(self) -> None:
        while (writes := self._next()) is not None:
            try:
                with Writer.locked(self._store) as writer:
                    maintenance = Maintenance(writer, self._workers, lambda *_: None)
                    self._settings = _ExtractionSettings.of(writer.state)
                    self._commit(maintenance, writes)
                    self._compact(maintenance)
            except Exception as error:
                unanswered = [write for write in writes if not write.done.done()]
                for write in unanswered:
                    write.done.set_exception(error)
                if not unanswered and not isinstance(error, IndexLockedError):
                    _log.warning(
                        "the maintenance of the index failed, and is tried again after the next write: %s", error
                    )
                with self._changed:
                    if self._is_purge_due():
                        self._purge_at = None if self._closed else time.monotonic() + PURGE_SECONDS

    def _next(self) -> list[Write] | None:
        """Wait for work, and return writes of different ids, whose order so does not matter. None ends the thread."""
        with self._changed:
            while not self._waiting and not self._is_purge_due():
                if self._purge_at is None:
                    self._thread = None
                    return None
                self._changed.wait(self._purge_at - time.monotonic())
            writes: dict[str, Write] = {}
            while self._waiting and self._waiting[0].name not in writes and len(writes) < BATCH:
                if (write := self._waiting.popleft()).done.set_running_or_notify_cancel():
                    writes[write.name] = write
            return list(writes.values())

    def _is_purge_due(self) -> bool:
        return self._purge_at is not None and (self._closed or self._purge_at <= time.monotonic())

    def _commit(self, maintenance: Maintenance, writes: list[Write]) -> None:
        if not writes:
            return
        writer, items = (
            maintenance.writer,
            [write.extracted[1] for write in map(self.prepare, writes) if write.extracted],
        )
        batch = BatchWriter.of(maintenance).write(items, writer.state.last_key + 1, self._store.parts, self._workers)
        with writer.commit() as changes:
            enter(changes, batch, UpdateReport())
            outcomes = [_carry_out(writer, changes, write) for write in writes]
            erase_pictures(writer, changes, self._workers)
        try:
            writer.collect_garbage()
            if WORDS not in writer.state.models:  # or the next search would train a vocabulary of its own
                maintenance.finish(purge=False)
        finally:  # the writes have taken effect, whatever fails here
            for write, outcome in zip(writes, outcomes, strict=True):
                if outcome:
                    write.done.set_result(outcome)
                else:
                    write.done.set_exception(UnknownEntryError(f"the index has no entry {write.name}"))

    def _compact(self, maintenance: Maintenance) -> None:
        """Compact and retrain. Writes wait meanwhile, so it purges one segment at a time, and then rests."""
        maintenance.finish(purge=False)
        for notice in maintenance.notices:
            _log.warning("%s", notice)
        writer, start = maintenance.writer, time.monotonic()
        marked, due = [segment for segment in writer.state.segments if segment.purge], self._is_purge_due()
        if marked and due:
            with writer.commit() as changes:
                merge(writer, changes, [marked.pop(0)], self._workers)
        with self._changed:
            if not marked:
                self._purge_at = None
            elif due:
                self._purge_at = start + (time.monotonic() - start) / _PURGING_SHARE
            elif self._purge_at is None:
                self._purge_at = start + PURGE_SECONDS


def _carry_out(writer: Writer, changes: Changes, write: Write) -> Item | None:
    """Apply a write's metadata or deletion, and return its item. Images are entered before, by the batch."""
    if not (record := changes.named(write.name)) or not changes.keys_of(record):
        return None
    if write.content is None and write.metadata is not None:
        changes.annotate({record.id: write.metadata}, replace=True)
    item = item_of(changes, record)
    if write.content is None and write.metadata is None:
        remove_in(writer, changes, [write.name])
    return item
