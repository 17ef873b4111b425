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
from cbir.keywords.parameters import PARAMETERS
from cbir.keywords.segmenters import REGIONS
from cbir.keywords.semantic import SemanticTagger, same_kind
from cbir.keywords.translation import TranslationModel
from cbir.ranking import Arrays
from cbir.ranking.protocols import EMBEDDINGS, TaggedImages


class Tagger:
    """Predicts keywords by kernel ridge regression if it was fitted with embeddings, or else from regions."""

    declared = Declaration(Reads.TAGS, merges=False)

    def __init__(self, model: Arrays, descriptor: Descriptor | None = None) -> None:
        about = json.loads(model["about"].tobytes())
        self.words: list[str] = about["words"]
        self.regions_part = f"regions-{about['segmenter']}"
        self.translation = TranslationModel(**{field.name: model[field.name] for field in fields(TranslationModel)})
        self.semantic = SemanticTagger(model["anchors"], model["coefficients"]) if "anchors" in model else None
        self.basis, self._model = EMBEDDINGS if self.semantic else self.regions_part, model

    @classmethod
    def fit(cls, tagged: TaggedImages, workers: int) -> Arrays:
        """Fit the models. The tags are kept by their images' content hashes, so that a copy or a query has them too."""
        if not tagged.tags:
            raise InputError("this index knows no words yet; teach it some with `cbir words learn`")
        (keywords, matrix), segmenter = tag_matrix(tagged.tags), tagged.how["segmenter"]
        if not (regions := tagged.vectors(f"regions-{segmenter}").reshape(len(tagged.tags), REGIONS, -1)).any():
            raise InputError("none of the tagged images can be read")
        about = np.frombuffer(json.dumps({"words": keywords, "segmenter": segmenter}).encode(), np.uint8)
        rows, columns = matrix.nonzero()
        model = {"about": about, "tag_hashes": tagged.hashes[rows], "tag_words": columns}
        model |= asdict(TranslationModel.fit(regions, matrix, np.array(tagged.how["columns"]), workers=workers))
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
    def priors(self) -> np.ndarray:
        """Each keyword's share of all tags: its prior probability."""
        return np.bincount(self._model["tag_words"], minlength=len(self.words)) / len(self._model["tag_words"])

    def given(self, hashes: np.ndarray) -> Any:
        """Return a sparse row of tags for each of these content hashes."""
        known, tags = self._given
        rows = np.minimum(known.searchsorted(hashes), len(known) - 1)
        return tags[np.where(known[rows] == hashes, rows, len(known))]

    def encode(self, basis: Arrays, workers: int) -> Arrays:
        """Return each image's likeliest keywords, their probabilities, and how much it resembles any tagged image."""
        seen = basis["vectors"] if self.semantic else basis["vectors"].reshape(len(basis["vectors"]), REGIONS, -1)
        probabilities = (self.semantic or self.translation).of_images(seen)
        keywords = np.argsort(-probabilities, axis=1, kind="stable")[:, : PARAMETERS.stored_keywords]
        return {
            "words": keywords.astype(np.int32),
            "probabilities": np.take_along_axis(probabilities, keywords, axis=1).astype(np.float32),
            "familiarity": self._familiarity(seen).astype(np.float32),
        }

    def _familiarity(self, seen: np.ndarray) -> np.ndarray:
        if self.semantic:
            return same_kind(self.semantic.nearest(seen), float(self._model.get("unrelated", [0])[0]))
        return self.translation.familiarity(seen)
