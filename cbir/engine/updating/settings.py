"""Creating an index with its build options, and changing those that can be changed afterwards."""

import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeAlias

from cbir.declarations import Reads
from cbir.engine.snapshot import Snapshot
from cbir.engine.snapshot.descriptors import readers_of
from cbir.engine.snapshot.pictures import Embedders
from cbir.errors import ImageError, InputError
from cbir.features import Extractor
from cbir.features.embedding import Function, is_function, record_of, supply
from cbir.features.extractor import descriptor_options
from cbir.features.networks.files import full_name
from cbir.images import file_of
from cbir.options import BuildOptions
from cbir.ranking import EMBEDDERS, ENCODERS, Arrays
from cbir.ranking.protocols import WORDS
from cbir.store import Model, Store, Writer
from cbir.store.jpegs import THUMBNAILS

Choice: TypeAlias = bool | str | Path | Function  # of an embedder

_SIFT_VARIANTS = {"sift", "rootsift", "sift-quick", "rootsift-quick"}


def borrowed_vocabulary(options: BuildOptions) -> Arrays:
    """Read the vocabulary of the index that `options.vocabulary` names."""
    theirs = BuildOptions(**(state := (lender := Store(options.vocabulary or "")).state()).options)
    if (theirs.descriptor, theirs.learned) != (options.descriptor, options.learned):
        raise InputError(f"the vocabulary in {lender.folder} is for {theirs.descriptor} descriptors, not this index's")
    if WORDS not in state.models:
        raise InputError(f"the index in {lender.folder} has no vocabulary yet; finish building it first")
    return lender.read(state.models[WORDS].file, thorough=True)


def revised(store: Store, asked: Mapping[str, Any], rebuild: bool = False) -> BuildOptions:
    """Return the options after this request. A change that needs new features takes `rebuild`, but for SIFT's."""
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
    if rebuild:  # these say what the user wants, whatever the defaults become
        kept = {name: getattr(recorded, name) for name in ("preset", "colour_constancy", "thumbnails")}
        return BuildOptions.choose(**kept | given)
    wanted = replace(replace(recorded, vocabulary=None) if "kmeans" in given else recorded, **given)
    free = {"colour_constancy", "kmeans", "thumbnails", "vocabulary"}
    if not wanted.vocabulary and {wanted.descriptor, recorded.descriptor} <= _SIFT_VARIANTS:
        free.add("descriptor")
    for name, value in asdict(wanted).items():
        if value != (old := getattr(recorded, name)) and name not in free:
            old, value = ("descriptor", "another") if name == "learned" else (old, value)
            raise InputError(f"the index in {store.folder} was built with {name} {old}; for {value}, add --rebuild")
    return wanted


def prepare(store: Store, asked: Mapping[str, Any], choices: Mapping[str, Choice], rebuild: bool) -> Embedders:
    """Refuse what makes no sense before anything is written. Returns the embedders to switch on."""
    Extractor(options := revised(store, asked, rebuild))
    if options.vocabulary and (rebuild or not store.exists()):
        borrowed_vocabulary(options)
    recorded, new = store.state().embedders if store.exists() else {}, {}
    for part, choice in choices.items():
        if choice is False or choice is None:
            continue
        if (row := EMBEDDERS[part]).reads_text and callable(choice):
            takes = "takes True, or a model's hub name or folder"
            raise InputError(f"`{row.option}` {takes}; only `semantic` takes a function")
        if part not in recorded:
            new[part] = record_of(row.default_model if choice is True else choice, with_text=row.reads_text)
        elif callable(choice) and is_function(recorded[part]):
            supply(recorded[part], choice)
        elif choice is not True and (callable(choice) or recorded[part]["model"] != full_name(choice)):
            model = recorded[part]["model"]
            raise InputError(f"the index in {store.folder} uses the model {model}; for another, use a new folder")
    return new


def supply_function(store: Store, function: Function) -> None:
    """Hand over the user's own embedding function, which an index cannot store."""
    if not (callable(function) and (record := store.state().embedder) and is_function(record)):
        raise InputError("`semantic` here takes a function, and only for an index that was built with it")
    supply(record, function)


def renewed(embedders: Embedders) -> Embedders:
    """Return the same models, read as a new index would read them."""
    return {
        part: record if is_function(record) else record_of(record["model"], record["revision"])
        for part, record in embedders.items()
    }


def apply(writer: Writer, options: BuildOptions, embedders: Embedders) -> None:
    """Create the index, or switch its options and drop what was derived under the old ones, in one commit."""
    if not writer.store.exists():
        writer.create(asdict(replace(options, vocabulary=None)))
    recorded = BuildOptions(**(state := writer.state).options)
    new = {part: record for part, record in embedders.items() if part not in state.embedders}
    if options == recorded and not new:
        return
    besides = replace(options, colour_constancy=recorded.colour_constancy, thumbnails=recorded.thumbnails)
    stale = {
        **dict.fromkeys((Reads.PICTURES, Reads.TAGS), options.colour_constancy != recorded.colour_constancy),
        Reads.DESCRIPTORS: besides != recorded,
    }
    lent = None
    if stale[Reads.DESCRIPTORS]:
        _require_descriptors(Snapshot(writer.store))
        lent = options.vocabulary and writer.write(f"{WORDS}-model", borrowed_vocabulary(options))
    with writer.commit() as changes:
        changes.set_options(asdict(options))
        changes.drop_files(model.file for model in state.every_model if stale.get(model.declared.reads))
        if lent:
            changes.activate_model(Model(WORDS, lent, replace(ENCODERS[WORDS].declared, outgrown=False, given=True)))
        changes.set_embedders(new)
        if options.thumbnails != recorded.thumbnails:
            changes.drop_files(file for segment in state.segments for file in THUMBNAILS.files(segment).values())
            changes.set_thumbnails_due(options.thumbnails)


def _require_descriptors(snapshot: Snapshot) -> None:
    """Raise unless descriptors can be had. Without them, an index that gave up its words could not be searched."""
    try:
        readers_of(snapshot, snapshot.segments)
    except ImageError as error:
        raise InputError(f"this index stores no descriptors, so that change needs its photos: {error}") from error
