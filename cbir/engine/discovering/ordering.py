"""From linked copies to groups, each led by its best.

Links can mislead: a thumbnail matches two invoices, and a web copy two frames of a burst. So every member of a group
has been compared with the group's best itself.
"""

import math
import os
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from cbir.duplicates.alignment import area_scale, inverse
from cbir.duplicates.comparison import Comparison
from cbir.duplicates.keeper import ORIGINAL_UNKNOWN, KeeperChoice, choose_keeper
from cbir.duplicates.parameters import PARAMETERS
from cbir.engine.discovering.members import Members

Graph = dict[int, dict[int, Comparison]]  # from each member to those that it is linked with


class Group(NamedTuple):
    best: int
    copies: dict[int, Comparison]  # from each to the best


def components(graph: Graph, among: Collection[int]) -> Iterator[dict[int, np.ndarray]]:
    """Yield each connected component, with their transforms to one of them."""
    left = set(among)
    for root in among:
        if root in left:
            left.remove(root)
            to_root, queue = {root: np.eye(3)}, [root]
            for number in queue:
                for other in [other for other in graph[number] if other in left]:
                    left.remove(other)
                    to_root[other] = to_root[number] @ graph[other][number].matrix
                    queue.append(other)
            yield to_root


def groups_in(members: Members, graph: Graph, component: dict[int, np.ndarray]) -> list[Group]:
    """Split a component into groups, of which some may have no copies."""
    groups, pending = [], [component]
    while pending:
        groups.append(group := led_by_best(members, to_root := pending.pop()))
        left = [number for number in to_root if number != group.best and number not in group.copies]
        pending.extend(components(graph, left))
    led = {group.best: group for group in groups}
    for group in groups:  # a copy that would do for several goes to the one that it fits best
        for number, found in list(group.copies.items()):
            rivals = {other: link for other, link in graph[number].items() if other in led}
            for other in led if found.doubtful and len(led) <= PARAMETERS.max_rivals else ():
                if link := _copy_of(members, component, number, other):
                    rivals[other] = link
            rivals[group.best] = found
            if (fittest := min(rivals, key=lambda other: (_misfit(rivals[other]), other != group.best))) != group.best:
                led[fittest].copies[number] = rivals[fittest]
                del group.copies[number]
    return [in_order(members, group) for group in groups]


def _misfit(found: Comparison) -> tuple[bool, bool, float]:
    return found.doubtful, any(side.mark or side.distortion for side in (found.first, found.second)), found.mismatch


def _copy_of(members: Members, to_root: Mapping[int, np.ndarray], number: int, best: int) -> Comparison | None:
    if members.provenance(number).other_exposure(members.provenance(best)):
        return None
    found = members.compare(number, best, inverse(to_root[best]) @ to_root[number])
    return found if found and found.copies else None


def led_by_best(members: Members, to_root: Mapping[int, np.ndarray]) -> Group:
    """Return the best of these, with those that are copies of it."""
    between, ranked = (
        partial(_copy_of, members, to_root),
        sorted(to_root, key=lambda number: keeper_order(members, number)),
    )
    best, met = ranked[0], set[frozenset[int]]()
    for number in 2 * ranked:  # twice, as one heavy edit may not be recognised as a copy of another
        if number != best and (pair := frozenset((number, best))) not in met:
            met.add(pair)
            if (found := between(number, best)) and keeper_of(members, number, best, found).first_wins:
                best = number

    def led_by(best: int) -> Group:
        copies, dated = {}, members.provenance(best)
        for number in (number for number in ranked if number != best):
            if not dated.other_exposure(own := members.provenance(number)) and (found := between(number, best)):
                copies[number], dated = found, dated if dated.taken else own
        return Group(best, copies)

    group = led_by(best)
    return group if (typical := _most_typical(members, group)) == group.best else led_by(typical)


def _most_typical(members: Members, group: Group) -> int:
    """Return the member whose handedness and colours most others have, of those that nothing else tells apart."""
    edits = {group.best: (False, False)}
    edits |= {number: (area_scale(found.matrix) < 0, found.recoloured) for number, found in group.copies.items()}
    undecided = (
        each
        for each, found in group.copies.items()
        if keeper_of(members, each, group.best, found).reason == ORIGINAL_UNKNOWN
    )
    shares = np.mean(list(edits.values()), axis=0)
    return min([group.best, *undecided], key=lambda number: np.abs(shares - edits[number]).sum())


def keeper_of(members: Members, number: int, best: int, found: Comparison) -> KeeperChoice:
    identical = members.all[number].content == members.all[best].content
    return choose_keeper(members.facts(number), members.facts(best), None if identical else found)


def in_order(members: Members, group: Group) -> Group:
    """Sort a group's copies, so that those that have lost least come first."""

    def loss(number: int) -> tuple[object, ...]:
        found, likely = group.copies[number], keeper_order(members, number)
        resolution = -2 * math.log(found.scale(members.all[number].entry.size, members.all[group.best].entry.size))
        changed = members.all[number].content != members.all[group.best].content
        lacks = round(20 * (1 - found.second.shared)) * found.second.wider, round(10 * max(-resolution, 0))
        return *likely[:3], changed, *lacks, found.second.finer, bool(found.first.mark), found.first.framed, *likely[3:]

    return group._replace(copies={number: group.copies[number] for number in sorted(group.copies, key=loss)})


def keeper_order(members: Members, number: int) -> tuple[object, ...]:
    """Return a sort key that puts the likeliest original first, before any pixel is seen.

    The larger file has lost less. Of identical files, the one that most depends on comes first, then the oldest,
    and then the one with the shortest name, as a longer one may be "Copy of".
    """
    facts, entry = members.facts(number), members.all[number].entry
    likely = (not facts.in_reach, facts.discarded), not facts.preferred, -facts.provenance.originality
    among_identical = bool(facts.borrowed), -len(facts.dependents), facts.modified, len(os.path.basename(entry.id))
    return *likely, -entry.record.stamp.size, *among_identical, len(entry.id), entry.order, number
