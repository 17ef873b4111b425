"""Build options that an existing index can change."""

import json

import numpy as np
import pytest

import cbir
from cbir.engine import RANKERS
from cbir.features.opencv_sift import Sift
from cbir.images.constancy import relit
from cbir.store import Store
from tests.helpers import album, best, tiny


def centroids(index):
    store = Store(index.directory)
    return store.read(store.state().models["words"].file)["centroids"]


def test_a_borrowed_vocabulary_is_kept_as_the_index_grows(build, library, tmp_path):
    paths, lender = album(tmp_path / "photos", range(9)), library[0]
    build(paths[:1], vocabulary=lender.directory)
    assert np.array_equal(centroids(index := build(paths)), centroids(lender))
    assert best(index, paths[5]) == str(paths[5])
    assert len(centroids(build(kmeans="approximate"))) < len(centroids(lender))


def test_a_vocabulary_for_other_descriptors_is_refused_and_leaves_no_index(build, library, tmp_path):
    with pytest.raises(cbir.InputError, match="is for rootsift-quick descriptors"):
        build([("a", tiny(0))], descriptor="sift", vocabulary=library[0].directory)
    assert not (tmp_path / "index").exists()


@pytest.mark.parametrize("change", [{"descriptor": "sift-quick"}, {"kmeans": "exact"}])
def test_a_change_reads_no_photo_and_equals_a_fresh_build(build, tmp_path, extractions, change):
    paths = album(tmp_path / "photos", range(5))
    fresh = cbir.Index.build(tmp_path / "fresh", paths, max_side=128, keep_descriptors=True, **change)
    build(paths, keep_descriptors=True).search(paths[0], method="vlad")
    extractions.clear()
    changed = build(**change)
    assert not extractions
    for method in ("asmk", "vlad"):
        assert changed.search(paths[1], method=method) == fresh.search(paths[1], method=method)


def test_without_descriptors_a_change_waits_for_the_photos(build, tmp_path):
    paths = album(tmp_path / "photos", range(5))
    index = build(paths)
    (tmp_path / "photos").rename(tmp_path / "away")
    with pytest.raises(cbir.InputError, match="needs its photos"):
        build(kmeans="exact")
    assert (index.options.kmeans, best(index, tiny(1))) == ("approximate", str(paths[1]))
    (tmp_path / "away").rename(tmp_path / "photos")
    assert (build(kmeans="exact").options.kmeans, best(index, tiny(1))) == ("exact", str(paths[1]))


def test_sift_comes_back_from_its_root():
    sift = np.random.default_rng(0).gamma(1, size=(50, 128))
    root = np.rint(512 * np.sqrt(sift / sift.sum(axis=1, keepdims=True))).astype(np.uint8)
    assert (
        np.abs(Sift().as_bytes(root) - np.minimum(512 * sift / np.linalg.norm(sift, axis=1, keepdims=True), 255)).max()
        < 3
    )


@pytest.mark.parametrize("constancy", ["gray-world", "scale-by-max"])
def test_colour_constancy_undoes_a_change_of_light(build, constancy):
    def score(index):
        return index.search(relit(tiny(0), 7), method="colour-histogram", verify=False)[0].score

    plain = score(build([("only", tiny(0))]))
    assert score(build(colour_constancy=constancy)) > 2 * plain


def test_every_method_is_listed_with_a_line_of_its_own(run):
    rows = [json.loads(line) for line in run("methods", "--json")[1].splitlines()]
    assert [row["name"] for row in rows if row["option"] == "method"] == list(RANKERS)
    assert len({row["about"] for row in rows if row["about"]}) == len(rows)


def test_an_existing_index_changes_to_opencvs_sift(build, run, tmp_path):
    index = build(paths := album(tmp_path / "photos", range(3)))
    assert run("index", "-i", index.directory, "--descriptor", "sift")[0] == 0
    fresh = cbir.Index.build(tmp_path / "fresh", paths, max_side=128, descriptor="sift")
    assert (index.options, index.search(paths[1])) == (fresh.options, fresh.search(paths[1]))
