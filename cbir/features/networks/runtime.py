"""Running a converted model with ONNX Runtime, and keeping it for the next process, which then needs no torch."""

import os
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from cbir.atomic import atomic_write


def kept_at(key: str) -> Path:
    folder = os.environ.get("CBIR_MODELS") or platformdirs.user_cache_path("cbir", appauthor=False) / "models"
    return Path(folder, f"{key}.onnx")


def keep(graph: bytes, path: Path) -> None:
    """If it cannot be written, each process converts the model for itself."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as temporary:
            temporary.write_bytes(graph)


def import_onnxruntime(module: str = "onnxruntime") -> Any:
    """Import ONNX Runtime, or a module of it, with telemetry off. Nothing may import it in another way."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read on import; it reports its use to Microsoft otherwise
    import_module("onnxruntime").disable_telemetry_events()
    return import_module(module)


def session_of(graph: bytes, threads: int) -> Any:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class InOnnx:
    """Any number of threads may call it. A picture runs alone, so its result depends on no other."""

    def __init__(self, graph: bytes, threads: int) -> None:
        self._graph, self._threads, self._lock = graph, threads, threading.Lock()
        self._sessions = {os.getpid(): session_of(graph, threads)}  # a forked child lacks its parent's threads

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        with self._lock:
            if (process := os.getpid()) not in self._sessions:
                self._sessions[process] = session_of(self._graph, self._threads)
        return self._sessions[process].run(None, {"pixels": pixels[None]})[0][0]
