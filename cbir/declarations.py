"""What a part of an index says about itself. The engine acts on this alone, and the catalogue records it."""

from dataclasses import dataclass
from enum import StrEnum


class Reads(StrEnum):
    """What a part is made from."""

    DESCRIPTORS = "descriptors"
    PICTURES = "pictures"
    EMBEDDER = "embedder"  # the index's learned model, which is too slow for a search to run on the collection
    PART = "part"  # another part of the same segment, which it then follows: the two go stale together
    TAGS = "tags"  # likewise another part, with a model that is trained on the given tags and goes when they change


@dataclass(frozen=True)
class Declaration:
    """How the engine is to make, merge and renew one part."""

    reads: Reads
    at_update: bool = False  # made as images arrive; otherwise on first use
    outgrown: bool = False  # its model goes stale when the collection has doubled
    merges: bool = True  # through its encoder's `merge`; otherwise it is made again for the merged segment
    given: bool = False  # its model is the user's own data, which cannot be made again
