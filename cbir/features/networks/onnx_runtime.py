"""Running an exported model with ONNX Runtime, and caching it for the next process, which then needs no torch."""

import os
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from cbir.atomic import atomic_write


def cache_path(key: str) -> Path:
    folder = os.environ.get("CBIR_MODELS") or platformdirs.user_cache_path("cbir", appauthor=False) / "models"
    return Path(folder, f"{key}.onnx")


def save_to_cache(graph: bytes, path: Path) -> None:
    """Write a graph to the cache. If that fails, each process exports the model for itself."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as temporary:
            temporary.write_bytes(graph)


def import_onnxruntime(module: str = "onnxruntime") -> Any:
    """Import ONNX Runtime, or a module of it, with telemetry off. Nothing may import it in another way."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read on import; it reports its use to Microsoft otherwise
    import_module("onnxruntime").disable_telemetry_events()
    return import_module(module)


def create_session(graph: bytes, threads: int) -> Any:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class OnnxRunner:
    """Runs a graph for any number of threads. Each picture runs alone, so its result depends on no other."""

    def __init__(self, graph: bytes, threads: int) -> None:
        self._graph, self._threads, self._lock = graph, threads, threading.Lock()
        self._sessions = {os.getpid(): create_session(graph, threads)}  # a forked child lacks its parent's threads

    def __call__(self, pixels: np.ndarray) -> tuple[np.ndarray, ...]:
        with self._lock:
            if (process := os.getpid()) not in self._sessions:
                self._sessions[process] = create_session(self._graph, self._threads)
        return tuple(output[0] for output in self._sessions[process].run(None, {"pixels": pixels[None]}))
