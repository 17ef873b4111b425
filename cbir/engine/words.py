"""`Index.words`: learning keywords, predicting them and searching by them."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from cbir.engine import predictions, tagging
from cbir.engine.results import Hit, Regions, WordsReport
from cbir.engine.view import View
from cbir.images import ImageLike
from cbir.keywords.regions import DEFAULT_GROUPS
from cbir.keywords.segmenters import DEFAULT_SEGMENTER
from cbir.keywords.segmenters.graphs import merged_by_words
from cbir.options import whole_number
from cbir.ranking.protocols import TAGGER


class Words:
    def __init__(self, with_view: Callable[[Callable[[View], Any]], Any]) -> None:
        self._with_view = with_view

    def learn(
        self,
        tags: tagging.Tags = None,
        *,
        segmenter: str = DEFAULT_SEGMENTER,
        features: Iterable[str] = DEFAULT_GROUPS,
        semantic: bool | None = None,
    ) -> WordsReport:
        """From a CSV or TSV file, a mapping of paths or ids to keywords, or else the photos' own XMP and IPTC."""
        groups = features.split(",") if isinstance(features, str) else list(features)
        return self._with_view(lambda view: tagging.learn(view, tags, segmenter, groups, semantic))

    @property
    def known(self) -> list[str]:
        """Empty before any are learned."""
        return self._with_view(lambda view: list(view.tagger.words) if TAGGER in view.snapshot.models else [])

    def predict(self, image: ImageLike, k: int | None = 5) -> list[tuple[str, float]]:
        """The likeliest words with their probabilities, which sum to 1 over all known words."""
        k = None if k is None else whole_number("k", k, 1)
        return self._with_view(lambda view: _ranked(view, predictions.predict(view, image), k))

    def regions(self, image: ImageLike, k: int = 3, *, merge: bool = True) -> Regions:
        """The picture's regions with the translation model's words for each. `merge` joins neighbours that agree."""

        def label(view: View) -> Regions:
            labels, features, _ = predictions.regions_of(view, image)
            posteriors = view.tagger.translation.of_regions(features[features.any(axis=1)])
            groups = merged_by_words(labels, posteriors) if merge else np.arange(len(posteriors))
            words = [_ranked(view, posteriors[groups == group].mean(axis=0), k) for group in range(groups.max() + 1)]
            return Regions(np.append(groups, -1)[np.minimum(labels, len(groups))], words)

        return self._with_view(label)

    def search(self, words: str | Iterable[str], k: int | None = 10) -> list[Hit]:
        """The images that are tagged with the words, then those likeliest to show them."""
        k, asked = None if k is None else whole_number("k", k, 1), words if isinstance(words, str) else list(words)

        def rank(view: View) -> list[Hit]:
            scores, hits = predictions.word_scores(view, asked)[0], []
            least = np.partition(scores, -k)[-k] if k and k < len(scores) else 0
            with view.store.files() as files:
                for position in np.flatnonzero((scores >= least) & (scores > 0)):
                    if image := files.image(int(view.keys[position])):
                        path = Path(image[0].path) if image[0].path else None
                        hits.append(
                            Hit(image[0].label, path, float(scores[position]), False, 0, False, None, None, image[1])
                        )
            return sorted(hits, key=lambda hit: (-hit.score, hit.id, hit.page or 0))[:k]

        return self._with_view(rank)


def _ranked(view: View, probabilities: np.ndarray, k: int | None) -> list[tuple[str, float]]:
    known = view.tagger.words
    return [(known[at], float(probabilities[at])) for at in np.argsort(-probabilities, kind="stable")[:k]]
