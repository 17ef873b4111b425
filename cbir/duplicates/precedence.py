"""Which of two copies is the one to keep, why, and whether the other can go."""

from typing import NamedTuple

from cbir.duplicates.comparison import SURE, Comparison, Side
from cbir.duplicates.contents import ANIMATION, UNREAD, Item
from cbir.duplicates.provenance import Provenance

IDENTICAL, UNTOLD = "they are identical", "the original cannot be told"
_HOLDS_MORE = "it holds more than the picture"
_MOST_OF_IT = 0.8  # a copy with more detail that shows this much of a wider one beats it
_LARGER = 1.04


class Claim(NamedTuple):
    """What speaks for a copy, apart from its pixels."""

    provenance: Provenance
    size: tuple[int, int]
    preferred: bool
    in_reach: bool
    whole_file: bool  # not a page, a frame or an entry without a file
    modified: int
    contents: frozenset[Item] = frozenset()  # what its file holds besides the picture
    dependents: frozenset[Item] = frozenset()  # sidecars, links, and the index's metadata and tags
    discarded: bool = False  # it is in a bin, a snapshot or a cache
    borrowed: str = ""  # why it is not the user's to delete or to rely on

    @property
    def is_own_file(self) -> bool:
        """Whether it is a whole file that is there to stay, unless the user deletes it."""
        return self.whole_file and self.in_reach and not (self.discarded or self.borrowed)


class Ruling(NamedTuple):
    first_wins: bool | None  # None if nothing at all tells them apart
    reason: str  # for the winner
    sure: bool = True
    weight: int = 0  # lower for a stronger reason


def ruling(first: Claim, second: Claim, found: Comparison | None) -> Ruling:
    """The first reason that holds for only one of them decides. `found` is None for identical files."""
    scale = found.scale(first.size, second.size) if found else 1
    sides = (found.first, found.second) if found else (Side(), Side())
    told = not (found and found.detail_untold)
    ours = _reasons(first, second, *sides, 1 / scale, told)
    theirs = _reasons(second, first, *sides[::-1], scale, told)
    for weight, ((reason, holds), (_, holds_too)) in enumerate(zip(ours.items(), theirs.items(), strict=True)):
        if holds != holds_too:
            return Ruling(holds, reason, True, weight)
    if not found:
        return Ruling(None, IDENTICAL, True, len(ours))
    if first.modified != second.modified and first.modified and second.modified:
        return Ruling(first.modified < second.modified, f"{UNTOLD}; this file is older", False, -1)
    return Ruling(sides[0].source > 0 if sides[0].source else None, UNTOLD, False, -2)


def _reasons(claim: Claim, rival: Claim, side: Side, other: Side, scale: float, detail_told: bool) -> dict[str, bool]:
    """`scale` is its pixels to one of the rival's."""
    standing = claim.provenance.standing
    # Metadata is carried over to copies, so it does not speak for one that has plainly lost detail.
    undiminished = not (other.finer and detail_told) and (bool(claim.provenance.camera) or other.source <= SURE)
    return {
        "the others are out of reach": claim.in_reach,
        "the others are in a bin, a snapshot or a cache": not claim.discarded,
        "it is in a preferred folder": claim.preferred,
        "it is the RAW file": standing == 3,
        "it has the camera's metadata": standing > 0 and undiminished,
        "it is as the camera saved it": standing == 2 and undiminished,
        "it shows the most": side.wider and not other.wider and not (other.finer and side.shared > _MOST_OF_IT),
        "it has the most detail": side.finer,
        "nothing was added to it": not (side.mark or side.framed),
        "a larger copy has no more detail": scale * _LARGER < 1,
        "it shows the larger part": side.wider and side.shared * _LARGER < other.shared,
        "it is in colour": side.colour,
        "another was saved from it": side.source > SURE,
        "it is a file of its own": claim.whole_file,
        _HOLDS_MORE: any(name not in (UNREAD, ANIMATION) for name, _ in claim.contents - rival.contents),
    }


def lost_with(copy: Claim, keeper: Claim, identical: bool) -> list[str]:
    """Return the names of what `copy` holds or has depending on it, and `keeper` is not shown to have."""
    lost = (copy.dependents - keeper.dependents) | (frozenset() if identical else copy.contents - keeper.contents)
    return sorted({name for name, _ in lost})


def is_redundant(copy: Claim, keeper: Claim, found: Comparison | None) -> bool:
    """Return whether deleting the file `copy` is shown to lose nothing while `keeper` stays.

    `found` is the comparison from `copy` to `keeper`, and None if the files are identical.
    """
    if not (copy.is_own_file and keeper.is_own_file) or lost_with(copy, keeper, identical=not found):
        return False
    if not found:
        return True
    side, ours = found.first, copy.provenance
    adds = side.wider or side.mark or found.second.mark or side.colour or side.finer or found.reworked
    from_camera = ours.raw or (ours.standing == 2 and keeper.provenance.raw)  # its JPEG cannot be made again
    if adds or from_camera or found.doubtful or found.detail_untold or side.source > 0:
        return False
    # A preferred folder says which to keep, but not which of the two was made from the other.
    derived = ruling(copy._replace(preferred=False), keeper._replace(preferred=False), found)
    return found.equal or (derived.sure and derived.first_wins is False and derived.reason != _HOLDS_MORE)
