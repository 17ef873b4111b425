"""Creating an index with its build options, and changing those that can be changed afterwards."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from cbir.errors import InputError
from cbir.features import Extractor
from cbir.features.extractor import descriptor_options
from cbir.options import BuildOptions
from cbir.ranking import Arrays
from cbir.ranking.protocols import EMBEDDINGS, TAGGER, WORDS
from cbir.store import Model, Store, Writer, segments
from cbir.store.catalogue import FORMAT_VERSION, put_setting

_NEVER_OUTGROWN = 2**40  # images


def borrowed_vocabulary(lender: Store, options: BuildOptions) -> Arrays:
    snapshot = lender.snapshot()
    theirs = BuildOptions(**snapshot.options)
    if (theirs.descriptor, theirs.learned) != (options.descriptor, options.learned):
        raise InputError(f"the vocabulary in {lender.folder} is for {theirs.descriptor} descriptors, not this index's")
    if WORDS not in snapshot.models:
        raise InputError(f"the index in {lender.folder} has no vocabulary yet; finish building it first")
    return lender.read(snapshot.models[WORDS].file, thorough=True)


def revised(store: Store, asked: Mapping[str, Any]) -> BuildOptions:
    """The options after this request. Only those that need no new features may change."""
    given = {name: value for name, value in asked.items() if value is not None}
    if "descriptor" in given:
        given |= descriptor_options(given["descriptor"])
    if "kmeans" in given and "vocabulary" in given:
        raise InputError("a vocabulary from another index is not trained, so it cannot go with a choice of k-means")
    if not store.exists():
        return BuildOptions.choose(**given)
    recorded = BuildOptions(**store.setting("options"))
    wanted = replace(replace(recorded, vocabulary=None) if "kmeans" in given else recorded, **given)
    if wanted.colour_constancy != recorded.colour_constancy and TAGGER in store.snapshot().models:
        raise InputError(f"the words in {store.folder} were learned with another colour constancy; use a new folder")
    free = {"colour_constancy", *(("kmeans", "vocabulary") if recorded.keep_descriptors else ())}
    if recorded.keep_descriptors and not wanted.vocabulary and wanted.describing == recorded.describing:
        free.add("descriptor")
    for name, value in asdict(wanted).items():
        if value != (old := getattr(recorded, name)) and name not in free:
            old, value = ("descriptor", "another") if name == "learned" else (old, value)
            raise InputError(f"the index in {store.folder} was built with {name} {old}; for {value}, use a new folder")
    return wanted


def check(store: Store, asked: Mapping[str, Any]) -> None:
    """Refuse what makes no sense, before anything is written."""
    Extractor(options := revised(store, asked))
    if options.vocabulary and not store.exists():
        borrowed_vocabulary(Store(options.vocabulary), options)


def apply(writer: Writer, asked: Mapping[str, Any]) -> None:
    """Create the index, or switch its options and drop what was derived under the old ones, in one commit."""
    store = writer.store
    options = revised(store, asked)
    if not store.exists():
        writer.create({"options": asdict(replace(options, vocabulary=None)), "exclude": []})
    snapshot = store.snapshot()
    if options == (recorded := BuildOptions(**snapshot.options)):
        return
    kept = {
        EMBEDDINGS,
        TAGGER,
        *([WORDS] if replace(options, colour_constancy=recorded.colour_constancy) == recorded else []),
    }
    lent = borrowed_vocabulary(Store(options.vocabulary), options) if options.vocabulary and WORDS not in kept else None
    model = lent and Model(WORDS, writer.write(f"{WORDS}-model", lent), _NEVER_OUTGROWN, 0)
    with writer.commit() as files:
        files.db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        put_setting(files.db, "options", asdict(options))
        for old in (*snapshot.models.values(), *snapshot.staged.values()):
            if old.name not in kept:
                segments.drop_derived(files.db, old.file)
        if model:
            segments.put_model(files.db, model)
