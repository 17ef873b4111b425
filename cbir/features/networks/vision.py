"""A transformers vision model in torch, from bytes to one vector and its tokens, on a GPU if there is one."""

import math
import threading
from collections import deque
from concurrent.futures import Future
from typing import Any

import numpy as np
import torch
from scipy.linalg import block_diag

from cbir.features.networks.files import ModelFiles, Normalisation
from cbir.features.tokens import TOKENS, hyperplanes, mirror_map
from cbir.parallel import on_passing_thread

_LARGEST_BATCH = 32


def accelerator() -> str | None:
    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else None


class Vision(torch.nn.Module):
    """Embeds (n, height, width, 3) bytes. `pooling` is "own", the model's, or "first", which takes its first token."""

    def __init__(self, files: ModelFiles, normalisation: Normalisation, pooling: str) -> None:
        super().__init__()
        self.model, has_pooler = files.read("vision")
        self._pooling, self._reversed = pooling, normalisation.reversed
        self._has_class_token = any(name.endswith("cls_token") for name, _ in self.model.named_parameters())
        # ViT's dense pooler is trained for a classifier, if at all. Its class token is what others use.
        self._pools = has_pooler and not hasattr(getattr(self.model, "pooler", None), "dense")
        self.register_buffer("mean", torch.tensor(normalisation.mean, dtype=torch.float32))
        self.register_buffer("deviation", torch.tensor(normalisation.deviation, dtype=torch.float32))
        self.eval()

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Return (n, dimension) vectors and (n, tokens, dimension), whose last tokens are the patches, row by row."""
        return self._pooled(self._output(pixels))

    def _output(self, pixels: torch.Tensor, **options: bool) -> Any:
        levels = (pixels.to(self.mean.dtype) - self.mean) / self.deviation
        return self.model(pixel_values=(levels.flip(3) if self._reversed else levels).permute(0, 3, 1, 2), **options)

    def _pooled(self, output: Any) -> tuple[torch.Tensor, torch.Tensor]:
        tokens, pooled = output.last_hidden_state, getattr(output, "pooler_output", None)
        if convolutional := tokens.ndim == 4:
            tokens = tokens.flatten(2).transpose(1, 2)
        if self._pooling == "own" and self._pools and pooled is not None:
            return pooled.flatten(1), tokens
        by_first = self._has_class_token or (self._pooling == "first" and not convolutional)
        return tokens[:, 0] if by_first else tokens.mean(dim=1), tokens


class TokenVision(Vision):
    """A DINO model whose patch tokens are projected for hashing. The projection is fitted to the `samples`."""

    def __init__(
        self, files: ModelFiles, normalisation: Normalisation, pooling: str, samples: list[np.ndarray]
    ) -> None:
        super().__init__(files, normalisation, pooling)
        self._patches = math.prod(side // self.model.config.patch_size for side in samples[0].shape[:2])
        pictures = torch.tensor(np.array(samples))
        tokens, of_mirrors = on_passing_thread(
            lambda: [self._layers(each)[1].numpy() for each in (pictures, pictures.flip(2))]
        )
        centres, normals = hyperplanes(np.concatenate(tokens))
        to_mirror = mirror_map(*((each - centres).reshape(*each.shape[:2], -1) for each in (tokens, of_mirrors)))
        self.register_buffer("centres", torch.tensor(centres, dtype=torch.float32))
        both = np.array([own := block_diag(*normals), to_mirror @ own])
        self.register_buffer("normals", torch.tensor(both, dtype=torch.float32))

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Return the vectors, the projections, and each patch's cosine with its picture's vector.

        The projections are (n, 2, patches, bits): each patch's own, and those that it would have in the mirror image.
        """
        vectors, tokens = self._layers(pixels)
        centred = (tokens - self.centres).flatten(2)
        projected = torch.einsum("npk,hkb->nhpb", centred, self.normals)  # a MatMul would be quantised
        return vectors, projected, torch.cosine_similarity(tokens[:, :, -1], vectors[:, None], dim=2)

    def _layers(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the vectors, and (n, patches, 2, dimension) tokens of an earlier layer and of the last."""
        vectors, last = self._pooled(output := self._output(pixels, output_hidden_states=True))
        earlier = self.model.layernorm(output.hidden_states[-TOKENS.earlier_layer :][0])
        return vectors, torch.stack([earlier, last], dim=2)[:, -self._patches :]


class TorchRunner:
    """Runs one picture for each caller. Those that arrive while it is busy go together, as the next batch."""

    def __init__(self, vision: Vision, device: str | None = None) -> None:
        self._device = device or accelerator() or "cpu"
        self._vision = vision.to(self._device, torch.float32 if self._device == "cpu" else torch.float16)
        self._waiting, self._running = deque[tuple[np.ndarray, Future]](), threading.Lock()

    def __call__(self, pixels: np.ndarray) -> tuple[np.ndarray, ...]:
        self._waiting.append((pixels, result := Future[tuple]()))
        with self._running:
            while not result.done():
                on_passing_thread(self._run_waiting)
        return result.result()

    def _run_waiting(self) -> None:
        batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), _LARGEST_BATCH))]
        try:
            outputs = self._run(torch.from_numpy(np.stack([pixels for pixels, _ in batch])).to(self._device))
        except Exception as error:
            for _, result in batch:
                result.set_exception(error)
        else:
            for (_, result), *own in zip(batch, *outputs, strict=True):
                result.set_result(tuple(own))

    def _run(self, pixels: torch.Tensor) -> list[np.ndarray]:
        with torch.no_grad():
            outputs = self._vision(pixels)
            if not outputs[0].isfinite().all():  # some models overflow in half precision
                outputs = self._vision.float()(pixels)
        return [output.cpu().float().numpy() for output in outputs]
