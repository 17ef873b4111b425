"""Boxed letterheads and logos, and the motifs found in the letters with no query."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import cbir
from benchmarks.common import THREADS, index_of, parser, print_table, timed
from benchmarks.mark_sets import Marks
from cbir.evaluation.datasets import Task
from cbir.images.finding import Walk


def search_rows(data: Path) -> Iterator[list[object]]:
    for name in ("letters", "logos"):
        index = index_of((marks := Marks.read(data / name)).dataset)
        found: dict[tuple[Task, bool], list[Path | None]] = {}
        for task in marks.dataset.tasks:
            for verified in (False, True):
                hits = index.search(task.image, None, region=task.region, verified_only=verified, refine=False)
                found[task, verified] = [hit.path for hit in hits]
        halves = {"all": marks.labels, "developed on": marks.labels[::2], "held out": marks.labels[1::2]}
        for half, labels in halves.items():
            scores = marks.only(labels).scores(lambda *asked, found=found: found[asked])
            yield [name, half, *(f"{score:.1f}" for score in scores), f"{index.info().bytes / len(index) / 1000:.0f}"]


def discovered(images: list[Path]) -> tuple[list[list[cbir.Place]], list[str]]:
    """The motifs, with their time against the build's: on the clock, and in processor time."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        index, building = timed(cbir.Index.build, folder, images, workers=THREADS)
        built = time.process_time()
        motifs, finding = timed(index.motifs, workers=THREADS)
        ratios = finding / building, (time.process_time() - built) / (built - start)
        return motifs, [f"{len(index):,}", str(len(motifs)), f"{finding:.0f}", *(f"{ratio:.2f}" for ratio in ratios)]


def main() -> None:
    options = parser(__doc__, ("search", "motifs"))
    options.add_argument("--among", nargs="+", type=Path, default=[], help="time motifs on these folders instead")
    options.add_argument("--count", type=int, default=5000, help="of their images, spread evenly")
    arguments = options.parse_args()
    if "search" in arguments.only:
        print_table(["", "labels", "mAP", "verified recall", "precision", "KB an image"], search_rows(arguments.data))
    if "motifs" in arguments.only:
        letters = Marks.read(arguments.data / "letters")
        others = sorted(Path(path) for folder in arguments.among for path in Walk().files(str(folder.resolve())))
        chosen = [others[at * len(others) // arguments.count] for at in range(arguments.count)] if others else []
        motifs, costs = discovered(chosen or letters.dataset.images)
        print_table(["images", "motifs", "seconds", "builds, on the clock", "builds, in processor time"], [costs])
        if not chosen:
            pages = [[place.path for place in motif] for motif in motifs]
            scores = [letters.best_f1(label, pages) for label in letters.labels]
            print_table([*letters.labels, "mean F1"], [[f"{score:.2f}" for score in (*scores, fmean(scores))]])
