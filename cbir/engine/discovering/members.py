"""The images that take part in a search for copies, and their comparisons, each of which is made once."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from cbir.duplicates.comparison import Comparison, compare
from cbir.duplicates.contents import Item, contents_of
from cbir.duplicates.dependents import Dependents, is_discarded, why_borrowed
from cbir.duplicates.keeper import FileFacts
from cbir.duplicates.parameters import PARAMETERS
from cbir.duplicates.provenance import ComparedImage, Provenance
from cbir.engine.snapshot import Entry, Snapshot
from cbir.engine.snapshot.identity import fingerprint
from cbir.engine.snapshot.pictures import reduced
from cbir.errors import ImageError
from cbir.images import Excerpt, check_header, detach, read_metadata
from cbir.locators import WHOLE
from cbir.store.roots import Kind, lineage

_CACHED_PICTURES = 256
Comparisons = dict[str, Comparison | None]  # by both contents and, where they did not fit, the transform that was tried


class Member(NamedTuple):
    entry: Entry
    snapshot: Snapshot
    content: str  # the same for identical files
    file: Excerpt | None  # if that is as it was indexed


class Situation(NamedTuple):
    """The fields of a `FileFacts` that can change while the file's bytes stay the same."""

    preferred: bool
    dependents: frozenset[Item]
    discarded: bool = False
    borrowed: str = ""


class FolderSet:
    """Folders that are recognised by what they are on disk, under any spelling, link or mount."""

    def __init__(self, folders: Iterable[str]) -> None:
        self._identity = cache(identity_on_disk)
        self._folders = set(map(self._identity, folders))

    def holds(self, path: str) -> bool:
        """Return whether a file is in one of them, at any depth."""
        if not self._folders:
            return False
        above = (folder for each in (path, os.path.realpath(path)) for folder in lineage(os.path.dirname(each)))
        return not self._folders.isdisjoint(map(self._identity, above))


def identity_on_disk(path: str | os.PathLike[str]) -> object:
    """Return a value that is equal for all the paths to one file or folder."""
    with suppress(OSError):
        if (status := os.stat(path)).st_ino:  # some network drives number nothing
            return status.st_dev, status.st_ino
    return os.path.normcase(os.path.realpath(path))


