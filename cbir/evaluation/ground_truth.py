"""Ground truth as a table: each row has an image, its label, and whether it is a query or in the gallery."""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path

from cbir.errors import InputError
from cbir.evaluation.datasets import SIDES, Dataset, split
from cbir.images.formats import has_image_suffix
from cbir.keywords.tables import Table, read_table
from cbir.text import composed

_LABEL_HEADING = re.compile(
    r"(label|class|category|group|identity|person|object|item|instance|landmark|product)s?[ _-]?(id|name)?|pid"
)

_log = logging.getLogger("cbir")


def from_table(
    file: Path, folder: Path | None = None, image_column: str | int | None = None, encoding: str = "utf-8"
) -> Dataset:
    """Read a data set from a table whose paths start at `folder`, or else at the table's own.

    A query's matches are the gallery images that share a label with it. An image takes a row for each of its labels
    and sides.
    """
    folder = Path(os.path.abspath(folder or file.parent))
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    find = _finder(folder)
    table = read_table(
        file, lambda name: bool(find(name)), "label", image_column, encoding, images=f"a path from {folder} to an image"
    )
    # A lone cell that names no image is a note.
    table = table._replace(
        rows=[row for row in table.rows if len(row.cells) > 1 or has_image_suffix(row.cell(table.column))]
    )
    side_column = _side_column(table)
    label_column = _label_column(table, side_column)
    sides: dict[str, dict[Path, set[str]]] = {"query": {}, "gallery": {}}
    for row in table.rows:
        name, side, label = (
            row.cell(table.column),
            row.cell(side_column),
            " ".join(composed(row.cell(label_column)).split()),
        )
        if side.lower() not in SIDES:
            raise InputError(f"{file}, line {row.line}: the split is {side!r}, and should be query or gallery")
        if not (image := find(name)):
            raise InputError(f"{file}, line {row.line}: there is no image {name!r} in {folder}")
        sides[SIDES[side.lower()]].setdefault(image, set()).update([label] if label else [])
    _check_spelling(file, {label for side in sides.values() for labels in side.values() for label in labels})
    if not set().union(*sides["query"].values()) & set().union(*sides["gallery"].values()):
        raise InputError(f"no query in {file} has the label of an image in its gallery")
    return split(file.stem, sides["query"], sides["gallery"], folder)


def _side_column(table: Table) -> int:
    counts = Counter(at for row in table.rows for at, cell in row.cells.items() if cell.lower() in SIDES)
    if not counts:
        raise InputError(f"{table.file} has no column that says query or gallery for each image; add one")
    return counts.most_common(1)[0][0]


def _label_column(table: Table, side_column: int) -> int:
    """Return the only other column, or else the one with a label's heading."""
    file, others = table.file, table.other_columns() - {side_column}
    header = table.header.cells if table.header and side_column in table.header.cells else {}
    if header:
        table.check_headings()
    headings = {at: cell.lower() for at, cell in header.items() if at not in (table.column, side_column)}
    for candidates in (
        [at for at, heading in headings.items() if heading == "label"],
        [at for at, heading in headings.items() if _LABEL_HEADING.fullmatch(heading)],
        list(headings if header else others),
    ):
        if len(candidates) == 1:
            if header and headings[candidates[0]] != "label":
                _log.info("taking the column %s as the labels", header[candidates[0]])
            return candidates[0]
    if not others:
        raise InputError(f"{file} has no labels; add a column that says what each image shows")
    raise InputError(f"cannot tell which column of {file} has the labels; head exactly one of them `label`")


def _check_spelling(file: Path, labels: set[str]) -> None:
    """Refuse labels that differ only in case: they may be a slip or two things, and the score depends on which."""
    seen: dict[str, str] = {}
    for label in sorted(labels):
        if (other := seen.setdefault(label.casefold(), label)) != label:
            raise InputError(f"{file} has the labels {other!r} and {label!r}; spell them alike, or rename one")


def _finder(folder: Path) -> Callable[[str], Path | None]:
    """Return a function that finds a file even if its slashes, its case or the form of its accents differ on disk."""

    @cache
    def listing(parent: str) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in os.listdir(parent) if os.path.isdir(parent) and os.access(parent, os.R_OK) else ():
            names.setdefault(composed(name).lower(), []).append(name)
        return names

    @cache
    def find(name: str) -> Path | None:
        if os.path.isfile(exact := os.path.abspath(folder / os.path.expanduser(name))):
            return Path(exact)
        path, *steps = Path(os.path.abspath(folder / name.replace("\\", "/"))).parts
        for step in steps:
            alike = listing(path).get(composed(step).lower(), [])
            path = os.path.join(path, alike[0] if len(alike) == 1 else step)
        return Path(path) if os.path.isfile(path) else None

    return find
