"""`Index.words`: learning keywords, predicting them and searching by them."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from cbir.engine.hit import Hit
from cbir.engine.keywords import learning, predictions
from cbir.engine.results import Regions, WordsReport
from cbir.engine.searching.search import listed_by
from cbir.engine.segments.parts import Parts
from cbir.images import ImageLike, excerpt_of
from cbir.keywords.regions import DEFAULT_GROUPS
from cbir.keywords.segmenters import DEFAULT_SEGMENTER
from cbir.keywords.segmenters.graphs import merged_by_keywords
from cbir.options import Narrowing, whole_number
from cbir.ranking.protocols import TAGGER


class Keywords:
    """What `index.words` gives.

    >>> import cbir
    >>> from skimage import data
    >>> index = cbir.Index.build("index", [("cat", data.chelsea()), ("cup", data.coffee())])
    >>> index.words.learn({"cat": ["pet", "fur"], "cup": "coffee"}, segmenter="grid").words
    3
    >>> index.words.known, index.words.search("pet")[0].id, index.words.predict(data.coffee(), k=1)[0][0]
    (['coffee', 'fur', 'pet'], 'cat', 'coffee')
    """

    def __init__(self, with_parts: Callable[[Callable[[Parts], Any]], Any]) -> None:
        self._with_parts = with_parts

    def learn(
        self,
        tags: learning.Tags = None,
        *,
        segmenter: str = DEFAULT_SEGMENTER,
        features: Iterable[str] = DEFAULT_GROUPS,
        semantic: bool | None = None,
        image_column: str | int | None = None,
        encoding: str = "utf-8",
    ) -> WordsReport:
        """Learn from a CSV or TSV file, a mapping of paths or ids to keywords, or else the photos' own XMP and IPTC.

        A file is read in `encoding`. `image_column` is the heading, or the number from 1, of its column that names the
        images, and is needed only if that is ambiguous.
        """
        groups = features.split(",") if isinstance(features, str) else list(features)
        return self._with_parts(
            lambda parts: learning.learn(parts, tags, segmenter, groups, semantic, image_column, encoding)
        )

    @property
    def known(self) -> list[str]:
        """Empty before any are learned."""

        def read(parts: Parts) -> list[str]:
            with parts.snapshot.store.reading() as catalogue:
                return sorted(set().union(*catalogue.tags().values()))

        return self._with_parts(read)

    def predict(self, image: ImageLike, k: int | None = 5) -> list[tuple[str, float]]:
        """The likeliest words with their probabilities, which sum to 1 over all known words."""
        k, image = None if k is None else whole_number("k", k, 1), excerpt_of(image)
        return self._with_parts(lambda parts: _ranked(parts, predictions.predict(parts, image), k))

    def regions(self, image: ImageLike, k: int = 3, *, merge: bool = True) -> Regions:
        """The picture's regions with the translation model's words for each. `merge` joins neighbours that agree."""

        def label(parts: Parts) -> Regions:
            labels, features, _ = predictions.regions_of(parts, image)
            posteriors = parts.encoder(TAGGER).translation.of_regions(features[features.any(axis=1)])
            groups = merged_by_keywords(labels, posteriors) if merge else np.arange(len(posteriors))
            words = [_ranked(parts, posteriors[groups == group].mean(axis=0), k) for group in range(groups.max() + 1)]
            return Regions(np.append(groups, -1)[np.minimum(labels, len(groups))], words)

        return self._with_parts(label)

    def search(
        self, words: str | Iterable[str], k: int | None = 10, *, likely_only: bool = False, **narrowing: Any
    ) -> list[Hit]:
        """The images that are tagged with the words, then those likeliest to show them.

        `likely_only` leaves out those that probably do not.
        `narrowing` is any of `within`, `without`, `taken` and `where`.
        """
        among = Narrowing(**narrowing)
        k, asked = None if k is None else whole_number("k", k, 1), words if isinstance(words, str) else list(words)

        def rank(parts: Parts) -> list[Hit]:
            scores, likely = predictions.keyword_scores(parts, asked)
            return listed_by(parts, scores * parts.snapshot.narrowed(among), likely, k, likely_only)

        return self._with_parts(rank)


def _ranked(parts: Parts, probabilities: np.ndarray, k: int | None) -> list[tuple[str, float]]:
    known = parts.encoder(TAGGER).words
    return [(known[at], float(probabilities[at])) for at in np.argsort(-probabilities, kind="stable")[:k]]
