"""A search as a person makes it: words as they are typed, and hits in tiers that end where the evidence does."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, NamedTuple

from cbir.engine.hit import Hit
from cbir.engine.index import Index
from cbir.engine.showing.examples import QueryPicture, as_pairs
from cbir.engine.showing.file_names import MAX_NAMED, named
from cbir.errors import InputError
from cbir.keywords.lexicon import terms_in
from cbir.options import Filter
from cbir.ranking.protocols import TEXT

_SPELLED_ALIKE = 0.7  # difflib's ratio
_SUGGESTED = 5
_FIRST_NEAREST = 180  # that are sought for the first page of the rest; a later search seeks four times as many
_NO_WORDS = "To search by what pictures show, run `cbir index --text`, or `cbir words learn`."


class Tiers(NamedTuple):
    sure: list[Hit]  # verified, or tagged with the words
    named: list[Hit]  # the words are in their files' names
    likely: list[Hit]
    picture_only: list[Hit]  # verified, but the words do not fit them

    @property
    def best(self) -> list[Hit]:
        """The hits that answer the whole query."""
        return [*self.sure, *self.named, *self.likely]


@dataclass
class Found:
    """What a `BoxSearch` has found so far. It holds nothing of the query's image."""

    named: list[Hit] | None = None
    tiers: Tiers | None = None
    rest: tuple[int, list[Hit]] = field(default_factory=lambda: (0, []))  # how many were sought, and the hits


class BoxSearch:
    """`typed` is read as keywords where the index knows them, and as a description if it has a model for that.
    Without a picture, it is also sought in the files' names.

    `own` is the key of a picture that is no hit. `found` is shared with any earlier search for just the same.
    """

    def __init__(
        self,
        index: Index,
        typed: str,
        like: list[QueryPicture],
        unlike: list[QueryPicture],
        own: int | None,
        copies: bool,
        found: Found,
        filters: dict[str, Any],
    ) -> None:
        if not like and (copies or not typed.strip()):
            raise InputError("give an image to search for" + ", some words, or both" * (not copies))
        self.typed, self.like, self.unlike, self.filters = typed.strip(), like, unlike, Filter(**filters)
        self._index, self._copies, self._found, self._among = index, copies, found, filters
        self._left_out = {own, *(picture.key for picture in unlike)}
        self._words: list[str] = []
        self._text: str | None = None
        self._all_known, self._hopeless, self.notice = False, False, ""
        if found.named is None:
            found.named = [] if like else index.with_parts(lambda parts: named(parts, typed, self.filters))
        self._named = found.named
        if self.typed:
            self._read(typed)

    def _read(self, typed: str) -> None:
        known = self._index.words.known
        terms = terms_in(typed, known)
        self._words = [term for term in terms if term in known]
        self._all_known = bool(terms) and self._words == terms
        if len(self._named) == MAX_NAMED:
            self.notice = f"Only the first {MAX_NAMED} images with that name are listed."
        if TEXT in self._index.store.state().embedders:
            self._text = typed
        elif self._named:
            self._hopeless = not self._all_known
        elif not known:
            self._hopeless, self.notice = True, _NO_WORDS if self.like else f"No file has that name. {_NO_WORDS}"
        elif not self._all_known:
            nearest = {term: get_close_matches(term, known, 1, _SPELLED_ALIKE) for term in terms}
            self._words, self._all_known = [found[0] for found in nearest.values() if found], True
            self.notice = f"Searched for {_quoted(self._words)} instead."
            if unknown := [term for term, found in nearest.items() if not found] if terms else [typed]:
                some = get_close_matches(unknown[0], known, _SUGGESTED, 0)
                self._hopeless, self.notice = True, f"No image is tagged {_quoted(unknown)}. Try {', '.join(some)}."

    @property
    def tiers(self) -> Tiers:
        if self._found.tiers is None:
            sure, likely = self._search(None, likely_only=True)
            verified = self._by_pictures(None, verified_only=True, **self._among) if self.like and self.typed else []
            tiers: list[list[Hit]] = []
            for hits in (sure, self._named, likely, verified):
                tiers.append(self._fresh(hits, tiers))
            self._found.tiers = Tiers(*tiers)
        return self._found.tiers

    def rest(self, count: int) -> list[Hit]:
        """Return the nearest hits that are not among the best. Those that match only the picture come first."""
        (sought, hits), tiers = self._found.rest, self.tiers
        if count - len(tiers.picture_only) > sought == len(hits):
            sought = max(count, 4 * sought, _FIRST_NEAREST)
            sure, others = self._search(sum(map(len, tiers)) + len(self._left_out) + sought, likely_only=False)
            self._found.rest = sought, (hits := self._fresh([*sure, *others], tiers)[:sought])
        return [*tiers.picture_only, *hits][:count]

    def _search(self, k: int | None, likely_only: bool) -> tuple[list[Hit], list[Hit]]:
        """Return the hits that are sure, and all hits."""
        index, options = self._index, {"likely_only": likely_only, **self._among}
        if self._hopeless:
            return [], []
        if self.like:
            options |= {"words": self._words} if self._all_known else {"text": self._text}
            hits = self._by_pictures(k, copies=self._copies and likely_only, **options)
            return [hit for hit in hits if hit.verified], hits
        by_words = index.words.search(self._words, k, **options) if self._all_known else []
        by_text = index.search(None, k, text=self._text, **options) if self._text else []
        if self._text and self._words and not self._all_known:  # as in "rex in the snow"
            return [], [*index.search(None, k, text=self._text, words=self._words, **options), *by_text]
        return [hit for hit in by_words if hit.score == 1], [*by_words, *by_text]

    def _by_pictures(self, k: int | None, **options: Any) -> list[Hit]:
        return self._index.search(as_pairs(self.like), k, unlike=as_pairs(self.unlike), **options)

    def _fresh(self, hits: Iterable[Hit], listed: Iterable[list[Hit]]) -> list[Hit]:
        """Return each image's first hit, unless it is left out or is listed already."""
        first: dict[int, Hit] = {}
        for hit in hits:
            first.setdefault(hit.key, hit)
        known = self._left_out | {hit.key for tier in listed for hit in tier}
        return [hit for key, hit in first.items() if key not in known]


def _quoted(words: Iterable[str]) -> str:
    return ", ".join(f"“{word}”" for word in words)
