"""The images that take part in a search for copies, and their comparisons, each of which is made once."""

import os
from collections.abc import Iterable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from cbir.duplicates.comparison import FIRST_LOOK, Comparison, compare
from cbir.duplicates.precedence import Claim
from cbir.duplicates.provenance import Provenance, Shot
from cbir.engine.snapshot import Entry, Snapshot
from cbir.engine.snapshot.pictures import reduced
from cbir.errors import ImageError
from cbir.images import Excerpt, read_metadata
from cbir.locators import WHOLE
from cbir.store.roots import is_within

_CACHED_PICTURES = 256
Comparisons = dict[str, Comparison | None]  # by both contents and, where they did not fit, the transform that was tried


class Member(NamedTuple):
    entry: Entry
    snapshot: Snapshot
    content: str  # the same for identical files
    file: Excerpt | None  # if that is as it was indexed


class Members:
    """Each has a number, in the order in which they were added."""

    def __init__(self, prefer: Iterable[str] = ()) -> None:
        self.all: list[Member] = []
        self.unread: dict[int, ImageError] = {}
        self.comparisons: Comparisons = {}
        self._prefer = list(map(os.path.realpath, prefer))
        self._provenances: dict[int, Provenance] = {}
        self._first_look = lru_cache(_CACHED_PICTURES)(partial(_pixels, self.all, side=FIRST_LOOK))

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
                found = Provenance.of(read_metadata(file), entry.size) if file else Provenance(taken=entry.taken)
            except ImageError as error:
                found, self.unread[number] = Provenance(), ImageError(error.name, error.cause)
            # A film's time is not that of its frames, nor are a preview's pixels those of its file.
            self._provenances[number] = found if entry.seconds is None else Provenance()
        return self._provenances[number]

    def claim(self, number: int) -> Claim:
        entry, _, _, file = self.all[number]
        path = os.path.realpath(entry.record.path) if entry.record.path and self._prefer else None
        preferred = any(path and is_within(path, folder) for folder in self._prefer)
        provenance, whole = self.provenance(number), file is not None and entry.locator == WHOLE
        return Claim(provenance, entry.size, preferred, number not in self.unread, whole, entry.record.stamp.modified)

    def shot(self, number: int, side: int) -> Shot:
        size = self.all[number].entry.size
        first_look = min(side, max(size)) <= FIRST_LOOK
        try:
            pixels = self._first_look(number) if first_look else _pixels(self.all, number, min(side, max(size)))
        except ImageError as error:
            self.unread[number] = ImageError(error.name, error.cause)
            raise
        return Shot(pixels, size, self.provenance(number))

    def compare(self, first: int, second: int, guess: np.ndarray) -> Comparison | None:
        """From the first to the second. None if they show different things, or one cannot be read."""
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
            found = compare(partial(self.shot, first), partial(self.shot, second), guess)
        except ImageError:
            return None
        self.comparisons[key if found else attempt] = found
        return found

    def in_one_film(self, first: int, second: int) -> bool:
        ours, theirs = self.all[first].entry, self.all[second].entry
        return ours.seconds is not None and ours.record.digest == theirs.record.digest


def _pixels(members: list[Member], number: int, side: int) -> np.ndarray:
    entry, snapshot, _, file = members[number]
    return reduced(file or snapshot.preview(entry.position), side).pixels
