"""What a ranking method provides, and the tables of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeAlias

import numpy as np

from cbir.declarations import Declaration
from cbir.errors import InputError
from cbir.features import Descriptor, Features, FeatureTable
from cbir.options import BuildOptions, SearchOptions
from cbir.parallel import stream, worker_count
from cbir.registry import Registry
from cbir.vocabulary import View, Words
from cbir.vocabulary.space import Space

if TYPE_CHECKING:
    from cbir.ranking.embeddings import EmbeddingEncoder

Arrays: TypeAlias = Mapping[str, np.ndarray]
_WORTH_THREADS = 50_000  # images


@dataclass(frozen=True)
class Collection:
    """What a model is trained on: the live images as (table, row), in an order that only their content decides."""

    images: Sequence[tuple[FeatureTable, int]]
    descriptor: Descriptor
    options: BuildOptions

    def lengths(self) -> np.ndarray:
        return np.array([table.starts[row + 1] - table.starts[row] for table, row in self.images], np.int64)

    def sample(self, count: int) -> np.ndarray:
        """About `count` descriptors as points of their `Space`, from as many images as is cheap to read."""
        images, space = max(1, count // 128), Space(self.descriptor)
        share = min(1, count / max(1, self.lengths()[:images].sum()))
        random, stored = np.random.default_rng(0), (table[row].descriptors for table, row in self.images[:images])
        picked = [space.points(descriptors[random.random(len(descriptors)) < share]) for descriptors in stored]
        return np.concatenate([np.empty((0, space.dimension), np.uint8), *picked])


@dataclass(frozen=True)
class Tagged:
    """What a model that reads tags is trained on in place of a `Collection`: the images that have some."""

    tags: Sequence[set[str]]
    hashes: np.ndarray  # of their content
    vectors: Callable[[str], np.ndarray]  # their rows of a part, by its name
    how: Mapping[str, Any]  # as the user chose when giving the tags


class Query:
    """What a method may read of a query. A subclass makes each of these when it is first asked for."""

    embedding: np.ndarray | None = None  # in a semantic search
    picture: np.ndarray  # small, in colour and in its frame's handedness
    attributes: np.ndarray  # each keyword's predicted probability
    text: np.ndarray  # 1 for each keyword that is given with it
    boxed = False  # it is a region of a picture
    negatives: Sequence[int] = ()  # the positions of images unlike it, for discriminative expansion

    def __init__(self, features: Features, words: Words, allowed: np.ndarray) -> None:
        self.features, self.words = features, words
        self.allowed = allowed  # (images, 2): whether each may match as it is stored, and as its mirror image

    @property
    def views(self) -> list[View]:
        """Its features and words, and any other ways of seeing it."""
        return [View(self.features, self.words)]

    @property
    def ranked_views(self) -> list[View]:
        """Those that its method tells apart."""
        return self.views

    def turn(self, ups: Sequence[float]) -> bool:
        """Add features that take these directions as up, and say whether there were any. That needs its pixels."""
        return False


@dataclass(frozen=True)
class Support:
    """A verified hit, with the features that it shows inside the query, as the query would see them."""

    position: int
    opposite: bool  # its frame is the mirror image of the query's
    words: np.ndarray
    signatures: np.ndarray
    inverted: bool = False  # it shows the query's negative


class Encoder(Protocol):
    """Derives one named part of each segment from its features, with a model trained on the collection."""

    declared: ClassVar[Declaration]

    def __init__(self, model: Arrays, descriptor: Descriptor) -> None: ...

    @classmethod
    def fit(cls, collection: Collection, workers: int) -> Arrays:
        """Train the model."""

    def encode(self, table: FeatureTable, workers: int) -> Arrays:
        """The part for one segment.

        One that reads pictures gives zero `vectors`, which its `describe(rgb)` then fills. One that reads a part
        names it as its `basis`, and is given that part's arrays in place of the table.
        """

    def merge(self, parts: Sequence[Arrays], keep: Sequence[np.ndarray]) -> Arrays:
        """One part that holds, in order, the rows of `parts` where `keep` is true."""


class Scorer(Protocol):
    def score(self, query: Query, support: Sequence[Support] = ()) -> np.ndarray:
        """(images, 2) scores against the query's frame and its mirror; 0 is no likeness. `support` expands it."""


class Source(Protocol):
    """One snapshot, as a ranker sees it. An image's position is its row, counted across the segments."""

    alive: list[np.ndarray]  # for each segment
    starts: np.ndarray  # each segment's first position

    tables: list[FeatureTable]

    def encoder(self, name: str) -> Any: ...

    def parts(self, name: str) -> list[Arrays]: ...

    def structure(self, part: str, name: str, build: Callable[[int], Arrays]) -> list[Arrays]:
        """Arrays for each segment that follow from one of its parts. They are built once, and kept with the index."""

    def described(self, segment: int) -> FeatureTable:
        """The segment's features with their descriptors, which may mean reading the photos."""


