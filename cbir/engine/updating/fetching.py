"""Fetching the items of sources on threads of their own, ahead of their extraction."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from cbir.engine.snapshot.entries import item_file
from cbir.engine.updating.extraction import ImageInput
from cbir.features import Extractor
from cbir.features.preprocessing import base_scale, zooms
from cbir.parallel import stream
from cbir.sources.iiif import full_size
from cbir.sources.opening import SOURCES, ItemFile
from cbir.sources.protocols import LIMITS, Kind, attempt
from cbir.store import Record

_MIN_SERVED_SIDE = 640  # for thumbnails and embeddings, however small the local features' frame is


def fetched(source: ImageInput, extractor: Extractor) -> ImageInput:
    """Return an item's input with its content, at no larger a size than extraction needs."""
    assert source.origin
    location, kind, address, _ = source.origin
    side, size = None, full_size(address or "") if kind == Kind.IIIF else None
    if size:
        arguments = extractor.options, extractor.parameters, *size
        side = max(_MIN_SERVED_SIDE, math.ceil(max(size) * base_scale(*arguments) * max(zooms(*arguments))))
    content = attempt(ItemFile(source.label, kind, location, address or "", None, side).fetch)
    return replace(source, content=content, size=size)


def inputs_of(records: Iterable[Record], extractor: Extractor) -> Iterator[ImageInput]:
    """Yield the inputs that extract these files and items again."""

    def input_of(record: Record) -> ImageInput:
        source = ImageInput(
            record.path, record.name, None, record, origin=record.origin, modified=record.stamp.modified
        )
        if not record.origin or record.origin.kind == Kind.IIIF:
            return fetched(source, extractor) if record.origin else source
        return replace(source, content=attempt(lambda: item_file(record).fetch()))

    def is_near(record: Record) -> bool:
        return not (record.origin and SOURCES[record.origin.kind].concurrent)

    return stream(input_of, records, LIMITS.fetchers, is_near)
