"""`cbir methods`."""

import inspect
from collections.abc import Iterator
from typing import Any

import typer

from cbir.cli.common import Json, print_json
from cbir.options import CHOICES
from cbir.registry import Registry


def _rows() -> Iterator[tuple[str, str, str]]:
    """Yield each option with each of its choices and a line about it."""
    from cbir.engine import RANKERS
    from cbir.features import DESCRIPTORS, DETECTORS
    from cbir.features.histogram_distances import DISTANCES
    from cbir.keywords.segmenters import SEGMENTERS
    from cbir.neighbours import NEIGHBOURS

    tables: dict[str, Registry[Any]] = {"method": RANKERS, "neighbours": NEIGHBOURS, "detector": DETECTORS}
    tables |= {"descriptor": DESCRIPTORS, "segmenter": SEGMENTERS}
    for option, table in tables.items():
        for name in table:
            yield option, name, (inspect.getdoc(table[name]) or "").partition("\n")[0]
    for option, choices in (*CHOICES.items(), ("distance", DISTANCES)):
        yield from ((option.replace("_", "-"), name, about) for name, about in choices.items())
    yield "descriptor", "FILE", "A descriptor from `cbir learn`."
    yield "augment", "", "Give each image the features of its verified neighbours."
    yield "vocabulary", "DIR", "Take the vocabulary of another index."
    yield "affine", "", "Adapt blobs to ellipses."


def methods(as_json: Json = False) -> None:
    """List every method, by the option that chooses it."""
    previous = None
    for option, name, about in _rows():
        if as_json:
            print_json({"option": option, "name": name, "about": about})
            continue
        typer.echo("\n" * (previous not in (None, option)) + f"{f'--{option} {name}':<32} {about}")
        previous = option