class Members:
    """The images of one search, numbered in the order in which they were added, with what is known of each."""

    def __init__(self, prefer: Iterable[str] = ()) -> None:
        self.all: list[Member] = []
        self.unread: dict[int, ImageError] = {}
        self.comparisons: Comparisons = {}
        self._preferred = FolderSet(prefer)
        self._roots: list[str] = []
        self._tags: dict[Snapshot, dict[int, set[str]]] = {}
        self._on_disk = cache(lambda: Dependents(self._roots))
        self.situation, self.facts = cache(self._situation), cache(self._facts)
        self._provenances: dict[int, Provenance] = {}
        self._reduced = lru_cache(_CACHED_PICTURES)(partial(_pixels, self.all, side=PARAMETERS.first_side))

    def read_catalogue(self, snapshot: Snapshot) -> None:
        """Note an index's folders and tags, without which the links and tags that depend on a file are not seen."""
        with snapshot.store.reading() as catalogue:
            self._roots += catalogue.roots.of_kind(Kind.WATCHED)
            self._tags[snapshot] = catalogue.tags()

    def add(self, snapshot: Snapshot, entry: Entry) -> int:
        try:
            source = snapshot.source(entry)
        except ImageError as error:
            source, self.unread[len(self.all)] = b"", ImageError(error.name, error.cause)
        content = f"{(entry.record.digest or b'')[:12].hex()}@{entry.locator.order}"
        self.all.append(Member(entry, snapshot, content, None if isinstance(source, bytes) else source))
        return len(self.all) - 1

    def provenance(self, number: int) -> Provenance:
        if number not in self._provenances:
            entry, _, _, file = self.all[number]
            try:
                whole = file or self._kept_whole(number)
                found = Provenance.of(read_metadata(whole), entry.size) if whole else Provenance(taken=entry.taken)
            except ImageError as error:
                found, self.unread[number] = Provenance(), ImageError(error.name, error.cause)
            # A video's time is not that of its frames, nor are a preview's pixels those of its file.
            self._provenances[number] = found if entry.seconds is None else Provenance()
        return self._provenances[number]

    def _kept_whole(self, number: int) -> bytes:
        """Return the very bytes that were given under an id, or none if the index has only a reduced preview."""
        entry, snapshot, _, _ = self.all[number]
        preview = snapshot.preview(entry.position)
        return preview if preview and fingerprint(preview)[1] == entry.record.digest else b""

    def _contents(self, number: int) -> frozenset[Item]:
        entry, _, _, file = self.all[number]
        with suppress(ImageError):
            whole: Any = (entry.record.path or detach(file.image)) if file else self._kept_whole(number)
            if whole and entry.locator == WHOLE:
                return contents_of(whole)
        return frozenset()

    def _situation(self, number: int) -> Situation:
        entry, snapshot, _, file = self.all[number]
        record = entry.record
        in_index: set[Item] = {("metadata in the index", json.dumps(pair)) for pair in entry.metadata.items()}
        in_index |= {("tags in the index", tag) for tag in self._tags.get(snapshot, {}).get(record.id, ())}
        if not (file and record.path):
            return Situation(bool(record.path and self._preferred.holds(record.path)), frozenset(in_index))
        if record.name is not None:
            in_index.add(("id in the index", record.name))
        dependents = self._on_disk().of(record.path) | in_index
        preferred = self._preferred.holds(record.path)
        return Situation(preferred, dependents, is_discarded(record.path), why_borrowed(record.path))

    def _facts(self, number: int) -> FileFacts:
        entry, _, _, file = self.all[number]
        # An item of a source is no file of its own: it can neither be deleted nor stand in for one that is.
        whole = file is not None and entry.path is not None and entry.locator == WHOLE
        provenance, contents = self.provenance(number), self._contents(number)
        situation = self.situation(number)
        in_reach, modified = number not in self.unread, entry.record.stamp.modified
        return FileFacts(
            provenance, entry.size, situation.preferred, in_reach, whole, modified, contents, *situation[1:]
        )

    def image(self, number: int, side: int) -> ComparedImage:
        size = self.all[number].entry.size
        reduced_suffices = min(side, max(size)) <= PARAMETERS.first_side
        try:
            pixels = self._reduced(number) if reduced_suffices else _pixels(self.all, number, min(side, max(size)))
        except ImageError as error:
            self.unread[number] = ImageError(error.name, error.cause)
            raise
        return ComparedImage(pixels, size, self.provenance(number))

    def compare(self, first: int, second: int, guess: np.ndarray) -> Comparison | None:
        """Compare the first with the second. Return None if they show different things, or one cannot be read."""
        found = self._compare(first, second, guess)
        # A blank page or a black frame is in all kinds of documents and videos, and says nothing of any.
        parts = self.all[first].entry.locator != WHOLE or self.all[second].entry.locator != WHOLE
        return None if found and found.plain and parts else found

    def _compare(self, first: int, second: int, guess: np.ndarray) -> Comparison | None:
        ours, theirs = self.all[first], self.all[second]
        if ours.content == theirs.content:
            return Comparison(True)
        if found := self.comparisons.get(key := f"{ours.content} {theirs.content}"):
            return found
        if found := self.comparisons.get(f"{theirs.content} {ours.content}"):
            return found.reversed()
        attempt = f"{key} {','.join(str(round(20 * value)) for value in guess[:2].ravel().tolist())}"
        if attempt in self.comparisons or first in self.unread or second in self.unread:
            return None
        try:
            found = compare(partial(self.image, first), partial(self.image, second), guess)
        except ImageError:
            return None
        if found and found.copies:
            found = self._with_unseen_detail(found, first, second)
        self.comparisons[key if found else attempt] = found
        return found

    def _with_unseen_detail(self, found: Comparison, first: int, second: int) -> Comparison:
        """Credit the larger picture with more detail, if the index has too small a preview of it to measure that."""
        scale = found.scale(self.all[first].entry.size, self.all[second].entry.size)
        entry, snapshot, _, file = self.all[second if scale > 1 else first]
        if file or max(scale, 1 / scale) <= PARAMETERS.same_scale:
            return found
        if max(check_header(snapshot.preview(entry.position))) >= max(entry.size):
            return found
        sides = found.first._replace(finer=scale < 1), found.second._replace(finer=scale > 1)
        return found._replace(first=sides[0], second=sides[1], detail_unsure=True)

    def in_one_video(self, first: int, second: int) -> bool:
        ours, theirs = self.all[first].entry, self.all[second].entry
        return ours.seconds is not None and ours.record.digest == theirs.record.digest


def _pixels(members: list[Member], number: int, side: int) -> np.ndarray:
    entry, snapshot, _, file = members[number]
    image = entry.in_its_file(side) if entry.record.origin else file or snapshot.preview(entry.position)
    return reduced(image, side).pixels
