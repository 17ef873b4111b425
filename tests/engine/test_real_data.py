"""On photos, when CBIR_DATA names them. The floors leave room for other versions of OpenCV."""

from dataclasses import replace

import numpy as np
import pytest

import cbir
from cbir.evaluation import datasets
from cbir.evaluation.retrieval import evaluate
from cbir.geometry.placement import corners, project
from cbir.images.formats import missing_extra


def test_ukbench_accuracy_and_no_verified_strangers(data, tmp_path):
    whole = datasets.ukbench(data / "ukbench")
    dataset = replace(whole, images=whole.images[:100], tasks=whole.tasks[:100:2])
    index = cbir.Index.build(tmp_path, dataset.images)
    assert evaluate(dataset, index) >= 3.85
    strangers = [task.image for task in datasets.holidays(data / "holidays").tasks[::6]]
    assert not any(index.search_many(strangers, verified_only=True))


@pytest.mark.parametrize("sequence", ["bikes", "boat", "graf", "leuven"])
def test_published_homographies(data, tmp_path, sequence):
    first, second = (next((data / "affine" / sequence).glob(f"img{number}.*")) for number in (1, 2))
    [hit] = cbir.Index.build(tmp_path, [second]).search(first)
    picture = cbir.images.load(first)
    box = corners(0, 0, picture.width, picture.height)
    expected = project(np.loadtxt(next(first.parent.glob("H1to2p*"))), box - 0.5) + 0.5
    assert np.abs(hit.outline - expected).max() < 0.01 * np.hypot(picture.width, picture.height)


def test_every_format_is_indexed(data, tmp_path):
    index = cbir.Index.build(tmp_path, [data / "formats"])
    images = [
        path for path in (data / "formats").glob("*/*") if "LICENSE" not in path.name and "README" not in path.name
    ]
    unreadable = {path for path in images if missing_extra(str(path))}
    assert {item.path for item in index.skipped} == unreadable
    assert index.last_update.added == len(images) - len(unreadable)


def test_all_orientations_give_the_same_outline(data, tmp_path):
    folder, region = data / "formats/exif-orientation", (300, 200, 900, 700)
    hits = cbir.Index.build(tmp_path, [folder]).search(folder / "Landscape_1.jpg", region=region)
    assert [(hit.verified, hit.mirrored) for hit in hits] == [(True, False)] * 9
    assert max(np.abs(hit.outline - corners(*region)).max() for hit in hits) < 2
