"""Costs and accuracy as an index grows, with real Holidays and Oxford images among synthetic distractors."""

import json
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, median

import numpy as np
from matplotlib.figure import Figure

import cbir
from benchmarks.common import INDEXES, THREADS, corel_photos, parser, print_table, read, timed, with_own_memory
from benchmarks.internals import postings
from benchmarks.internals.growing import grow, start_from
from benchmarks.internals.probes import lasting_bytes, search_seconds
from cbir.evaluation.datasets import Task
from cbir.parallel import stream
from cbir.plots.saving import save

_COREL_PHOTOS = 1000
_TIMED = 45
_WITH_OXFORD = 2000  # images; a smaller index has no room for both sets


def build(data: Path, sizes: list[int], work: Path) -> None:
    """Each size has a folder, and a record of its build once it is complete."""
    holidays, oxford = (read(data, name).images for name in ("holidays", "oxford"))
    corel = corel_photos(data)
    pool = read(data, "ukbench").images + corel[:: max(1, len(corel) // _COREL_PHOTOS)]
    for smaller, size in zip([0, *sizes], sizes, strict=False):
        folder, record = work / str(size), work / f"{size}.json"
        if not record.exists():
            if smaller and not folder.exists():
                start_from(work / str(smaller), folder)
            real = holidays + oxford if size >= _WITH_OXFORD else holidays
            record.write_text(json.dumps(with_own_memory(grow, folder, size, real, pool, THREADS)))


def timed_tasks(data: Path, name: str) -> Sequence[Task]:
    tasks = read(data, name).tasks
    return tasks[:: max(1, len(tasks) // _TIMED)][:_TIMED]


def costs(folder: Path, data: Path, sets: Sequence[str]) -> dict[str, float]:
    """One query at a time, with the postings in memory. It needs a process of its own."""
    figures = {"open, ms": 1000 * median(timed(cbir.Index.open, folder)[1] for _ in range(50))}
    index = cbir.Index.open(folder)
    figures["first search of a process, s"] = timed(index.search, read(data, "holidays").images[0])[1]
    postings.bring_into_memory(index)
    for name in sets:
        extraction, search = 1000 * np.array([search_seconds(index, task) for task in timed_tasks(data, name)]).T
        figures[f"{name}: median extraction, ms"] = median(extraction)
        figures[f"{name}: median search, ms"] = median(search)
        figures[f"{name}: 95th percentile search, ms"] = float(np.quantile(search, 0.95))
    return figures | {"KB an image": lasting_bytes(index) / len(index) / 1000}


def accuracy(folder: Path, data: Path, name: str) -> float:
    index, dataset = cbir.Index.open(folder), read(data, name)

    def score(task: Task) -> float:
        hits = index.search(task.image, None, region=task.region, refine=False)
        return dataset.score_task(task, (hit.path for hit in hits))  # distractors have no path, and each counts

    return fmean(stream(score, dataset.tasks, THREADS))


def plot(figures: dict[int, dict[str, float]], file: Path) -> None:
    panels = {
        "Holidays query, ms": [
            "holidays: median search, ms",
            "holidays: 95th percentile search, ms",
            "holidays: median extraction, ms",
        ],
        "Own memory, MB": ["own memory building, MB", "own memory searching, MB"],
        "mAP": ["holidays mAP", "oxford mAP"],
    }
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    figure.suptitle("Real photos among synthetic distractors")
    for axes, (title, names) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        for name in names:
            sizes = [size for size in figures if name in figures[size]]
            label = name.removeprefix("holidays: ").removeprefix("own memory ").split(",")[0]
            axes.semilogx(sizes, [figures[size][name] for size in sizes], "o-", label=label)
        axes.set(title=title, xlabel="images", ylim=(0, 1.1 * axes.get_ylim()[1]))
        axes.legend(frameon=False)
    save(figure, file)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sizes", nargs="+", type=int, default=[1000, 10_000, 100_000])
    options.add_argument("--work", type=Path, default=INDEXES / "scale", help="kept, so that a run can resume")
    options.add_argument("--plot", type=Path, default=Path("scale.png"))
    arguments = options.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    data, sizes, work, figures = arguments.data, sorted(arguments.sizes), arguments.work, {}
    build(data, sizes, work)
    for size in sizes:
        folder, sets = work / str(size), ["holidays", "oxford"] if size >= _WITH_OXFORD else ["holidays"]
        built, found = (
            json.loads((work / f"{size}.json").read_text()),
            with_own_memory(costs, folder, data, sets),
        )
        figures[size] = {
            "distractors added a second": built["images a second"],
            "encoding and committing an image, ms": built["commit ms"],
            "own memory building, MB": built["own MB"],
            "own memory searching, MB": found.pop("own MB"),
            **found,
            **{f"{name} mAP": accuracy(folder, data, name) for name in sets},
        }
    rows = (
        [name, *(f"{figures[size][name]:.1f}" if name in figures[size] else "" for size in sizes)]
        for name in figures[sizes[-1]]
    )
    print_table(["synthetic", *(f"{size:,}" for size in sizes)], rows)
    plot(figures, arguments.plot)
    for measure, size in ((postings.scan_rates, sizes[-1]), (postings.beside_asmk, sizes[len(sizes) // 2])):
        found = with_own_memory(measure, work / str(size), timed_tasks(data, "holidays")[::5])
        print_table([f"at {size:,}", ""], ([name, f"{value:.1f}"] for name, value in found.items() if name != "own MB"))
