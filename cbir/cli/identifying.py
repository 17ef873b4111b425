"""`cbir identify`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import cbir
from cbir.cli.common import (
    DEFAULT_INDEX,
    IndexFolder,
    Json,
    Workers,
    notify,
    print_json,
    print_rows,
    require_one_format,
)
from cbir.cli.options import takes
from cbir.cli.searching import MAX_PLOTTED_QUERIES, images_named
from cbir.options import Filter
from cbir.parallel import stream, worker_count
from cbir.rows import IdentifiedRows, box_around
from cbir.text import printable


@takes(Filter)
def identify(
    photos: Annotated[list[str], typer.Argument(metavar="PHOTO|FOLDER...", help="The photos to look at.")],
    directory: IndexFolder = DEFAULT_INDEX,
    by: Annotated[
        str | None, typer.Option(metavar="NAME", help="Pictures that share this metadata are one entry.")
    ] = None,
    workers: Workers = None,
    as_json: Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, a row for each place.")] = False,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Outline the entries on the photos.")] = None,
    **filters: Any,
) -> None:
    """Say which of the indexed entries each photo shows, and where in the photo."""
    require_one_format(as_json, as_csv)
    photos, failed = images_named(photos)
    if plot:
        from cbir import plots

        if len(photos) > MAX_PLOTTED_QUERIES:
            raise typer.BadParameter(f"it draws at most {MAX_PLOTTED_QUERIES} photos", param_hint="--plot")
        plots.check_target(plot)
    index = cbir.Index.open(directory)

    def run(photo: str) -> "list[cbir.Identified] | cbir.ImageError":
        try:
            return index.identify(photo, by=by, **filters)
        except cbir.ImageError as error:
            return error

    answered, rows = [], IdentifiedRows(index) if as_csv else None
    if rows:
        print_rows([rows.heading])
    for photo, places in zip(photos, stream(run, photos, worker_count(workers)), strict=True):
        if isinstance(places, cbir.Error):  # one bad photo does not stop the others
            notify(f"error: {places}")
            failed = True
            continue
        answered += [(photo, places)] if plot else []
        if rows:
            print_rows(rows.of(photo, places))
        elif as_json:
            for found in places:
                print_json({"photo": photo, **found.to_json()})
        else:
            _print_places(photo, places)
        if (rows or as_json) and not any(found.likely for found in places):
            notify(f"{photo}: nothing identified")
    if plot and answered:
        plots.plot_identified(answered, plot)
        notify(f"Wrote {plot}")
    if failed:
        raise typer.Exit(1)


def _print_places(photo: str, places: "Sequence[cbir.Identified]") -> None:
    typer.secho(f"{printable(photo)}: {sum(found.likely for found in places) or 'nothing'} identified", bold=True)
    if places:
        typer.echo(f"  {'verdict':<7}  {'probability':>11}  {'at x,y,w,h':<19}  entry")
    for found in places:
        verdict, where = "likely" if found.likely else "unsure", ",".join(map(str, box_around(found.outline)))
        line = f"  {verdict:<7}  {found.probability:>11.2f}  {where:<19}  {printable(found.id)}"
        typer.secho(line, fg="green" if found.likely else None)
        for name, probability in found.alternatives:
            typer.secho(f"  {'or':<7}  {probability:>11.2f}  {'':<19}  {printable(name)}", dim=True)
