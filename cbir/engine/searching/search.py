"""The one path from a query to hits."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from cbir.declarations import Reads
from cbir.engine.hit import Hit
from cbir.engine.searching.identical import identical_to
from cbir.engine.searching.match_graph import match_graph
from cbir.engine.searching.moments import one_for_each_moment, stretch_of
from cbir.engine.searching.query import ImageQuery
from cbir.engine.searching.shortlists import ranker_of, shortlist_of
from cbir.engine.searching.text import Described, fit_of
from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot import Entry
from cbir.features.embedding import unrelated_cosine
from cbir.geometry import TwoViewGeometry
from cbir.geometry.matched_part import matched_part
from cbir.geometry.placement import Placement, place
from cbir.options import SearchOptions
from cbir.ranking import RANKERS, Scorer
from cbir.reranking import Pipeline, Result
from cbir.reranking.augmentation import Augmented
from cbir.reranking.feedback import Feedback
from cbir.reranking.fusion import Fusion
from cbir.reranking.scorer import SCORING
from cbir.reranking.shortlist import top_positions
from cbir.reranking.token_matching import outline_in

_IDENTICAL = 1000.0  # above any score that a picture without keypoints can get


def search(query: ImageQuery, k: int | None, scorer: Scorer | None = None) -> list[Hit]:
    """`scorer` stands in for the method's own ranker."""
    hits = [] if len(query.features.keypoints) else list(islice(_identical_hits(query), k))
    if not (pipeline := _pipeline_of(query, scorer)):
        return hits
    identical = {(hit.id, hit.locator) for hit in hits}
    for entry, result in in_order(query.parts, pipeline.best, k, pipeline.is_verified):
        if (entry.id, entry.locator) not in identical:
            hits.append(_hit_for(query, pipeline, entry, result))
    return hits[:k]


def search_together(
    like: Sequence[ImageQuery], unlike: Sequence[ImageQuery], k: int | None, scorer: Scorer | None = None
) -> list[Hit]:
    """Search with several examples and counter-examples. What any of them leaves out, such as itself, is no hit."""
    first = _pipeline_of(like[0], scorer)
    like = [like[0], *(_boxed_by(like[0], first, query) for query in like[1:])]
    pipelines = [first, *(_pipeline_of(query, scorer) for query in like[1:])]
    wanted = [(number, pipeline) for number, pipeline in enumerate(pipelines) if pipeline]
    unwanted = [pipeline for query in unlike if (pipeline := _pipeline_of(query, scorer))]
    if not wanted:
        return []
    left_out = np.any([~query.allowed.any(axis=1) for query in (*like, *unlike)], axis=0)
    feedback = Feedback([each for _, each in wanted], unwanted, left_out, like[0].options)

    def is_verified(position: int) -> bool:
        return any(pipeline.is_verified(position) for _, pipeline in wanted)

    hits = []
    for entry, result in in_order(like[0].parts, feedback.best, k, is_verified):
        number, pipeline = wanted[feedback.surest(result.position)[0]]
        hits.append(replace(_hit_for(like[number], pipeline, entry, result), example=number))
    return hits


def _boxed_by(first: ImageQuery, pipeline: Pipeline | None, example: ImageQuery) -> ImageQuery:
    """Box an indexed example where it shows the first one's box. What lies around that is not what is wanted."""
    if not (pipeline and first.boxed) or example.boxed or len(example.own_positions) != 1:
        return example
    [(position, entry)] = first.parts.snapshot.entries(example.own_positions, strict=True).items()
    if not (pipeline.scores[position] and pipeline.is_verified(position)):
        return example
    outline = _hit_for(first, pipeline, entry, pipeline.result(position)).outlines[0]
    box = *outline.min(axis=0), *np.ptp(outline, axis=0)
    return type(example)(example.parts, example.image, box, example.options)


