"""`cbir compare`."""

from itertools import combinations
from pathlib import Path
from typing import Annotated

import typer

from cbir.cli.common import Distance, Json, ModelName, notify, one_of, print_json, usage_errors
from cbir.cli.own_code import finite, measure_named
from cbir.images import load
from cbir.measures import MEASURES, Comparer, match
from cbir.measures.comparer import distance_from, similarity_from
from cbir.options import parse_region
from cbir.text import printable


def compare(
    images: Annotated[list[str], typer.Argument(metavar="IMAGE...", help="Two or more images.")],
    measure: Annotated[
        str, typer.Option(metavar="NAME", help=f"{', '.join(MEASURES)}, or your own: FILE.py:NAME or MODULE:NAME.")
    ] = "local",
    mirror: Annotated[
        bool | None, typer.Option(help="Treat mirror images alike.  [default: on, but off for your own measure]")
    ] = None,
    block: Annotated[int, typer.Option(min=2, max=256, metavar="D", help="For modality: a block's side.")] = 8,
    norm: Annotated[str, typer.Option(callback=one_of(("1", "2", "inf")), help="For modality: 1, 2 or inf.")] = "2",
    distance: Distance = None,
    model: ModelName = None,
    region: Annotated[
        str | None, typer.Option(metavar="X,Y,W,H", help="Compare only this box of the first image.")
    ] = None,
    as_json: Json = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the matches of two images, or a heat map of more.")
    ] = None,
) -> None:
    """Print the similarity of each pair of images, from 0 to 1. It needs no index."""
    if len(images) < 2:
        raise typer.BadParameter("give at least two images")
    if region is not None and len(images) > 2:
        raise typer.BadParameter("it goes with two images", param_hint="--region")
    with usage_errors("--region"):
        box = None if region is None else parse_region(region)
    if plot:
        from cbir import plots

        plots.check_target(plot)
    given = {name: value for name, value in (("mirror", mirror), ("model", model or None)) if value is not None}
    comparer = Comparer(measure_named(measure), block=block, distance=distance, norm=float(norm), **given)
    first = images[0] if box is None else load(images[0], region=box, colour=True).pixels
    matrix, is_distance = comparer.values([first, *images[1:]]), comparer.is_distance
    found = match(*images, region=box, mirror=mirror is not False) if len(images) == 2 else None
    if as_json:
        for a, b in combinations(range(len(images)), 2):
            value = matrix[a, b], is_distance
            values = {"measure": measure, "similarity": similarity_from(*value), "distance": distance_from(*value)}
            print_json({"a": images[a], "b": images[b], **finite(values), **(found.to_json() if found else {})})
    else:
        width, kind = 2 + max(len(f"{value:.3f}") for value in matrix.flat), "distance" if is_distance else "similarity"
        print(f"{'':>3}{''.join(f'{at:>{width}}' for at in range(1, len(images) + 1))}  {printable(measure)} {kind}")
        for number, (image, row) in enumerate(zip(images, matrix, strict=True), 1):
            print(f"{number:>3}{''.join(f'{value:>{width}.3f}' for value in row)}  {printable(image)}")
        if found:
            verdict = f"Verified match: {found.inliers} inliers" + ", mirrored" * found.mirrored
            print(verdict if found.verified else "No verified match")
    if plot and found:
        plots.plot_match(images[0], images[1], found, plot)
    elif plot:
        plots.plot_heat_maps([(measure, [Path(image).name for image in images], matrix, is_distance)], plot)
    if plot:
        notify(f"Wrote {plot}")
