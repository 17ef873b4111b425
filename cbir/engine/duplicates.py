"""Grouping the copies in one index, or between two."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from cbir.duplicates.relation import Relation, is_pasted, relate
from cbir.duplicates.verdict import same_picture
from cbir.engine import links
from cbir.engine.links import COMPARED_SIDE, MOST_SKETCHES, Link
from cbir.engine.neighbours import stored_query
from cbir.engine.progress import Reporter
from cbir.engine.results import Copy
from cbir.engine.view import View
from cbir.errors import ImageError
from cbir.features.table import locate
from cbir.images import Picture
from cbir.parallel import stream
from cbir.ranking import Query
from cbir.ranking.protocols import WORDS

_AT_ONCE = 32  # links are checked in fixed blocks, so that the groups do not depend on the threads
_CACHED_PICTURES = 192
_ROUNDS = 3

_log = logging.getLogger("cbir")


class Grouping:
    """An image is a node: its position in `own`, or after those, its position in `other`."""

    def __init__(self, own: View, other: View | None, scene: bool, workers: int, report: Reporter) -> None:
        self._own, self._other, self._scene, self._workers, self._report = own, other or own, scene, workers, report
        self._offset = len(own.live) if other else 0
        self._views = [own, other] if other else [own]
        self._records = [record for view in self._views for record in view.records()]
        self._picture = lru_cache(_CACHED_PICTURES)(self._read)
        self._unreadable: dict[int, ImageError] = {}
        self._parents: dict[int, int] = {}
        self._copies: dict[int, dict[int, np.ndarray]] = defaultdict(dict)  # the transforms between linked copies
        self.comparisons = 0

    def groups(self) -> list[list[Copy]]:
        if not all(view.snapshot.live for view in self._views):
            return []
        distinct = self._join_identical()
        asked = np.flatnonzero(distinct[: len(self._own.live)])
        self._check(self._proposals(asked, distinct[self._offset :]))
        members = defaultdict(list)
        for node in sorted(self._parents, key=self._order):
            members[self._root(node)].append(node)
        spanning = [nodes for nodes in members.values() if not self._offset or min(nodes) < self._offset <= max(nodes)]
        groups = list(stream(self._described, spanning, self._workers))
        if self._unreadable:
            first = self._unreadable[min(self._unreadable)]
            _log.warning("%d image(s) were compared only byte for byte; %s", len(self._unreadable), first)
        return sorted(groups, key=lambda group: (-len(group), group[0].id, group[0].page or 0))

    def _place(self, node: int) -> tuple[View, int]:
        return (self._other, node - self._offset) if node >= self._offset else (self._own, node)

    def _read(self, node: int) -> Picture | None:
        view, position = self._place(node)
        try:
            return view.picture(position, COMPARED_SIDE, self._records[node])
        except ImageError as error:
            self._unreadable[node] = ImageError(error.name, error.cause)
            return None

    def _content(self, node: int) -> tuple[bytes | None, int | None]:
        record, page = self._records[node] or (None, None)
        return record.digest if record else None, page

    def _order(self, node: int) -> tuple[object, ...]:
        """Among equals, the larger file has lost less, and the shorter name is less likely "copy of"."""
        record, page = self._records[node] or (None, None)
        return (-record.stamp.size, len(record.label), record.label, page or 0) if record else (0,)

    def _root(self, node: int) -> int:
        while (parent := self._parents.get(node, node)) != node:
            self._parents[node], node = self._parents[parent], self._parents[parent]
        return node

    def _join(self, first: int, second: int, transform: np.ndarray | None) -> None:
        roots = sorted([self._root(first), self._root(second)])
        self._parents |= dict.fromkeys([first, second, *roots], roots[0])
        if transform is not None:
            self._copies[first][second], self._copies[second][first] = transform, np.linalg.inv(transform)

    def _join_identical(self) -> np.ndarray:
        """Returns the nodes that still need comparing: in each index, one of each content."""
        distinct, firsts, seen = np.zeros(len(self._records), bool), dict[object, int](), set()
        for node, record in enumerate(self._records):
            if record:
                if (first := firsts.setdefault(content := self._content(node), node)) != node:
                    self._join(first, node, np.eye(3))
                distinct[node] = (key := (content, node >= self._offset)) not in seen
                seen.add(key)
        return distinct

    def _query(self, position: int) -> Query | None:
        if not self._offset:
            return stored_query(self._own, position)
        segment, row = locate(self._own.starts, position)
        table, (ours, theirs) = self._own.tables[segment], (view.extractor for view in self._views)
        if table.has_descriptors and ours.options.describing == theirs.options.describing and not ours.describes_twice:
            features = table[row]
        elif picture := self._picture(position):
            features = theirs.extract_query(theirs.read(picture.pixels))
        else:
            return None
        return Query(features, self._other.encoder(WORDS).quantise_query(features))

    def _proposals(self, asked: np.ndarray, allowed: np.ndarray) -> Iterator[tuple[int, Link]]:
        alike = defaultdict(list)
        sketches, flipped = links.sketches_of(self._own)[asked], self._own.flipped[asked]
        for row, link in links.by_sketches(self._other, sketches, flipped, allowed, MOST_SKETCHES + (not self._offset)):
            alike[int(asked[row])].append(link)

        def propose(position: int) -> list[Link]:
            query, others = self._query(position), allowed.copy()
            if not self._offset:
                others[position] = False
            found = links.by_features(self._other, query, others) if query else ()
            return [*found, *(link for link in alike[position] if others[link.position])]

        for done, (position, found) in enumerate(
            zip(asked.tolist(), stream(propose, asked.tolist(), self._workers), strict=True), 1
        ):
            yield from ((position, link._replace(position=link.position + self._offset)) for link in found)
            self._report("Comparing", done, len(asked))

    def _check(self, proposals: Iterable[tuple[int, Link]]) -> None:
        def compare(proposal: tuple[int, Link]) -> np.ndarray | None:
            node, link = proposal
            first, second = self._picture(node), self._picture(link.position)
            if first and second and (found := same_picture(first.pixels, second.pixels, link.transform)) is not None:
                return None if is_pasted(first.pixels, second.pixels, found) else found
            return None

        undecided = (pair for pair in proposals if self._root(pair[0]) != self._root(pair[1].position))
        views = []
        while block := list(islice(undecided, _AT_ONCE)):
            self.comparisons += len(block)
            for (node, link), transform in zip(block, stream(compare, block, self._workers), strict=True):
                if transform is not None:
                    self._join(node, link.position, transform)
                elif self._scene and link.verified:
                    views.append((node, link.position))
        for first, second in views:
            self._join(first, second, None)

    def _relations(self, best: int) -> dict[int, Relation | None]:
        """Of each copy of `best` to it, through the chain of links. None where the pixels cannot be read."""
        to_best, queue = {best: np.eye(3)}, [best]
        for node in queue:
            for linked in self._copies[node]:
                if linked not in to_best:
                    to_best[linked] = to_best[node] @ self._copies[linked][node]
                    queue.append(linked)
        by_content: dict[object, Relation | None] = {self._content(best): None}
        for node, transform in to_best.items():
            if self._content(node) not in by_content:
                copy, reference = self._picture(node), self._picture(best)
                by_content[self._content(node)] = relate(copy, reference, transform) if copy and reference else None
        return {node: by_content[self._content(node)] for node in to_best}

    def _described(self, nodes: Sequence[int]) -> list[Copy]:
        best = next((node for node in nodes if self._copies[node]), nodes[0])
        relations = self._relations(best)

        def merit(node: int) -> tuple[float, ...]:
            relation = relations.get(node)
            return relation.merit if relation else (0, 0, 0, 0, 0) if node in relations else (-np.inf,)

        for _ in range(_ROUNDS):  # a border shows only beside a copy without one, so the choice may take a round or two
            if (better := max(nodes, key=merit)) == best:
                break
            relations = self._relations(best := better)
        ranked = [best, *sorted((node for node in nodes if node != best), key=merit, reverse=True)]
        return [self._copy(node, best, relations) for node in ranked]

    def _size(self, node: int) -> tuple[int, int]:
        view, position = self._place(node)
        return view.candidate(position).frame[2:4]

    def _copy(self, node: int, best: int, relations: dict[int, Relation | None]) -> Copy:
        (view, position), image = self._place(node), self._records[node]
        assert image is not None
        if relation := relations.get(node):
            changes = relation.changes()
        else:
            changes = ("best",) if node == best else ("identical",) if node in relations else ("same scene",)
        record, page = image
        path, key = Path(record.path) if record.path else None, int(view.keys[position])
        return Copy(record.label, path, page, *self._size(node), record.stamp.size, changes, view.store.folder, key)
