"""The time to learn keywords from Corel's training images, beside the time to index them."""

import shutil
from pathlib import Path

import cbir
from benchmarks.common import INDEXES, THREADS, parser, print_table, timed
from cbir.keywords.tag_files import read_tags

FOLDER = INDEXES / "corel"


def measured(data: Path) -> tuple[float, float]:
    shutil.rmtree(FOLDER, ignore_errors=True)
    tags = data.resolve() / "corel5k/train.tsv"
    images = [tags.parent / row.image for row in read_tags(tags, lambda name: (tags.parent / name).is_file())]
    index, indexing = timed(cbir.Index.build, FOLDER, images, workers=THREADS)
    return indexing, timed(index.words.learn, tags)[1]


def learned(data: Path) -> cbir.Index:
    """An index that has learned them."""
    if not FOLDER.exists() or not cbir.Index.open(FOLDER).words.known:
        measured(data)
    return cbir.Index.open(FOLDER)


def main() -> None:
    indexing, learning = measured(parser(__doc__).parse_args().data)
    row = [len(cbir.Index.open(FOLDER)), f"{indexing:.0f}", f"{learning:.0f}", f"{learning / indexing:.2f}"]
    print_table(["Images", "Indexing, s", "Learning, s", "Ratio"], [row])
