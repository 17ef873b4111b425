"""Grouping the copies in one index, or between two."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from cbir.duplicates.comparison import Comparison
from cbir.engine.discovering.copy_groups import Copy, Groups
from cbir.engine.discovering.grouping import groups_of
from cbir.engine.discovering.listing import Row, rows_of_burst, rows_of_copies, rows_of_twin_files
from cbir.engine.discovering.members import Members
from cbir.engine.discovering.ordering import Graph, Group, components, groups_in, in_order
from cbir.engine.discovering.result_cache import ResultCache, digest
from cbir.engine.progress import Reporter
from cbir.engine.segments.parts import Parts
from cbir.errors import ImageError, InputError
from cbir.locators import WHOLE
from cbir.options import EVERYTHING, Filter
from cbir.parallel import in_batches


@dataclass(frozen=True)
class DuplicateOptions:
    scene: bool = False
    bursts: bool = False
    prefer: tuple[str, ...] = ()
    among: Filter = EVERYTHING  # in the own index

    def __post_init__(self) -> None:
        if self.scene and self.bursts:
            raise InputError("choose bursts or the same scene; a scene takes in the bursts")
        for folder in self.prefer:
            if not Path(folder).is_dir():
                raise InputError(f"cannot prefer {folder}: there is no such folder")


class DuplicateFinder:
    """One search for duplicates: it links the copies, forms groups, and describes their members."""

    def __init__(
        self, own: Parts, other: Parts | None, options: DuplicateOptions, workers: int, report: Reporter
    ) -> None:
        self._options, self._workers, self._report = options, workers, report
        self.members, self._image_sets = Members(options.prefer), []
        for parts, among in [(own, options.among), *([(other, EVERYTHING)] if other else [])]:
            self.members.read_catalogue(parts.snapshot)
            entries = parts.snapshot.entries(np.flatnonzero(parts.snapshot.filtered(among)))
            self._image_sets.append(
                (parts, {at: self.members.add(parts.snapshot, entry) for at, entry in entries.items()})
            )

    def groups(self) -> Groups:
        members, cached = self.members, ResultCache(self._image_sets[0][0].snapshot.store.comparisons)
        rows, situations = cached.answer(key := self._cache_key())
        if rows is None or situations != self._situations(rows):
            members.comparisons, unread = cached.comparisons(), len(members.unread)
            rows = self._rows()
            # An answer for which a file could not be read must not be used again.
            contents = {member.content for member in members.all} if self._options.among == EVERYTHING else None
            key = key if len(members.unread) == unread else ""
            cached.keep(key, rows, self._situations(rows), members.comparisons, contents)
        groups = [list(map(self._copy, group)) for group in rows]
        groups.sort(key=lambda group: (-len(group), group[0].id, group[0].locator.order))
        return Groups(groups, [error for _, error in sorted(members.unread.items())])

    def _cache_key(self) -> str:
        """Return a digest of the options, and of all that the indexes record and the answer depends on."""
        unread, options = self.members.unread, self._options
        facts = [
            (entry.id, entry.record.path, entry.record.stamp, content, bool(file), number in unread)
            for number, (entry, _, content, file) in enumerate(self.members.all)
        ]
        image_sets = [(len(numbers), parts.snapshot.options) for parts, numbers in self._image_sets]
        scenes = options.scene and (len(image_sets) > 1 or self._scenes)
        return digest(facts, image_sets, scenes, options.bursts, options.prefer)

    @cached_property
    def _scenes(self) -> list[list[int]]:
        """The members that show each thing, place or subject in the own index."""
        parts, numbers = self._image_sets[0]
        groups = groups_of(parts, self._options.among, self._workers, self._report)
        return [[numbers[entry.position] for entry in group if entry.position in numbers] for group in groups]

    def _situations(self, rows: list[list[Row]]) -> str:
        """Return a digest of what surrounds the listed files now, which the index does not record."""
        facts = []
        for row in (row for group in rows for row in group):
            preferred, dependents, *rest = self.members.situation(row.number)
            items = sorted(ascii((name, type(value) is object or value)) for name, value in dependents)
            facts.append((preferred, items, rest))
        return digest(facts)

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
        from cbir.engine.discovering.linking import ImageSet, Linker

        members, options = self.members, self._options
        image_sets = sorted(
            (ImageSet(*image_set) for image_set in self._image_sets), key=lambda image_set: len(image_set.numbers)
        )
        across = len(image_sets) > 1
        linker = Linker(members, image_sets[0], image_sets[-1], options.bursts or (options.scene and across))
        linker.run(self._workers, self._report)
        # A file that is gone is no longer a duplicate, but an image of another set is a leak wherever it is now.
        present = [number for number in sorted(linker.copies) if across or number not in members.unread]
        linked = [component for component in components(linker.copies, present) if len(component) > 1]
        found = in_batches(lambda component: groups_in(members, linker.copies, component), linked, self._workers)
        groups = [group for some in found for group in some]
        if across and not (options.bursts or options.scene):
            groups += self._remaining_leaks(groups, linker.copies)
        if options.bursts:
            bursts = _bursts(groups, linker.bursts)
            rows = in_batches(lambda frames: rows_of_burst(members, frames), bursts, self._workers)
        else:
            scenes = [] if not options.scene else _stars(linker.scenes, groups) if across else self._scenes
            rows = [self._rows_of(scene) for scene in _with_copies(scenes, groups)]
            rows = self._with_twin_files(rows, present)
        own = len(self._image_sets[0][1])
        return [
            group for group in rows if len(group) > 1 and len({row.number < own for row in group}) == len(image_sets)
        ]

    def _remaining_leaks(self, groups: list[Group], graph: Graph) -> list[Group]:
        """Return further groups for the images that have a copy in the other set, but are in no group with one."""
        own, members = len(self._image_sets[0][1]), [{group.best, *group.copies} for group in groups]
        listed = {number for group in members if min(group) < own <= max(group) for number in group}
        around: dict[int, dict[int, Comparison]] = defaultdict(dict)
        for number in sorted(graph.keys() - listed):
            if others := [other for other in graph[number] if (other < own) != (number < own)]:
                around[others[0]][number] = graph[number][others[0]]
        return [in_order(self.members, Group(*each)) for each in around.items()]

    def _with_twin_files(self, rows: list[list[Row]], present: list[int]) -> list[list[Row]]:
        """Return the rows with one group for identical documents or videos, in place of one for each page or frame."""
        members, files = self.members.all, defaultdict[object, dict[object, int]](dict)
        for number in present:
            if (entry := members[number].entry).locator != WHOLE:
                files[entry.record.digest].setdefault((members[number].snapshot, entry.record.id), number)
        twins = {digest: list(each.values()) for digest, each in files.items() if len(each) > 1}
        digests = [{members[row.number].entry.record.digest for row in group} for group in rows]
        others = [group for group, some in zip(rows, digests, strict=True) if len(some) > 1 or some.isdisjoint(twins)]
        return others + [rows_of_twin_files(self.members, numbers) for numbers in twins.values()]

    def _rows_of(self, scene: list[Group]) -> list[Row]:
        first, *others = sorted(scene, key=lambda group: -len(group.copies))
        views = [Row(number, ("same scene",)) for group in others for number in (group.best, *group.copies)]
        return rows_of_copies(self.members, first) + views

    def _copy(self, row: Row) -> Copy:
        entry, snapshot, _, _ = self.members.all[row.number]
        page, seconds = WHOLE if row.whole else entry.locator
        file = entry.id, entry.path, page, *entry.size, entry.record.stamp.size
        verdict = row.reason, row.box, self._can_go(row), row.score
        return Copy(*file, row.relation, snapshot.store.folder, entry.key, seconds, *verdict, entry.metadata)


def _best_of(groups: list[Group]) -> dict[int, int]:
    return {number: group.best for group in groups for number in group.copies}


def _bursts(groups: list[Group], pairs: Iterable[tuple[int, int]]) -> list[list[int]]:
    """Return the sets of exposures that these pairs connect. The best of a group stands for its copies."""
    from scipy.cluster.hierarchy import DisjointSet

    best_of, sets = _best_of(groups), DisjointSet()
    for pair in pairs:
        for best in (bests := [best_of.get(number, number) for number in pair]):
            sets.add(best)
        sets.merge(*bests)
    return [sorted(subset) for subset in sets.subsets() if len(subset) > 1]


def _stars(pairs: Iterable[tuple[int, int]], groups: list[Group]) -> list[list[int]]:
    """Return sets that cover the pairs between two indexes: each is one image, with some that it is paired with.

    Unlike a clustering, this leaves out no image that has another view in the other index.
    """
    best_of, paired, listed, stars = _best_of(groups), defaultdict[int, set[int]](set), set[int](), []
    for first, second in ([best_of.get(number, number) for number in pair] for pair in pairs):
        paired[first].add(second)
        paired[second].add(first)
    for centre in sorted(paired, key=lambda number: (-len(paired[number]), number)):
        if centre not in listed:
            stars.append([centre, *sorted(paired[centre] - listed or [min(paired[centre])])])
            listed.update(stars[-1])
    return stars


def _with_copies(scenes: list[list[int]], groups: list[Group]) -> list[list[Group]]:
    """Put each group of copies in the scene of its best, or by itself. A member without copies is a group of one."""
    best_of, led = _best_of(groups), {group.best: group for group in groups}
    bests = [list(dict.fromkeys(number for number in scene if number not in best_of)) for scene in scenes]
    placed = {number for scene in bests for number in scene}
    alone = [[group] for group in groups if group.best not in placed]
    return alone + [[led.get(best, Group(best, {})) for best in scene] for scene in bests if scene]
