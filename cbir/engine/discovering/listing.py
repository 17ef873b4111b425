"""What is said of each image in a group."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cbir.duplicates.comparison import FIRST_LOOK, Box
from cbir.duplicates.precedence import IDENTICAL, UNTOLD, Claim, is_redundant, lost_with
from cbir.duplicates.relation import changes
from cbir.duplicates.sharpness import sharpness_of
from cbir.engine.discovering.members import Members
from cbir.engine.discovering.ordering import Group, promise, ruling_on
from cbir.errors import ImageError
from cbir.geometry.placement import project

_MOST_REASONS = 2


class Row(NamedTuple):
    """The fields of a `Copy` that do not come from its entry."""

    number: int
    relation: tuple[str, ...]
    reason: str = ""
    box: tuple[int, ...] | None = None
    keeper: int | None = None  # the member that makes it redundant
    whole: bool = False  # it stands for all the pages or frames of its file


def rows_of_copies(members: Members, group: Group) -> list[Row]:
    best, kept = members.all[group.best], {members.all[group.best].content: group.best}
    rulings = [ruling_on(members, number, group.best, found) for number, found in group.copies.items()]
    told = sorted(
        (each for each in rulings if each.first_wins is not None or not each.sure), key=lambda each: each.weight
    )
    reasons = list(dict.fromkeys(each.reason for each in told or rulings))
    reason = " and ".join(reasons[: _MOST_REASONS if all(each.sure for each in rulings) else 1])
    rows = [Row(group.best, ("best",), UNTOLD if any(each.first_wins for each in rulings) else reason)]
    for number, found in group.copies.items():
        entry, _, content, _ = members.all[number]
        claim, twin = members.claim(number), kept.setdefault(content, number)
        keeper, compared = (group.best, found) if twin == number else (twin, None)
        redundant = is_redundant(claim, members.claim(keeper), compared)
        relation = ("identical",) if content == best.content else changes(found, entry.size, best.entry.size)
        mark = found.first.mark or (found.second.mark and _moved(found.second.mark, found.reversed().matrix))
        box = _in_pixels(mark, entry.size) if mark else None
        relation += ("out of reach",) * (not claim.in_reach)
        why = "it may be another exposure" if found.doubtful else _why_kept(claim, members.claim(keeper), not compared)
        rows.append(Row(number, relation, why, box, keeper if redundant else None))
    return rows


def rows_of_twin_files(members: Members, files: list[int]) -> list[Row]:
    """For identical documents or videos, given by one member each."""
    best, *others = sorted(files, key=lambda number: promise(members, number))
    claims = {each: members.claim(each)._replace(whole_file=bool(members.all[each].file)) for each in files}
    rows = [Row(best, ("best",), IDENTICAL, whole=True)]
    for number in others:
        keeper = best if is_redundant(claims[number], claims[best], None) else None
        rows.append(Row(number, ("identical",), _why_kept(claims[number], claims[best], True), None, keeper, True))
    return rows


def _why_kept(copy: Claim, keeper: Claim, identical: bool) -> str:
    """Return what keeps a file that its picture alone would not, or nothing."""
    if copy.discarded:
        return "it is in a bin, a snapshot or a cache"
    lost = lost_with(copy, keeper, identical)
    return copy.borrowed or f"kept for its {', '.join(lost)}" * bool(lost)


def rows_of_burst(members: Members, frames: Iterable[int]) -> list[Row]:
    def sharpness(number: int) -> float:
        try:
            return sharpness_of(members.shot(number, 2 * FIRST_LOOK).pixels)
        except ImageError:
            return 0

    first, *others = sorted(
        sorted(frames, key=lambda number: members.all[number].entry.order), key=sharpness, reverse=True
    )
    rows, start = [Row(first, ("sharpest",))], members.provenance(first).taken
    for number in others:
        seconds = (taken - start).total_seconds() if start and (taken := members.provenance(number).taken) else 0
        when = (f"{abs(seconds):,.0f} s {'later' if seconds > 0 else 'earlier'}",) if seconds else ()
        rows.append(Row(number, ("another exposure", *when)))
    return rows


def _moved(box: Box, transform: np.ndarray) -> Box | None:
    """None if it then lies outside the picture."""
    corners = project(transform, np.array(box)[[[0, 1], [2, 1], [2, 3], [0, 3]]]).clip(0, 1)
    return (*corners.min(axis=0), *corners.max(axis=0)) if np.ptp(corners, axis=0).all() else None


def _in_pixels(box: Box, size: tuple[int, int]) -> tuple[int, ...]:
    left, top, right, bottom = (round(share * length) for share, length in zip(box, size * 2, strict=True))
    return left, top, right - left, bottom - top
