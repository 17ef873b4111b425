"""Many queries at once, of which some may be bad."""

import os
from collections.abc import Callable, Iterable
from typing import Any

from PIL import Image

from cbir.engine.hit import Hit
from cbir.errors import BatchError, Error, ImageError, InputError
from cbir.images import ImageLike, detach, load
from cbir.parallel import stream


def search_each(search: Callable[[ImageLike], list[Hit]], images: Iterable[ImageLike], workers: int) -> list[list[Hit]]:
    """Search with each image. If any is bad, raise `BatchError` once all have been tried."""
    if isinstance(images, str | bytes | os.PathLike | Image.Image):
        raise InputError("search_many takes a list of images; use search for one")
    outcomes = list(stream(_guarded(search), map(_guarded(_as_it_is_now), images), workers))
    if errors := {at: outcome for at, outcome in enumerate(outcomes) if isinstance(outcome, Error)}:
        raise BatchError(errors, [None if at in errors else hits for at, hits in enumerate(outcomes)])
    return outcomes


def _guarded(step: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Make a step return a bad image's error, or pass an earlier one on. It is a copy, as tracebacks hold pixels."""

    def attempt(image: Any) -> Any:
        try:
            return image if isinstance(image, Error) else step(image)
        except (ImageError, InputError) as error:
            return type(error)(*error.args)

    return attempt


def _as_it_is_now(image: ImageLike) -> ImageLike:
    """Copy an image, as its owner may change it while it waits its turn. A PIL image keeps its file name."""
    if not isinstance(image, Image.Image):
        return detach(image)
    copy: Any = Image.fromarray(load(image, colour=True).pixels)
    copy.filename = getattr(image, "filename", None)
    return copy
