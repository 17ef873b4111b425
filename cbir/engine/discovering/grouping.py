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
from cbir.ranking import Query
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
    linkage: float = 0.2  # two groups merge if the pairs across them have this mean probability
    semantic_linkage: float = 0.09  # or this with embeddings, which give a subject's other poses a lower one
    max_bridge: float = 0.9  # but not if more than this share comes from one picture, which may show both things
    min_best_pair: float = 0.55  # a group needs one pair this probable, or it may hold only look-alikes
    cosine_power: float = 0.7  # with embeddings, the keypoints' probability is scaled by the cosine to this power


GROUPING = GroupingParameters()


def groups_of(parts: Parts, filters: Filter, workers: int, report: Reporter) -> list[list[Entry]]:
    """Return the groups of two images or more: the largest first, and in each the most typical image first."""
    entries = parts.snapshot.entries(np.flatnonzero(parts.snapshot.filtered(filters)))
    ordered = sorted(entries.values(), key=lambda entry: entry.order)
    numbers = {entry.position: number for number, entry in enumerate(ordered)}
    graph: dict[int, dict[int, float]] = {number: defaultdict(float) for number in numbers.values()}
    embedded = _embedded(parts)
    for position, hits in _neighbours(parts, filters, entries, embedded, workers, report).items():
        for other, probability in hits.items():
            graph[numbers[position]][numbers[other]] += probability / 2
            graph[numbers[other]][numbers[position]] += probability / 2
    groups = []
    threshold = GROUPING.semantic_linkage if embedded.any() else GROUPING.linkage
    for cluster in average_linkage(graph, threshold, GROUPING.max_bridge):
        pairs = (graph[first][second] for first in cluster for second in graph[first].keys() & cluster)
        group = [ordered[number] for number in cluster]
        # The frames of one video count as one picture, as each is much like the next.
        pictures = {entry.key if entry.seconds is None else entry.id for entry in group}
        if len(pictures) > 1 and max(pairs) >= GROUPING.min_best_pair:
            groups.append(group)
    return sorted(groups, key=lambda group: (-len(group), group[0].order))


def _neighbours(
    parts: Parts, filters: Filter, entries: dict[int, Entry], embedded: np.ndarray, workers: int, report: Reporter
) -> Neighbours:
    """Return each image's hits. They are kept beside the index, so after an update only a few are searched for.

    Those are the new images, their hits, and the images that have lost a hit.
    """
    snapshot, positions = parts.snapshot, {entry.key: position for position, entry in entries.items()}
    lacking = snapshot.keys[snapshot.live & ~embedded].tolist() if embedded.any() else None
    kept = KeptAnswers(snapshot, snapshot.store.groups, GROUPING, MODELS, FUSION_MODELS, lacking)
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
    allowed, probabilities = allowed.copy(), np.zeros(len(allowed))
    allowed[position] = False
    query = stored_query(parts, position, allowed, thorough=True)
    if len(query.features.keypoints):
        (shortlist := shortlist_of(parts, query)).verify(GROUPING.neighbours, GROUPING.patience)
        pipeline = Pipeline(shortlist, SearchOptions())
        probabilities[list(shortlist.candidates)] = list(map(pipeline.probability, shortlist.candidates.values()))
    if embedded[position]:
        probabilities = _with_embeddings(parts, query, position, probabilities, embedded)
    best = top_positions(probabilities * (probabilities >= GROUPING.min_probability), GROUPING.neighbours)
    return dict(zip(best.tolist(), probabilities[best].round(6).tolist(), strict=True))


def _with_embeddings(
    parts: Parts, query: Query, position: int, by_keypoints: np.ndarray, embedded: np.ndarray
) -> np.ndarray:
    """Combine the probabilities from the keypoints with those from the embeddings alone, so that either is enough.

    Keypoints also verify a background that two subjects share, so they count only as far as the embeddings agree.
    And where they confirm some view, the thing is rigid, so the look-alikes that they refuse count for less.
    """
    ranker = ranker_of(parts, SearchOptions(method="embedding"))
    query.embedding, compared = ranker.stored(position), np.flatnonzero(by_keypoints * embedded)
    confirmed, alike = by_keypoints.copy(), np.zeros(len(by_keypoints))
    confirmed[compared] *= ranker.cosines(query, compared).clip(0, 1) ** GROUPING.cosine_power
    (shortlist := shortlist_of(parts, query)).scores = np.zeros(len(alike))
    fusion = Fusion(ranker, unrelated_cosine(parts.snapshot.state.embedder or {}), has_local=False, orders=True)
    evidence = fusion.evidence(shortlist, [], query.allowed[:, 0] * 1.0)
    alike[evidence.positions] = fused(evidence)[1] * (1 - confirmed.max())
    return 1 - (1 - alike) * (1 - confirmed)
