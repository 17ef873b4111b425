"""Which of two copies is the one to keep, why, and whether the other can go."""

from typing import NamedTuple

from cbir.duplicates.comparison import SURE, Comparison, Side
from cbir.duplicates.provenance import Provenance

IDENTICAL, UNTOLD = "they are identical", "the original cannot be told"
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


class Ruling(NamedTuple):
    first_wins: bool | None  # None if nothing at all tells them apart
    reason: str  # for the winner
    sure: bool = True
    weight: int = 0  # lower for a stronger reason


def ruling(first: Claim, second: Claim, found: Comparison | None) -> Ruling:
    """The first reason that holds for only one of them decides. `found` is None for identical files."""
    scale = found.scale(first.size, second.size) if found else 1
    sides = (found.first, found.second) if found else (Side(), Side())
    ours, theirs = _reasons(first, second, *sides, 1 / scale), _reasons(second, first, *sides[::-1], scale)
    for weight, ((reason, holds), (_, holds_too)) in enumerate(zip(ours.items(), theirs.items(), strict=True)):
        if holds != holds_too:
            return Ruling(holds, reason, True, weight)
    if not found:
        return Ruling(None, IDENTICAL, True, len(ours))
    if first.modified != second.modified and first.modified and second.modified:
        return Ruling(first.modified < second.modified, f"{UNTOLD}; this file is older", False, -1)
    return Ruling(sides[0].source > 0 if sides[0].source else None, UNTOLD, False, -2)


def _reasons(claim: Claim, rival: Claim, side: Side, other: Side, scale: float) -> dict[str, bool]:
    """`scale` is its pixels to one of the rival's."""
    standing = claim.provenance.standing
    return {
        "the others are out of reach": claim.in_reach,
        "it is in a preferred folder": claim.preferred,
        "it is the RAW file": standing == 3,
        "it has the camera's metadata": standing > 0,
        "it is as the camera saved it": standing == 2,
        "it shows the most": side.wider and not other.wider and not (other.finer and side.shared > _MOST_OF_IT),
        "it has the most detail": side.finer,
        "nothing was added to it": not (side.mark or side.framed),
        "a larger copy has no more detail": scale * _LARGER < 1,
        "it shows the larger part": side.wider and side.shared * _LARGER < other.shared,
        "it is in colour": side.colour,
        "another was saved from it": side.source > SURE,
        "it is a file of its own": claim.whole_file,
    }


def is_redundant(copy: Claim, best: Claim, found: Comparison | None) -> bool:
    """Whether `best` is a file with everything that the file `copy` has. `found` is from `copy` to that."""
    if not (copy.whole_file and best.whole_file and copy.in_reach and best.in_reach):
        return False
    if not found:
        return True
    side, ours = found.first, copy.provenance
    adds = side.wider or side.mark or found.second.mark or side.colour or side.finer or found.reworked
    from_camera = ours.raw or (ours.standing == 2 and best.provenance.raw)  # its JPEG cannot be made again
    irreplaceable = from_camera or ours.more or ours.standing > best.provenance.standing
    unchanged = not found.recoloured and min(found.transform[0], found.transform[4]) > 0.99
    return not (adds or irreplaceable or found.doubtful or found.detail_untold) and (
        unchanged or ruling(copy, best, found).sure
    )
