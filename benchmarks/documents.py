"""PDFs and video: the cost of indexing a film, finding its stills, memory by pages, and scans bound into PDFs."""

import io
import tempfile
import time
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
import psutil
import pypdfium2
from PIL import Image

import cbir
from benchmarks import common
from benchmarks.mark_sets import Marks
from cbir.evaluation.datasets import Task
from cbir.features import Extractor
from cbir.images import chunks_of, load_pages
from cbir.images.readers.pdf import DPI
from cbir.options import BuildOptions

_FILM_SECONDS, _FRAME_RATE = 600, 25
_SCAN_DPI = 300
_LETTERS_IN_A_PDF = 50


def film(data: Path, height: int) -> tuple[Path, np.ndarray]:
    """Ten minutes of H.264 in which a grainy camera holds, pans or zooms over photos, and each shot's first frame."""
    random, size = np.random.default_rng(0), (height * 16 // 9, height)
    lengths = (random.lognormal(np.log(4.5), 0.7, _FILM_SECONDS).clip(1, 30) * _FRAME_RATE).astype(int)
    starts = np.unique(np.cumsum([0, *lengths]).clip(max=_FILM_SECONDS * _FRAME_RATE))
    if (path := common.INDEXES / f"film-{height}.mp4").exists():
        return path, starts
    path.parent.mkdir(parents=True, exist_ok=True)
    photos = sorted((data / "oxford" / "images").iterdir())
    with av.open(str(unfinished := path.with_suffix(".tmp")), "w", "mp4") as container:
        stream: Any = container.add_stream("libx264", _FRAME_RATE, {"preset": "veryfast", "crf": "21"})
        stream.width, stream.height = size
        grain, number = np.random.default_rng(1).integers(0, 7, (2 * height, size[0], 3), np.uint8), count()
        for length, at in zip(np.diff(starts), random.permutation(len(photos)), strict=False):
            photo = common.pixels_of(photos[at])
            first = _view(random, photo, size)
            last = first if random.random() < 1 / 3 else _view(random, photo, size)
            for view in np.linspace(first, last, length):
                pixels = cv2.warpAffine(photo, view, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
                row = 37 * (pts := next(number)) % height
                frame = av.VideoFrame.from_ndarray(cv2.add(pixels, grain[row : row + height]), "rgb24")
                frame.pts = pts
                container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return unfinished.rename(path), starts


def _view(random: np.random.Generator, photo: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """From a frame to a part of the photo."""
    extent = np.array(photo.shape[1::-1])
    scale = random.uniform(0.6, 1) * min(extent / size)
    return np.column_stack([scale * np.eye(2), random.random(2) * (extent - scale * np.array(size))])


def _decode(path: Path, wanted: Iterable[int] = ()) -> list[bytes]:
    """Every frame, on one thread. Only the wanted ones are converted."""
    with av.open(str(path)) as container:
        container.streams.video[0].codec_context.thread_count, numbers = 1, set(wanted)
        frames = enumerate(container.decode(video=0))
        return [common.jpeg(frame.to_ndarray(format="rgb24")) for number, frame in frames if number in numbers]


def _processor_seconds(work: Any, *arguments: Any, **options: Any) -> tuple[Any, float]:
    start = time.process_time()
    return work(*arguments, **options), time.process_time() - start


def video(data: Path, scratch: Path, heights: Sequence[int]) -> None:
    def row(height: int) -> list[object]:
        path, starts = film(data, height)
        stills = _decode(path, np.random.default_rng(2).integers(starts[:-1], starts[1:]).tolist())
        cbir.Index.build(scratch / f"warm-{height}", enumerate(stills[:4]), workers=1)  # loads the kernels
        decoding = _processor_seconds(_decode, path)[1]
        index, indexing = _processor_seconds(cbir.Index.build, scratch / f"film-{height}", [path], workers=1)
        answers = [index.search(still, None, verified_only=True) for still in stills]
        shots = [
            [np.searchsorted(starts, round(hit.seconds * _FRAME_RATE), "right") - 1 for hit in hits] for hits in answers
        ]
        found = sum(hits[:1] == [shot] for shot, hits in enumerate(shots))
        twice = sum(hits.count(shot) > 1 for shot, hits in enumerate(shots))
        costs = f"{decoding:.1f}", f"{indexing:.1f}", f"{indexing / decoding:.2f}"
        rate = f"{path.stat().st_size * 8e-6 / _FILM_SECONDS:.1f}"
        return [f"{height}p", rate, len(stills), len(index), *costs, found, twice]

    headings = (
        "Film",
        "Mbit/s",
        "Shots",
        "Frames",
        "Decoding, s",
        "Indexing, s",
        "Ratio",
        "Stills found",
        "Listed twice",
    )
    common.print_table(headings, map(row, heights))


def _bind(path: Path, scans: Sequence[Path]) -> Path:
    """As a scanner does: each page is one bilevel picture, at its own resolution."""
    with pypdfium2.PdfDocument.new() as bound:
        for scan in scans:
            # A copy has no tags, of which Pillow would write the TIFF's order of bits into the PDF.
            Image.open(scan).copy().save(page := io.BytesIO(), "PDF", resolution=_SCAN_DPI)
            with pypdfium2.PdfDocument(page.getvalue()) as single:
                bound.import_pages(single)
        bound.save(path)
    return path


def _read(path: Path) -> dict[str, float]:
    scale = Extractor(BuildOptions()).scale
    pages = (page for chunk in chunks_of(path) for page in load_pages(path, scale, chunk=chunk))
    held = [sum(common.megabytes("RssAnon", child.pid) for child in psutil.Process().children()) for _ in pages]
    return {"worker MB": max(held)}


def _index(folder: Path, paths: Sequence[Path], **options: Any) -> dict[str, float]:
    return {"pages": len(cbir.Index.build(folder, paths, workers=1, **options))}


def _add(folder: Path, path: Path, lender: Path) -> dict[str, float]:
    return _index(folder, [path], vocabulary=str(lender))


def memory(data: Path, scratch: Path) -> None:
    """With a borrowed vocabulary, as training one takes more memory for more images of any kind."""
    scans = sorted((data / "letters" / "images").iterdir()) * 2
    _index(lender := scratch / "lender", scans[:10])

    def row(pages: int) -> list[object]:
        path = _bind(scratch / f"{pages}.pdf", scans[:pages])
        figures = (
            common.with_own_memory(_read, path),
            common.with_own_memory(_add, scratch / f"pages-{pages}", path, lender),
        )
        megabytes = figures[0]["own MB"], figures[0]["worker MB"], figures[1]["own MB"]
        return [f"{figures[1]['pages']:,}", *(f"{each:.0f}" for each in megabytes)]

    common.print_table(["Pages in the PDF", "Reading, MB", "PDF worker, MB", "Indexing, MB"], map(row, (10, 1000)))


def letters(data: Path, scratch: Path) -> None:
    marks = Marks.read(data / "letters")
    scans, places = marks.dataset.images, dict[Path, tuple[Path | None, int | None]]()
    for first in range(0, len(scans), _LETTERS_IN_A_PDF):
        path = _bind(scratch / f"box-{first}.pdf", some := scans[first : first + _LETTERS_IN_A_PDF])
        places |= {scan: (path, page) for page, scan in enumerate(some, 1)}
    scan_at = {place: scan for scan, place in places.items()}
    loose = common.index_of(marks.dataset)
    bound = cbir.Index.build(scratch / "bound", sorted(scratch.glob("box-*.pdf")), workers=1)

    def in_tiffs(task: Task, verified: bool) -> list[Path | None]:
        return [hit.path for hit in loose.search(task.image, None, region=task.region, verified_only=verified)]

    def in_pdfs(task: Task, verified: bool) -> list[Path | None]:
        (path, page), region = places[task.image], [value * DPI / _SCAN_DPI for value in task.region or ()]
        hits = bound.search(path or "", None, page=page, region=region, verified_only=verified)
        return [scan_at[hit.path, hit.page] for hit in hits]

    searches = {"TIFFs": in_tiffs, "PDFs": in_pdfs}
    rows = ([name, *(f"{score:.1f}" for score in marks.scores(search))] for name, search in searches.items())
    common.print_table(["Letters", "mAP", "Verified recall", "Precision"], rows)


def main() -> None:
    parser = common.parser(__doc__, ("video", "memory", "letters"))
    parser.add_argument("--heights", nargs="+", type=int, default=[360, 720], help="of the films, which are kept")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data, scratch = arguments.data.resolve(), Path(folder).resolve()
        if "video" in arguments.only:
            video(data, scratch, arguments.heights)
        if "memory" in arguments.only:
            memory(data, scratch)
        if "letters" in arguments.only:
            letters(data, scratch)
