"""Finding a picture that has no keypoints at all, such as a blank page, by its pixels."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from cbir.engine.searching.query import ImageQuery
from cbir.engine.snapshot import Entry
from cbir.engine.snapshot.identity import fingerprint
from cbir.engine.snapshot.pictures import reduced
from cbir.errors import ImageError
from cbir.features.preprocessing import needs_flip
from cbir.images import Excerpt, detach, file_of

_SIDE = 256  # at which the pixels are compared


def identical_to(query: ImageQuery) -> Iterator[Entry]:
    """Yield the entries that have no keypoints either, and have the query's content or its pixels."""
    snapshot, frame, image = query.parts.snapshot, query.features.frame, query.image
    if query.region is not None or not snapshot.state.live:
        return
    bare = np.concatenate([np.diff(table.starts) == 0 for table in query.parts.tables]) & query.allowed[:, 0]
    candidates = snapshot.entries(np.flatnonzero(bare), strict=True).values()
    entries = [entry for entry in candidates if entry.frame[:4] == frame[:4]]
    if entries:
        digest = None if isinstance(image, Excerpt) else fingerprint(file_of(image) or detach(image))[1]  # type: ignore[arg-type]
        pixels = _one_way(reduced(image, _SIDE).pixels)
        for entry in sorted(entries, key=lambda entry: entry.order):
            with suppress(ImageError):
                same_content = entry.record.digest == digest and not entry.page and not entry.seconds
                if same_content or np.array_equal(_one_way(snapshot.picture(entry, _SIDE).pixels), pixels):
                    yield entry


def _one_way(pixels: np.ndarray) -> np.ndarray:
    return pixels[:, ::-1] if needs_flip(pixels) else pixels
