"""The fast preset, which stores no descriptors."""

import shutil

import numpy as np
import pytest

import cbir
from cbir.features import Extractor
from cbir.images import load
from cbir.options import BuildOptions
from cbir.store import Store
from tests.helpers import album, best, photo, tiny


def stored_arrays(index):
    store = Store(index.directory)
    return {name for part in store.state().files() for name in store.read(part)}


def test_a_first_build_extracts_once_and_keeps_no_descriptors(build, tmp_path, extractions):
    paths = album(tmp_path / "photos", range(6))
    index = build(paths, preset="fast")
    assert (len(extractions), index.last_update.notices) == (6, [])
    assert "descriptors" not in stored_arrays(index)
    assert best(index, tiny(3)[:, ::-1]) == str(paths[3])
    with pytest.raises(cbir.InputError, match="built with preset fast"):
        build(preset="accurate")


def test_retraining_reads_the_photos_again_and_says_so(build, tmp_path):
    paths = album(tmp_path / "photos", range(30))
    before, index = build(paths[:4], preset="fast").info().words, build(paths)
    assert index.info().words > before
    assert "extracted 4 image(s) again" in index.last_update.notices[0]
    assert "descriptors" not in stored_arrays(index)
    assert [best(index, path) for path in paths[:6]] == list(map(str, paths[:6]))


def test_with_photos_out_of_reach_it_keeps_its_vocabulary(build, tmp_path):
    old, new = album(tmp_path / "old", range(4)), album(tmp_path / "new", range(4, 30))
    before = build([tmp_path / "old"], preset="fast").info().words
    shutil.rmtree(tmp_path / "old")
    index = build(new)
    assert index.info().words == before
    assert "kept the vocabulary" in index.last_update.notices[0]
    assert (best(index, tiny(1)), best(index, tiny(9))) == (str(old[1]), str(new[5]))
    with pytest.raises(cbir.InputError, match=r"needs its photos: cannot read .*old"):
        index.search(tiny(1), method="lsh")


def test_another_method_extracts_again_once(build, tmp_path, caplog):
    paths = album(tmp_path / "photos", range(7))
    index = build(paths[:6], preset="fast")
    assert best(index, paths[2], method="lsh") == str(paths[2])
    index.add(paths[6:])
    assert best(cbir.Index.open(index.directory), paths[6], method="lsh") == str(paths[6])
    assert caplog.text.count("image(s) again") == 1


@pytest.mark.parametrize("lost", ["words-model-*", "words-[0-9a-f]*"])
def test_repair_extracts_what_cannot_be_derived(build, tmp_path, lost):
    paths = album(tmp_path / "photos", range(4))
    index = build(paths, preset="fast")
    next(index.directory.glob(f"parts/{lost}")).unlink()
    assert cbir.check(index.directory, repair=True).ok
    assert (len(index), best(index, paths[1])) == (4, str(paths[1]))


def test_stored_keypoints_are_described_as_at_first():
    extractor, picture = Extractor(BuildOptions.choose(preset="fast")), load(photo(0))
    first = extractor.extract(picture)
    again = extractor.describe_again(picture, first.frame, first.keypoints)
    assert np.median(np.linalg.norm(first.descriptors.astype(float) - again, axis=1)) < 20  # of a length of 512
