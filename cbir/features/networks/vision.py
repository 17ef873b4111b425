"""A transformers vision model in torch, from bytes to one vector, on a GPU if there is one."""

import threading
from collections import deque
from concurrent.futures import Future

import numpy as np
import torch

from cbir.features.networks.files import ModelFiles, Normalisation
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

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.with_tokens(pixels)[0]

    def with_tokens(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return (n, dimension) vectors and (n, tokens, dimension), whose last tokens are the patches, row by row."""
        levels = (pixels.to(self.mean.dtype) - self.mean) / self.deviation
        output = self.model(pixel_values=(levels.flip(3) if self._reversed else levels).permute(0, 3, 1, 2))
        tokens, pooled = output.last_hidden_state, getattr(output, "pooler_output", None)
        if convolutional := tokens.ndim == 4:
            tokens = tokens.flatten(2).transpose(1, 2)
        if self._pooling == "own" and self._pools and pooled is not None:
            return pooled.flatten(1), tokens
        by_first = self._has_class_token or (self._pooling == "first" and not convolutional)
        return tokens[:, 0] if by_first else tokens.mean(dim=1), tokens


class TorchRunner:
    """Runs one picture for each caller. Those that arrive while it is busy go together, as the next batch."""

    def __init__(self, vision: Vision, device: str | None = None) -> None:
        self._device = device or accelerator() or "cpu"
        self._vision = vision.to(self._device, torch.float32 if self._device == "cpu" else torch.float16)
        self._waiting, self._running = deque[tuple[np.ndarray, Future]](), threading.Lock()

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        return self.with_tokens(pixels)[0]

    def with_tokens(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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
            outputs = self._vision.with_tokens(pixels)
            if not outputs[0].isfinite().all():  # some models overflow in half precision
                outputs = self._vision.float().with_tokens(pixels)
        return [output.cpu().float().numpy() for output in outputs]
