"""`cbir metadata`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import cbir
from cbir.cli.common import DEFAULT_INDEX, IndexFolder, Json, counted, print_json
from cbir.text import printable

ImageColumn = Annotated[
    str | None,
    typer.Option(metavar="HEADING", help="The column that names the images, by heading or number, if it is ambiguous."),
]
Encoding = Annotated[str, typer.Option(metavar="NAME", help="Of the table's text, such as windows-1250.")]


def metadata(
    table: Annotated[Path, typer.Argument(help="A CSV or TSV with a header, and a column that names the images.")],
    directory: IndexFolder = DEFAULT_INDEX,
    image_column: ImageColumn = None,
    encoding: Encoding = "utf-8",
    as_json: Json = False,
) -> None:
    """Give the indexed images the columns of a table as their metadata."""
    report = cbir.Index.open(directory).load_metadata(table, image_column=image_column, encoding=encoding)
    if as_json:
        print_json(asdict(report))
    else:
        left = f"; {counted(len(report.unmatched), 'row')} left out" * bool(report.unmatched)
        print(printable(f"Loaded {', '.join(report.columns)} for {counted(report.images, 'image')}{left}"))
