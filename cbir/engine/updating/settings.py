"""Creating an index with its build options, and changing those that can be changed afterwards."""

import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from cbir.declarations import Reads
from cbir.errors import InputError
from cbir.features import Extractor
from cbir.features.embedding import DEFAULT_MODEL, Embedder, full_name, load_embedder
from cbir.features.extractor import descriptor_options
from cbir.images import file_of
from cbir.options import BuildOptions
from cbir.ranking import ENCODERS, Arrays
from cbir.ranking.protocols import WORDS
from cbir.store import Model, Store, Writer


def borrowed_vocabulary(options: BuildOptions) -> Arrays:
    theirs = BuildOptions(**(state := (lender := Store(options.vocabulary or "")).state()).options)
    if (theirs.descriptor, theirs.learned) != (options.descriptor, options.learned):
        raise InputError(f"the vocabulary in {lender.folder} is for {theirs.descriptor} descriptors, not this index's")
    if WORDS not in state.models:
        raise InputError(f"the index in {lender.folder} has no vocabulary yet; finish building it first")
    return lender.read(state.models[WORDS].file, thorough=True)


def revised(store: Store, asked: Mapping[str, Any]) -> BuildOptions:
    """The options after this request. Only those that need no new features may change."""
    given = {name: value for name, value in asked.items() if value is not None}
    if "descriptor" in given:
        given |= descriptor_options(os.fspath(given["descriptor"]))
    if "vocabulary" in given:
        given["vocabulary"] = file_of(given["vocabulary"])
    if "kmeans" in given and "vocabulary" in given:
        raise InputError("a vocabulary from another index is not trained, so it cannot go with a choice of k-means")
    if not store.exists():
        return BuildOptions.choose(**given)
    recorded = BuildOptions(**store.state().options)
    wanted = replace(replace(recorded, vocabulary=None) if "kmeans" in given else recorded, **given)
    free = {"colour_constancy", *(("kmeans", "vocabulary") if recorded.keep_descriptors else ())}
    if recorded.keep_descriptors and not wanted.vocabulary and wanted.describing == recorded.describing:
        free.add("descriptor")
    for name, value in asdict(wanted).items():
        if value != (old := getattr(recorded, name)) and name not in free:
            old, value = ("descriptor", "another") if name == "learned" else (old, value)
            raise InputError(f"the index in {store.folder} was built with {name} {old}; for {value}, use a new folder")
    return wanted


def prepare(store: Store, asked: Mapping[str, Any], semantic: bool | str | Path) -> Embedder | None:
    """Refuse what makes no sense before anything is written. Returns the embedder to switch on, if there is one."""
    Extractor(options := revised(store, asked))
    if options.vocabulary and not store.exists():
        borrowed_vocabulary(options)
    recorded = store.state().embedder if store.exists() else None
    if isinstance(semantic, bool):
        return load_embedder(DEFAULT_MODEL) if semantic and not recorded else None
    if recorded and recorded["model"] != full_name(semantic):
        raise InputError(
            f"the index in {store.folder} uses the model {recorded['model']}; for another, use a new folder"
        )
    return None if recorded else load_embedder(semantic)


def apply(writer: Writer, asked: Mapping[str, Any], embedder: Embedder | None) -> None:
    """Create the index, or switch its options and drop what was derived under the old ones, in one commit."""
    options = revised(store := writer.store, asked)
    if not store.exists():
        writer.create(asdict(replace(options, vocabulary=None)))
    recorded = BuildOptions(**(state := store.state()).options)
    if options == recorded and not embedder:
        return
    stale = {
        **dict.fromkeys((Reads.PICTURES, Reads.TAGS), options.colour_constancy != recorded.colour_constancy),
        Reads.DESCRIPTORS: replace(options, colour_constancy=recorded.colour_constancy) != recorded,
    }
    lent = (
        options.vocabulary and stale[Reads.DESCRIPTORS] and writer.write(f"{WORDS}-model", borrowed_vocabulary(options))
    )
    with writer.commit() as changes:
        changes.set_options(asdict(options))
        changes.drop_files(model.file for model in state.every_model if stale.get(model.declared.reads))
        if lent:
            changes.activate_model(Model(WORDS, lent, replace(ENCODERS[WORDS].declared, outgrown=False, given=True)))
        if embedder:
            changes.set_embedder(embedder.name, embedder.revision, embedder.dimension)
