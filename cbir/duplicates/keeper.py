"""Choosing the keeper: which of two copies to keep, why, and whether the other is redundant."""

from typing import NamedTuple

import cv2
import numpy as np

from cbir.duplicates.alignment import grey_of
from cbir.duplicates.comparison import Comparison, Side
from cbir.duplicates.contents import ANIMATION, UNREAD, Item
from cbir.duplicates.parameters import PARAMETERS
from cbir.duplicates.provenance import Provenance

IDENTICAL, ORIGINAL_UNKNOWN = "they are identical", "the original cannot be told"
_HOLDS_MORE = "it holds more than the picture"


class FileFacts(NamedTuple):
    """What is known of a copy, apart from its pixels."""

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


class KeeperChoice(NamedTuple):
    first_wins: bool | None  # None if nothing at all tells them apart
    reason: str  # for the winner
    sure: bool = True
    weight: int = 0  # lower for a stronger reason


def choose_keeper(first: FileFacts, second: FileFacts, found: Comparison | None) -> KeeperChoice:
    """Choose between two copies, by the first reason that holds for only one. `found` is None for identical files."""
    scale = found.scale(first.size, second.size) if found else 1
    sides = (found.first, found.second) if found else (Side(), Side())
    told = not (found and found.detail_unsure)
    ours = _reasons(first, second, *sides, 1 / scale, told)
    theirs = _reasons(second, first, *sides[::-1], scale, told)
    for weight, ((reason, holds), (_, holds_too)) in enumerate(zip(ours.items(), theirs.items(), strict=True)):
        if holds != holds_too:
            return KeeperChoice(holds, reason, True, weight)
    if not found:
        return KeeperChoice(None, IDENTICAL, True, len(ours))
    if first.modified != second.modified and first.modified and second.modified:
        return KeeperChoice(first.modified < second.modified, f"{ORIGINAL_UNKNOWN}; this file is older", False, -1)
    return KeeperChoice(sides[0].source > 0 if sides[0].source else None, ORIGINAL_UNKNOWN, False, -2)


def _reasons(
    facts: FileFacts, rival: FileFacts, side: Side, other: Side, scale: float, detail_is_sure: bool
) -> dict[str, bool]:
    """Return the reasons to keep a copy, the strongest first. `scale` is its pixels to one of the rival's."""
    originality = facts.provenance.originality
    # Metadata is carried over to copies, so it does not speak for one that has plainly lost detail.
    undiminished = not (other.finer and detail_is_sure) and (
        bool(facts.provenance.camera) or other.source <= PARAMETERS.sure_log_odds
    )
    return {
        "the others are out of reach": facts.in_reach,
        "the others are in a bin, a snapshot or a cache": not facts.discarded,
        "it is in a preferred folder": facts.preferred,
        "it is the RAW file": originality == 3,
        "it has the camera's metadata": originality > 0 and undiminished,
        "it is as the camera saved it": originality == 2 and undiminished,
        "it shows the most": side.wider
        and not side.maybe_banner
        and not other.wider
        and not (other.finer and side.shared > PARAMETERS.min_share_for_detail),
        "it has the most detail": side.finer,
        "nothing was added to it": not (side.mark or side.framed or side.distortion),
        "a larger copy has no more detail": scale * PARAMETERS.same_scale < 1,
        "it shows the larger part": side.wider
        and not side.maybe_banner
        and side.shared * PARAMETERS.same_scale < other.shared,
        "it is in colour": side.colour,
        "another was saved from it": side.source > PARAMETERS.sure_log_odds,
        "it is a file of its own": facts.whole_file,
        _HOLDS_MORE: any(name not in (UNREAD, ANIMATION) for name, _ in facts.contents - rival.contents),
    }


def lost_with(copy: FileFacts, keeper: FileFacts, identical: bool) -> list[str]:
    """Return the names of what `copy` holds or has depending on it, and `keeper` is not shown to have."""
    lost = (copy.dependents - keeper.dependents) | (frozenset() if identical else copy.contents - keeper.contents)
    return sorted({name for name, _ in lost})


def is_redundant(copy: FileFacts, keeper: FileFacts, found: Comparison | None) -> bool:
    """Return whether deleting the file `copy` is shown to lose nothing while `keeper` stays.

    `found` is the comparison from `copy` to `keeper`, and None if the files are identical.
    """
    if not (copy.is_own_file and keeper.is_own_file) or lost_with(copy, keeper, identical=not found):
        return False
    if not found:
        return True
    side, ours = found.first, copy.provenance
    adds = side.wider or side.colour or side.finer or side.source > 0 or found.reworked
    edited = any(each.mark or each.distortion for each in (side, found.second)) or found.second.maybe_banner
    from_camera = ours.raw or (ours.originality == 2 and keeper.provenance.raw)  # its JPEG cannot be made again
    if adds or edited or from_camera or found.doubtful or found.detail_unsure:
        return False
    # A preferred folder says which to keep, but not which of the two was made from the other.
    derived = choose_keeper(copy._replace(preferred=False), keeper._replace(preferred=False), found)
    return found.equal or (derived.sure and derived.first_wins is False and derived.reason != _HOLDS_MORE)


def sharpness_of(rgb: np.ndarray) -> float:
    """Return the fine detail on a frame's strongest edges, over their contrast. Noise elsewhere does not count."""
    fine, middle, broad = (cv2.GaussianBlur(grey_of(rgb).astype(np.float32), (0, 0), blur) for blur in (0.7, 1.4, 4))
    contrast = np.abs(middle - broad)
    edges = contrast >= np.quantile(contrast, 0.9)
    return float(np.abs(fine - middle)[edges].sum() / (contrast[edges].sum() + 1e-6))
