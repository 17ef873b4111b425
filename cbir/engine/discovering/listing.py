"""What is said of each image in a group."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cbir.duplicates.alignment import Box, transformed_box
from cbir.duplicates.comparison import Comparison
from cbir.duplicates.keeper import IDENTICAL, ORIGINAL_UNKNOWN, FileFacts, is_redundant, lost_with, sharpness_of
from cbir.duplicates.parameters import PARAMETERS
from cbir.engine.discovering.members import Members
from cbir.engine.discovering.ordering import Group, keeper_of, keeper_order
from cbir.errors import ImageError

_MAX_REASONS = 2
_MIN_RESIZING, _MIN_TURN = 1.01, 0.5  # that are worth naming: a ratio of sizes, and degrees


class Row(NamedTuple):
    """The fields of a `Copy` that do not come from its entry."""

    number: int
    relation: tuple[str, ...]
    reason: str = ""
    box: tuple[int, ...] | None = None
    keeper: int | None = None  # the member that makes it redundant
    whole: bool = False  # it stands for all the pages or frames of its file
    score: float | None = None


def rows_of_copies(members: Members, group: Group) -> list[Row]:
    """Return a row for the best of a group, with the reason, and one for each copy."""
    best, kept = members.all[group.best], {members.all[group.best].content: group.best}
    choices = [keeper_of(members, number, group.best, found) for number, found in group.copies.items()]
    told = sorted(
        (each for each in choices if each.first_wins is not None or not each.sure), key=lambda each: each.weight
    )
    reasons = list(dict.fromkeys(each.reason for each in told or choices))
    reason = " and ".join(reasons[: _MAX_REASONS if all(each.sure for each in choices) else 1])
    reason = ORIGINAL_UNKNOWN if any(each.first_wins for each in choices) else reason
    rows = [Row(group.best, ("best",), reason, score=1.0)]
    for number, found in group.copies.items():
        entry, _, content, _ = members.all[number]
        facts, twin = members.facts(number), kept.setdefault(content, number)
        keeper, compared = (group.best, found) if twin == number else (twin, None)
        redundant = is_redundant(facts, members.facts(keeper), compared)
        relation = ("identical",) if content == best.content else changes(found, entry.size, best.entry.size)
        mark = found.first.mark or (found.second.mark and transformed_box(found.second.mark, found.reversed().matrix))
        box = _in_pixels(mark, entry.size) if mark and mark[0] < mark[2] and mark[1] < mark[3] else None
        relation += ("out of reach",) * (not facts.in_reach)
        why = "it may be another exposure" if found.doubtful else _why_kept(facts, members.facts(keeper), not compared)
        rows.append(Row(number, relation, why, box, keeper if redundant else None, score=float(found.second.shared)))
    return rows


def rows_of_twin_files(members: Members, files: list[int]) -> list[Row]:
    """Return the rows for identical documents or videos, which are given by one member each."""
    best, *others = sorted(files, key=lambda number: keeper_order(members, number))
    facts = {each: members.facts(each)._replace(whole_file=bool(members.all[each].file)) for each in files}
    rows = [Row(best, ("best",), IDENTICAL, whole=True, score=1.0)]
    for number in others:
        keeper = best if is_redundant(facts[number], facts[best], None) else None
        rows.append(Row(number, ("identical",), _why_kept(facts[number], facts[best], True), None, keeper, True, 1.0))
    return rows


def _why_kept(copy: FileFacts, keeper: FileFacts, identical: bool) -> str:
    """Return what keeps a file that its picture alone would not, or nothing."""
    if copy.discarded:
        return "it is in a bin, a snapshot or a cache"
    lost = lost_with(copy, keeper, identical)
    return copy.borrowed or f"kept for its {', '.join(lost)}" * bool(lost)


def rows_of_burst(members: Members, frames: Iterable[int]) -> list[Row]:
    """Return a row for each frame of a burst, the sharpest first."""

    def sharpness(number: int) -> float:
        try:
            return sharpness_of(members.image(number, 2 * PARAMETERS.first_side).pixels)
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


def _in_pixels(box: Box, size: tuple[int, int]) -> tuple[int, ...]:
    left, top, right, bottom = (round(share * length) for share, length in zip(box, size * 2, strict=True))
    return left, top, right - left, bottom - top


def changes(found: Comparison, size: tuple[int, int], best_size: tuple[int, int]) -> tuple[str, ...]:
    """Return, in words, how a copy differs from the best one. `found` is the comparison from the copy to that."""
    copy, best = found.first, found.second
    (a, b), (c, d) = np.linalg.inv(found.matrix[:2, :2]) * np.array(size)[:, None] / best_size
    scale, mirrored = math.sqrt(abs(a * d - b * c)), a * d < b * c
    a, c = (-a, -c) if mirrored else (a, c)
    turn, similar, unlike = math.degrees(math.atan2(c - b, a + d)), math.hypot(a + d, c - b), math.hypot(a - d, c + b)
    resized, square = not 1 / _MIN_RESIZING < scale < _MIN_RESIZING, abs((turn + 45) % 90 - 45) < _MIN_TURN
    part = f"{min(best.shared, 0.99):.0%}"
    named = {
        f"cropped to {part}": best.wider and not copy.wider,
        f"shifted, with {part} in common": best.wider and copy.wider,
        "shows more": copy.wider and not best.wider,
        f"resized to {scale:.0%}": resized,
        "stretched": similar + unlike > PARAMETERS.same_scale * (similar - unlike),
        "mirrored": mirrored,
        f"rotated {round(turn) or math.copysign(1, turn):.0f}°": abs(turn) >= _MIN_TURN,
        "framed": copy.framed,
        "unframed": best.framed and not copy.framed,
        "overlaid": copy.mark,
        "without the overlay": best.mark and not copy.mark,
        "recoloured": found.recoloured or copy.colour or best.colour,
        "softer": best.crisper and square and not resized,
        "sharper": copy.crisper and square and not resized,
        "reworked": found.reworked,
    }
    if copy.distortion or best.distortion:  # a warp has no one scale or turn
        return (copy.distortion or f"not {best.distortion}",)
    return tuple(name for name, applies in named.items() if applies) or ("re-encoded",)