_ONLY_FOR = {
    "assignment": "assignment is of features to words in an inverted file, as in asmk, hamming and tfidf",
    "idf": "idf weighs the words of an inverted file, as in asmk, hamming and tfidf",
    "neighbours": "a nearest-neighbour index needs one vector for each image, as in vlad or fisher",
    "distance": "the distances are between histograms, as in colour-histogram or lbp",
    "discriminative": "discriminative expansion needs a score that is linear in the query, as in asmk, tfidf or vlad",
}


class Ranker(ABC):
    """Scores a snapshot in two steps, so that its segments can be scanned on different machines."""

    needs: ClassVar[str]  # a row of ENCODERS
    uses_keywords: ClassVar[bool] = False  # its queries need `attributes` and `text`
    accepts: ClassVar[frozenset[str]] = frozenset()  # keys of _ONLY_FOR

    @classmethod
    def check(cls, options: SearchOptions) -> None:
        """Refuse options that make no sense with this method."""
        for name, reason in _ONLY_FOR.items():
            if name not in cls.accepts and (options.expansion == name or getattr(options, name, None)):
                raise InputError(f"the method {options.method} cannot be used so: {reason}")

    def __init__(self, source: Source, options: SearchOptions) -> None:
        self.encoder, self.parts = source.encoder(self.needs), source.parts(self.needs)
        self.alive, self.starts, self.options = source.alive, source.starts, options
        self.images = sum(map(np.count_nonzero, self.alive))

    @abstractmethod
    def prepare(self, query: Query, support: Sequence[Support]) -> Any:
        """What `scan` needs of the query, weighted by the whole collection's statistics."""

    @abstractmethod
    def scan(self, probe: Any, segment: int) -> np.ndarray:
        """One segment's rows of the scores."""

    def score(self, query: Query, support: Sequence[Support] = ()) -> np.ndarray:
        scan, segments = partial(self.scan, self.prepare(query, support)), range(len(self.parts))
        scores = stream(scan, segments, worker_count(None)) if self.images >= _WORTH_THREADS else map(scan, segments)
        return np.concatenate(list(scores))


WORDS = "words"  # verification reads this part, so every search needs it
EMBEDDINGS = "embeddings"  # made from pixels, so it cannot be derived on first use
TEXT = "text-embeddings"  # likewise, by a model that also reads text
TAGGER = "tagger"  # learned from the user's tags, so only its predictions can be derived

EMBEDDERS: "Registry[EmbeddingEncoder]" = Registry(
    "embedder",
    embeddings="cbir.ranking.embeddings:EmbeddingEncoder",
    text_embeddings="cbir.ranking.embeddings:TextEmbeddingEncoder",
)
ENCODERS: Registry[Encoder] = Registry(
    "part",
    EMBEDDERS,
    words="cbir.ranking.inverted_file:WordEncoder",
    vlad="cbir.ranking.vlad:VladEncoder",
    fisher="cbir.ranking.fisher:FisherEncoder",
    colour_histogram="cbir.ranking.histograms:ColourHistograms",
    correlogram="cbir.ranking.histograms:Correlograms",
    lbp="cbir.ranking.histograms:BinaryPatterns",
    hog="cbir.ranking.histograms:OrientedGradients",
    spatial_pyramid="cbir.ranking.histograms:SpatialPyramids",
    trace="cbir.ranking.histograms:TraceSignatures",
)
RANKERS: Registry[Ranker] = Registry(
    "method",
    asmk="cbir.ranking.asmk:SelectiveMatchKernel",
    hamming="cbir.ranking.hamming_embedding:HammingEmbedding",
    tfidf="cbir.ranking.tfidf:TfIdf",
    minhash="cbir.ranking.minhash:MinHash",
    geometric_minhash="cbir.ranking.geometric_minhash:GeometricMinHash",
    vlad="cbir.ranking.vlad:Vlad",
    faiss="cbir.ranking.vlad:VladInGraph",
    lsh="cbir.ranking.vlad:VladInHashTables",
    fisher="cbir.ranking.fisher:Fisher",
    colour_histogram="cbir.ranking.histograms:ByColourHistogram",
    correlogram="cbir.ranking.histograms:ByCorrelogram",
    lbp="cbir.ranking.histograms:ByBinaryPatterns",
    hog="cbir.ranking.histograms:ByOrientedGradients",
    spatial_pyramid="cbir.ranking.histograms:BySpatialPyramid",
    trace="cbir.ranking.histograms:ByTraceSignature",
    embedding="cbir.ranking.embeddings:EmbeddingRanker",
)
