"""The half of a SigLIP model that reads text."""

import threading
from functools import partial

import numpy as np
import torch
from safetensors import safe_open
from transformers import AutoTokenizer

from cbir.errors import ModelError
from cbir.features.networks.files import ModelFiles, loading
from cbir.images.formats import install_advice
from cbir.parallel import on_passing_thread, without_openmp


class TextModel:
    """Embeds a text so that it can be compared with the embeddings of pictures."""

    def __init__(self, files: ModelFiles) -> None:
        self._model, self._lock = files.read("text")[0], threading.Lock()
        with loading(files.name):
            try:
                self._tokenizer = AutoTokenizer.from_pretrained(files.folder, trust_remote_code=False)
            except ImportError as error:
                raise ModelError(
                    f"the tokenizer of {files.name}, sentencepiece, {install_advice('semantic')}"
                ) from error
            if len(self._tokenizer) <= len(self._tokenizer.all_special_ids):  # what transformers makes of no file
                raise ValueError("its tokenizer has no vocabulary")
            stored: dict[str, float] = {}
            for path in files.folder.glob("*.safetensors"):
                with safe_open(path, "pt") as weights:
                    wanted = {"logit_scale", "logit_bias"}.intersection(weights.keys())
                    stored |= {name: weights.get_tensor(name).item() for name in wanted}
            self._scale, self.bias = float(np.exp(stored["logit_scale"])), float(stored["logit_bias"])

    def weights(self, text: str) -> np.ndarray:
        """Return the vector whose product with a picture's, plus `bias`, is the log-odds that `text` is its caption."""
        with self._lock:
            vector = on_passing_thread(partial(self._read, text))
        return self._scale * vector / np.linalg.norm(vector)

    def _read(self, text: str) -> np.ndarray:
        # As it was trained: in lower case, and attending to the padding, whose last token is the one that is read.
        length = self._model.config.max_position_embeddings
        tokens = self._tokenizer([text.lower()], padding="max_length", max_length=length, truncation=True)
        torch.get_num_threads()  # torch sets up a thread at its first call, which would undo the limit
        with without_openmp():  # its threads spin, and one text is little work
            return self._model(input_ids=torch.tensor(tokens["input_ids"])).pooler_output[0].numpy()