def _hit_for(query: ImageQuery, pipeline: Pipeline, entry: Entry, result: Result) -> Hit:
    """Make a result's hit, with the places where it shows the query."""
    position, score, probability, geometry, verified = result
    found = pipeline.occurrences(position, geometry) if geometry and verified else []
    placed = _placed(query, entry, found)
    hit = hit_of(entry, score, geometry.inlier_count if geometry else 0, *placed, probability=probability)
    whole = zip(found, placed, strict=True) if query.region is None else ()  # a box matches as a whole
    matched = np.array([matched_part(each, query.features.frame, placement) for each, placement in whole])
    hit = replace(hit, matched=matched, stretch=stretch_of(query.parts, entry, pipeline.is_verified))
    wanted = not hit.verified and query.options.verify and (hit.likely or query.boxed)
    outline = outline_in(query, position, entry.frame) if wanted else None
    return hit if outline is None else replace(hit, outline=outline, outlines=outline[None])


def _identical_hits(query: ImageQuery) -> Iterator[Hit]:
    if query.options.verify and not query.options.text:
        for entry in identical_to(query):
            yield hit_of(entry, _IDENTICAL, 0, *_placed(query, entry, [TwoViewGeometry.identity(entry.frame, 0)]))


def _placed(query: ImageQuery, entry: Entry, found: list[TwoViewGeometry]) -> list[Placement]:
    return [place(each, query.features.frame, entry.frame, query.origin, query.options.refine) for each in found]


def _pipeline_of(query: ImageQuery, scorer: Scorer | None) -> Pipeline | None:
    """None if there is nothing to search for, or among."""
    parts, options = query.parts, query.options
    by_method = len(query.features.keypoints) > 0 or query.reads is Reads.PICTURES
    blank = query.embedding is None and not by_method and not RANKERS[options.method].uses_keywords
    fit = None if options.text is None else fit_of(parts, options.text)
    if blank or not parts.snapshot.state.live:
        return None
    scorer = scorer or ranker_of(parts, options)
    if options.augment:
        scorer = Augmented(scorer, *match_graph(parts))
    fusion = None
    if query.embedding is not None:
        semantic, orders = ranker_of(parts, SearchOptions(method="embedding")), query.reads is not Reads.EMBEDDER
        fusion = Fusion(semantic, unrelated_cosine(parts.snapshot.state.embedder or {}), orders and by_method, orders)
        scorer = semantic if orders and not by_method else scorer
    if fit is not None and not (fusion and fusion.orders):  # fused scores are weighted by it as a whole
        scorer = Described(scorer, fit)
    return Pipeline(shortlist_of(parts, query, scorer), options, fusion, fit)


def listed_by(
    parts: Parts, scores: np.ndarray, probabilities: np.ndarray, k: int | None, likely_only: bool
) -> list[Hit]:
    """Return the hits of a query without an image, from each position's score and probability."""
    scores = scores * (probabilities >= SCORING.likely) if likely_only else scores

    def best(count: int | None) -> list[Result]:
        return [Result(at, float(scores[at]), float(probabilities[at])) for at in top_positions(scores, count).tolist()]

    return [hit_of(entry, found.score, probability=found.probability) for entry, found in in_order(parts, best, k)]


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
        entries = parts.snapshot.entries(by_position, strict=True)
        found = [(entry, by_position[position]) for position, entry in entries.items()]
        ranked = sorted(found, key=lambda pair: (-pair[1].score, pair[0].order))
        kept = list(islice(one_for_each_moment(parts, ranked, is_verified), k))
        if depth is None or len(kept) == k or len(by_position) < depth:
            return kept
        depth *= 4


def hit_of(entry: Entry, score: float, inliers: int = 0, *placements: Placement, probability: float = 1.0) -> Hit:
    """Make a hit. It is verified if it has any placement, of which the best is first."""
    mirrored, transform, outline = placements[0] if placements else (False, None, None)
    outlines = np.reshape([placement.outline for placement in placements], (-1, 4, 2))
    about = {**entry.locator._asdict(), "taken": entry.taken, "metadata": entry.metadata, "outlines": outlines}
    about |= {"probability": probability, "likely": probability >= SCORING.likely}
    return Hit(
        entry.id, entry.path, score, bool(placements), inliers, mirrored, transform, outline, key=entry.key, **about
    )
