"""`cbir search`."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import cbir
from cbir import plots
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
    require_one_format,
    usage_errors,
)
from cbir.cli.options import takes
from cbir.engine import RANKERS
from cbir.engine.cluster.connection import connected
from cbir.engine.searching.query import query_image
from cbir.engine.showing.examples import QueryPicture, as_pairs, split_box
from cbir.images.finding import Walk
from cbir.locators import Locator
from cbir.options import Filter, SearchOptions, parse_region
from cbir.parallel import stream, worker_count
from cbir.plots import html_pages
from cbir.rows import HitRows, box_around
from cbir.text import printable

MAX_PLOTTED_QUERIES = 20
_EXAMPLE = "IMAGE[@X,Y,W,H]"
_PLACED = re.compile(r"(?P<file>.+)@(page=(?P<page>[0-9]+)|seconds=(?P<seconds>[0-9]+(\.[0-9]*)?))", re.DOTALL)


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
    like: Annotated[list[str] | None, typer.Option(metavar=_EXAMPLE, help="A further example. Repeatable.")] = None,
    unlike: Annotated[list[str] | None, typer.Option(metavar=_EXAMPLE, help="A counter-example. Repeatable.")] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, a row for each occurrence.")] = False,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the queries beside their hits.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a report, with a crop of each hit.")] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="Your own words, at the top of the report.")] = "",
    **stages: Any,
) -> None:
    """Find the indexed pictures that show what IMAGE shows, or what --text says.

    --like and --unlike also take a page or a time, as in book.pdf@page=3@120,80,300,200 or film.mp4@seconds=83.5.
    """
    require_one_format(as_json, as_csv)
    with usage_errors("--region"):
        box = None if region is None else parse_region(region)
    with usage_errors("--like"):
        right = list(map(example_named, like or ()))
    with usage_errors("--unlike"):
        wrong = list(map(example_named, unlike or ()))
    if not (pictured := bool(images or right)) and stages["text"] is None:
        raise typer.BadParameter("give an image to search for, --text, or both")
    if not images and (box, page, seconds) != (None, None, None):
        raise typer.BadParameter("--region, --page and --seconds need an IMAGE")
    if note and not html:
        raise typer.BadParameter("it goes with --html", param_hint="--note")
    every, verify = stages["verified_only"] or stages["likely_only"], stages["verify"] and pictured
    if stages["verified_only"] and not pictured:
        raise typer.BadParameter("--all lists verified matches of an image; for a text, use --likely")
    if stages["verified_only"] and not verify:
        raise typer.BadParameter("--all lists verified matches, so it cannot go with --no-verify")
    with usage_errors():
        RANKERS[stages["method"]].check(SearchOptions(**stages))
    queries, failed = [list[str]()], False  # each query's images
    if images:
        images, failed = images_named(images)
        queries = [images] if together and images else [[image] for image in images]
    if box and together and len(images or ()) > 1:
        raise typer.BadParameter("it is of one picture; give each example a box with --like", param_hint="--region")
    if html:
        html_pages.check_target(html)
    if plot:
        if not images or together:
            raise typer.BadParameter("it draws queries of one image each", param_hint="--plot")
        if len(images) > MAX_PLOTTED_QUERIES:
            raise typer.BadParameter(f"it draws at most {MAX_PLOTTED_QUERIES} queries", param_hint="--plot")
        plots.check_target(plot)
    index = cbir.Index.open(directory)
    client = context.with_resource(connected(scheduler))

    def examples_of(query: list[str]) -> list[QueryPicture]:
        place = Locator(page, seconds)
        return [*(QueryPicture(place.after(name), query_image(name, *place), box) for name in query), *right]

    def run(query: list[str]) -> "list[cbir.Hit] | cbir.Error":
        try:
            examples = as_pairs(examples_of(query)) or None
            return index.search(examples, None if every else k, unlike=as_pairs(wrong), client=client, **stages)
        except cbir.ImageError as error:
            return error
        except cbir.InputError as error:
            return cbir.InputError(f"{query[0]}: {error}") if len(query) == 1 and not right + wrong else error

    answered, rows = [], HitRows(index) if as_csv else None
    if rows:
        print_rows([rows.heading])
    for query, hits in zip(queries, stream(run, queries, worker_count(workers)), strict=True):
        image = " + ".join([*query, *(like or ())]) or stages["text"]
        if isinstance(hits, cbir.Error):  # one bad query does not stop the others
            notify(f"error: {hits}")
            failed = True
            continue
        if plot or html:
            answered.append((examples_of(query), hits))
        if rows:
            print_rows(rows.of(image, hits))
        elif as_json:
            for hit in hits:
                print_json({"query": image, **hit.to_json()})
        else:
            print_hits(image, hits, verify)
            continue
        if (verify or not pictured) and not any(hit.verified or (hit.likely and not verify) for hit in hits):
            notify(f"{image}: no {'verified' if verify else 'likely'} match")
    if plot and answered:
        plots.plot_search([(examples[0].image, hits) for examples, hits in answered], plot, box)
        notify(f"Wrote {plot}")
    if html and answered:
        from cbir.plots.hit_report import Search, report_of

        words = " ".join(filter(None, (stages["text"], stages["words"])))
        searches = (Search(examples, wrong, words, Filter.of(stages), hits, {}) for examples, hits in answered)
        content = report_of(index, searches, note, workers)
        html_pages.check_target(html)
        html.write_bytes(content)
        notify(f"Wrote {html}")
    if failed:
        raise typer.Exit(1)


def example_named(given: str) -> QueryPicture:
    """Read IMAGE, with any page or time and any box after it. The name of a file that exists is taken as it is."""
    if os.path.exists(given):
        return QueryPicture(given, given)
    (name, box), place = split_box(given), Locator()
    if found := _PLACED.fullmatch(name):
        name = found["file"]
        place = Locator(page=int(found["page"])) if found["page"] else Locator(seconds=float(found["seconds"]))
    return QueryPicture(place.after(name), query_image(name, *place), box)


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
