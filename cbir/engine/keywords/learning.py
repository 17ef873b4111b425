"""Learning keywords from an index's tagged images, and predicting them for the others."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from cbir.engine.results import WordsReport
from cbir.engine.segments.making import tagged_images
from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot import Entry
from cbir.engine.updating.update import PathLike
from cbir.errors import ImageError, InputError
from cbir.keywords.lexicon import keyword
from cbir.keywords.metadata import keywords_of
from cbir.keywords.regions import columns_of
from cbir.keywords.segmenters import SEGMENTERS
from cbir.keywords.tag_files import TagRow, read_tags
from cbir.keywords.tagger import Tagger
from cbir.parallel import stream, worker_count
from cbir.ranking.protocols import TAGGER
from cbir.store import Model, Writer
from cbir.text import composed

Tags = PathLike | Mapping[PathLike, Iterable[str] | str] | None

_log = logging.getLogger("cbir")


class _Names:
    """Finds the indexed image that a row means: by id, by path, or by an ending that only one path has."""

    def __init__(self, entries: Mapping[int, Entry], folder: Path) -> None:
        self._folder, self._exact, self._by_file_name = folder, defaultdict(list), defaultdict(list)
        for position, entry in entries.items():
            self._exact[entry.id].append(position)
            self._by_file_name[_folded(entry.id).rpartition("/")[2]].append(entry.id)

    def candidates(self, name: str) -> list[str]:
        for label in (name, os.path.abspath(self._folder / os.path.expanduser(name.replace("\\", "/")))):
            if label in self._exact:
                return [label]
        ending = _folded(name).removeprefix("./")
        alike = self._by_file_name.get(ending.rpartition("/")[2], ())
        return [label for label in dict.fromkeys(alike) if f"/{_folded(label)}".endswith(f"/{ending}")]

    def positions(self, label: str) -> list[int]:
        return self._exact[label]


def _folded(name: str) -> str:
    return composed(name).lower().replace("\\", "/")


def _from_photos(entries: Mapping[int, Entry], unmatched: list[str]) -> dict[int, set[str]]:
    def read(entry: Entry) -> set[str]:
        try:
            return set(keywords_of(entry.record.path) if entry.record.path else ())
        except ImageError as error:
            unmatched.append(str(error))
            return set()

    return dict(zip(entries, stream(read, entries.values(), worker_count(None)), strict=True))


def _from_rows(entries: Mapping[int, Entry], tags: PathLike | Mapping, unmatched: list[str]) -> dict[int, set[str]]:
    if isinstance(tags, Mapping):
        candidates, where = (names := _Names(entries, Path())).candidates, "entry"
        listed = (
            (name, words.split("," if "," in words else None) if isinstance(words, str) else words)
            for name, words in tags.items()
        )
        rows = [
            TagRow(at, str(name), [*filter(None, map(keyword, words))]) for at, (name, words) in enumerate(listed, 1)
        ]
    else:
        names, where = _Names(entries, (file := Path(tags).expanduser()).parent), f"{tags}, line"
        candidates = cache(names.candidates)
        rows = read_tags(file, lambda name: bool(candidates(name)))
    found = defaultdict(set)
    for line, name, words in rows:
        if len(labels := candidates(name)) == 1:
            for position in names.positions(labels[0]):
                found[position].update(words)
        else:
            cause = f"could be any of {len(labels)} images; give its folder too" if labels else "is not in the index"
            unmatched.append(f"{where} {line}: {name or 'an empty name'} {cause}")
    return found


def learn(parts: Parts, tags: Tags, segmenter: str, groups: Iterable[str], semantic: bool | None) -> WordsReport:
    snapshot = parts.snapshot
    columns, entries, unmatched = columns_of(groups), snapshot.entries(), list[str]()
    SEGMENTERS[segmenter]
    if semantic and not snapshot.state.embedder:
        raise InputError("this index has no embeddings; add them with `cbir index --semantic`")
    found = _from_photos(entries, unmatched) if tags is None else _from_rows(entries, tags, unmatched)
    for problem in unmatched:
        _log.warning("%s", problem)
    given = {entries[position].record.id: words for position, words in found.items() if words}
    if not given:
        source = "carries XMP or IPTC keywords; give a file of tags" if tags is None else "was given a keyword"
        raise InputError(f"no indexed image {source}")
    how = {
        "segmenter": segmenter,
        "columns": columns.tolist(),
        "semantic": bool(snapshot.state.embedder) and semantic is not False,
    }
    tagged = tagged_images(snapshot, given, how, parts.parts)
    tagger = Tagger(arrays := Tagger.fit(tagged, worker_count(None)))
    with Writer.locked(snapshot.store) as writer:
        model = Model(TAGGER, writer.write(f"{TAGGER}-model", arrays), Tagger.declared)
        with writer.commit() as changes:
            changes.set_tags(given, how)
            if changes.tags() == given:  # else some were removed meanwhile, and it is trained again on first use
                changes.activate_model(model)
    return WordsReport(len(tagged.tags), len(tagger.words), "semantic" if tagger.semantic else "translation", unmatched)
