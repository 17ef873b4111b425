"""An image as a query."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from cbir.declarations import Reads
from cbir.engine.segments.parts import Parts
from cbir.engine.snapshot.identity import records_of_image
from cbir.engine.snapshot.pictures import as_seen, embedding_of, reduced
from cbir.errors import InputError
from cbir.features import Features
from cbir.features.extractor import Detection
from cbir.features.thing import Thing, is_graphic
from cbir.features.whole import PICTURE_SIDE
from cbir.images import Excerpt, ImageLike, Picture, Region
from cbir.options import SearchOptions
from cbir.ranking import ENCODERS, RANKERS, Query
from cbir.ranking.protocols import EMBEDDINGS, WORDS
from cbir.vocabulary import View, Words

T = TypeVar("T")


def on_demand(make: Callable[[Any], T]) -> T:
    """Python 3.11's `cached_property` has one lock for all instances, which would let only one search run at a time."""

    class Attribute:
        def __get__(self, instance: object, _owner: type) -> object:
            return self if instance is None else vars(instance).setdefault(make.__name__, make(instance))

    return cast(T, Attribute())


class ImageQuery(Query):
    """Makes each thing when it is first asked for, so a search pays only for what its method reads."""

    one_of_several = False  # examples of what is sought

    def __init__(self, parts: Parts, image: ImageLike, region: Region | None, options: SearchOptions) -> None:
        self.parts, self.image, self.region, self.options = parts, image, region, options
        self._snapshot, self._encoder = parts.snapshot, ENCODERS[RANKERS[options.method].needs]
        self.boxed = region is not None
        self.reads = self._encoder.declared.reads  # what its method's part is made from

    @on_demand
    def decoded(self) -> Picture:
        return self._snapshot.extractor.read(self.image, self.region)

    @property
    def origin(self) -> tuple[int, int]:
        """Where its region starts in the image."""
        return self.decoded.left, self.decoded.top

    @on_demand
    def _detection(self) -> Detection:
        return self._snapshot.extractor.detect(self.decoded)

    @on_demand
    def features(self) -> Features:
        return self._snapshot.extractor.query_features(self._detection)

    @on_demand
    def words(self) -> Words:
        return self._quantised(self.features)

    @on_demand
    def thing(self) -> Thing | None:
        """None for a scene, any part of which may match."""
        extractor = self._snapshot.extractor
        is_thing = self.boxed or is_graphic(extractor, self._detection)
        return Thing(extractor, self._detection) if is_thing and not self.options.copies else None

    @on_demand
    def _small_views(self) -> list[View]:
        views = self.thing.small_views() if self.thing else ()
        return [View(features, self._quantised(features), inverted) for features, inverted in views]

    @property
    def views(self) -> list[View]:
        return [*super().views, *self._small_views]

    @property
    def ranked_views(self) -> list[View]:
        return self.views if self.reads is Reads.DESCRIPTORS else super().views

    def turn(self, ups: Sequence[float]) -> bool:
        def turned(view: View) -> View:
            if not view.features.with_up:
                return view
            return View(features := view.features.with_up(ups), self._quantised(features), view.inverted)

        turnable = any(view.features.with_up for view in self.views)
        (self.features, self.words, _), *self._small_views = map(turned, self.views)
        return turnable

    def _quantised(self, features: Features) -> Words:
        return self.parts.encoder(WORDS).quantise_query(features)

    @on_demand
    def allowed(self) -> np.ndarray:
        own: list[int] = []
        if self.options.exclude_self:
            page = self.image.locator.page if isinstance(self.image, Excerpt) else None
            with self._snapshot.store.reading() as catalogue:
                own = [
                    key
                    for record in records_of_image(catalogue, self.image)
                    for locator, key in catalogue.keys_of(record).items()
                    if page is None or locator.page in (page, None)
                ]
        without = np.flatnonzero(np.isin(self._snapshot.keys, own)) if own else ()
        return self._snapshot.allowed(
            bool(self.features.frame.flipped), self.options.mirror, without, self.options.narrowing
        )

    @on_demand
    def picture(self) -> np.ndarray:
        encoder: Any = self._encoder
        rgb = reduced(self.image, PICTURE_SIDE, region=self.region).pixels
        return as_seen(rgb, self.features.frame.flipped, encoder.by_colour, self._snapshot.options)

    @on_demand
    def embedding(self) -> np.ndarray | None:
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
