"""The words of the indexed images and of a query, from the stored tagger."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from cbir.engine.identity import fingerprint
from cbir.engine.makers import as_seen
from cbir.engine.pictures import reduced
from cbir.engine.sources import embedding_input
from cbir.engine.view import View
from cbir.errors import ImageError
from cbir.features import Frame
from cbir.features.embedding import load_embedder
from cbir.features.handedness import needs_flip
from cbir.features.whole import PICTURE_SIDE
from cbir.images import ImageLike, Region, detach, file_of
from cbir.keywords.lexicon import parse_words
from cbir.ranking import ENCODERS
from cbir.ranking.protocols import TAGGER

_LIKELY = 8  # of an untagged image's words, for narrowing a search
_FLOOR = 1e-4  # the probability of a word that is not among those kept


def regions_of(view: View, image: ImageLike, region: Region | None = None) -> tuple[np.ndarray, np.ndarray, Frame]:
    """The labels of the reduced picture, the features of its regions, and the frame that they were found in."""
    encoder: Any = ENCODERS[view.tagger.regions_part]
    picture = reduced(image, PICTURE_SIDE, region=region)
    frame = Frame(0, 0, picture.width, picture.height, int(needs_flip(picture.pixels)))
    labels, features = encoder.divide(as_seen(picture.pixels, frame, encoder, view.extractor.options))
    return labels[:, ::-1] if frame.flipped else labels, features, frame


def predict(view: View, image: ImageLike, region: Region | None = None) -> np.ndarray:
    """P(word | image) for every known word."""
    tagger, (_, features, frame) = view.tagger, regions_of(view, image, region)
    if not tagger.semantic:
        return tagger.translation.of_images(features[None])[0]
    embedder = load_embedder(view.semantic["model"], view.semantic["revision"])
    return tagger.semantic.of_images(embedder.embed([embedding_input(image, None, frame, region)]))[0]


def text_of(view: View, image: ImageLike, words: str | Iterable[str] | None) -> np.ndarray:
    """A query's text vector: the words that come with it, and its own tags if it is a tagged image."""
    tagger = view.tagger
    text = np.zeros(len(tagger.words))
    with suppress(ImageError):
        content: Any = file_of(image) or detach(image)
        text += tagger.given(np.array([int.from_bytes(fingerprint(content)[1][:8])], np.uint64)).toarray()[0]
    text[[] if words is None else parse_words(words, tagger.words)] = 1
    return text


def word_scores(view: View, text: str | Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
    """For each position: the geometric mean of the words' probabilities, and whether it probably shows them all."""
    tagger, scores, likely = view.tagger, [np.empty(0)], [np.empty(0, bool)]
    asked = np.array(parse_words(text, tagger.words))
    for table, part in zip(view.tables, view.parts(TAGGER), strict=True):
        tags, places = tagger.given(table.arrays["hashes"]), part["words"][..., None] == asked
        given, predicted = tags[:, asked].toarray(), (part["probabilities"][..., None] * places).sum(axis=1)
        tagged = tags.sum(axis=1)[:, None] > 0
        # A tag is certain and a prediction never is, least of all against the other tags of its image.
        each = np.where(given, 1, predicted * np.where(tagged, 0.1, 0.99))
        scores.append(np.exp(np.log(np.maximum(each, _FLOOR)).mean(axis=1)) * each.any(axis=1))
        guessed = places[:, :_LIKELY].any(axis=1) & (predicted >= part["probabilities"][:, :1] / 10) & (predicted > 0)
        likely.append(np.where(tagged, given, guessed).all(axis=1))
    return np.concatenate(scores) * view.live, np.concatenate(likely)
