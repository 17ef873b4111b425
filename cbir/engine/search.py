"""One search, from an image to hits."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cbir.engine import predictions
from cbir.engine.cluster import Client
from cbir.engine.cluster_search import ClusterScorer
from cbir.engine.identity import fingerprint, records_of_file
from cbir.engine.makers import as_seen
from cbir.engine.match_graph import match_graph
from cbir.engine.pictures import reduced
from cbir.engine.results import Hit
from cbir.engine.sources import embedding_input
from cbir.engine.view import View
from cbir.errors import InputError
from cbir.features import Features, Frame
from cbir.features.embedding import load_embedder
from cbir.features.whole import PICTURE_SIDE
from cbir.geometry import Verifier
from cbir.geometry.placement import place
from cbir.images import ImageLike, Region, detach, file_of
from cbir.options import SearchOptions
from cbir.ranking import ENCODERS, RANKERS, Query, Scorer
from cbir.ranking.protocols import EMBEDDINGS, WORDS, Reads
from cbir.reranking import Reranker, Result
from cbir.reranking.augmentation import Augmented
from cbir.reranking.fusion import Fusion
from cbir.store import Store


def own_keys(store: Store, image: ImageLike) -> list[int]:
    """The query's own entries: those of its very file or, for an image without a file, those of the same content."""
    content: Any = file_of(getattr(image, "filename", None) or image) or detach(image)
    with store.files() as files:
        if isinstance(content, str):
            records = records_of_file(files, content)
        else:
            stamp, digest = fingerprint(content)
            records = files.with_content(stamp.size, digest)
        return [key for record in records for key in files.keys_of(record)]


@dataclass(frozen=True)
class Glimpse:
    """What a search takes from the query's pixels, besides its local features."""

    embeddings: np.ndarray | None = None  # of the query's frame and of its mirror
    picture: np.ndarray | None = None
    attributes: np.ndarray | None = None
    text: np.ndarray | None = None


def glimpse_of(view: View, image: ImageLike, region: Region | None, frame: Frame, options: SearchOptions) -> Glimpse:
    ranker, picture, attributes, text = RANKERS[options.method], None, None, None
    if ranker.uses_words:
        attributes, text = predictions.predict(view, image, region), predictions.text_of(view, image, options.words)
    if (encoder := ENCODERS[ranker.needs]).reads == Reads.PICTURES:
        picture = as_seen(reduced(image, PICTURE_SIDE, region=region).pixels, frame, encoder, view.extractor.options)
    needed = options.semantic or ranker.needs == EMBEDDINGS
    if needed and (not view.semantic or options.semantic is False):
        cure = "leave semantic matching on" if view.semantic else "add them with `cbir index --semantic`"
        raise InputError(f"this search needs the index's embeddings; {cure}")
    if not view.semantic or options.semantic is False or not (needed or EMBEDDINGS in view.snapshot.models):
        return Glimpse(None, picture, attributes, text)
    pixels, embedder = (
        embedding_input(image, None, frame, region),
        load_embedder(view.semantic["model"], view.semantic["revision"]),
    )
    return Glimpse(embedder.embed([pixels, pixels[:, ::-1]]), picture, attributes, text)


def _scorer(view: View, query: Query, options: SearchOptions, client: Client | None) -> Scorer:
    chosen: Scorer = view.ranker(options) if client is None else ClusterScorer(client, view, options)
    if options.augment:
        chosen = Augmented(chosen, *match_graph(view))
    if query.embeddings is None or RANKERS[options.method].needs == EMBEDDINGS:
        return chosen
    semantic: Any = view.ranker(SearchOptions("embedding"))
    return Fusion(chosen, semantic) if len(query.features.keypoints) or query.picture is not None else semantic


def best_results(
    view: View,
    features: Features,
    k: int | None,
    options: SearchOptions,
    excluded: list[int] | None = None,
    glimpse: Glimpse | None = None,
    client: Client | None = None,
) -> list[Result]:
    """The best `k` positions in the view, in no order."""
    seen = vars(glimpse or Glimpse())
    if not view.snapshot.live or (all(part is None for part in seen.values()) and not len(features.keypoints)):
        return []
    encoder = view.encoder(WORDS)
    query = Query(features, encoder.quantise_query(features), **seen)
    allowed = np.repeat(view.live[:, None], 2, axis=1)
    if options.words is not None:
        allowed[~predictions.word_scores(view, options.words)[1]] = False
    if excluded:
        allowed[np.isin(view.keys, excluded)] = False
    if not options.mirror:  # frames that were flipped oppositely must match as mirror images, and only so
        allowed &= (view.flipped != bool(features.frame.flipped))[:, None] == [False, True]
    verifier = Verifier(features, query.words, encoder.pairs)
    reranker = Reranker(query, _scorer(view, query, options, client), verifier, view.candidate, allowed, options)
    return reranker.best(k)


def search_features(
    store: Store,
    view: View,
    features: Features,
    k: int | None,
    options: SearchOptions,
    origin: tuple[int, int] = (0, 0),
    excluded: list[int] | None = None,
    glimpse: Glimpse | None = None,
    client: Client | None = None,
) -> list[Hit]:
    """Everything after extraction. `origin` is where the features' region starts in the query image."""
    results = best_results(view, features, k, options, excluded, glimpse, client)
    with_records = []
    with store.files() as files:
        for result in results:
            if image := files.image(int(view.keys[result.position])):
                with_records.append((result, *image))
    with_records.sort(key=lambda item: (-item[0].score, item[1].label, item[2] or 0))

    hits = []
    for (position, score, agreement), record, page in with_records[:k]:
        verified, mirrored, transform, outline = False, False, None, None
        if agreement and agreement.verified:
            frame = view.candidate(position).frame
            verified = True
            mirrored, transform, outline = place(agreement, features.frame, frame, origin, options.refine)
        path, inliers = Path(record.path) if record.path else None, agreement.count if agreement else 0
        hits.append(Hit(record.label, path, score, verified, inliers, mirrored, transform, outline, page))
    return hits
