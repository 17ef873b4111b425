"""Searching a `fast` index of a million synthetic images, with the Holidays photos among them. Needs Linux, 21 GB."""

import os
import resource
from pathlib import Path

import cbir
from benchmarks.common import INDEXES, THREADS, corel_photos, parser, print_table, read, with_own_memory
from benchmarks.internals.million import fill
from benchmarks.scale import costs

_USUAL_OPEN_FILES = 256  # macOS's default; Linux has 1,024


def _search(folder: Path, data: Path) -> dict[str, float]:
    resource.setrlimit(resource.RLIMIT_NOFILE, (_USUAL_OPEN_FILES, _USUAL_OPEN_FILES))
    figures, index = costs(folder, data, ["holidays"]), cbir.Index.open(folder)
    queries = [task.image for task in read(data, "holidays").tasks[:50]]
    found = sum(index.search(query, 1)[0].path == query for query in queries)
    return figures | {
        "images": len(index),
        "of 50 photos, found first": found,
        "open files": len(os.listdir("/dev/fd")),
    }


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--images", type=int, default=1_000_000)
    options.add_argument("--work", type=Path, default=INDEXES / "million", help="kept; delete it to build again")
    arguments = options.parse_args()
    data, folder = arguments.data, arguments.work / "index"
    if not folder.exists():
        pool = read(data, "ukbench").images + read(data, "oxford").images + corel_photos(data)[::5]
        with_own_memory(fill, folder, arguments.images, read(data, "holidays").images, pool, THREADS)
    print_table(
        ["synthetic", ""], ([name, f"{value:,.1f}"] for name, value in with_own_memory(_search, folder, data).items())
    )
