"""Grouping the copies in one index, or between two."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from cbir.duplicates.relation import Relation, is_pasted, relate
from cbir.duplicates.verdict import same_picture
from cbir.engine.discovering import links
from cbir.engine.discovering.links import COMPARED_SIDE, MOST_SKETCHES, Link
from cbir.engine.progress import Reporter
from cbir.engine.results import Copy
from cbir.engine.searching.neighbours import stored_query
from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot import Snapshot
from cbir.errors import ImageError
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

    def __init__(self, own: Parts, other: Parts | None, scene: bool, workers: int, report: Reporter) -> None:
        self._own, self._other, self._scene, self._workers, self._report = own, other or own, scene, workers, report
        self._offset = len(own.snapshot.live) if other else 0
        self._entries = own.snapshot.entries()
        self._entries |= {self._offset + at: entry for at, entry in other.snapshot.entries().items()} if other else {}
        self._picture = lru_cache(_CACHED_PICTURES)(self._read)
        self._unreadable: dict[int, ImageError] = {}
        self._sets = DisjointSet(self._entries)
        self._copies: dict[int, dict[int, np.ndarray]] = defaultdict(dict)  # the transforms between linked copies
        self.comparisons = 0

    def groups(self) -> list[list[Copy]]:
        if not (self._own.snapshot.state.live and self._other.snapshot.state.live):
            return []
        distinct = self._join_identical()
        asked = np.flatnonzero(distinct[: len(self._own.snapshot.live)])
        self._check(self._proposals(asked, distinct[self._offset :]))
        joined = (sorted(nodes, key=self._order) for nodes in self._sets.subsets() if len(nodes) > 1)
        spanning = [nodes for nodes in joined if not self._offset or min(nodes) < self._offset <= max(nodes)]
        groups = list(stream(self._described, spanning, self._workers))
        if self._unreadable:
            first = self._unreadable[min(self._unreadable)]
            _log.warning("%d image(s) were compared only byte for byte; %s", len(self._unreadable), first)
        return sorted(groups, key=lambda group: (-len(group), group[0].id, group[0].locator.order))

    def _snapshot(self, node: int) -> Snapshot:
        return (self._other if node >= self._offset else self._own).snapshot

    def _read(self, node: int) -> Picture | None:
        try:
            return self._snapshot(node).picture(self._entries[node], COMPARED_SIDE)
        except ImageError as error:
            self._unreadable[node] = ImageError(error.name, error.cause)
            return None

    def _content(self, node: int) -> tuple[bytes | None, object]:
        return self._entries[node].record.digest, self._entries[node].locator

    def _order(self, node: int) -> tuple[object, ...]:
        """Among equals, the larger file has lost less, and the shorter name is less likely "copy of"."""
        entry = self._entries[node]
        return -entry.record.stamp.size, len(entry.id), entry.order, node

    def _join(self, first: int, second: int, transform: np.ndarray | None) -> None:
        self._sets.merge(first, second)
        if transform is not None:
            self._copies[first][second], self._copies[second][first] = transform, np.linalg.inv(transform)

    def _join_identical(self) -> np.ndarray:
        """Returns the nodes that still need comparing: in each index, one of each content."""
        distinct, firsts, seen = (
            np.zeros(self._offset + len(self._other.snapshot.live), bool),
            dict[object, int](),
            set(),
        )
        for node in self._entries:
            if (first := firsts.setdefault(content := self._content(node), node)) != node:
                self._join(first, node, np.eye(3))
            distinct[node] = (key := (content, node >= self._offset)) not in seen
            seen.add(key)
        return distinct

    def _query(self, position: int, allowed: np.ndarray) -> Query | None:
        if not self._offset:
            return stored_query(self._own, position, allowed)
        (table, row), ours, theirs = (
            self._own.snapshot.row(position),
            self._own.snapshot.extractor,
            self._other.snapshot.extractor,
        )
        if table.has_descriptors and ours.options.describing == theirs.options.describing and not ours.describes_twice:
            features = table[row]
        elif picture := self._picture(position):
            features = theirs.extract_query(theirs.read(picture.pixels))
        else:
            return None
        return Query(features, self._other.encoder(WORDS).quantise_query(features), allowed)

    def _proposals(self, asked: np.ndarray, allowed: np.ndarray) -> Iterator[tuple[int, Link]]:
        alike = defaultdict(list)
        sketches, flipped = links.sketches_of(self._own)[asked], self._own.snapshot.flipped[asked]
        for row, link in links.by_sketches(self._other, sketches, flipped, allowed, MOST_SKETCHES + (not self._offset)):
            alike[int(asked[row])].append(link)

        def propose(position: int) -> list[Link]:
            others = allowed[:, None].repeat(2, axis=1)
            if not self._offset:
                others[position] = False
            found = links.by_features(self._other, query) if (query := self._query(position, others)) else ()
            return [*found, *(link for link in alike[position] if others[link.position, 0])]

        proposed = stream(propose, asked.tolist(), self._workers)
        for done, (position, found) in enumerate(zip(asked.tolist(), proposed, strict=True), 1):
            yield from ((position, link._replace(position=link.position + self._offset)) for link in found)
            self._report("Comparing", done, len(asked))

    def _check(self, proposals: Iterable[tuple[int, Link]]) -> None:
        def compare(proposal: tuple[int, Link]) -> np.ndarray | None:
            node, link = proposal
            first, second = self._picture(node), self._picture(link.position)
            if first and second and (found := same_picture(first.pixels, second.pixels, link.transform)) is not None:
                return None if is_pasted(first.pixels, second.pixels, found) else found
            return None

        undecided = (pair for pair in proposals if not self._sets.connected(pair[0], pair[1].position))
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

    def _copy(self, node: int, best: int, relations: dict[int, Relation | None]) -> Copy:
        if relation := relations.get(node):
            changes = relation.changes()
        else:
            changes = ("best",) if node == best else ("identical",) if node in relations else ("same scene",)
        entry, folder = self._entries[node], self._snapshot(node).store.folder
        size = entry.record.stamp.size
        return Copy(entry.id, entry.path, entry.page, *entry.size, size, changes, folder, entry.key, entry.seconds)
