"""A search as a person makes it: words as they are typed, and hits in tiers that end where the evidence does."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from cbir.engine.hit import Hit
from cbir.engine.index import Index
from cbir.engine.snapshot import Entry
from cbir.errors import InputError
from cbir.images import ImageLike, Region
from cbir.keywords.lexicon import terms_in
from cbir.options import Filter
from cbir.ranking.protocols import TEXT

_SPELLED_ALIKE = 0.7  # difflib's ratio
_SUGGESTED = 5
_FIRST_NEAREST = 180  # that are sought for the first page of the rest; a later search seeks four times as many


@dataclass
class Found:
    """What a `BoxSearch` has found so far. It holds nothing of the query's image."""

    tiers: tuple[list[Hit], list[Hit]] | None = None
    rest: tuple[int, list[Hit]] = field(default_factory=lambda: (0, []))  # how many were sought, and the hits


class BoxSearch:
    """`typed` is read as keywords where the index knows them, and as a description if it has a model for that.

    `own` is the query's entry, which is no hit. `found` is shared with any earlier search for just the same.
    """

    def __init__(
        self,
        index: Index,
        typed: str,
        image: ImageLike | None = None,
        region: Region | None = None,
        own: Entry | None = None,
        copies: bool = False,
        found: Found | None = None,
        **filters: Any,
    ) -> None:
        if image is None and (copies or region or not typed.strip()):
            raise InputError("give an image to search for" + ", some words, or both" * (not (copies or region)))
        Filter(**filters)
        self._index, self._image, self._region, self._copies, self._among = index, image, region, copies, filters
        self._own = {(own.id, own.locator)} if own else set()
        self._found = found or Found()
        self._words: list[str] = []
        self._text: str | None = None
        self._all_known, self._hopeless, self.notice = False, False, ""
        if typed.strip():
            self._read(typed)

    def _read(self, typed: str) -> None:
        known = self._index.words.known
        terms = terms_in(typed, known)
        self._words = [term for term in terms if term in known]
        self._all_known = bool(terms) and self._words == terms
        if TEXT in self._index.store.state().embedders:
            self._text = typed
        elif not known:
            raise InputError("this index knows no words yet; run `cbir index --text`, or `cbir words learn`")
        elif not self._all_known:
            nearest = {term: get_close_matches(term, known, 1, _SPELLED_ALIKE) for term in terms}
            self._words, self._all_known = [found[0] for found in nearest.values() if found], True
            self.notice = f"Searched for {_quoted(self._words)} instead."
            if unknown := [term for term, found in nearest.items() if not found] if terms else [typed]:
                some = get_close_matches(unknown[0], known, _SUGGESTED, 0)
                self._hopeless, self.notice = True, f"No image is tagged {_quoted(unknown)}. Try {', '.join(some)}."

    @property
    def tiers(self) -> tuple[list[Hit], list[Hit]]:
        """The hits that are verified or tagged, and all others that are likely."""
        if self._found.tiers is None:
            sure, likely = self._search(None, likely_only=True)
            self._found.tiers = self._fresh(sure), self._fresh(likely, sure)
        return self._found.tiers

    def rest(self, count: int) -> list[Hit]:
        """Return the nearest hits that are in neither tier."""
        sought, hits = self._found.rest
        if count > sought == len(hits):
            sought, shown = max(count, 4 * sought, _FIRST_NEAREST), [hit for tier in self.tiers for hit in tier]
            sure, others = self._search(len(shown) + len(self._own) + sought, likely_only=False)
            self._found.rest = sought, (hits := self._fresh([*sure, *others], shown)[:sought])
        return hits[:count]

    def _search(self, k: int | None, likely_only: bool) -> tuple[list[Hit], list[Hit]]:
        index, options = self._index, {"likely_only": likely_only, **self._among}
        if self._hopeless:
            return [], []
        if self._image is not None:
            options |= {"words": self._words} if self._all_known else {"text": self._text}
            hits = index.search(self._image, k, region=self._region, copies=self._copies and likely_only, **options)
            return [hit for hit in hits if hit.verified], hits
        by_words = index.words.search(self._words, k, **options) if self._all_known else []
        by_text = index.search(None, k, text=self._text, **options) if self._text else []
        if self._text and self._words and not self._all_known:  # as in "rex in the snow"
            return [], [*index.search(None, k, text=self._text, words=self._words, **options), *by_text]
        return [hit for hit in by_words if hit.score == 1], [*by_words, *by_text]

    def _fresh(self, hits: Iterable[Hit], without: Iterable[Hit] = ()) -> list[Hit]:
        first: dict[object, Hit] = {}
        for hit in hits:
            first.setdefault((hit.id, hit.locator), hit)
        known = self._own | {(hit.id, hit.locator) for hit in without}
        return [hit for place, hit in first.items() if place not in known]


def _quoted(words: Iterable[str]) -> str:
    return ", ".join(f"“{word}”" for word in words)
