"""`cbir export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import cbir
from cbir.cli.common import DEFAULT_INDEX, IndexFolder, Workers, counted, notify
from cbir.cli.options import takes
from cbir.options import Filter


@takes(Filter)
def export(
    directory: IndexFolder = DEFAULT_INDEX,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="[default: vectors.h5, or features.h5 with --hloc]"),
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Whose vectors.  [default: embedding in a semantic index, or else vlad]"),
    ] = None,
    hloc: Annotated[bool, typer.Option("--hloc", help="Write local features, as hloc reads them.")] = False,
    root: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="With --hloc, names are relative to this.  [default: the indexed folder]"),
    ] = None,
    workers: Workers = None,
    **filters: Any,
) -> None:
    """Write each image's id and vector, as HDF5 or Parquet by the output's suffix, or its local features."""
    output = output or Path("features.h5" if hloc else "vectors.h5")
    count = cbir.Index.open(directory).export(
        output, method=method, hloc=hloc, root=root, workers=workers, progress=True, **filters
    )
    notify(f"Wrote the {'local features' if hloc else 'vectors'} of {counted(count, 'image')} to {output}")
