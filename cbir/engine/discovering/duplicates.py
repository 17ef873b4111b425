"""Grouping the copies in one index, or between two."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cbir.engine.discovering.groups import Copy, Groups
from cbir.engine.discovering.listing import Row, rows_of_burst, rows_of_copies, rows_of_twin_files
from cbir.engine.discovering.members import Members
from cbir.engine.discovering.ordering import Group, components, groups_in
from cbir.engine.discovering.remembered import Remembered
from cbir.engine.progress import Reporter
from cbir.engine.segments.parts import Parts
from cbir.errors import ImageError, InputError
from cbir.locators import WHOLE
from cbir.options import EVERYTHING, Narrowing
from cbir.parallel import in_batches


@dataclass(frozen=True)
class Wanted:
    scene: bool = False
    bursts: bool = False
    prefer: tuple[str, ...] = ()
    among: Narrowing = EVERYTHING  # in the own index

    def __post_init__(self) -> None:
        if self.scene and self.bursts:
            raise InputError("choose bursts or the same scene; a scene takes in the bursts")
        for folder in self.prefer:
            if not Path(folder).is_dir():
                raise InputError(f"cannot prefer {folder}: there is no such folder")


class Grouping:
    def __init__(self, own: Parts, other: Parts | None, wanted: Wanted, workers: int, report: Reporter) -> None:
        self._wanted, self._workers, self._report = wanted, workers, report
        self.members, self._parties = Members(wanted.prefer), []
        for parts, among in [(own, wanted.among), *([(other, EVERYTHING)] if other else [])]:
            self.members.read_catalogue(parts.snapshot)
            entries = parts.snapshot.entries(np.flatnonzero(parts.snapshot.narrowed(among)))
            self._parties.append(
                (parts, {at: self.members.add(parts.snapshot, entry) for at, entry in entries.items()})
            )

    def groups(self) -> Groups:
        members, remembered = self.members, Remembered(self._parties[0][0].snapshot.store.comparisons)
        rows, situations = remembered.answer(question := self._question())
        if rows is None or situations != self._situations(rows):
            members.comparisons, unread = remembered.comparisons(), len(members.unread)
            rows = self._rows()
            # An answer for which a file could not be read is not the one to this question.
            contents = {member.content for member in members.all} if self._wanted.among == EVERYTHING else None
            question = question if len(members.unread) == unread else ""
            remembered.keep(question, rows, self._situations(rows), members.comparisons, contents)
        groups = [list(map(self._copy, group)) for group in rows]
        groups.sort(key=lambda group: (-len(group), group[0].id, group[0].locator.order))
        return Groups(groups, [error for _, error in sorted(members.unread.items())])

    def _question(self) -> str:
        """Stands for all that the answer depends on."""
        unread, wanted = self.members.unread, self._wanted
        facts = [
            (entry.id, entry.record.path, entry.record.stamp, content, bool(file), number in unread)
            for number, (entry, _, content, file) in enumerate(self.members.all)
        ]
        parties = [(len(numbers), parts.snapshot.options) for parts, numbers in self._parties]
        return hashlib.sha256(ascii((facts, parties, wanted.scene, wanted.bursts, wanted.prefer)).encode()).hexdigest()

    def _situations(self, rows: list[list[Row]]) -> str:
        """Return a digest of what surrounds the listed files now, which the index does not record."""
        facts = []
        for row in (row for group in rows for row in group):
            preferred, dependents, *rest = self.members.situation(row.number)
            items = sorted(ascii((name, type(value) is object or value)) for name, value in dependents)
            facts.append((preferred, items, rest))
        return hashlib.sha256(ascii(facts).encode()).hexdigest()

    def _can_go(self, row: Row) -> bool:
        """Return whether a file is redundant, by a last look at it and at the one that stays."""
        if row.keeper is None:
            return False
        copy, keeper = self.members.all[row.number].entry, self.members.all[row.keeper].entry
        try:
            copy.in_its_file(), keeper.in_its_file()
        except ImageError:
            return False
        return True

    def _rows(self) -> list[list[Row]]:
        from cbir.engine.discovering.linking import Linker, Party

        members, wanted = self.members, self._wanted
        parties = sorted((Party(*party) for party in self._parties), key=lambda party: len(party.numbers))
        (linker := Linker(members, parties[0], parties[-1], wanted.bursts or wanted.scene)).run(
            self._workers, self._report
        )
        # A file that is gone is no longer a duplicate, but an image of another set is a leak wherever it is now.
        present = [number for number in sorted(linker.copies) if len(parties) > 1 or number not in members.unread]
        linked = [component for component in components(linker.copies, present) if len(component) > 1]
        found = in_batches(lambda component: groups_in(members, linker.copies, component), linked, self._workers)
        groups = [group for some in found for group in some]
        if wanted.bursts:
            bursts = [[group.best for group in burst] for burst in _joined(groups, linker.retakes) if len(burst) > 1]
            rows = in_batches(lambda frames: rows_of_burst(members, frames), bursts, self._workers)
        else:
            rows = [self._rows_of(scene) for scene in _joined(groups, linker.scenes if wanted.scene else [])]
            rows = self._with_twin_files(rows, present)
        own = len(self._parties[0][1])
        return [group for group in rows if len(group) > 1 and len({row.number < own for row in group}) == len(parties)]

    def _with_twin_files(self, rows: list[list[Row]], present: list[int]) -> list[list[Row]]:
        """Identical documents or videos are one group, and not one for each page or frame."""
        members, files = self.members.all, defaultdict[object, dict[object, int]](dict)
        for number in present:
            if (entry := members[number].entry).locator != WHOLE:
                files[entry.record.digest].setdefault((members[number].snapshot, entry.record.id), number)
        twins = {digest: list(each.values()) for digest, each in files.items() if len(each) > 1}
        digests = [{members[row.number].entry.record.digest for row in group} for group in rows]
        others = [group for group, some in zip(rows, digests, strict=True) if len(some) > 1 or some.isdisjoint(twins)]
        return others + [rows_of_twin_files(self.members, numbers) for numbers in twins.values()]

    def _rows_of(self, scene: list[Group]) -> list[Row]:
        first, *others = sorted(scene, key=lambda group: (-len(group.copies), self.members.all[group.best].entry.order))
        views = [Row(number, ("same scene",)) for group in others for number in (group.best, *group.copies)]
        return rows_of_copies(self.members, first) + views

    def _copy(self, row: Row) -> Copy:
        entry, snapshot, _, _ = self.members.all[row.number]
        page, seconds = WHOLE if row.whole else entry.locator
        file = entry.id, entry.path, page, *entry.size, entry.record.stamp.size
        redundant = self._can_go(row)
        return Copy(*file, row.relation, snapshot.store.folder, entry.key, seconds, row.reason, row.box, redundant)


def _joined(groups: list[Group], pairs: Iterable[tuple[int, int]]) -> list[list[Group]]:
    """The groups that these pairs of members connect. A member without copies is a group by itself."""
    from scipy.cluster.hierarchy import DisjointSet

    best_of = {number: group.best for group in groups for number in group.copies}
    led, sets = {group.best: group for group in groups}, DisjointSet(group.best for group in groups)
    for pair in pairs:
        for best in (bests := [best_of.get(number, number) for number in pair]):
            sets.add(best)
        sets.merge(*bests)
    return [[led.get(best, Group(best, {})) for best in sorted(subset)] for subset in sets.subsets()]
