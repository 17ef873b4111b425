"""Learning keywords from an index's tagged images, and predicting them for the others."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from cbir.engine.results import WordsReport
from cbir.engine.segments.making import tagged_images
from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot.names import Names
from cbir.engine.updating.update import PathLike
from cbir.errors import ImageError, InputError
from cbir.features.embedding import unrelated_cosine
from cbir.keywords.lexicon import keyword
from cbir.keywords.metadata import keywords_of
from cbir.keywords.regions import columns_of
from cbir.keywords.segmenters import SEGMENTERS
from cbir.keywords.tag_files import TagRow, read_tags
from cbir.keywords.tagger import Tagger
from cbir.parallel import stream, worker_count
from cbir.ranking.protocols import TAGGER
from cbir.store import Catalogue, Model, Record, Writer

Tags = PathLike | Mapping[PathLike, Iterable[str] | str] | None

_log = logging.getLogger("cbir")


def _from_photos(records: list[Record], unmatched: list[str]) -> dict[int, set[str]]:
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
    if isinstance(tags, Mapping):
        names, where = Names(catalogue, Path()), "entry"
        listed = (
            (name, words.split("," if "," in words else None) if isinstance(words, str) else words)
            for name, words in tags.items()
        )
        rows = [
            TagRow(at, str(name), [*filter(None, map(keyword, words))]) for at, (name, words) in enumerate(listed, 1)
        ]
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


def learn(
    parts: Parts,
    tags: Tags,
    segmenter: str,
    groups: Iterable[str],
    semantic: bool | None,
    image_column: str | int | None,
    encoding: str,
) -> WordsReport:
    snapshot = parts.snapshot
    columns, unmatched = columns_of(groups), list[str]()
    SEGMENTERS[segmenter]
    if semantic and not snapshot.state.embedder:
        raise InputError("this index has no embeddings; add them with `cbir index --semantic`")
    if tags is None:
        found = _from_photos(list(dict.fromkeys(entry.record for entry in snapshot.entries().values())), unmatched)
    else:
        with snapshot.store.reading() as catalogue:
            found = _from_rows(catalogue, tags, image_column, encoding, unmatched)
    for problem in unmatched:
        _log.warning("%s", problem)
    given = {record: words for record, words in found.items() if words}
    if not given:
        source = "carries XMP or IPTC keywords; give a file of tags" if tags is None else "was given a keyword"
        raise InputError(f"no indexed image {source}")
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
            if changes.tags() == given:  # else some were removed meanwhile, and it is trained again on first use
                changes.activate_model(model)
    return WordsReport(len(tagged.tags), len(tagger.words), "semantic" if tagger.semantic else "translation", unmatched)
