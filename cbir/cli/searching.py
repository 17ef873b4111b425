"""`cbir search`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import cbir
from cbir.cli.common import (
    DEFAULT_INDEX,
    IndexFolder,
    Json,
    Scheduler,
    Workers,
    counted,
    notify,
    print_json,
    print_rows,
    usage_errors,
)
from cbir.cli.options import takes
from cbir.engine import RANKERS
from cbir.engine.cluster.connection import connected
from cbir.images import excerpt_of
from cbir.images.finding import Walk
from cbir.options import SearchOptions, parse_region
from cbir.parallel import stream, worker_count
from cbir.rows import HitRows, box_around
from cbir.text import printable

MAX_PLOTTED_QUERIES = 20


@takes(SearchOptions)
def search(
    context: typer.Context,
    images: Annotated[list[str] | None, typer.Argument(metavar="[IMAGE|FOLDER]...", help="The queries.")] = None,
    directory: IndexFolder = DEFAULT_INDEX,
    k: Annotated[int, typer.Option("-k", min=1, metavar="N", help="Hits for each query.")] = 10,
    region: Annotated[str | None, typer.Option(metavar="X,Y,W,H", help="Search for this box, in pixels.")] = None,
    page: Annotated[int | None, typer.Option(min=1, metavar="N", help="Search for this page of a PDF or TIFF.")] = None,
    seconds: Annotated[float | None, typer.Option(min=0, metavar="T", help="Search for a video's frame at T.")] = None,
    together: Annotated[bool, typer.Option("--together", help="The images are examples in one query.")] = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, a row for each occurrence.")] = False,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the queries beside their hits.")] = None,
    **stages: Any,
) -> None:
    """Find the indexed pictures that show what IMAGE shows, or what --text says."""
    if as_json and as_csv:
        raise typer.BadParameter("choose --json or --csv")
    with usage_errors("--region"):
        box = None if region is None else parse_region(region)
    if not images and stages["text"] is None:
        raise typer.BadParameter("give an image to search for, --text, or both")
    every, verify = stages["verified_only"] or stages["likely_only"], stages["verify"] and bool(images)
    if stages["verified_only"] and not images:
        raise typer.BadParameter("--all lists verified matches of an image; for a text, use --likely")
    if stages["verified_only"] and not verify:
        raise typer.BadParameter("--all lists verified matches, so it cannot go with --no-verify")
    with usage_errors():
        RANKERS[stages["method"]].check(SearchOptions(**stages))
    queries, failed = [list[str]()], False  # each query's images
    if images:
        images, failed = images_named(images)
        queries = [images] if together and images else [[image] for image in images]
    if plot:
        from cbir import plots

        if not images or together:
            raise typer.BadParameter("it draws queries of one image each", param_hint="--plot")
        if len(images) > MAX_PLOTTED_QUERIES:
            raise typer.BadParameter(f"it draws at most {MAX_PLOTTED_QUERIES} queries", param_hint="--plot")
        plots.check_target(plot)
    index = cbir.Index.open(directory)
    client = context.with_resource(connected(scheduler))

    def run(query: list[str]) -> "list[cbir.Hit] | cbir.Error":
        try:
            place: dict[str, Any] = {"region": box, "page": page, "seconds": seconds}
            return index.search(query or None, None if every else k, client=client, **place, **stages)
        except cbir.ImageError as error:
            return error
        except cbir.InputError as error:
            return cbir.InputError(f"{query[0]}: {error}") if len(query) == 1 else error

    answered, rows = [], HitRows(index) if as_csv else None
    if rows:
        print_rows([rows.heading])
    for query, hits in zip(queries, stream(run, queries, worker_count(workers)), strict=True):
        image = " + ".join(query) or stages["text"]
        if isinstance(hits, cbir.Error):  # one bad query does not stop the others
            notify(f"error: {hits}")
            failed = True
            continue
        if plot:
            answered.append((excerpt_of(image, page, seconds), hits))
        if rows:
            print_rows(rows.of(image, hits))
        elif as_json:
            for hit in hits:
                print_json({"query": image, **hit.to_json()})
        else:
            print_hits(image, hits, verify)
            continue
        if (verify or not query) and not any(hit.verified or (hit.likely and not verify) for hit in hits):
            notify(f"{image}: no {'verified' if verify else 'likely'} match")
    if plot and answered:
        plots.plot_search(answered, plot, box)
        notify(f"Wrote {plot}")
    if failed:
        raise typer.Exit(1)


def images_named(named: list[str]) -> tuple[list[str], bool]:
    """Replace each folder by its images. Also say whether a folder could not be read or has none."""
    images, faults = [], []
    for name in named:
        if not os.path.isdir(folder := os.path.expanduser(name)):
            images.append(name)
            continue
        images += (found := list((walk := Walk()).files(folder)))
        faults += [f"cannot read the folder {inner}: {cause}" for inner, cause in walk.unreadable.items()]
        faults += [] if found or walk.unreadable else [f"found no images in {name}"]
    for fault in faults:
        notify(f"error: {fault}")
    return images, bool(faults)


def print_hits(query: str, hits: "Sequence[cbir.Hit]", checked: bool = True) -> None:
    """Print a line for each hit, with the name last and unwrapped, so that it can be copied or piped."""
    verified = sum(hit.verified for hit in hits)
    verdict = counted(verified, "verified hit") if verified else "no verified match"
    if likely := sum(hit.likely and not hit.verified for hit in hits):
        verdict = f"{verdict}, {likely:,} likely" if checked else counted(likely, "likely hit")
    elif not checked:
        verdict = "no likely match"
    typer.secho(f"{printable(query)}: {verdict}", bold=True)
    if hits:
        typer.echo(f"{'#':>4}  {'match':<18}  {'score':>8}  {'inliers':>7}  {'at x,y,w,h':<19}  image")
    for rank, hit in enumerate(hits, 1):
        match, where = "likely" if hit.likely else "-", ""
        if hit.verified:
            match = "verified, mirrored" if hit.mirrored else "verified"
        if hit.outline is not None:
            where = ",".join(map(str, box_around(hit.outline)))
        name = printable(hit.locator.after(hit.id))
        line = f"{rank:>4}  {match:<18}  {hit.score:>8.4f}  {hit.inliers:>7}  {where:<19}  {name}"
        typer.secho(line, fg="green" if hit.verified else None, dim=not (hit.verified or hit.likely))
        for outline in hit.outlines[1:]:
            typer.secho(f"{'':4}  {'and again':<37}  {','.join(map(str, box_around(outline)))}", fg="green")
