"""Neighbouring frames of a video that match are one moment, and so one hit."""

from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from typing import TypeVar

import numpy as np

from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot import Entry
from cbir.store import Record

T = TypeVar("T")


def one_for_each_moment(
    parts: Parts, ranked: Iterable[tuple[Entry, T]], is_verified: Callable[[int], bool]
) -> Iterator[tuple[Entry, T]]:
    """Thin a ranking, best first, to one frame for each moment of a video. The result does not depend on its length.

    Of an unbroken run of verified frames, the best stays. Any other frame stays if it is better than both beside it.
    """
    videos: dict[int, list[int]] = {}  # by record: the positions of its frames, in order of time
    places: dict[int, int] = {}  # by position: where it is in that list
    passed: set[int] = set()
    for entry, result in ranked:
        if entry.seconds is None:
            yield entry, result
            continue
        if entry.record.id not in videos:
            videos[entry.record.id] = _frames_of(parts, entry.record)
            places |= {position: at for at, position in enumerate(videos[entry.record.id])}
        if entry.position in passed or (at := places.get(entry.position)) is None:
            continue
        frames = videos[entry.record.id]
        if is_verified(entry.position):
            for side in (range(at - 1, -1, -1), range(at + 1, len(frames))):
                passed.update(takewhile(is_verified, map(frames.__getitem__, side)))
            yield entry, result
        elif passed.isdisjoint(frames[max(at - 1, 0) : at + 2]):
            yield entry, result
        passed.add(entry.position)


def stretch_of(parts: Parts, entry: Entry, is_verified: Callable[[int], bool]) -> tuple[float, float] | None:
    """Return the times of the first and last frames that a hit in a video stands for."""
    if entry.seconds is None:
        return None
    frames, ends = _frames_of(parts, entry.record), [entry.position, entry.position]
    if entry.position in frames and is_verified(entry.position):
        at = frames.index(entry.position)
        ends = [[entry.position, *takewhile(is_verified, side)][-1] for side in (frames[:at][::-1], frames[at + 1 :])]
    times = [entry.seconds, *(end.locator.order for end in parts.snapshot.entries(ends).values())]
    return min(times), max(times)


def _frames_of(parts: Parts, record: Record) -> list[int]:
    snapshot = parts.snapshot
    with snapshot.store.reading() as catalogue:
        keys = [key for _, key in sorted(catalogue.keys_of(record).items())]
    order = parts.once("positions by key", lambda: np.argsort(snapshot.keys, kind="stable"))
    positions = order.take(np.searchsorted(snapshot.keys, keys, sorter=order), mode="clip")
    return positions[snapshot.keys[positions] == keys].tolist()  # a writer may have changed the file since
