"""A pretrained model's files: finding them, reading its input settings, and loading its weights."""

import hashlib
import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cbir.errors import ModelError
from cbir.images.formats import install_advice
from cbir.parallel import on_passing_thread

_DOWNLOADED_FILES = ["*.json", "*.safetensors", "*.model"]
_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_SIGLIP = {"image_mean": 0.5, "image_std": 0.5}
_TOKENIZERS = ("tokenizer.json", "spiece.model", "tokenizer.model")
_USUAL_SIDE = 224
_log = logging.getLogger("cbir")


def is_installed() -> bool:
    return all(find_spec(module) for module in ("torch", "transformers", "onnx", "onnxruntime"))


def full_name(model: str | Path) -> str:
    """Return a folder's absolute path, or a hub name as it is."""
    folder = Path(model).expanduser()
    return str(folder.resolve()) if folder.is_dir() else str(model)


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turn any failure while loading the model `name` into a `ModelError`."""
    try:
        yield
    except ModelError:
        raise
    except Exception as error:  # the hub, the weights and the model's own code each raise their own kinds
        raise ModelError(
            f"cannot load the model {name} ({first_line(error)}); check the name and the connection to huggingface.co,"
            " or give a folder that holds a vision model as safetensors"
        ) from error


def first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]


class Normalisation(NamedTuple):
    """A model reads each channel's byte as (byte - mean) / deviation."""

    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    reversed: bool = False  # blue first

    @classmethod
    def of(cls, processor: Mapping[str, Any]) -> "Normalisation":
        """Read the settings of a transformers image processor."""
        mean, deviation = (np.broadcast_to(processor.get(key) or usual, 3) for key, usual in _IMAGENET.items())
        if processor.get("do_normalize") is False or "do_flip_channel_order" in processor:  # MobileViT has no such step
            mean, deviation = np.zeros(3), np.ones(3)
        white = 1 / processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 1
        blue_first = bool(processor.get("do_flip_channel_order"))
        return cls(tuple((white * mean).tolist()), tuple((white * deviation).tolist()), blue_first)


class ModelFiles:
    """The folder of a model, by its hub name or absolute path. Its revision is a hub commit, or a hash of weights."""

    def __init__(self, name: str, revision: str | None = None) -> None:
        if not is_installed():
            raise ModelError(f"semantic matching {install_advice('semantic')}")
        self.name = name
        with loading(name):
            self.folder = Path(name) if Path(name).is_absolute() else _from_hub(name, revision)
            self.revision = _hash_of(self.folder) if Path(name).is_absolute() else self.folder.name
            self.config = json.loads((self.folder / "config.json").read_bytes())
            # As in transformers, the settings that are nested in a processor's file come first.
            nested = self.settings("processor_config.json").get("image_processor")
            self._processor = nested or self.settings("preprocessor_config.json")
        if revision not in (None, self.revision):
            raise ModelError(f"the model in {name} has changed since the index was built; restore it, or index anew")

    @property
    def size(self) -> tuple[int, int]:
        """The width and height that its processor gives it."""
        stated, crop = self._processor.get("size"), self._processor.get("crop_size")
        size = crop if crop and self._processor.get("do_center_crop") is not False else stated
        size = size or self.config.get("vision_config", self.config).get("image_size") or _USUAL_SIDE
        if isinstance(size, dict):
            size = [size.get(side) or size.get("shortest_edge") or _USUAL_SIDE for side in ("height", "width")]
        height, width = np.broadcast_to(size, 2).tolist()
        return width, height

    def normalisation(self) -> Normalisation:
        """Return the normalisation that its processor states, or else the one that is usual for its kind."""
        return Normalisation.of((_SIGLIP if self.config.get("model_type") == "siglip" else {}) | self._processor)

    def settings(self, file: str) -> dict[str, Any]:
        """Read one of its JSON files. A missing one is empty."""
        return json.loads(path.read_bytes()) if (path := self.folder / file).exists() else {}

    def read(self, half: str) -> tuple[Any, bool]:
        """Load the torch model, or its "vision" or "text" half, and say whether the weights held its pooling layer."""
        import transformers

        with loading(self.name), _quietly():
            config = transformers.AutoConfig.from_pretrained(self.folder, trust_remote_code=False)
            inner = getattr(config, f"{half}_config", None)
            kind = transformers.AutoModel
            if half == "text":
                kind, config = transformers.SiglipTextModel, inner
            elif type(inner) in transformers.MODEL_MAPPING:
                config = inner
            options = {"use_safetensors": True, "trust_remote_code": False, "output_loading_info": True}
            model, found = on_passing_thread(lambda: kind.from_pretrained(self.folder, config=config, **options))
            missing = set(found["missing_keys"])
            if lacking := sorted(key for key in missing if "pooler" not in key and "mask_token" not in key):
                raise ValueError(f"its weights lack {lacking[0]}")
            model = on_passing_thread(getattr(model, f"{half}_model", model).float)
            return model.eval().requires_grad_(False), not any("pooler" in key for key in missing)


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence transformers' progress bar, and its list of the other half's weights."""
    from transformers.utils import logging as theirs

    bars, level = theirs.is_progress_bar_enabled(), theirs.get_verbosity()
    theirs.disable_progress_bar()
    theirs.set_verbosity_error()
    try:
        yield
    finally:
        theirs.set_verbosity(level)
        if bars:
            theirs.enable_progress_bar()


def _hash_of(folder: Path) -> str:
    digest = hashlib.sha256()
    for weights in sorted(path for path in folder.iterdir() if path.suffix == ".safetensors"):
        with open(weights, "rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _has_weights(folder: Path) -> bool:
    """Say whether the folder holds the one file of weights, or all of its shards."""
    shards = folder / "model.safetensors.index.json"
    files = json.loads(shards.read_bytes())["weight_map"].values() if shards.exists() else ["model.safetensors"]
    return all((folder / file).exists() for file in set(files))


def _from_hub(name: str, revision: str | None) -> Path:
    """Return the model's folder in the hub's cache, after downloading what it lacks."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, model_info, snapshot_download, try_to_load_from_cache

    def cached(file: str) -> Any:
        return try_to_load_from_cache(name, file, revision=revision)

    if isinstance(config := cached("config.json"), str):
        folder = Path(config).parent
        # `cached` is also true for a file that the hub is known not to have.
        has_processor = cached("preprocessor_config.json") or (folder / "processor_config.json").exists()
        needs_tokenizer = "text_config" in json.loads(Path(config).read_bytes())
        if _has_weights(folder) and has_processor and (any(map(cached, _TOKENIZERS)) or not needs_tokenizer):
            return folder  # a search must not wait for the network
    listed = [file.rfilename for file in model_info(name, revision=revision).siblings or []]
    weights = [file for file in listed if file.endswith(".safetensors") and not isinstance(cached(file), str)]
    if size := sum(get_hf_file_metadata(hf_hub_url(name, file, revision=revision)).size or 0 for file in weights):
        _log.warning("about to download %s, of %s MB; this is done once", name, f"{size / 1e6:,.0f}")
    return Path(snapshot_download(name, revision=revision, allow_patterns=_DOWNLOADED_FILES))
