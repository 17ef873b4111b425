"""The keywords of the indexed images and of a query, from the stored tagger."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from cbir.engine.hit import Hit
from cbir.engine.searching.query import ImageQuery
from cbir.engine.searching.search import listed_by
from cbir.engine.searching.text import FITS, fit_of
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


class KeywordQuery(ImageQuery):
    """An image query that keywords may filter, with its own keywords for the `fusion` method."""

    @on_demand
    def allowed(self) -> np.ndarray:
        allowed = super().allowed
        if self.options.words is not None:
            allowed[~keyword_scores(self.parts, self.options.words)[1]] = False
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
    """Search by a description alone, among the images that pass the filter and probably show the keywords."""
    fit = fit_of(parts, options.text or "") * parts.snapshot.filtered(options.filters)
    if options.words is not None:
        fit *= keyword_scores(parts, options.words)[1]
    return listed_by(parts, fit, fit >= FITS, k, options.likely_only)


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


def keyword_scores(parts: Parts, text: str | Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return each image's geometric mean of the keywords' probabilities, and whether it probably shows them all."""
    tagger, scores, likely = parts.encoder(TAGGER), [np.empty(0)], [np.empty(0, bool)]
    asked = np.array(parse_words(text, tagger.words))
    priors, ratio, floor = tagger.priors[asked], PARAMETERS.likely_odds_ratio, PARAMETERS.min_probability
    above_prior = ratio * priors / (1 + (ratio - 1) * priors) - floor
    for table, part in zip(parts.tables, parts.parts(TAGGER), strict=True):
        tags, places = tagger.given(table.arrays["hashes"]), part["words"][..., None] == asked
        given, predicted = tags[:, asked].toarray(), (part["probabilities"][..., None] * places).sum(axis=1)
        tagged = tags.sum(axis=1)[:, None] > 0
        familiarity = part.get("familiarity", np.ones(len(tagged)))[:, None]  # format 2 has none
        weight = np.where(tagged, PARAMETERS.tagged_weight, PARAMETERS.untagged_weight)
        each = np.where(given, 1, predicted * np.maximum(familiarity, floor) * weight)
        scores.append(np.exp(np.log(np.maximum(each, floor)).mean(axis=1)) * each.any(axis=1))
        least = np.maximum(part["probabilities"][:, :1] * PARAMETERS.likely_share_of_best, above_prior)
        guessed = places[:, : PARAMETERS.likely_rank].any(axis=1) & (predicted >= least) & (predicted > 0)
        likely.append(np.where(tagged, given, guessed & (familiarity > PARAMETERS.likely_familiarity)).all(axis=1))
    return np.concatenate(scores) * parts.snapshot.live, np.concatenate(likely)
