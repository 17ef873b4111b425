"""Groups of pictures of one thing, place or subject.

Each image is searched for, by what the index stores of it. The probabilities of its hits are the edges of a sparse
graph, which average linkage then cuts into groups.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np

from cbir.engine.discovering.linkage import average_linkage
from cbir.engine.discovering.result_cache import KeptAnswers
from cbir.engine.progress import Reporter
from cbir.engine.searching.shortlists import ranker_of, shortlist_of, stored_query
from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot import Entry
from cbir.features.embedding import unrelated_cosine
from cbir.options import Filter, SearchOptions
from cbir.parallel import stream
from cbir.ranking.protocols import EMBEDDINGS
from cbir.reranking import Pipeline
from cbir.reranking.fusion import Fusion
from cbir.reranking.scorer import FUSION_MODELS, MODELS, fused
from cbir.reranking.shortlist import top_positions

Neighbours = dict[int, dict[int, float]]  # for each image, the probability of each hit in a search for it


@dataclass(frozen=True)
class GroupingParameters:
    neighbours: int = 100  # the most hits of one image. A group can have a few times as many images
    patience: int = 10  # failures in a row, after which no more of an image's hits are verified
    min_probability: float = 0.02  # a less probable hit is no edge
    linkage: float = 0.21  # two groups merge if the pairs across them have this mean probability


GROUPING = GroupingParameters()


def groups_of(parts: Parts, filters: Filter, workers: int, report: Reporter) -> list[list[Entry]]:
    """Return the groups of two images or more: the largest first, and in each the most typical image first."""
    entries = parts.snapshot.entries(np.flatnonzero(parts.snapshot.filtered(filters)))
    ordered = sorted(entries.values(), key=lambda entry: entry.order)
    numbers = {entry.position: number for number, entry in enumerate(ordered)}
    graph: dict[int, dict[int, float]] = {number: defaultdict(float) for number in numbers.values()}
    for position, hits in _neighbours(parts, filters, entries, workers, report).items():
        for other, probability in hits.items():
            graph[numbers[position]][numbers[other]] += probability / 2
            graph[numbers[other]][numbers[position]] += probability / 2
    groups = ([ordered[number] for number in cluster] for cluster in average_linkage(graph, GROUPING.linkage))
    return sorted(filter(_is_worth_listing, groups), key=lambda group: (-len(group), group[0].order))


def _is_worth_listing(group: list[Entry]) -> bool:
    """Say whether it has several pictures. The frames of one video count as one, as each is much like the next."""
    return len({entry.key if entry.seconds is None else entry.id for entry in group}) > 1


def _neighbours(parts: Parts, filters: Filter, entries: dict[int, Entry], workers: int, report: Reporter) -> Neighbours:
    """Return each image's hits. They are kept beside the index, so after an update only a few are searched for.

    Those are the new images, their hits, and the images that have lost a hit.
    """
    snapshot, positions = parts.snapshot, {entry.key: position for position, entry in entries.items()}
    embedded = _embedded(parts)
    lacking = snapshot.keys[snapshot.live & ~embedded].tolist() if embedded.any() else None
    kept = KeptAnswers(snapshot, snapshot.store.folder / "groups.json.gz", GROUPING, MODELS, FUSION_MODELS, lacking)
    found = {
        positions[key]: {positions[other]: probability for other, probability in hits}
        for key, hits in kept.get(filters) or ()
        if key in positions and all(other in positions for other, _ in hits)
    }
    allowed = np.isin(np.arange(len(embedded)), list(entries))[:, None].repeat(2, axis=1)

    def search(stage: str, asked: Collection[int]) -> None:
        answers = stream(partial(_hits, parts, allowed, embedded), asked, workers)
        for done, (position, hits) in enumerate(zip(asked, answers, strict=True), 1):
            found[position] = hits
            report(stage, done, len(asked))

    if new := entries.keys() - found.keys():
        search("Grouping", new)
        search("Regrouping", {other for position in new for other in found[position]} - new)
        by_key = [[entries[at].key, [[entries[other].key, p] for other, p in found[at].items()]] for at in found]
        kept.put(filters, by_key)
    return found


def _embedded(parts: Parts) -> np.ndarray:
    """Say for each position whether its image has an embedding."""
    if not (parts.snapshot.state.embedder and EMBEDDINGS in parts.snapshot.state.models and parts.tables):
        return np.zeros(len(parts.snapshot.live), bool)
    return np.concatenate([part["vectors"].any(axis=1) for part in parts.parts(EMBEDDINGS)])


def _hits(parts: Parts, allowed: np.ndarray, embedded: np.ndarray, position: int) -> dict[int, float]:
    """Search for an indexed image, and return the probabilities of its hits."""
    query = stored_query(parts, position, allowed := allowed.copy(), thorough=True)
    allowed[position] = False
    shortlist, probabilities = shortlist_of(parts, query), np.zeros(len(allowed))
    if has_features := len(query.features.keypoints) > 0:
        shortlist.verify(GROUPING.neighbours, GROUPING.patience)
    else:
        shortlist.scores = np.zeros(len(allowed))
    pipeline = Pipeline(shortlist, SearchOptions())
    for other, candidate in shortlist.candidates.items():
        probabilities[other] = pipeline.probability(candidate)
    if embedded[position]:
        semantic = ranker_of(parts, SearchOptions(method="embedding"))
        query.embedding = semantic.stored(position)
        fusion = Fusion(semantic, unrelated_cosine(parts.snapshot.state.embedder or {}), has_features, True)
        evidence = fusion.evidence(shortlist, [], allowed[:, 0] * 1.0)
        # Keypoints also verify a background that two subjects share, so they count as far as the embeddings agree.
        seen = evidence.positions
        verified = probabilities[seen] * np.where(embedded[seen], evidence.of_images["cosine"], 1)
        probabilities[seen] = 1 - (1 - fused(evidence)[1]) * (1 - verified)
    best = top_positions(probabilities * (probabilities >= GROUPING.min_probability), GROUPING.neighbours)
    return dict(zip(best.tolist(), probabilities[best].round(6).tolist(), strict=True))
