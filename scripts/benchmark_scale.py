"""Costs and accuracy as an index grows, with real Holidays and Oxford images among synthetic distractors."""

import json
from pathlib import Path

from benchmarking import INDEXES, THREADS, parser, read, with_own_memory
from scale.growing import grow, start_from

_COREL_PHOTOS = 1000


def build(data: Path, sizes: list[int], work: Path) -> None:
    """Each size has a folder, and a record of its build once it is complete."""
    holidays, oxford = (read(data, name).images for name in ("holidays", "oxford"))
    corel = sorted((data / "corel5k").rglob("*.jpeg"))
    pool = read(data, "ukbench").images + corel[:: max(1, len(corel) // _COREL_PHOTOS)]
    for smaller, size in zip([0, *sizes], sizes, strict=False):
        folder, record = work / str(size), work / f"{size}.json"
        if not record.exists():
            if smaller and not folder.exists():
                start_from(work / str(smaller), folder)
            real = holidays + oxford if size >= len(holidays + oxford) else holidays
            record.write_text(json.dumps(with_own_memory(grow, folder, size, real, pool, THREADS)))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sizes", nargs="+", type=int, default=[1000, 10_000, 100_000])
    options.add_argument("--work", type=Path, default=INDEXES / "scale", help="kept, so that a run can resume")
    arguments = options.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    build(arguments.data, sorted(arguments.sizes), arguments.work)


if __name__ == "__main__":
    main()
