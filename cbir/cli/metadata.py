"""`cbir metadata`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import cbir
from cbir.cli.common import DEFAULT_INDEX, IndexFolder, Json, counted, print_json
from cbir.text import printable


def metadata(
    table: Annotated[Path, typer.Argument(help="A CSV or TSV with a header, and a column that names the images.")],
    directory: IndexFolder = DEFAULT_INDEX,
    as_json: Json = False,
) -> None:
    """Give the indexed images the columns of a table as their metadata."""
    report = cbir.Index.open(directory).load_metadata(table)
    if as_json:
        print_json(asdict(report))
    else:
        left = f"; {counted(len(report.unmatched), 'row')} left out" * bool(report.unmatched)
        print(printable(f"Loaded {', '.join(report.columns)} for {counted(report.images, 'image')}{left}"))
