"""`cbir groups` and `cbir motifs`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import cbir
from cbir.cli.common import (
    DEFAULT_INDEX,
    IndexFolder,
    Json,
    Workers,
    counted,
    notify,
    print_json,
    print_rows,
    require_one_format,
)
from cbir.cli.options import takes
from cbir.options import Filter
from cbir.rows import group_rows, place_rows
from cbir.text import printable

_LISTED = 5  # places of each motif, in the plain listing


@takes(Filter)
def groups(
    directory: IndexFolder = DEFAULT_INDEX,
    as_json: Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, a row for each image.")] = False,
    workers: Workers = None,
    **filters: Any,
) -> None:
    """Gather the pictures of each thing, place or subject: the largest group first, each led by its cover."""
    require_one_format(as_json, as_csv)
    found = cbir.Index.open(directory).groups(workers=workers, progress=True, **filters)
    if as_csv:
        print_rows(group_rows(found))
    for number, group in enumerate([] if as_csv else found, 1):
        if as_json:
            print_json({"group": number, "images": list(map(asdict, group))})
        else:
            typer.secho(f"Group {number}: {counted(len(group), 'image')}", bold=True)
            for member in group:
                print(f"  {printable(member.locator.after(member.id))}")
    summary = f"{counted(len(found), 'group')} of {counted(sum(map(len, found)), 'image')}"
    notify(summary if found else "No groups: no two pictures show the same thing")


@takes(Filter)
def motifs(
    directory: IndexFolder = DEFAULT_INDEX,
    min_images: Annotated[
        int, typer.Option(min=2, metavar="N", help="A motif is in this many images or more. 2 adds pairs.")
    ] = 3,
    as_json: Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, a row for each place.")] = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a report with them cropped.")] = None,
    workers: Workers = None,
    **filters: Any,
) -> None:
    """List what recurs in the collection, such as letterheads, stamps and logos, the most frequent first."""
    from cbir.plots import html_pages, motif_report

    require_one_format(as_json, as_csv)
    if html:
        html_pages.check_target(html)
    found = (index := cbir.Index.open(directory)).motifs(
        min_images=min_images, workers=workers, progress=True, **filters
    )
    if as_csv:
        print_rows(place_rows(found))
    for number, places in enumerate([] if as_csv else found, 1):
        if as_json:
            print_json({"motif": number, "places": list(map(asdict, places))})
        else:
            _print_motif(number, places)
    notify(counted(len(found), "motif") if found else f"No motifs: nothing recurs in {min_images} images or more")
    if html:
        motif_report.write_motifs(index, found, html, workers)
        notify(f"Wrote {html}")


def _print_motif(number: int, places: "list[cbir.Place]") -> None:
    typer.secho(f"Motif {number}: {counted(len(places), 'place')}", bold=True)
    for place in places[:_LISTED]:
        print(f"  {','.join(map(str, place.box)):<19}  {printable(place.locator.after(place.id))}")
    if len(places) > _LISTED:
        typer.secho(f"  and {len(places) - _LISTED:,} more, which --csv lists", dim=True)
