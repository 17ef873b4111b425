"""A user's function of two pictures as a measure."""

import math
import threading
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from cbir.errors import InputError

Function = Callable[[np.ndarray, np.ndarray], Any]


class OwnMeasure:
    """Its values are passed on as they are. `name` is for reports."""

    def __init__(self, function: Function, name: str | None = None) -> None:
        self._function, self._turn = function, threading.Lock()  # it need not be safe on threads
        self.name: str = name or str(getattr(function, "__name__", type(function).__name__))
        declared = getattr(function, "is_distance", None)
        self.is_distance = self._grows_with_difference() if declared is None else bool(declared)

    def __call__(self, first: np.ndarray, second: np.ndarray) -> float:
        try:
            with self._turn:
                value = self._function(first.copy(), second.copy())
        except Exception as error:
            sizes = " and ".join(f"{rgb.shape[1]}x{rgb.shape[0]}" for rgb in (first, second))
            raise InputError(f"the measure {self.name} failed on pictures of {sizes}: {cause_of(error)}") from error
        try:
            number = float(value.item() if hasattr(value, "item") else value)
        except (TypeError, ValueError, RuntimeError):
            number = math.nan
        if math.isnan(number) or isinstance(value, str | bytes):
            given = f"an array of shape {tuple(value.shape)}" if getattr(value, "ndim", 0) else f"{value!r:.60}"
            raise InputError(f"the measure {self.name} must give one number, and gave {given}")
        return number

    def _grows_with_difference(self) -> bool:
        """It is tried on fixed photos, so that the answer does not depend on what is then compared."""
        from skimage import data

        face, cup = data.astronaut()[:256, 100:356], data.coffee()[50:306, 170:426]
        cure = "set its attribute is_distance to True or False"
        try:
            same, different = (self(face, face) + self(cup, cup)) / 2, self(face, cup)
        except InputError as error:
            raise InputError(
                f"{error} (these were sample photos, to tell a similarity from a distance; to skip them, {cure})"
            ) from error
        if same == different == 0:
            raise InputError(f"{self.name} gives 0 for like and unlike photos, so it may be a distance or not; {cure}")
        return different > same


def cause_of(error: BaseException) -> str:
    """An exception in a user's code on one line, with the place where the call that was made from here raised it."""
    below = traceback.extract_tb(error.__traceback__)[1:]
    place = next((f" ({at.filename}, line {at.lineno})" for at in below if not _is_importing(at.filename)), "")
    return f"{type(error).__name__}: {' '.join(str(error).split())}{place}"


def _is_importing(file: str) -> bool:
    return "importlib" in file
