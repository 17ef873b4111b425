"""Comparing each image with those that may be copies of it. No matrix of all pairs is built."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from cbir.duplicates.comparison import Comparison
from cbir.duplicates.parameters import PARAMETERS
from cbir.engine.discovering import links
from cbir.engine.discovering.links import Link
from cbir.engine.discovering.members import Members
from cbir.engine.discovering.ordering import Graph
from cbir.engine.progress import Reporter
from cbir.engine.searching.shortlists import stored_query
from cbir.engine.segments.parts import Parts
from cbir.errors import ImageError
from cbir.parallel import in_batches
from cbir.ranking import Query
from cbir.ranking.protocols import WORDS

_BLOCK_SIZE = 100  # images take their turns in fixed blocks, so that the links do not depend on the threads


class ImageSet(NamedTuple):
    """The members from one index."""

    parts: Parts
    numbers: dict[int, int]  # by position


class Linker:
    """Builds the graph of `copies`, and with `views` also lists the pairs that are `bursts` or `scenes`."""

    def __init__(self, members: Members, asking: ImageSet, asked: ImageSet, views: bool) -> None:
        self._members, self._asking, self._asked, self._views = members, asking, asked, views
        self._sets = DisjointSet(range(len(members.all)))
        self._tried: set[tuple[int, int]] = set()  # with the transform that their features give
        self._searched: set[int] = set()  # the roots of sets
        self.copies: Graph = defaultdict(dict)
        self.bursts: list[tuple[int, int]] = []
        self.scenes: list[tuple[int, int]] = []

    def run(self, workers: int, report: Reporter) -> None:
        firsts: dict[str, int] = {}
        for number, member in enumerate(self._members.all):
            if (first := firsts.setdefault(member.content, number)) != number:
                self._join(number, first, Comparison(True))
        asking, allowed = (
            np.array(self._distinct(self._asking), int),
            np.zeros(len(self._asked.parts.snapshot.live), bool),
        )
        allowed[self._distinct(self._asked)] = True
        if not (len(asking) and allowed.any()):
            return
        alike, both_ways = defaultdict(list), allowed[:, None].repeat(2, axis=1)
        sketches, flipped = links.sketches_of(self._asking.parts, asking), self._asking.parts.snapshot.flipped[asking]
        count, features = (
            PARAMETERS.sketch_neighbours + (self._asking is self._asked),
            links.feature_counts(self._asking.parts)[asking],
        )
        for row, link in links.by_sketches(self._asked.parts, sketches, flipped, features, allowed, count):
            alike[int(asking[row])].append(link)
        blocks = -(-len(asking) // _BLOCK_SIZE)
        for block in range(blocks):  # copies often have like names, and the second need not search if it waits
            numbers = {self._asking.numbers[at]: at for at in asking[block::blocks].tolist()}
            self._compare_proposals(
                {number: self._unknown(number, alike[at]) for number, at in numbers.items() if alike[at]}, workers
            )
            searching = {number: at for number, at in numbers.items() if self._is_first_to_search(number)}
            self._compare_proposals(
                {number: self._by_features(at, both_ways) for number, at in searching.items()}, workers
            )
            report("Comparing", (block + 1) * len(asking) // blocks, len(asking))

    def _is_first_to_search(self, number: int) -> bool:
        """Return whether it must search. One search serves a set of copies, as any that it misses will find the set."""
        first = self._views or self._asking is not self._asked or self._sets[number] not in self._searched
        self._searched.add(self._sets[number])
        return first

    def _distinct(self, image_set: ImageSet) -> list[int]:
        """Return the positions of one readable image for each content."""
        readable = ((at, number) for at, number in image_set.numbers.items() if number not in self._members.unread)
        return sorted({self._members.all[number].content: at for at, number in readable}.values())

    def _join(self, first: int, second: int, found: Comparison) -> None:
        searched = self._sets[first] in self._searched or self._sets[second] in self._searched
        self._sets.merge(first, second)
        self._searched |= {self._sets[first]} if searched else set()
        self.copies[first][second], self.copies[second][first] = found, found.reversed()

    def _compare_proposals(self, proposals: dict[int, Iterator[Link]], workers: int) -> None:
        while proposals:
            pairs: dict[tuple[int, int], tuple[int, int, Link]] = {}
            nexts = in_batches(lambda each: next(each, None), list(proposals.values()), workers)
            for number, link in zip(list(proposals), nexts, strict=True):
                if link:
                    other = self._asked.numbers[link.position]
                    pairs.setdefault((min(number, other), max(number, other)), (number, other, link))
                else:
                    del proposals[number]
            outcomes = in_batches(lambda pair: self._compare(*pair), list(pairs.values()), workers)
            for (key, (number, other, link)), found in zip(pairs.items(), outcomes, strict=True):
                if found and found.copies:
                    self._join(number, other, found)
                    continue
                if found:
                    self.bursts.append(key)
                if link.inliers:
                    self._tried.add(key)
                if link.verified:
                    self.scenes.append(key)

    def _compare(self, first: int, second: int, link: Link) -> Comparison | None:
        provenance = self._members.provenance
        if not self._views and provenance(first).other_exposure(provenance(second)):
            return None
        return self._members.compare(first, second, link.transform)

    def _is_known(self, number: int, position: int) -> bool:
        other = self._asked.numbers[position]
        tried = (min(number, other), max(number, other)) in self._tried
        return tried or self._sets.connected(number, other) or self._members.in_one_video(number, other)

    def _unknown(self, number: int, alike: list[Link]) -> Iterator[Link]:
        return (link for link in alike if not self._is_known(number, link.position))

    def _by_features(self, position: int, allowed: np.ndarray) -> Iterator[Link]:
        """Propose images by their features, one at a time, so that a copy that is known by then costs nothing."""
        number, failures = self._asking.numbers[position], 0
        if query := self._query(position, allowed):
            for link in links.by_features(
                self._asked.parts, query, PARAMETERS.patience, partial(self._is_known, number)
            ):
                yield link
                failures += not self._sets.connected(number, self._asked.numbers[link.position])
                if failures == (PARAMETERS.max_failures_for_views if self._views else PARAMETERS.max_failures):
                    return

    def _query(self, position: int, allowed: np.ndarray) -> Query | None:
        if self._asking is self._asked:
            return stored_query(self._asking.parts, position, allowed)
        ours, theirs = self._asking.parts.snapshot, self._asked.parts.snapshot.extractor
        table, row = ours.row(position)
        if (
            table.has_descriptors
            and ours.options.describing == theirs.options.describing
            and not theirs.describes_twice
        ):
            features = table[row]
        else:
            try:
                features = theirs.extract_query(
                    theirs.read(self._members.image(self._asking.numbers[position], PARAMETERS.first_side).pixels)
                )
            except ImageError:
                return None
        return Query(features, self._asked.parts.encoder(WORDS).quantise_query(features), allowed)
