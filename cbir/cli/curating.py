"""`cbir duplicates` and `cbir pairs`."""

import os
import re
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import cbir
from cbir.cli.common import DEFAULT_INDEX, IndexFolder, Json, Workers, counted, notify, print_json, print_rows
from cbir.cli.options import takes
from cbir.options import EVERYTHING, Filter
from cbir.rows import copy_rows
from cbir.text import printable


@takes(Filter)
def duplicates(
    directory: IndexFolder = DEFAULT_INDEX,
    against: Annotated[
        list[str] | None,
        typer.Option(metavar="INDEX|FOLDER|URL", help="List only the copies that it shares. Repeatable."),
    ] = None,
    prefer: Annotated[list[Path] | None, typer.Option(metavar="FOLDER", help="Its files win. Repeatable.")] = None,
    bursts: Annotated[bool, typer.Option("--bursts", help="List exposures of one view, the sharpest first.")] = False,
    scene: Annotated[bool, typer.Option("--scene", help="Also join other views, as `groups` does.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Exit with 1 if any is found, or a file is unread.")] = False,
    print0: Annotated[bool, typer.Option("--print0", help="Print only the redundant files, for xargs -0.")] = False,
    as_json: Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, a row for each image.")] = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a report with thumbnails.")] = None,
    workers: Workers = None,
    **filters: Any,
) -> None:
    """List the groups of copies, each with the one to keep first. It deletes nothing."""
    if as_json + as_csv + print0 > 1:
        raise typer.BadParameter("choose one of --json, --csv and --print0")
    if bursts and (scene or print0):
        raise typer.BadParameter("--bursts goes with neither --scene nor --print0: no exposure is redundant")
    if html:
        from cbir.plots import html_pages, report

        html_pages.check_target(html)
    groups = cbir.Index.open(directory).duplicate_groups(
        against=against or None,
        prefer=prefer or (),
        bursts=bursts,
        scene=scene,
        workers=workers,
        progress=True,
        **filters,
    )
    if print0:
        sys.stdout.buffer.writelines(os.fsencode(path) + b"\0" for path in groups.redundant)
    elif as_csv:
        print_rows(copy_rows(groups))
    else:
        for number, group in enumerate(groups, 1):
            if as_json:
                print_json({"group": number, "copies": [asdict(copy) for copy in group]})
            else:
                _print_group(f"{'Burst' if bursts else 'Group'} {number}", group, bool(against))
    sys.stdout.flush()
    notify(groups.summary(bursts))
    if Filter(**filters) != EVERYTHING and not against:
        notify("These images were compared only with each other, and may have copies elsewhere in the index")
    if html:
        report.write_report(groups, bursts, html, workers)
        notify(f"Wrote {html}")
    if check and (groups or groups.unread):
        raise typer.Exit(1)


def _print_group(title: str, group: "list[cbir.Copy]", with_index: bool) -> None:
    typer.secho(title, bold=True)
    width = max(len(copy.description) for copy in group)
    for copy in group:
        size, where = f"{copy.width}x{copy.height}", f"[{copy.index.name}] " * with_index
        weight = "" if copy.locator.label else f"{copy.bytes / 1000:,.0f} KB"  # a page has no size of its own
        name = printable(copy.locator.after(where + copy.id))
        print(f"  {'-' if copy.redundant else ' '} {size:>11}  {weight:>11}  {copy.description:<{width}}  {name}")


@takes(Filter)
def pairs(
    directory: IndexFolder = DEFAULT_INDEX,
    k: Annotated[int, typer.Option("-k", min=1, metavar="N", help="Neighbours for each image.")] = 20,
    verified_only: Annotated[bool, typer.Option("--verified-only", help="Only pairs whose geometry agrees.")] = False,
    root: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Names are relative to this.  [default: the indexed folder]")
    ] = None,
    scores: Annotated[bool, typer.Option("--scores", help="Add each pair's score, which hloc does not take.")] = False,
    output: Annotated[Path | None, typer.Option("-o", "--output", metavar="FILE", help="[default: print them]")] = None,
    workers: Workers = None,
    **filters: Any,
) -> None:
    """Write each image's best neighbours as a pair list for COLMAP or hloc."""
    if output and output.suffix.lower() not in ("", ".txt"):
        raise cbir.InputError(f"cannot write {output}: a pair list is plain text, so end the name in .txt")
    if output and not output.parent.is_dir():
        raise cbir.InputError(f"cannot write {output}: the folder {output.parent} does not exist")
    if output and output.exists() and not _is_pair_list(output):
        raise cbir.InputError(f"{output} exists and is not a pair list; choose another name")
    found = cbir.Index.open(directory).pairs(
        k, verified_only=verified_only, root=root, scores=scores, workers=workers, progress=True, **filters
    )
    content = "".join(" ".join([*pair[:2], *(f"{score:.6g}" for score in pair[2:])]) + "\n" for pair in found)
    if output:
        output.write_bytes(content.encode())
        notify(f"Wrote {counted(len(found), 'pair')} to {output}")
    else:
        sys.stdout.buffer.write(content.encode())  # the same bytes as in a file, whatever the console's code page


def _is_pair_list(file: Path) -> bool:
    with open(file, "rb") as lines:
        return all(re.fullmatch(rb"\s*[^\s\0]+\s+[^\s\0]+( \d[\d.e+-]*)?\s*", line) for line in lines)
