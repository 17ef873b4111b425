"""`cbir info` and `cbir check`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import cbir
from cbir.cli.common import DEFAULT_INDEX, IndexFolder, Json, Workers, counted, print_json
from cbir.text import printable


def info(directory: IndexFolder = DEFAULT_INDEX, as_json: Json = False) -> None:
    """Describe an index, and list the files that it skipped."""
    facts = cbir.Index.open(directory).info()
    if as_json:
        print_json(asdict(facts))
        return
    rows = [
        ("Index", f"{facts.directory} (format version {facts.format_version})"),
        ("Images", f"{facts.images:,} in {counted(facts.segments, 'segment')}"),
        ("Size", f"{facts.bytes / 1e6:,.1f} MB"),
        ("Vocabulary", counted(facts.words, "word") if facts.words else "not trained yet"),
        (
            "Options",
            ", ".join(
                f"{name} {value}"
                for name, value in asdict(facts.options).items()
                if value is not None and name != "learned"
            ),
        ),
        *([("Model", f"{facts.model} at revision {facts.model_revision}")] if facts.model else []),
        *([("Text model", facts.text_model)] if facts.text_model else []),
        *(("Folder", str(folder) + ("" if folder.is_dir() else " (missing)")) for folder in facts.folders),
        *(("Source", source) for source in facts.sources),
        *(("Exclude", glob) for glob in facts.exclude),
        *([("Orphans", f"{facts.orphans:,}; see `cbir orphans`")] if facts.orphans else []),
        *(("Skipped", f"{item.id}: {item.reason}") for item in facts.skipped),
    ]
    for label, value in rows:
        print(f"{label:<11} {printable(value)}")


def check(
    directory: IndexFolder = DEFAULT_INDEX,
    repair: Annotated[bool, typer.Option("--repair", help="Derive or extract again whatever is damaged.")] = False,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Verify an index's checksums and name any damage."""
    report = cbir.check(directory, repair=repair, workers=workers, progress=repair)
    if as_json:
        print_json({"ok": report.ok, **asdict(report)})
    else:
        for line in (*(f"Damaged: {fault}" for fault in report.damage), *(f"Lost: {name}" for name in report.lost)):
            print(printable(line))
        if report.set_aside:
            folder = Path(report.set_aside[0]).parent
            print(printable(f"Kept {counted(len(report.set_aside), 'file')} that no commit names in {folder}"))
        if report.lost:
            print("Repaired, but for what is named as lost; add any such images again once you can")
        elif report.damage:
            print("Repaired" if report.repaired else "Run `cbir check --repair` to mend it")
        else:
            print("No damage found")
    if not report.ok:
        raise typer.Exit(1)
