"""The inverted file of a large index: the speed of its scan, beside plain reads and the asmk package."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median
from types import SimpleNamespace
from typing import Any

import numpy as np

import cbir
from benchmarks.common import timed
from benchmarks.internals.probes import parts_of
from cbir.engine.searching.query import ImageQuery
from cbir.engine.searching.search import search
from cbir.engine.searching.shortlists import ranker_of
from cbir.engine.segments.parts import Parts
from cbir.evaluation.datasets import Task
from cbir.kernels import kernel
from cbir.options import SearchOptions
from cbir.ranking import Query


def _queries(parts: Parts, tasks: Sequence[Task]) -> list[ImageQuery]:
    queries = [ImageQuery(parts, task.image, task.region, SearchOptions(verify=False)) for task in tasks]
    return [query for query in queries if len(query.words.words)]


def bring_into_memory(index: cbir.Index) -> None:
    for part in parts_of(index).parts("words"):
        for name in ("entries", "signatures"):
            part[name].reshape(-1)[::256].sum()


@kernel
def _read_lists(words: np.ndarray, offsets: np.ndarray, entries: np.ndarray, signatures: np.ndarray) -> np.uint64:
    total = np.uint64(0)
    for pair in words >> 1:
        for bits in signatures[2 * offsets[pair] : 2 * offsets[pair + 1]]:
            total ^= bits
        for entry in entries[offsets[pair] : offsets[pair + 1]]:
            total ^= np.uint64(entry)
    return total


def scan_rates(folder: Path, tasks: Sequence[Task]) -> dict[str, float]:
    """The scan beside mere reads."""
    mapped = parts_of(cbir.Index.open(folder))
    ranker: Any = ranker_of(mapped, SearchOptions())
    queries, segments = _queries(mapped, tasks), range(len(ranker.parts))
    probes = [ranker.prepare(query, ()) for query in queries]
    gigabytes = (
        sum(ranker.list_lengths[probe[0] >> 1].sum() for probe in probes)
        * (16 + ranker.parts[0]["entries"].itemsize)
        / 1e9
    )

    def scan(chosen: Sequence[Any]) -> None:
        for probe in chosen:
            for segment in segments:
                ranker.scan(probe, segment)

    def read_lists() -> None:
        for probe in probes:
            for part in ranker.parts:
                _read_lists(probe[0], part["offsets"], part["entries"], part["signatures"].reshape(-1))

    def best(work: Any, *arguments: Any) -> float:
        return min(timed(work, *arguments)[1] for _ in range(3))

    block = ranker.parts[0]["signatures"].reshape(-1)
    return {
        "scan, GB/s": gigabytes / best(scan, probes),
        "reading the same lists, GB/s": gigabytes / best(read_lists),
        "reading one block from end to end, GB/s": block.nbytes / 1e9 / best(np.bitwise_xor.reduce, block),
    }


def beside_asmk(folder: Path, tasks: Sequence[Task]) -> dict[str, float]:
    """The package searches the very same postings, in one handedness, and is spared its slow search for words."""
    from asmk.inverted_file import IVF
    from asmk.kernel import ASMKKernel

    mapped = parts_of(cbir.Index.open(folder))
    parts, encoder, queries = mapped.parts("words"), mapped.encoder("words"), _queries(mapped, tasks)
    pairs = np.concatenate([np.arange(encoder.pairs).repeat(np.diff(part["offsets"])) for part in parts])
    entries = np.concatenate(
        [part["entries"].astype(np.int64) + 2 * start for part, start in zip(parts, mapped.starts, strict=False)]
    )
    order = np.argsort(words := 2 * pairs + (entries & 1))
    counts = np.bincount(words, minlength=2 * encoder.pairs)
    signatures = np.concatenate([part["signatures"] for part in parts]).view(np.uint32)
    vectors, images = (np.split(column[order], counts.cumsum()[:-1]) for column in (signatures, entries >> 1))
    lengths, idf = np.bincount(entries >> 1) + 1.0, np.log(mapped.snapshot.state.live / np.maximum(counts, 1)) ** 2
    theirs = IVF(lengths, len(lengths), vectors, images, counts, idf, 0, use_idf=True)

    def similarity(*arguments: Any) -> Any:
        return ASMKKernel.similarity(binary, *arguments, alpha=3.0, similarity_threshold=0.0)

    def aggregate(query: Query) -> None:
        binary.aggregate_image(query.features.descriptors.astype(np.float32), query.words.words)

    def rank_theirs(query: Query) -> None:
        bag = query.words.bag
        theirs.search(bag.signatures.view(np.uint32), bag.words, similarity_func=similarity, topk=10)

    def rank_ours(query: ImageQuery) -> None:
        del query.words  # so that finding them is timed
        search(query, 10)

    even = encoder.quantiser.codebook.centroids.astype(np.float32)
    centroids = np.hstack([even, even[:, encoder.space.permutation]]).reshape(-1, even.shape[1])
    binary, plain = ASMKKernel(SimpleNamespace(centroids=centroids), binary=True), SearchOptions(verify=False)
    ours = (timed(rank_ours, query)[1] for query in queries * 3)
    whole, searching = median(ours), median(timed(rank_theirs, query)[1] for query in queries)
    return {
        "cbir: finding words, aggregating and scanning, ms": 1000 * whole,
        "asmk: aggregating and scanning, ms": 1000
        * (searching + median(timed(aggregate, query)[1] for query in queries)),
        "cbir: scanning alone, ms": 1000
        * median(timed(ranker_of(mapped, plain).score, query)[1] for query in queries * 3),
        "asmk: scanning alone, ms": 1000 * searching,
    }
