"""Keeping an index current, by updating just the paths that the system reports as changed."""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from cbir.errors import Error, IndexLockedError, InputError
from cbir.images.finding import archive_kind, is_litter
from cbir.images.formats import install_advice, is_image_file
from cbir.store import Catalogue, Store
from cbir.store.roots import Kind, is_within, lineage

_log = logging.getLogger("cbir")


@dataclass(frozen=True)
class WatchParameters:
    """All are in seconds."""

    quiet: float = 1  # without a change, after which a file counts as complete
    quiet_if_open: float = 120  # likewise while its writer holds it open, which only Linux reports
    tick: float = 0.25  # between two looks at what is due, and at whether the folders are plugged in
    after_failure: float = 5  # before the same paths are tried again
    rescan: float = 3600  # between walks of all folders, for changes that a network share does not report


WATCHING = WatchParameters()


def require_watchdog() -> None:
    if not find_spec("watchdog"):
        raise InputError(f"watching {install_advice('watch')}")


class _Changes:
    """The paths that have changed, each with the time from which it counts as complete. watchdog calls `dispatch`."""

    def __init__(self, index: str) -> None:
        self._index, self._lock = index, threading.Lock()
        self._due: dict[str, float] = {}
        self._opened, self._written = set[str](), set[str]()
        self.lost = False  # the system has dropped events

    def dispatch(self, event: Any) -> None:
        kind, path, new = event.event_type, os.fsdecode(event.src_path), os.fsdecode(event.dest_path)
        self.lost |= kind == "events_lost"
        if is_within(path, self._index) or (event.is_directory and kind not in ("deleted", "moved")):
            return  # a new folder's files are reported one by one
        with self._lock:
            if kind == "opened":
                self._opened.add(path)
            elif kind == "modified" and path in self._opened:
                self._written.add(path)
            elif kind in ("closed", "closed_no_write", "deleted", "moved"):
                self._opened.discard(path)
                if new and path in self._written:
                    self._written.add(new)
                if kind != "closed_no_write":
                    self._written.discard(path)
            if kind not in ("opened", "closed_no_write", "events_lost"):
                for each in [path, *([new] if new and not event.is_directory else [])]:
                    wait = WATCHING.quiet_if_open if each in self._written else WATCHING.quiet
                    self._due[each] = time.monotonic() + wait

    def add(self, paths: list[str], wait: float) -> None:
        with self._lock:
            for path in paths:
                self._due.setdefault(path, time.monotonic() + wait)

    def take(self) -> list[str]:
        """Return the paths that are due, with those that are due in a moment, so that a move stays one update."""
        with self._lock:
            if min(self._due.values(), default=float("inf")) > (now := time.monotonic()):
                return []
            ready = [path for path, due in self._due.items() if due <= now + WATCHING.tick]
            for path in ready:
                del self._due[path]
                self._written.discard(path)
            return ready


def watch(store: Store, update: Callable[[list[str]], None], stop: threading.Event) -> None:
    """Call `update` with the paths that change in the index's folders, until `stop` is set."""
    require_watchdog()
    from watchdog.observers import Observer

    changes, watched = _Changes(str(store.folder)), dict[str, tuple[object, Any]]()
    (observer := Observer()).start()
    rescan_at = time.monotonic() + WATCHING.rescan
    try:
        while True:
            _follow_folders(store, observer, watched, changes)
            if changes.lost or time.monotonic() > rescan_at:
                changes.lost, rescan_at = False, time.monotonic() + WATCHING.rescan
                changes.add([folder for folder, (identity, _) in watched.items() if identity], WATCHING.quiet)
            if paths := changes.take():
                _update(store, update, paths, changes)
            if stop.wait(WATCHING.tick):
                return
    finally:
        observer.stop()
        observer.join()


def _follow_folders(store: Store, observer: Any, watched: dict[str, tuple[object, Any]], changes: _Changes) -> None:
    """Watch each recorded folder anew, and walk it, whenever another folder or drive comes to be at its path."""
    with store.reading() as catalogue:
        roots = catalogue.roots
        folders = [root.path for root in roots if roots.standing(root.path) == Kind.WATCHED]
    for folder in dict.fromkeys([*folders, *watched]):
        identity, (before, handle) = _identity(folder) if folder in folders else None, watched.get(folder, (None, None))
        if identity == before:
            continue
        if handle:
            with suppress(KeyError):
                observer.unschedule(handle)
        watched[folder] = identity, None
        if identity:
            try:
                watched[folder] = identity, observer.schedule(changes, folder, recursive=True)
            except OSError as error:
                _log.warning("cannot watch %s (%s); it is searched once an hour", folder, error.strerror or error)
            changes.add([folder], WATCHING.quiet if before else 0)
        elif folder in folders:
            _log.warning("%s is missing; its images are kept, and it is watched again when it is back", folder)


def _identity(folder: str) -> object:
    with suppress(OSError):
        return (status := os.stat(folder)).st_dev, status.st_ino
    return None


def _update(store: Store, update: Callable[[list[str]], None], paths: list[str], changes: _Changes) -> None:
    with store.reading() as catalogue:
        paths = list(dict.fromkeys(filter(None, (_to_update(catalogue, path) for path in paths))))
    try:
        if paths:
            update(paths)
    except InputError:  # a folder has no images yet, or a file has just gone again
        changes.add([path for path in paths if len(paths) > 1 and not os.path.isdir(path)], WATCHING.after_failure)
    except Error as error:
        if not isinstance(error, IndexLockedError):
            _log.warning("the update failed, and is tried again: %s", error)
        changes.add(paths, WATCHING.quiet if isinstance(error, IndexLockedError) else WATCHING.after_failure)


def _to_update(catalogue: Catalogue, path: str) -> str | None:
    """Return the path to update for a change, or None if a walk of the folders would not have come to it."""
    if catalogue.roots.standing(path) != Kind.WATCHED:
        return None
    top = next(root.path for root in catalogue.roots.around(path) if root.kind == Kind.WATCHED)
    if any(is_litter(each) for each in lineage(path) if len(each) > len(top)):
        return None
    if archive_kind(path) and not os.path.isdir(path):
        folder = os.path.dirname(path)
        return folder if os.path.isdir(folder) and (catalogue.seeks_archives() or catalogue.named(path)) else None
    return (
        path
        if os.path.isdir(path) or catalogue.under([path]) or (os.path.isfile(path) and is_image_file(path))
        else None
    )
