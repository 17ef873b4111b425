"""`cbir compare`."""

from itertools import combinations
from pathlib import Path
from typing import Annotated

import typer

from cbir.cli.common import Distance, Json, Mirror, ModelName, notify, one_of, print_json
from cbir.measures import MEASURES, Comparer, match
from cbir.text import printable


def compare(
    images: Annotated[list[str], typer.Argument(metavar="IMAGE...", help="Two or more images.")],
    measure: Annotated[
        str, typer.Option(callback=one_of(MEASURES), metavar="NAME", help=f"One of {', '.join(MEASURES)}.")
    ] = "local",
    mirror: Mirror = True,
    block: Annotated[int, typer.Option(min=2, max=256, metavar="D", help="For modality: a block's side.")] = 8,
    norm: Annotated[str, typer.Option(callback=one_of(("1", "2", "inf")), help="For modality: 1, 2 or inf.")] = "2",
    distance: Distance = None,
    model: ModelName = None,
    as_json: Json = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the matches of two images, or a heat map of more.")
    ] = None,
) -> None:
    """Print the similarity of each pair of images, from 0 to 1. It needs no index."""
    if len(images) < 2:
        raise typer.BadParameter("give at least two images")
    if plot:
        from cbir import plots

        plots.check_target(plot)
    comparer = Comparer(
        measure, mirror=mirror, block=block, distance=distance, norm=float(norm), **({"model": model} if model else {})
    )
    matrix = comparer.matrix(images)
    found = match(*images, mirror=mirror) if len(images) == 2 else None
    if as_json:
        for a, b in combinations(range(len(images)), 2):
            values = {"measure": measure, "similarity": matrix[a, b], "distance": 1 - matrix[a, b]}
            print_json({"a": images[a], "b": images[b], **values, **(found.to_json() if found else {})})
    else:
        print(f"{'':>3}{''.join(f'{number:>7}' for number in range(1, len(images) + 1))}  {measure} similarity")
        for number, (image, row) in enumerate(zip(images, matrix, strict=True), 1):
            print(f"{number:>3}{''.join(f'{value:>7.3f}' for value in row)}  {printable(image)}")
        if found:
            verdict = f"Verified match: {found.inliers} inliers" + ", mirrored" * found.mirrored
            print(verdict if found.verified else "No verified match")
    if plot and found:
        plots.plot_match(images[0], images[1], found, plot)
    elif plot:
        plots.plot_heat_maps([(measure, [Path(image).name for image in images], matrix)], plot)
    if plot:
        notify(f"Wrote {plot}")
