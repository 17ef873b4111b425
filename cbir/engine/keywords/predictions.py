"""The keywords of the indexed images and of a query, from the stored tagger."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from cbir.engine.hit import Hit
from cbir.engine.searching.query import ImageQuery
from cbir.engine.searching.search import listed_by
from cbir.engine.searching.text import fit_of
from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot.identity import fingerprint, short_hash
from cbir.engine.snapshot.pictures import as_seen, embedding_of, reduced
from cbir.errors import ImageError
from cbir.features.global_descriptors import PICTURE_SIDE
from cbir.features.preprocessing import needs_flip
from cbir.images import Excerpt, ImageLike, Region, detach, file_of
from cbir.keywords.lexicon import parse_words
from cbir.keywords.parameters import PARAMETERS
from cbir.options import SearchOptions
from cbir.ranking import ENCODERS
from cbir.ranking.protocols import EMBEDDINGS, TAGGER
from cbir.reranking.pixel_query import on_demand
from cbir.reranking.scorer import FUSION_MODELS, SCORING, logistic


class KeywordQuery(ImageQuery):
    """An image query that keywords may filter, with its own keywords for the `fusion` method."""

    @on_demand
    def allowed(self) -> np.ndarray:
        allowed = super().allowed
        if self.options.words is not None:
            allowed[~may_show(self.parts, self.options.words)] = False
        return allowed

    @on_demand
    def attributes(self) -> np.ndarray:
        return predict(self.parts, self.image, self.region)

    @on_demand
    def text(self) -> np.ndarray:
        """The keywords that come with it, and its own tags if it is a tagged image."""
        tagger = self.parts.encoder(TAGGER)
        text = np.zeros(len(tagger.words))
        with suppress(ImageError):
            image = self.image.image if isinstance(self.image, Excerpt) else self.image
            content: Any = file_of(image) or detach(image)
            text += tagger.given(np.array([short_hash(fingerprint(content)[1])], np.uint64)).toarray()[0]
        text[[] if self.options.words is None else parse_words(self.options.words, tagger.words)] = 1
        return text


def search_text(parts: Parts, options: SearchOptions, k: int | None) -> list[Hit]:
    """Search by a description alone, among the images that pass the filter and may show the keywords."""
    fit = fit_of(parts, options.text or "") * parts.snapshot.filtered(options.filters)
    if options.words is not None:
        fit *= may_show(parts, options.words)
    return listed_by(parts, fit, fit, k, options.likely_only)


def regions_of(parts: Parts, image: ImageLike, region: Region | None = None) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return the labels of the reduced picture, the features of its regions, and whether it was flipped for that."""
    encoder: Any = ENCODERS[parts.encoder(TAGGER).regions_part]
    flipped = needs_flip(rgb := reduced(image, PICTURE_SIDE, region=region).pixels)
    labels, features = encoder.divide(as_seen(rgb, flipped, encoder.by_colour, parts.snapshot.options))
    return labels[:, ::-1] if flipped else labels, features, flipped


def predict(parts: Parts, image: ImageLike, region: Region | None = None) -> np.ndarray:
    """Return P(keyword | image) for every known keyword."""
    tagger, (_, features, flipped) = parts.encoder(TAGGER), regions_of(parts, image, region)
    if not (tagger.semantic and (chosen := parts.snapshot.state.embedder)):
        return tagger.translation.of_images(features[None])[0]
    embedding = embedding_of(image, flipped, EMBEDDINGS, chosen, region, alone=True)
    return tagger.semantic.of_images(embedding.vector[None])[0]


def may_show(parts: Parts, text: str | Iterable[str]) -> np.ndarray:
    """Return the mask of the images that a search within these keywords keeps."""
    return keyword_scores(parts, text)[1] >= SCORING.keyword_filter


def keyword_scores(parts: Parts, text: str | Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return each image's geometric mean of the keywords' scores, and the probability of its least probable one."""
    if not parts.tables:
        parse_words(text, parts.encoder(TAGGER).words)
        return np.empty(0), np.empty(0)
    evidence, floor = keyword_evidence(parts, text), PARAMETERS.min_probability
    given, tagged = evidence["given"], evidence["tagged"]
    weight = np.where(tagged, PARAMETERS.tagged_weight, PARAMETERS.untagged_weight)
    each = np.where(given, 1, evidence["predicted"] * np.exp(evidence["log_familiarity"]) * weight)
    scores = np.exp(np.log(np.maximum(each, floor)).mean(axis=1)) * each.any(axis=1)
    model = FUSION_MODELS["keywords"]["semantic" if parts.encoder(TAGGER).semantic else "translation"]
    return scores * parts.snapshot.live, np.where(given, 1, weight * logistic(model, evidence)).min(axis=1)


def keyword_evidence(parts: Parts, text: str | Iterable[str]) -> dict[str, np.ndarray]:
    """Return what is known of each image and keyword, as arrays that broadcast to (images, keywords)."""
    tagger, stored, floor = parts.encoder(TAGGER), parts.parts(TAGGER), PARAMETERS.min_probability
    asked = np.array(parse_words(text, tagger.words))
    tags = tagger.given(parts.snapshot.column("hashes", np.empty(0, np.uint64)))
    predicted = np.concatenate(
        [(part["probabilities"][..., None] * (part["words"][..., None] == asked)).sum(axis=1) for part in stored]
    )
    best = np.concatenate([part["probabilities"][:, :1] for part in stored])
    # Format 2 has no familiarity.
    familiarity = np.concatenate([part.get("familiarity", np.ones(len(part["words"]))) for part in stored])
    return {
        "given": (given := tags[:, asked].toarray()),
        "tagged": tags.sum(axis=1)[:, None] > 0,
        "predicted": predicted,
        "log_share_of_best": np.log(np.maximum(predicted / np.maximum(best, floor), floor)),
        "log_familiarity": np.log(np.maximum(familiarity, floor))[:, None],
        "log_examples": np.log1p(given[parts.snapshot.live].sum(axis=0)),
    }
