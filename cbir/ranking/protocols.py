"""The interfaces of a ranking method, and the tables of rankers, encoders and embedders."""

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
from cbir.ranking.parameters import RANKING, RankingParameters
from cbir.registry import Registry
from cbir.vocabulary import QuantisedFeatures, QueryView
from cbir.vocabulary.descriptor_space import DescriptorSpace

if TYPE_CHECKING:
    from cbir.ranking.embeddings import EmbeddingEncoder
    from cbir.ranking.tokens import TokenQuery

Arrays: TypeAlias = Mapping[str, np.ndarray]
_MIN_THREADED_IMAGES = 50_000  # the segments of a smaller index are scanned on one thread


@dataclass(frozen=True)
class Collection:
    """What a model is trained on: the live images as (table, row), in an order that only their content decides."""

    images: Sequence[tuple[FeatureTable, int]]
    descriptor: Descriptor
    options: BuildOptions

    def lengths(self) -> np.ndarray:
        """Return each image's number of features."""
        return np.array([table.starts[row + 1] - table.starts[row] for table, row in self.images], np.int64)

    def sample(self, count: int) -> np.ndarray:
        """Draw about `count` descriptors as points of their space, from as many images as is cheap to read."""
        images, space = max(1, count // 128), DescriptorSpace(self.descriptor)
        share = min(1, count / max(1, self.lengths()[:images].sum()))
        random, stored = np.random.default_rng(0), (table[row].descriptors for table, row in self.images[:images])
        picked = [space.points(descriptors[random.random(len(descriptors)) < share]) for descriptors in stored]
        return np.concatenate([np.empty((0, space.dimension), np.uint8), *picked])


@dataclass(frozen=True)
class TaggedImages:
    """The images that have tags. A model that reads tags is trained on these, in place of a `Collection`."""

    tags: Sequence[set[str]]
    hashes: np.ndarray  # of their content
    vectors: Callable[[str], np.ndarray]  # their rows of a part, by its name
    how: Mapping[str, Any]  # as the user chose when giving the tags


class Query:
    """What a ranker may read of a query. A subclass computes each attribute when it is first asked for."""

    embedding: np.ndarray | None = None  # in a semantic search
    tokens: "Sequence[TokenQuery]" = ()  # of its frame and of the mirror image, if the index has patch tokens
    picture: np.ndarray  # small, in colour and in its frame's handedness
    attributes: np.ndarray  # each keyword's predicted probability
    text: np.ndarray  # 1 for each keyword that is given with it
    boxed = False  # it is a region of a picture
    negatives: Sequence[int] = ()  # the positions of images unlike it, for discriminative expansion

    def __init__(self, features: Features, words: QuantisedFeatures, allowed: np.ndarray) -> None:
        self.features, self.words = features, words
        self.allowed = allowed  # (images, 2): whether each may match as it is stored, and as its mirror image

    @property
    def views(self) -> list[QueryView]:
        """Its own features and words, followed by any other views of it."""
        return [QueryView(self.features, self.words)]

    @property
    def ranked_views(self) -> list[QueryView]:
        """The views that its method can tell apart, and so ranks one by one."""
        return self.views

    def turn(self, ups: Sequence[float]) -> bool:
        """Add its upright features again at each of these angles, and say whether it had any. That needs its pixels."""
        return False

    def embed_mirror(self) -> None:
        """Replace its mirror image's `tokens`, which are only estimated, by a second forward pass."""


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
        """Train the model, and return its arrays."""

    def encode(self, table: FeatureTable, workers: int) -> Arrays:
        """Return the part for one segment.

        An encoder that reads pictures gives zero `vectors`, which its `describe(rgb)` then fills. One that reads
        another part names it as its `basis`, and is given that part's arrays in place of the table.
        """

    def merge(self, parts: Sequence[Arrays], keep: Sequence[np.ndarray]) -> Arrays:
        """Return one part that holds, in order, the rows of `parts` where `keep` is true."""


class Scorer(Protocol):
    """Anything that scores all images against a query."""

    def score(self, query: Query, support: Sequence[Support] = ()) -> np.ndarray:
        """Return (images, 2) scores against the query's frame and its mirror, from 0. `support` expands the query."""


class IndexView(Protocol):
    """A read-only view of the index for a ranker. An image's position is its row, counted across the segments."""

    alive: list[np.ndarray]  # for each segment
    starts: np.ndarray  # each segment's first position

    tables: list[FeatureTable]

    def encoder(self, name: str) -> Any:
        """Return the encoder of a part, with the index's model."""

    def parts(self, name: str) -> list[Arrays]:
        """Return a part's arrays for each segment."""

    def structure(self, part: str, name: str, build: Callable[[int], Arrays]) -> list[Arrays]:
        """Return arrays that `build` derives from a part, for each segment. They are built once, and then stored."""

    def described(self, segment: int) -> FeatureTable:
        """Return the segment's features with their descriptors, which may mean reading the photos."""


# The search options that only some methods accept.
_WHY_REFUSED = {
    "assignment": "assignment is of features to words in an inverted file, as in asmk, hamming and tfidf",
    "idf": "idf weighs the words of an inverted file, as in asmk, hamming and tfidf",
    "neighbours": "a nearest-neighbour index needs one vector for each image, as in vlad or fisher",
    "distance": "the distances are between histograms, as in colour-histogram or lbp",
    "discriminative": "discriminative expansion needs a score that is linear in the query, as in asmk, tfidf or vlad",
}


class Ranker(ABC):
    """A ranking method. It prepares a query once and then scans each segment, possibly on different machines."""

    parameters: ClassVar[RankingParameters] = RANKING
    needs: ClassVar[str]  # a row of ENCODERS
    uses_keywords: ClassVar[bool] = False  # its queries need `attributes` and `text`
    accepts: ClassVar[frozenset[str]] = frozenset()  # the search options that suit it, among the keys of _WHY_REFUSED

    @classmethod
    def check(cls, options: SearchOptions) -> None:
        """Refuse options that make no sense with this method."""
        for name, reason in _WHY_REFUSED.items():
            if name not in cls.accepts and (options.expansion == name or getattr(options, name, None)):
                raise InputError(f"the method {options.method} cannot be used so: {reason}")

    def __init__(self, source: IndexView, options: SearchOptions) -> None:
        self.encoder, self.parts = source.encoder(self.needs), source.parts(self.needs)
        self.alive, self.starts, self.options = source.alive, source.starts, options
        self.images = sum(map(np.count_nonzero, self.alive))

    @abstractmethod
    def prepare(self, query: Query, support: Sequence[Support]) -> Any:
        """Return what `scan` needs of the query, weighted by the whole collection's statistics."""

    @abstractmethod
    def scan(self, prepared: Any, segment: int) -> np.ndarray:
        """Return one segment's rows of the scores."""

    def score(self, query: Query, support: Sequence[Support] = ()) -> np.ndarray:
        scan, segments = partial(self.scan, self.prepare(query, support)), range(len(self.parts))
        threaded = self.images >= _MIN_THREADED_IMAGES
        scores = stream(scan, segments, worker_count(None)) if threaded else map(scan, segments)
        return np.concatenate(list(scores))


# The names of the parts that the engine itself reads.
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
