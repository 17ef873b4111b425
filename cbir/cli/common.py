"""Options and output that several commands share."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import platformdirs
import typer

from cbir.errors import InputError
from cbir.options import CHOICES, PRESETS
from cbir.ranking import RANKERS
from cbir.text import printable

DEFAULT_INDEX = platformdirs.user_data_path("cbir", appauthor=False) / "index"


def one_of(names: Iterable[str]) -> Callable[[Any], Any]:
    """A check for an option that takes one or several of `names`."""

    def check(value: Any) -> Any:
        if value is not None and not set([value] if isinstance(value, str) else value) <= set(names):
            raise typer.BadParameter(f"choose from {', '.join(names)}")
        return value

    return check


IndexFolder = Annotated[Path, typer.Option("-i", "--index", envvar="CBIR_INDEX", metavar="DIR", help="The index.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
Workers = Annotated[int | None, typer.Option(min=1, metavar="N", help="Threads to use.  [default: all cores]")]
Preset = Annotated[
    str | None,
    typer.Option(callback=one_of(PRESETS), metavar="NAME", help=f"{', '.join(PRESETS)}.  [default: balanced]"),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask cluster (the cluster extra).")
]
MaxSide = Annotated[
    int | None, typer.Option(min=32, max=4096, metavar="PIXELS", help="Long side after downscaling.  [default: 640]")
]
FeatureCount = Annotated[
    int | None,
    typer.Option(min=1, max=50_000, metavar="N", help="Keypoints per image.  [default: 2000, more with --max-side]"),
]
Method = Annotated[str, typer.Option(callback=one_of(RANKERS), metavar="NAME", help="See `cbir methods`.")]
AddSemantic = Annotated[bool, typer.Option("--semantic", help="Also store learned embeddings (the semantic extra).")]
ModelName = Annotated[
    str | None, typer.Option(metavar="NAME", help="A hub name or folder.  [default: facebook/dinov2-small]")
]


def _choice(name: str, about: str) -> Any:
    return typer.Option(callback=one_of(CHOICES[name]), metavar="|".join(CHOICES[name]), help=about)


Detector = Annotated[str | None, typer.Option(metavar="NAME", help="See `cbir methods`.  [default: dog]")]
Descriptor = Annotated[str | None, typer.Option(metavar="NAME", help="Or a learned one's file.  [default: rootsift]")]
Affine = Annotated[bool | None, typer.Option(help="Adapt blobs to ellipses.")]
Canonical = Annotated[bool | None, typer.Option(help="Flip pictures to one handedness.  [default: yes]")]
KMeans = Annotated[str | None, _choice("kmeans", "How the vocabulary is trained.")]
Vocabulary = Annotated[Path | None, typer.Option(metavar="DIR", help="Take the vocabulary of this index.")]
Constancy = Annotated[str | None, _choice("colour_constancy", "For the colour methods.")]
Assignment = Annotated[str | None, _choice("assignment", "Of features to words.")]
Idf = Annotated[str | None, _choice("idf", "The weight of a word.")]
Neighbours = Annotated[
    str | None, typer.Option(metavar="NAME", help="The index for a vector method.  [default: exact]")
]
Distance = Annotated[str | None, typer.Option(metavar="NAME", help="Between global descriptors.")]
Expansion = Annotated[str, _choice("expansion", "How to search again.")]
Augment = Annotated[bool, typer.Option("--augment", help="Give each image its verified neighbours' features.")]
Mirror = Annotated[bool, typer.Option(help="Find mirrored copies too.")]
Verify = Annotated[bool, typer.Option(help="Check the geometry of the shortlist.")]
Expand = Annotated[bool, typer.Option(help="Search again with what the verified hits show.")]
StopEarly = Annotated[bool, typer.Option(help="Stop verifying after a run of failures.")]


@contextmanager
def usage_errors(option: str | None = None) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise typer.BadParameter(str(error), param_hint=option) from None


def given(context: typer.Context, kind: type) -> dict[str, Any]:
    """The command's options that are fields of `BuildOptions` or of `SearchOptions`."""
    return {field.name: context.params[field.name] for field in fields(kind) if field.name in context.params}


def notify(message: object) -> None:
    print(printable(message), file=sys.stderr)


def print_json(value: Any) -> None:
    print(json.dumps(value, default=str))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
