"""Learned whole-image features from a transformers vision model. Nothing else imports torch."""

import hashlib
import json
import threading
from collections.abc import Sequence
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from cbir.errors import ModelError
from cbir.images.formats import install_advice
from cbir.options import DEFAULT_MAX_SIDE
from cbir.parallel import on_passing_thread

DEFAULT_MODEL = "facebook/dinov2-small"
SIDE = 224
_BATCH = 16
_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_loading = threading.Lock()


def is_installed() -> bool:
    return all(find_spec(module) for module in ("torch", "transformers"))


def needed_scale(width: int, height: int) -> float:
    """Generous, so that an ordinary JPEG is decoded whole and gives the same embedding as its pixels do."""
    return max(SIDE / min(width, height), DEFAULT_MAX_SIDE / max(width, height))


def model_input(rgb: np.ndarray, flip: bool = False, side: int = SIDE) -> np.ndarray:
    """The whole picture as a square. Cropping would lose its sides, and one shape lets any pictures share a batch."""
    rgb = cv2.flip(rgb, 1) if flip else rgb
    return cv2.resize(rgb, (side, side), interpolation=cv2.INTER_AREA if min(rgb.shape[:2]) > side else cv2.INTER_CUBIC)


class Embedder:
    """Get one from `load_embedder`. `name` is a hub name or an absolute folder."""

    def __init__(self, name: str, revision: str | None) -> None:
        if not is_installed():
            raise ModelError(f"semantic matching {install_advice('semantic')}")
        import torch
        from transformers import AutoModel
        from transformers.utils import logging

        self.name = name
        self._device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        self._lock = threading.Lock()  # torch uses all cores by itself
        bars = logging.is_progress_bar_enabled()
        try:
            folder, self.revision = _locate(name, revision)
            logging.disable_progress_bar()
            read = partial(AutoModel.from_pretrained, folder, use_safetensors=True, trust_remote_code=False)
            model = on_passing_thread(lambda: read().float())
            self._model = getattr(model, "vision_model", model).to(self._device).eval()
            # A small subject needs more pixels, which only some models accept.
            self.detailed_side = 336 if model.config.model_type.startswith("dinov2") else SIDE
            settings = folder / "preprocessor_config.json"
            levels = _IMAGENET | (json.loads(settings.read_bytes()) if settings.exists() else {})
            self._mean, self._deviation = (np.float32(255) * np.array(levels[key], np.float32) for key in _IMAGENET)
            self.dimension = self.embed([np.zeros((SIDE, SIDE, 3), np.uint8)]).shape[1]
        except Exception as error:  # the hub, the weights and the model's own code each raise their own kinds
            cause = (str(error).strip() or type(error).__name__).splitlines()[0]
            raise ModelError(
                f"cannot load the model {name} ({cause}); check the name and the connection to huggingface.co, or"
                " give a folder that holds a vision model as safetensors"
            ) from error
        finally:
            if bars:
                logging.enable_progress_bar()
        if revision not in (None, self.revision):
            raise ModelError(f"the model in {name} has changed since the index was built; restore it, or index anew")

    def embed(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """A unit vector for each `model_input`."""
        batches = (self.tokens(inputs[start : start + _BATCH])[:, 0] for start in range(0, len(inputs), _BATCH))
        return np.concatenate(list(batches))

    def tokens(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """(n, tokens, dimension) unit vectors: first the whole picture's, last its patches' row by row."""
        return on_passing_thread(partial(self._tokens, inputs))

    def _tokens(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        import torch

        batch = torch.from_numpy((np.stack(inputs) - self._mean) / self._deviation).permute(0, 3, 1, 2)
        with self._lock, torch.inference_mode():
            states = self._model(pixel_values=batch.to(self._device)).last_hidden_state
            if states.ndim == 4:  # a convolutional model has no class token
                patches = states.flatten(2).transpose(1, 2)
                states = torch.cat([patches.mean(dim=1, keepdim=True), patches], dim=1)
            return torch.nn.functional.normalize(states, dim=2).cpu().numpy()


def full_name(model: str | Path) -> str:
    folder = Path(model).expanduser()
    return str(folder.resolve()) if folder.is_dir() else str(model)


def load_embedder(model: str | Path = DEFAULT_MODEL, revision: str | None = None) -> Embedder:
    """Loaded once per process."""
    with _loading:
        return _cached(full_name(model), revision)


@cache
def _cached(name: str, revision: str | None) -> Embedder:
    return Embedder(name, revision)


def _locate(name: str, revision: str | None) -> tuple[Path, str]:
    """The model's folder and revision: a hub commit, or a hash of a local folder's weights."""
    if (folder := Path(name)).is_absolute():
        digest = hashlib.sha256()
        for weights in sorted(path for path in folder.iterdir() if path.suffix == ".safetensors"):
            with open(weights, "rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return folder, digest.hexdigest()
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    cached: Any = try_to_load_from_cache(name, "model.safetensors", revision=revision)
    settings_known = try_to_load_from_cache(name, "preprocessor_config.json", revision=revision) is not None
    if isinstance(cached, str) and settings_known:  # a search must not wait for the network
        folder = Path(cached).parent
    else:
        folder = Path(snapshot_download(name, revision=revision, allow_patterns=["*.json", "*.safetensors"]))
    return folder, folder.name
