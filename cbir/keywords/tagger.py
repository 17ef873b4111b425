"""What is learned from the tags: the known keywords, the given tags and the models, as named arrays."""

import json
from dataclasses import asdict, fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from cbir.declarations import Declaration, Reads
from cbir.errors import InputError
from cbir.features import Descriptor
from cbir.keywords.lexicon import tag_matrix
from cbir.keywords.segmenters import REGIONS
from cbir.keywords.semantic import SemanticTagger
from cbir.keywords.translation import TranslationModel
from cbir.ranking import Arrays
from cbir.ranking.protocols import EMBEDDINGS, Tagged
from cbir.reranking.likelihood import same_kind

_KEPT_KEYWORDS = 64  # for each image


class Tagger:
    declared = Declaration(Reads.TAGS, merges=False)

    def __init__(self, model: Arrays, descriptor: Descriptor | None = None) -> None:
        about = json.loads(model["about"].tobytes())
        self.words: list[str] = about["words"]
        self.regions_part = f"regions-{about['segmenter']}"
        self.translation = TranslationModel(**{field.name: model[field.name] for field in fields(TranslationModel)})
        self.semantic = SemanticTagger(model["anchors"], model["coefficients"]) if "anchors" in model else None
        self.basis, self._model = EMBEDDINGS if self.semantic else self.regions_part, model

    @classmethod
    def fit(cls, tagged: Tagged, workers: int) -> Arrays:
        """It keeps the tags by their images' content hashes, so that a copy or a query has them too."""
        if not tagged.tags:
            raise InputError("this index knows no words yet; teach it some with `cbir words learn`")
        (keywords, matrix), segmenter = tag_matrix(tagged.tags), tagged.how["segmenter"]
        if not (regions := tagged.vectors(f"regions-{segmenter}").reshape(len(tagged.tags), REGIONS, -1)).any():
            raise InputError("none of the tagged images can be read")
        about = np.frombuffer(json.dumps({"words": keywords, "segmenter": segmenter}).encode(), np.uint8)
        rows, columns = matrix.nonzero()
        model = {"about": about, "tag_hashes": tagged.hashes[rows], "tag_words": columns}
        model |= asdict(TranslationModel.fit(regions, matrix, np.array(tagged.how["columns"])))
        if tagged.how["semantic"] and (embedded := (embeddings := tagged.vectors(EMBEDDINGS)).any(axis=1)).any():
            model |= asdict(SemanticTagger.fit(embeddings[embedded], matrix[embedded]))
            model["unrelated"] = np.array([tagged.how.get("unrelated", 0.0)])
        return model

    @cached_property
    def _given(self) -> tuple[np.ndarray, Any]:
        hashes, rows = np.unique(self._model["tag_hashes"], return_inverse=True)
        shape = len(hashes) + 1, len(self.words)  # the last row is for an image without tags
        return hashes, sparse.csr_array((np.ones(len(rows), bool), (rows, self._model["tag_words"])), shape)

    @cached_property
    def shares(self) -> np.ndarray:
        """Of each keyword among all tags, which is what a prediction gives an image that it can tell nothing about."""
        return np.bincount(self._model["tag_words"], minlength=len(self.words)) / len(self._model["tag_words"])

    def given(self, hashes: np.ndarray) -> Any:
        """A sparse row of tags for each of these contents."""
        known, tags = self._given
        rows = np.minimum(known.searchsorted(hashes), len(known) - 1)
        return tags[np.where(known[rows] == hashes, rows, len(known))]

    def encode(self, basis: Arrays, workers: int) -> Arrays:
        """Each image's likeliest keywords, which sum to 1, and whether it is like any tagged image at all."""
        seen = basis["vectors"] if self.semantic else basis["vectors"].reshape(len(basis["vectors"]), REGIONS, -1)
        probabilities = (self.semantic or self.translation).of_images(seen)
        keywords = np.argsort(-probabilities, axis=1, kind="stable")[:, :_KEPT_KEYWORDS]
        return {
            "words": keywords.astype(np.int32),
            "probabilities": np.take_along_axis(probabilities, keywords, axis=1).astype(np.float32),
            "familiarity": self._familiarity(seen).astype(np.float32),
        }

    def _familiarity(self, seen: np.ndarray) -> np.ndarray:
        if self.semantic:
            return same_kind(self.semantic.nearest(seen), float(self._model.get("unrelated", [0])[0]))
        return self.translation.familiarity(seen)
