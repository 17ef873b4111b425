"""Recognising an edited file as the picture that a record had, by a perceptual hash (pHash; Zauner 2010)."""

import os
from bisect import bisect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np

from cbir.engine.snapshot import Snapshot
from cbir.engine.snapshot.entries import read_taken
from cbir.engine.snapshot.pictures import THUMBNAIL_SIDE, reduced
from cbir.errors import ImageError
from cbir.images import ImageLike, load
from cbir.store import Record, Store
from cbir.store.jpegs import THUMBNAILS

_FREQUENCIES = 32  # each way, so a hash has 1,024 bits


@dataclass(frozen=True)
class RecognitionParameters:
    """Distances are the share of differing bits, which is a half for unrelated pictures."""

    max_distance: float = 0.06  # saving again or changing tones gives less, and two forms from one template give more
    same_name_weight: float = 0.5  # of the distance to a record with the file's name, so that it wins a close call
    coarse_frequencies: int = 8  # the lowest, which survive a slight crop
    max_coarse_distance: float = 0.32  # for a removed file to stay out under its old name
    crop_candidates: int = 8  # the records, nearest by name, that a file is aligned with to find a crop


RECOGNITION = RecognitionParameters()


def perceptual_hash(pixels: np.ndarray) -> bytes:
    """Return the signs of the picture's lowest DCT coefficients, or empty bytes for a blank picture."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels
    small = cv2.resize(grey, (2 * _FREQUENCIES,) * 2, interpolation=cv2.INTER_AREA).astype(np.float32)
    signs = cv2.dct(small)[1 : _FREQUENCIES + 1, 1 : _FREQUENCIES + 1] > 0
    return np.packbits(signs).tobytes() if np.ptp(small) else b""


def small_picture(image: ImageLike) -> np.ndarray | None:
    """Read a picture at the size of a thumbnail, or return None if it cannot be read."""
    with suppress(ImageError):
        return reduced(image, THUMBNAIL_SIDE).pixels
    return None


def thumbnails_of(store: Store, records: Sequence[Record]) -> dict[int, bytes]:
    """Return the stored thumbnail of each record's first image, by the record's id."""
    snapshot = Snapshot(store)
    with store.reading() as catalogue:
        ids = {min(keys.values()): record.id for record in records if (keys := catalogue.keys_of(record))}
    positions = np.flatnonzero(np.isin(snapshot.keys, list(ids))).tolist()
    return {ids[int(snapshot.keys[at])]: jpeg for at in positions if (jpeg := snapshot.jpeg(THUMBNAILS, at))}


def is_another_exposure(record: Record, path: str) -> bool:
    """Return whether the record and the file both have a capture time, and the two differ."""
    return bool(record.taken and (taken := read_taken(path)) and taken != record.taken)


class Recogniser:
    """Finds which of the `departed` records, whose content has left its path, a new or changed file shows."""

    def __init__(self, departed: Sequence[Record], thumbnails: Mapping[int, bytes]) -> None:
        self._records = sorted((record for record in departed if record.phash), key=lambda record: record.label)
        self._hashes = np.frombuffer(b"".join(record.phash or b"" for record in self._records), np.uint64)
        self._names = np.array([os.path.basename(record.label) for record in self._records], object)
        self._thumbnails, self._shown = thumbnails, [record for record in self._records if record.id in thumbnails]

    def matches(self, path: str) -> tuple[float, list[Record]]:
        """Return the least distance and the records that have it, or no records if the file shows none of them."""
        if not self._records or (pixels := small_picture(path)) is None or not (upright := perceptual_hash(pixels)):
            return 1, []
        turned = (np.rot90(side, turns) for side in (pixels, pixels[:, ::-1]) for turns in range(4))
        distances = np.min([_distances(perceptual_hash(each), self._hashes) for each in turned], axis=0)
        namesakes, near = self._names == os.path.basename(path), distances <= RECOGNITION.max_distance
        weighted = np.where(namesakes, RECOGNITION.same_name_weight, 1) * distances
        found = [(weighted[at], self._records[at]) for at in np.flatnonzero(near)] or self._cropped(path, pixels)
        found = [
            (distance, record) for distance, record in found if not (distance and is_another_exposure(record, path))
        ]
        found = found or [
            (1, self._records[at]) for at in np.flatnonzero(namesakes).tolist() if self._stays_out(at, upright)
        ]
        least = min((distance for distance, _ in found), default=1)
        return least, [record for distance, record in found if distance == least]

    def _cropped(self, path: str, pixels: np.ndarray) -> list[tuple[float, Record]]:
        """Compare the file with the thumbnails of its neighbours again, after aligning each by its local features."""
        from cbir.measures import match

        first = max(0, bisect(self._shown, path, key=lambda record: record.label) - RECOGNITION.crop_candidates // 2)
        found, own = [], np.frombuffer(perceptual_hash(pixels), np.uint64)
        for record in self._shown[first : first + RECOGNITION.crop_candidates]:
            if os.path.dirname(record.label) != os.path.dirname(path):
                continue
            before = load(self._thumbnails[record.id], colour=True).pixels
            if (transform := match(before, pixels).transform) is not None:
                aligned = cv2.warpPerspective(before, transform, pixels.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
                if (distance := _distances(perceptual_hash(aligned), own)[0]) <= RECOGNITION.max_distance:
                    found.append((distance, record))
        return found

    def _stays_out(self, at: int, phash: bytes) -> bool:
        """Return whether this record was removed and roughly has this hash. Letting it back in is the worse error."""
        pair = np.frombuffer(phash + (self._records[at].phash or b""), np.uint8)
        low = slice(RECOGNITION.coarse_frequencies)
        ours, theirs = np.unpackbits(pair).reshape(2, _FREQUENCIES, _FREQUENCIES)[:, low, low]
        return self._records[at].removed and (ours != theirs).mean() <= RECOGNITION.max_coarse_distance


def _distances(phash: bytes, others: np.ndarray) -> np.ndarray:
    words = np.frombuffer(phash.ljust(_FREQUENCIES**2 // 8, b"\0"), np.uint64)
    return np.bitwise_count(others.reshape(-1, len(words)) ^ words).sum(axis=1) / _FREQUENCIES**2
