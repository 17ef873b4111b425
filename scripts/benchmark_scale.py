"""Costs and accuracy as an index grows, with real Holidays and Oxford images among synthetic distractors."""

import json
from pathlib import Path

from benchmarking import INDEXES, THREADS, parser, print_table, read, with_own_memory
from matplotlib.figure import Figure
from scale import measuring
from scale.growing import grow, start_from

from cbir.plots.saving import save

_COREL_PHOTOS = 1000
_WITH_OXFORD = 2000  # images; a smaller index has no room for both sets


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
            real = holidays + oxford if size >= _WITH_OXFORD else holidays
            record.write_text(json.dumps(with_own_memory(grow, folder, size, real, pool, THREADS)))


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
            with_own_memory(measuring.costs, folder, data, sets),
        )
        figures[size] = {
            "distractors added a second": built["images a second"],
            "encoding and committing an image, ms": built["commit ms"],
            "own memory building, MB": built["own MB"],
            "own memory searching, MB": found.pop("own MB"),
            **found,
            **{f"{name} mAP": measuring.accuracy(folder, data, name) for name in sets},
        }
    rows = (
        [name, *(f"{figures[size][name]:.1f}" if name in figures[size] else "" for size in sizes)]
        for name in figures[sizes[-1]]
    )
    print_table(["synthetic", *(f"{size:,}" for size in sizes)], rows)
    plot(figures, arguments.plot)
    for measure, size in ((measuring.scan_rates, sizes[-1]), (measuring.beside_asmk, sizes[len(sizes) // 2])):
        found = with_own_memory(measure, work / str(size), data)
        print_table([f"at {size:,}", ""], ([name, f"{value:.1f}"] for name, value in found.items() if name != "own MB"))


if __name__ == "__main__":
    main()
