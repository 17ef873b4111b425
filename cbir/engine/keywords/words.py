"""`Index.words`: learning keywords, predicting them and searching by them."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cbir.engine.hit import Hit
from cbir.engine.keywords import predictions
from cbir.engine.results import Regions, WordsReport
from cbir.engine.searching.search import listed_by
from cbir.engine.segments.builders import tagged_images
from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot.names import Names
from cbir.engine.updating.update import PathLike
from cbir.errors import ImageError, InputError
from cbir.features.embedding import unrelated_cosine
from cbir.images import ImageLike, excerpt_of
from cbir.keywords.lexicon import keyword
from cbir.keywords.regions import DEFAULT_GROUPS, columns_of
from cbir.keywords.segmenters import DEFAULT_SEGMENTER, SEGMENTERS
from cbir.keywords.segmenters.graphs import merged_by_keywords
from cbir.keywords.tag_files import TagRow, read_tags
from cbir.keywords.tagger import Tagger
from cbir.keywords.xmp_iptc import keywords_of
from cbir.options import Filter, whole_number
from cbir.parallel import stream, worker_count
from cbir.ranking.protocols import TAGGER
from cbir.store import Catalogue, Model, Record, Writer

Tags = PathLike | Mapping[PathLike, Iterable[str] | str] | None

_log = logging.getLogger("cbir")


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
        tags: Tags = None,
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

        def fit(parts: Parts) -> WordsReport:
            snapshot = parts.snapshot
            columns, unmatched = columns_of(groups), list[str]()
            SEGMENTERS[segmenter]  # refuses an unknown name
            if semantic and not snapshot.state.embedder:
                raise InputError("this index has no embeddings; add them with `cbir index --semantic`")
            if tags is None:
                found = _from_photos(
                    list(dict.fromkeys(entry.record for entry in snapshot.entries().values())), unmatched
                )
            else:
                with snapshot.store.reading() as catalogue:
                    found = _from_rows(catalogue, tags, image_column, encoding, unmatched)
            for problem in unmatched:
                _log.warning("%s", problem)
            given = {record: words for record, words in found.items() if words}
            if not given:
                cause = "carries XMP or IPTC keywords; give a file of tags" if tags is None else "was given a keyword"
                raise InputError(f"no indexed image {cause}")
            how = {
                "segmenter": segmenter,
                "columns": columns.tolist(),
                "semantic": bool(snapshot.state.embedder) and semantic is not False,
                "unrelated": unrelated_cosine(snapshot.state.embedder or {}),
            }
            tagged = tagged_images(snapshot, given, how, parts.parts)
            tagger = Tagger(arrays := Tagger.fit(tagged, worker_count(None)))
            with Writer.locked(snapshot.store) as writer:
                model = Model(TAGGER, writer.write(f"{TAGGER}-model", arrays), Tagger.declared)
                with writer.commit() as changes:
                    changes.set_tags(given, how)
                    if changes.tags() == given:  # else some were removed meanwhile, and the next use trains again
                        changes.activate_model(model)
            return WordsReport(
                len(tagged.tags), len(tagger.words), "semantic" if tagger.semantic else "translation", unmatched
            )

        return self._with_parts(fit)

    @property
    def known(self) -> list[str]:
        """The keywords of the stored tags, in order. It is empty before any are learned."""

        def read(parts: Parts) -> list[str]:
            with parts.snapshot.store.reading() as catalogue:
                return sorted(set().union(*catalogue.tags().values()))

        return self._with_parts(read)

    def predict(self, image: ImageLike, k: int | None = 5) -> list[tuple[str, float]]:
        """Return the likeliest words with their probabilities, which sum to 1 over all known words."""
        k, image = None if k is None else whole_number("k", k, 1), excerpt_of(image)
        return self._with_parts(lambda parts: _ranked(parts, predictions.predict(parts, image), k))

    def regions(self, image: ImageLike, k: int = 3, *, merge: bool = True) -> Regions:
        """Segment the picture and predict words for each region. `merge` joins neighbours that agree."""

        def label(parts: Parts) -> Regions:
            labels, features, _ = predictions.regions_of(parts, image)
            posteriors = parts.encoder(TAGGER).translation.of_regions(features[features.any(axis=1)])
            groups = merged_by_keywords(labels, posteriors) if merge else np.arange(len(posteriors))
            words = [_ranked(parts, posteriors[groups == group].mean(axis=0), k) for group in range(groups.max() + 1)]
            return Regions(np.append(groups, -1)[np.minimum(labels, len(groups))], words)

        return self._with_parts(label)

    def search(
        self, words: str | Iterable[str], k: int | None = 10, *, likely_only: bool = False, **filters: Any
    ) -> list[Hit]:
        """Return the images that are tagged with the words, then those likeliest to show them.

        `likely_only` leaves out those that probably do not.
        `filters` is any of `within`, `without`, `taken` and `where`.
        """
        among = Filter(**filters)
        k, asked = None if k is None else whole_number("k", k, 1), words if isinstance(words, str) else list(words)

        def rank(parts: Parts) -> list[Hit]:
            scores, probabilities = predictions.keyword_scores(parts, asked)
            return listed_by(parts, scores * parts.snapshot.filtered(among), probabilities, k, likely_only)

        return self._with_parts(rank)


def _from_photos(records: list[Record], unmatched: list[str]) -> dict[int, set[str]]:
    """Read each record's keywords from its file. Unreadable ones are added to `unmatched`."""

    def read(record: Record) -> set[str]:
        try:
            return set(keywords_of(record.path) if record.path else ())
        except ImageError as error:
            unmatched.append(str(error))
            return set()

    return dict(zip((record.id for record in records), stream(read, records, worker_count(None)), strict=True))


def _from_rows(
    catalogue: Catalogue, tags: PathLike | Mapping, image_column: str | int | None, encoding: str, unmatched: list[str]
) -> dict[int, set[str]]:
    """Take each record's keywords from a file or a mapping. Rows that name no record are added to `unmatched`."""
    if isinstance(tags, Mapping):
        names, where = Names(catalogue, Path()), "entry"
        rows = []
        for at, (name, words) in enumerate(tags.items(), 1):
            listed = words.split("," if "," in words else None) if isinstance(words, str) else words
            rows.append(TagRow(at, str(name), [*filter(None, map(keyword, listed))]))
    else:
        names, where = Names(catalogue, (file := Path(tags).expanduser()).parent), f"{tags}, line"
        rows = read_tags(file, names.is_known, image_column, encoding)
    found = defaultdict(set)
    for line, name, words in rows:
        try:
            found[names.record(name).id].update(words)
        except InputError as fault:
            unmatched.append(f"{where} {line}: {fault}")
    return found


def _ranked(parts: Parts, probabilities: np.ndarray, k: int | None) -> list[tuple[str, float]]:
    known = parts.encoder(TAGGER).words
    return [(known[at], float(probabilities[at])) for at in np.argsort(-probabilities, kind="stable")[:k]]
