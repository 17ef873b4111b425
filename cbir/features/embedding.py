"""Embedding a picture as one learned vector and its patch tokens, by a pretrained model or the user's own function."""

import hashlib
import logging
import threading
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import cv2
import numpy as np

from cbir.errors import ModelError
from cbir.features.networks.files import ModelFiles, Normalisation, first_line, full_name, loading
from cbir.features.networks.onnx_runtime import OnnxRunner, cache_path, save_to_cache
from cbir.features.tokens import NO_TOKENS, TOKENS, QueryTokens, codes_of, flipped_grid
from cbir.options import DEFAULT_MAX_SIDE
from cbir.parallel import on_passing_thread, worker_count

if TYPE_CHECKING:
    from cbir.features.networks.text import TextModel

DEFAULT_MODEL = "facebook/dinov2-small"
DEFAULT_TEXT_MODEL = "google/siglip2-base-patch16-224"
_FORMAT_2 = {"size": (224, 224), "pooling": "first"}  # how its indexes read every model
_CONVERSION_VERSION = 3  # raise it when the networks or their export change, as the results are cached
_MIN_SAME_FUNCTION_COSINE = 0.99  # between one function's results on two machines

Function: TypeAlias = Callable[[np.ndarray], Any]
Runner: TypeAlias = Callable[[np.ndarray], tuple[np.ndarray, ...]]
EmbedderRecord: TypeAlias = Mapping[str, Any]  # what an index keeps of its embedder: all that the vectors depend on

_log, _loading = logging.getLogger("cbir"), threading.RLock()
_functions: dict[str, "FunctionEmbedder"] = {}  # by their records' revisions


class Embedding(NamedTuple):
    """What one forward pass gives of a picture."""

    vector: np.ndarray  # of length 1
    tokens: np.ndarray = NO_TOKENS  # each patch's binary code, row by row
    as_query: tuple[QueryTokens, ...] = ()  # as it is, and mirrored


class Embedder(Protocol):
    """Turns a picture into one vector and, if it can, patch tokens."""

    def needed_scale(self, width: int, height: int) -> float:
        """Return the least factor by which a picture of this size may be decoded."""

    def embed(self, rgb: np.ndarray, alone: bool = False) -> Embedding:
        """Embed a picture. It takes one core, so that many threads can call it, or all cores if `alone`."""


