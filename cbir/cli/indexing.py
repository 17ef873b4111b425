"""`cbir index` and `cbir remove`."""

import json
import sys
from dataclasses import asdict
from typing import Annotated, Any

import typer

import cbir
from cbir.cli.common import (
    DEFAULT_INDEX,
    AddSemantic,
    IndexFolder,
    Json,
    ModelName,
    Scheduler,
    Workers,
    counted,
    notify,
    print_json,
)
from cbir.cli.listing import read_listing
from cbir.cli.options import takes
from cbir.options import BuildOptions
from cbir.text import printable

Watch = Annotated[bool, typer.Option("--watch", help="Keep the index current with its folders (the watch extra).")]


@takes(BuildOptions)
def index(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="[PATH]...", help="Folders, files, archives and URLs.")
    ] = None,
    directory: IndexFolder = DEFAULT_INDEX,
    listing: Annotated[
        str | None,
        typer.Option("--from", metavar="FILE", help="Read paths from FILE, one a line; - for standard input."),
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Leave out matching files and folders, from now on.")
    ] = None,
    clear_exclude: Annotated[bool, typer.Option("--clear-exclude", help="Forget the recorded globs first.")] = False,
    archives: Annotated[
        bool | None, typer.Option(help="Read the archives and Parquet files in folders too, from now on.")
    ] = None,
    relocate: Annotated[
        tuple[str, str] | None, typer.Option(metavar="OLD NEW", help="Follow a changed folder or mount point.")
    ] = None,
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Extract all again, with today's defaults.")] = False,
    watch: Watch = False,
    semantic: AddSemantic = False,
    model: ModelName = None,
    text: Annotated[bool, typer.Option("--text", help="Also allow searching by text (the semantic extra).")] = False,
    text_model: Annotated[str | None, typer.Option(metavar="NAME", help="Another SigLIP model for --text.")] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Create an index, or bring it up to date. With no PATH, update all that it has recorded."""
    if watch:
        from cbir.engine.updating.watching import require_watchdog

        require_watchdog()
    entries = [*(paths or ()), *(read_listing(listing) if listing else ())]
    if relocate:
        cbir.Index.open(directory).relocate(*relocate)
    try:
        built = cbir.Index.build(
            directory,
            entries or None,
            semantic=model or semantic,
            text=text_model or text,
            **options,
            exclude=exclude or (),
            clear_exclude=clear_exclude,
            restore=listing is None,  # a list that is run again must not undo `cbir remove`
            rebuild=rebuild,
            archives=archives,
            workers=workers,
            progress=True,
            client=scheduler,
        )
    except KeyboardInterrupt:
        notify("Interrupted. What was committed is kept, and the same command carries on from there.")
        raise
    _print_report(built, report := built.last_update or cbir.UpdateReport(), as_json, rebuild)
    if watch:
        if not built.info().folders:
            raise cbir.InputError("--watch is for local folders, and this index has none")

        def updated(report: "cbir.UpdateReport") -> None:
            if report.added or report.changed or report.moved or report.removed or report.skipped:
                _print_report(built, report, as_json)

        notify("Watching its folders; Ctrl-C stops")
        built.watch(workers=workers, updated=updated)
    elif not len(built) and (report.skipped or built.skipped):
        raise cbir.InputError("none of the files could be read; `cbir info` lists them")


def _print_report(built: "cbir.Index", report: "cbir.UpdateReport", as_json: bool, rebuild: bool = False) -> None:
    if as_json:
        print_json({"images": len(built), **asdict(report)})
    else:
        counts = {name: getattr(report, name) for name in ("added", "changed", "moved", "removed", "unchanged")}
        counts["skipped"] = len({item.id for item in (*built.skipped, *report.skipped)})
        changes = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "nothing to do"
        changes += ", all extracted again" * rebuild
        print(printable(f"{counted(len(built), 'image')} in {built.directory}: {changes}"))
        if report.passed_over:
            kinds = ", ".join(
                f"{count:,} {suffix or 'without extension'}" for suffix, count in report.passed_over.items()
            )
            print(printable(f"Passed over {counted(sum(report.passed_over.values()), 'other file')}: {kinds}"))
        if report.archives:
            print(f"--archives would read {counted(report.archives, 'archive')} among them")
    sys.stdout.flush()


def remove(
    targets: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, folders or ids.")],
    directory: IndexFolder = DEFAULT_INDEX,
) -> None:
    """Take images out of the index and keep them out. The files themselves are not touched."""
    opened = cbir.Index.open(directory)
    print(f"Removed {counted(opened.remove(targets), 'image')}; {len(opened):,} left")


def orphans(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="[PATH]...", help="What to forget.  [default: all]")
    ] = None,
    forget: Annotated[bool, typer.Option("--forget", help="Delete their metadata and tags for good.")] = False,
    directory: IndexFolder = DEFAULT_INDEX,
    as_json: Json = False,
) -> None:
    """List the metadata and tags that are kept for files that have gone, or forget them."""
    opened = cbir.Index.open(directory)
    if forget:
        count = opened.forget_orphans(paths or None)
        print(json.dumps({"forgotten": count}) if as_json else f"Forgot {counted(count, 'orphan')}")
        return
    if paths:
        raise typer.BadParameter("it goes with --forget", param_hint="PATH")
    for orphan in opened.orphans:
        if as_json:
            print_json(asdict(orphan))
        else:
            kept = [*(f"{name}={value}" for name, value in orphan.metadata.items()), *orphan.tags]
            print(printable(f"{orphan.path}: {'; '.join(kept)}"))
