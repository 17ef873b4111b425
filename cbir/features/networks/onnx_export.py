"""Exporting a vision model as an ONNX graph that multiplies in 8 bits."""

import logging
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch

from cbir.features.networks.onnx_runtime import create_session, import_onnxruntime
from cbir.features.networks.vision import Vision

_MIN_COSINE = 0.97  # with its float32 self; a model that 8 bits change more than this stays in float32
_OUTLIER_RATIO = 6.0  # of a layer's largest input to its median token's largest


def to_quantised_onnx(vision: Vision, samples: list[np.ndarray]) -> bytes:
    """Export a model in 8 bits, or in float32 if 8 bits change its results for the `samples` too much.

    Some layers of `vision` are wrapped in place, which leaves its results as they are.
    """
    quantize_dynamic = import_onnxruntime("onnxruntime.quantization").quantize_dynamic
    batch = torch.from_numpy(np.stack(samples))
    expected = _wrap_outlier_layers(vision, batch)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of values that tracing fixes, which follow from the input's fixed shape
        exact, small = Path(folder, "float32.onnx"), Path(folder, "int8.onnx")
        torch.onnx.export(vision, (batch[:1],), str(exact), input_names=["pixels"], opset_version=20, dynamo=False)
        root = logging.getLogger()
        root.addHandler(silence := logging.NullHandler())  # the quantiser would otherwise configure logging, and advise
        try:
            # Weights of 7 bits cannot saturate AVX2's 16-bit sums, so all processors multiply alike.
            quantize_dynamic(exact, small, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
        finally:
            root.removeHandler(silence)
        for graph in (small, exact):
            session = create_session(content := graph.read_bytes(), threads=1)
            found = np.concatenate([session.run(None, {"pixels": sample[None]})[0] for sample in samples])
            if torch.cosine_similarity(torch.from_numpy(found), expected).mean() >= _MIN_COSINE:
                return content
    raise ValueError("the converted model gives other results")


class _PerTokenScaling(torch.nn.Module):
    """A linear layer whose input has each token scaled to the same range."""

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        ranges = tokens.abs().amax(dim=-1, keepdim=True) + 1e-6
        products = torch.nn.functional.linear(tokens / ranges, self.layer.weight) * ranges
        return products if self.layer.bias is None else products + self.layer.bias


def _wrap_outlier_layers(vision: Vision, batch: torch.Tensor) -> torch.Tensor:
    """Wrap the layers in which a few tokens are huge, and give the results for `batch`.

    ONNX Runtime rounds a layer's whole input on one scale, which would leave the other tokens a bit or two.
    """
    layers = {layer: name for name, layer in vision.named_modules() if type(layer) is torch.nn.Linear}
    uneven = []

    def note(layer: torch.nn.Linear, inputs: tuple[torch.Tensor]) -> None:
        ranges = inputs[0].abs().amax(dim=-1)
        if ranges.max() > _OUTLIER_RATIO * ranges.median():
            uneven.append(layer)

    hooks = [layer.register_forward_pre_hook(note) for layer in layers]
    results = vision(batch)[0]
    for hook in hooks:
        hook.remove()
    for layer in uneven:
        vision.set_submodule(layers[layer], _PerTokenScaling(layer))
    return results
