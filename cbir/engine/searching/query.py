"""An image as a query."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cbir.declarations import Reads
from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot.identity import records_of_image
from cbir.engine.snapshot.pictures import as_seen, embedding_of, reduced
from cbir.errors import ImageError, InputError
from cbir.features.embedding import Embedding
from cbir.features.global_descriptors import PICTURE_SIDE
from cbir.images import Excerpt, ImageLike, Region, excerpt_of
from cbir.options import SearchOptions
from cbir.ranking import ENCODERS, RANKERS
from cbir.ranking.protocols import EMBEDDINGS, WORDS
from cbir.ranking.tokens import TokenIndex, TokenQuery
from cbir.reranking.pixel_query import PixelQuery, on_demand
from cbir.urls import is_url, shown
from cbir.vocabulary import QueryView


def query_image(image: ImageLike, page: int | None, seconds: float | None) -> ImageLike:
    """Return the picture that a user means by an image and a place in it."""
    if is_url(image):
        raise ImageError(shown(image), "a search fetches nothing; download it, and give its file or its bytes")
    return excerpt_of(image, page, seconds)


class ImageQuery(PixelQuery):
    """A query against one snapshot."""

    def __init__(self, parts: Parts, image: ImageLike, region: Region | None, options: SearchOptions) -> None:
        super().__init__(parts.snapshot.extractor, image, region)
        self.parts, self.options, self.may_be_object = parts, options, not options.copies
        self._snapshot, self._encoder = parts.snapshot, ENCODERS[RANKERS[options.method].needs]
        self.reads = self._encoder.declared.reads  # what its method's part is made from

    @on_demand
    def encoder(self) -> Any:
        return self.parts.encoder(WORDS)

    @property
    def ranked_views(self) -> list[QueryView]:
        return self.views if self.reads is Reads.DESCRIPTORS else [QueryView(self.features, self.words)]

    @on_demand
    def own_positions(self) -> np.ndarray:
        """Where the index has this very file or, for a query without one, this content."""
        page = self.image.locator.page if isinstance(self.image, Excerpt) else None
        with self._snapshot.store.reading() as catalogue:
            keys = [
                key
                for record in records_of_image(catalogue, self.image)
                for locator, key in catalogue.keys_of(record).items()
                if page is None or locator.page in (page, None)
            ]
        return np.flatnonzero(np.isin(self._snapshot.keys, keys)) if keys else np.empty(0, int)

    @on_demand
    def allowed(self) -> np.ndarray:
        options, flipped = self.options, bool(self.features.frame.flipped)
        without = self.own_positions if options.exclude_self else ()
        return self._snapshot.allowed(flipped, options.mirror, without, options.filters)

    @on_demand
    def picture(self) -> np.ndarray:
        encoder: Any = self._encoder
        rgb = reduced(self.image, PICTURE_SIDE, region=self.region).pixels
        return as_seen(rgb, self.features.frame.flipped, encoder.by_colour, self._snapshot.options)

    @on_demand
    def embedding(self) -> np.ndarray | None:
        return self._embedded.vector if self._embedded else None

    @on_demand
    def tokens(self) -> Sequence[TokenQuery]:
        if not (self._embedded and self._snapshot.state.live) or self.reads is Reads.EMBEDDER:
            return []
        index = self.parts.once(TokenIndex, lambda: TokenIndex(self.parts))
        return [TokenQuery(hand, index) for hand in self._embedded.as_query if index.present.any()]

    def embed_mirror(self) -> None:
        if record := self._snapshot.state.embedder:
            flipped, own = not self.features.frame.flipped, self.tokens[0]
            mirrored = embedding_of(self.image, flipped, EMBEDDINGS, record, self.region, alone=True)
            self.tokens = [own, TokenQuery(mirrored.as_query[0], own.index)]

    @on_demand
    def _embedded(self) -> Embedding | None:
        """None unless the search is semantic."""
        state, asked = self._snapshot.state, self.options.semantic
        needed = asked or self.reads is Reads.EMBEDDER
        if needed and (not state.embedder or asked is False):
            cure = "leave semantic matching on" if state.embedder else "add them with `cbir index --semantic`"
            raise InputError(f"this search needs the index's embeddings; {cure}")
        if not state.embedder or asked is False or not (needed or EMBEDDINGS in state.models):
            return None
        flipped = self.features.frame.flipped
        return embedding_of(self.image, flipped, EMBEDDINGS, state.embedder, self.region, alone=True)
