"""The one path from a query to hits."""

from collections.abc import Iterable

from cbir.declarations import Reads
from cbir.engine.results import Hit
from cbir.engine.searching.match_graph import match_graph
from cbir.engine.searching.neighbours import ranker_of, verification_of
from cbir.engine.searching.query import ImageQuery
from cbir.engine.snapshot import Entry, Snapshot
from cbir.geometry.placement import Placement, place
from cbir.options import SearchOptions
from cbir.ranking import RANKERS, Scorer
from cbir.reranking import Reranker, Result
from cbir.reranking.augmentation import Augmented
from cbir.reranking.fusion import Fusion


def search(query: ImageQuery, k: int | None, scorer: Scorer | None = None) -> list[Hit]:
    """`scorer` stands in for the method's own ranker."""
    hits = []
    for entry, (_, score, agreement) in in_order(query.parts.snapshot, best_results(query, k, scorer), k):
        placement = None
        if agreement and agreement.verified:
            placement = place(agreement, query.features.frame, entry.frame, query.origin, query.options.refine)
        hits.append(hit_of(entry, score, agreement.count if agreement else 0, placement))
    return hits


def best_results(query: ImageQuery, k: int | None, scorer: Scorer | None = None) -> list[Result]:
    """The best `k` positions and any that tie with the last, in no order."""
    parts, options = query.parts, query.options
    by_method = len(query.features.keypoints) or query.reads is Reads.PICTURES
    blank = query.embeddings is None and not by_method and not RANKERS[options.method].uses_keywords
    if blank or not parts.snapshot.state.live:
        return []
    scorer = scorer or ranker_of(parts, options)
    if options.augment:
        scorer = Augmented(scorer, *match_graph(parts))
    if query.embeddings is not None and query.reads is not Reads.EMBEDDER:
        semantic = ranker_of(parts, SearchOptions(method="embedding"))
        scorer = Fusion(scorer, semantic) if by_method else semantic
    return Reranker(query, scorer, verification_of(parts, query), options).best(k)


def in_order(snapshot: Snapshot, results: Iterable[Result], k: int | None) -> list[tuple[Entry, Result]]:
    by_position = {result.position: result for result in results}
    found = [(entry, by_position[position]) for position, entry in snapshot.entries(by_position).items()]
    return sorted(found, key=lambda pair: (-pair[1].score, pair[0].order))[:k]


def hit_of(entry: Entry, score: float, inliers: int = 0, placement: Placement | None = None) -> Hit:
    """A hit is verified if it has a placement."""
    placed = placement._asdict() if placement else {"mirrored": False, "transform": None, "outline": None}
    placed |= {"outlines": placement.outline[None]} if placement else {}
    about = {**entry.locator._asdict(), "taken": entry.taken, "metadata": entry.metadata}
    return Hit(entry.id, entry.path, score, verified=bool(placement), inliers=inliers, **about, **placed)