def model_input(rgb: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize the whole picture to a model's input. Cropping would lose its sides."""
    return cv2.resize(rgb, size, interpolation=cv2.INTER_AREA if min(rgb.shape[:2]) > min(size) else cv2.INTER_CUBIC)


class ModelEmbedder:
    """A pretrained model, run in half precision on a GPU and otherwise in 8 bits. Their vectors can be mixed."""

    def __init__(
        self, files: ModelFiles, size: tuple[int, int], pooling: str, normalisation: Normalisation | None = None
    ) -> None:
        self._files, self._size, self._pooling = files, size, pooling
        self._normalisation = normalisation or files.normalisation()
        self._has_tokens = _has_tokens(files, size)
        inputs = repr((_CONVERSION_VERSION, TOKENS, files.revision, files.config, size, pooling, self._normalisation))
        self._cache_path = cache_path(hashlib.sha256(inputs.encode()).hexdigest()[:32])
        self._runners: dict[bool, Runner] = {}

    def needed_scale(self, width: int, height: int) -> float:
        """Ask for plenty, so that an ordinary JPEG is decoded whole and gives the same embedding as its pixels do."""
        return max(max(self._size) / min(width, height), DEFAULT_MAX_SIDE / max(width, height))

    def embed(self, rgb: np.ndarray, alone: bool = False) -> Embedding:
        if alone not in self._runners:
            with _loading, loading(self._files.name):
                self._runners[alone] = self._runners.get(alone) or self._runner(alone)
        vector, *patches = self._runners[alone](model_input(rgb, self._size))
        vector = vector / max(np.linalg.norm(vector), 1e-12)
        if not self._has_tokens:
            return Embedding(vector)
        (own, mirrored), cosines = patches
        hands = QueryTokens.of(own, cosines), QueryTokens.of(flipped_grid(mirrored), flipped_grid(cosines))
        return Embedding(vector, codes_of(own), hands)

    def _runner(self, alone: bool) -> Runner:
        """Choose how to run the model: torch on a GPU, else ONNX Runtime, else torch on the processor."""
        threads = worker_count(None) if alone else 1
        if alone and (cached := self._cached_runner(threads)):  # one picture is not worth importing torch to find a GPU
            return cached
        from cbir.features.networks.onnx_export import to_quantised_onnx
        from cbir.features.networks.vision import TokenVision, TorchRunner, Vision, accelerator

        def read() -> Vision:
            settings = self._files, self._normalisation, self._pooling
            return TokenVision(*settings, _sample_inputs(self._size)) if self._has_tokens else Vision(*settings)

        if accelerator():
            return self._runners.get(not alone) or TorchRunner(read())
        if cached := self._cached_runner(threads):
            return cached
        samples = _sample_inputs(self._size)[:3]
        TorchRunner(vision := read())(samples[0])  # what fails here is no vision model
        try:
            graph = on_passing_thread(partial(to_quantised_onnx, vision, samples))
        except Exception as error:  # ONNX lacks some operations, and holds at most 2 GB
            _log.warning("%s runs in float32, as it cannot be converted (%s)", self._files.name, first_line(error))
            return TorchRunner(read())
        save_to_cache(graph, self._cache_path)
        return OnnxRunner(graph, threads)

    def _cached_runner(self, threads: int) -> OnnxRunner | None:
        with suppress(Exception):  # missing or damaged, so it is made again
            return OnnxRunner(self._cache_path.read_bytes(), threads)
        return None


class FunctionEmbedder:
    """The user's own function. It is called with one picture at a time, as it may not be safe on several threads."""

    def __init__(self, function: Function, dimension: int | None = None) -> None:
        self.name = getattr(function, "__qualname__", type(function).__qualname__)
        self._function, self._dimension, self._lock = function, dimension, threading.Lock()

    def needed_scale(self, width: int, height: int) -> float:
        return 1.0

    def embed(self, rgb: np.ndarray, alone: bool = False) -> Embedding:
        with self._lock:
            result = self._function(np.array(rgb))
            try:
                vector = np.array(result.tolist() if hasattr(result, "tolist") else result, float).squeeze()
            except (TypeError, ValueError):
                raise ModelError(f"{self.name} must return a vector, not {type(result).__name__}") from None
        if vector.ndim != 1 or self._dimension not in (None, len(vector)) or not len(vector):
            wanted = self._dimension or "two or more"
            raise ModelError(f"{self.name} must return a vector of {wanted} numbers, not the shape {vector.shape}")
        if not np.isfinite(vector).all():
            raise ModelError(f"{self.name} returned a vector with NaN or infinity in it")
        return Embedding((vector / (np.linalg.norm(vector) or 1)).astype(np.float32))


def record_of(model: str | Path | Function, revision: str | None = None, with_text: bool = False) -> EmbedderRecord:
    """Make the record of an embedder for a new index. That loads the model, so an unusable one is refused here."""
    record: dict[str, Any]
    if callable(model):
        probe = (own := FunctionEmbedder(model)).embed(_sample_photos()[0]).vector.tolist()
        supply(record := {"model": own.name, "revision": uuid.uuid4().hex, "probe": probe}, model)
    else:
        record = _model_record(files_of(full_name(model), revision), with_text)
    vectors = np.array([embedder_of(record).embed(photo).vector for photo in _sample_photos()])
    cosines = (vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]
    return record | {"dimension": vectors.shape[1], "unrelated": round(min(float(np.median(cosines)), 0.99), 2)}


def _model_record(files: ModelFiles, with_text: bool) -> dict[str, Any]:
    if with_text and files.config.get("model_type") != "siglip":
        raise ModelError(f"{files.name} cannot search by text; that takes a SigLIP model of a fixed input size")
    with loading(files.name):
        size = files.size
        mean, deviation, blue_first = files.normalisation()
        if with_text:  # now, so that a model that cannot answer is refused before any picture is embedded
            from cbir.features.networks.text import TextModel

            TextModel(files).weights("a photo")
    record = {"model": files.name, "revision": files.revision, "size": list(size), "pooling": "own"}
    return record | {"normalisation": [list(mean), list(deviation), blue_first]}


def unrelated_cosine(record: EmbedderRecord) -> float:
    """Return the cosine of two unrelated photos. It is about 0 for DINOv2, and far more for some models."""
    return record.get("unrelated", 0.0)


def above_unrelated(cosines: np.ndarray, unrelated: float) -> np.ndarray:
    """Rescale cosines to run from 0, for unrelated photos, to 1."""
    return np.maximum(cosines - unrelated, 0) / (1 - unrelated)


def is_function(record: EmbedderRecord) -> bool:
    """Say whether a record is of the user's own function."""
    return "probe" in record


def has_tokens(record: EmbedderRecord) -> bool:
    """Say whether a record's embedder gives patch tokens. That reads the model's settings, but not its weights."""
    if is_function(record):
        return False
    return _has_tokens(files_of(record["model"], record["revision"]), {**_FORMAT_2, **record}["size"])


def _has_tokens(files: ModelFiles, size: tuple[int, int]) -> bool:
    return files.config.get("model_type") in TOKENS.model_types and size[0] == size[1]


def supply(record: EmbedderRecord, function: Function) -> None:
    """Give this process a record's function, as an index holds no code. It is checked by its result for a picture."""
    found = (own := FunctionEmbedder(function)).embed(_sample_photos()[0]).vector
    then = np.array(record.get("probe", ()))
    if found.shape != then.shape or np.sum((found - then) ** 2) > 2 * (1 - _MIN_SAME_FUNCTION_COSINE):
        raise ModelError(f"{own.name} does not give the vectors of {record['model']}, with which the index was built")
    _functions[record["revision"]] = FunctionEmbedder(function, len(found))


def embedder_of(record: EmbedderRecord) -> Embedder:
    """Return a record's embedder, which is loaded once in each process."""
    if is_function(record):
        if record["revision"] not in _functions:
            raise ModelError(
                f"this index was built with the function {record['model']}; give that as `semantic=` to `Index.open`"
                " or `Index.build`, or search with semantic matching off"
            )
        return _functions[record["revision"]]
    record = {**_FORMAT_2, **record}
    stored = record.get("normalisation")
    normalisation = Normalisation(tuple(stored[0]), tuple(stored[1]), stored[2]) if stored else None
    with _loading:
        return _embedder(record["model"], record["revision"], tuple(record["size"]), record["pooling"], normalisation)


def text_model_of(record: EmbedderRecord) -> "TextModel":
    """Return the text half of a record's model, which is loaded once in each process."""
    with _loading:
        return _text_reader(record["model"], record["revision"])


files_of = cache(ModelFiles)


@cache
def _embedder(
    name: str, revision: str, size: tuple[int, int], pooling: str, normalisation: Normalisation | None
) -> ModelEmbedder:
    files = files_of(name, revision)
    return ModelEmbedder(files, size, pooling, normalisation or _unrecorded_normalisation(files, pooling))


def _unrecorded_normalisation(files: ModelFiles, pooling: str) -> Normalisation:
    """Return the normalisation that an index of format 2 or 3 was built with, as new vectors must agree."""
    stated = files.settings("preprocessor_config.json")
    if pooling == _FORMAT_2["pooling"]:
        stated = {key: stated.get(key) for key in ("image_mean", "image_std")}
    if (normalisation := Normalisation.of(stated)) != files.normalisation():
        _log.warning("this index normalises pictures wrongly for %s; run `cbir index --rebuild`", files.name)
    return normalisation


@cache
def _text_reader(name: str, revision: str) -> "TextModel":
    files = files_of(name, revision)
    from cbir.features.networks.text import TextModel

    return TextModel(files)


def _sample_inputs(size: tuple[int, int]) -> list[np.ndarray]:
    """Return the sample photos, and then their quarters, as a model's inputs."""
    photos = _sample_photos()
    quarters = [part for photo in photos for half in np.array_split(photo, 2) for part in np.array_split(half, 2, 1)]
    return [model_input(picture, size) for picture in (*photos, *quarters)]


@cache
def _sample_photos() -> list[np.ndarray]:
    """Return five unrelated photos from scikit-image. The first is a PNG, so its pixels are the same everywhere."""
    from skimage import data

    return [data.astronaut(), data.chelsea(), data.coffee(), data.rocket(), data.stereo_motorcycle()[0]]
