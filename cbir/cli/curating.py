"""`cbir duplicates` and `cbir pairs`."""

import csv
import re
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import cbir
from cbir.cli.common import DEFAULT_INDEX, IndexFolder, Json, Workers, counted, notify, print_json
from cbir.cli.options import takes
from cbir.options import Narrowing
from cbir.text import printable, spreadsheet_text

_COLUMNS = ("group", "id", "page", "width", "height", "bytes", "relation", "index")


def duplicates(
    directory: IndexFolder = DEFAULT_INDEX,
    against: Annotated[
        list[Path] | None, typer.Option(metavar="OTHER_INDEX", help="List only the copies that it shares. Repeatable.")
    ] = None,
    scene: Annotated[bool, typer.Option("--scene", help="Also join other views of the same thing.")] = False,
    as_json: Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, a row for each image.")] = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a report with thumbnails.")] = None,
    workers: Workers = None,
) -> None:
    """List the groups of copies, the least cropped and largest first. It deletes nothing."""
    if as_json and as_csv:
        raise typer.BadParameter("choose --json or --csv")
    if html:
        from cbir.plots import report

        report.check_target(html)
    groups = cbir.Index.open(directory).duplicate_groups(
        against=against or None, scene=scene, workers=workers, progress=True
    )
    if as_csv:
        (rows := csv.writer(sys.stdout, lineterminator="\n")).writerow(_COLUMNS)
    for number, group in enumerate(groups, 1):
        if as_json:
            print_json({"group": number, "copies": [asdict(copy) for copy in group]})
        elif as_csv:
            for copy in group:
                cells = asdict(copy) | {"group": number, "relation": ", ".join(copy.relation), "page": copy.page or ""}
                rows.writerow(spreadsheet_text(cells[name]) for name in _COLUMNS)
        else:
            _print_group(number, group, bool(against))
    notify(
        f"{counted(len(groups), 'group')} of {counted(sum(map(len, groups)), 'image')}" if groups else "No duplicates"
    )
    if html:
        report.write_report(groups, html, workers)
        notify(f"Wrote {html}")


def _print_group(number: int, group: "list[cbir.Copy]", with_index: bool) -> None:
    typer.secho(f"Group {number}", bold=True)
    width = max(len(", ".join(copy.relation)) for copy in group)
    for copy in group:
        size, where = f"{copy.width}x{copy.height}", f"[{copy.index.name}] " * with_index
        name = printable(where + copy.id) + (f" (page {copy.page})" if copy.page else "")
        print(f"  {size:>11}  {copy.bytes / 1000:>8,.0f} KB  {', '.join(copy.relation):<{width}}  {name}")


@takes(Narrowing)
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
    **narrowing: Any,
) -> None:
    """Write each image's best neighbours as a pair list for COLMAP or hloc."""
    if output and not output.parent.is_dir():
        raise cbir.InputError(f"cannot write {output}: the folder {output.parent} does not exist")
    if output and output.exists() and not _is_pair_list(output):
        raise cbir.InputError(f"{output} exists and is not a pair list; choose another name")
    found = cbir.Index.open(directory).pairs(
        k, verified_only=verified_only, root=root, scores=scores, workers=workers, progress=True, **narrowing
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
