"""The one path from a query to hits."""

from collections.abc import Callable
from itertools import islice

from cbir.declarations import Reads
from cbir.engine.results import Hit
from cbir.engine.searching.match_graph import match_graph
from cbir.engine.searching.moments import one_for_each_moment
from cbir.engine.searching.neighbours import ranker_of, verification_of
from cbir.engine.searching.query import ImageQuery
from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot import Entry
from cbir.geometry.placement import Placement, place
from cbir.options import SearchOptions
from cbir.ranking import RANKERS, Scorer
from cbir.reranking import Reranker, Result
from cbir.reranking.augmentation import Augmented
from cbir.reranking.fusion import Fusion


def search(query: ImageQuery, k: int | None, scorer: Scorer | None = None) -> list[Hit]:
    """`scorer` stands in for the method's own ranker."""
    if not (reranker := _reranker_of(query, scorer)):
        return []
    hits = []
    for entry, (_, score, agreement) in in_order(query.parts, reranker.best, k, reranker.is_verified):
        placement = None
        if agreement and agreement.verified:
            placement = place(agreement, query.features.frame, entry.frame, query.origin, query.options.refine)
        hits.append(hit_of(entry, score, agreement.count if agreement else 0, placement))
    return hits


def _reranker_of(query: ImageQuery, scorer: Scorer | None) -> Reranker | None:
    """None if there is nothing to search for, or among."""
    parts, options = query.parts, query.options
    by_method = len(query.features.keypoints) or query.reads is Reads.PICTURES
    blank = query.embeddings is None and not by_method and not RANKERS[options.method].uses_keywords
    if blank or not parts.snapshot.state.live:
        return None
    scorer = scorer or ranker_of(parts, options)
    if options.augment:
        scorer = Augmented(scorer, *match_graph(parts))
    if query.embeddings is not None and query.reads is not Reads.EMBEDDER:
        semantic = ranker_of(parts, SearchOptions(method="embedding"))
        scorer = Fusion(scorer, semantic) if by_method else semantic
    return Reranker(query, scorer, verification_of(parts, query), options)


def in_order(
    parts: Parts,
    best: Callable[[int | None], list[Result]],
    k: int | None,
    is_verified: Callable[[int], bool] = lambda position: False,
) -> list[tuple[Entry, Result]]:
    """The first `k` hits. `best` gives a number of results, and is asked for more if frames of videos were merged."""
    depth = k
    while True:
        by_position = {result.position: result for result in best(depth)}
        found = [(entry, by_position[position]) for position, entry in parts.snapshot.entries(by_position).items()]
        ranked = sorted(found, key=lambda pair: (-pair[1].score, pair[0].order))
        kept = list(islice(one_for_each_moment(parts, ranked, is_verified), k))
        if depth is None or len(kept) == k or len(by_position) < depth:
            return kept
        depth *= 4


def hit_of(entry: Entry, score: float, inliers: int = 0, placement: Placement | None = None) -> Hit:
    """A hit is verified if it has a placement."""
    placed = placement._asdict() if placement else {"mirrored": False, "transform": None, "outline": None}
    placed |= {"outlines": placement.outline[None]} if placement else {}
    about = {**entry.locator._asdict(), "taken": entry.taken, "metadata": entry.metadata}
    return Hit(entry.id, entry.path, score, verified=bool(placement), inliers=inliers, **about, **placed)
