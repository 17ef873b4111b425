import os

import pytest

import cbir
from tests.helpers import photo, save, tiny


@pytest.fixture
def index(build, tmp_path):
    for seed in range(3):
        save(tmp_path / f"photos/{seed}/left.png", photo(seed)[:, :240])
        save(tmp_path / f"photos/{seed}/right-é.png", photo(seed)[:, 80:])
    save(tmp_path / "photos/mirrored.png", photo(0)[:, ::-1])
    return build([tmp_path / "photos"], max_side=320)


def test_views_are_paired_once_and_mirrored_ones_not_at_all(index):
    assert index.pairs(verified_only=True) == [(f"{seed}/left.png", f"{seed}/right-é.png") for seed in range(3)]
    assert not [pair for pair in index.pairs() if "mirrored.png" in pair and "0/" in "".join(pair)]


def test_colmap_imports_the_list(index, run, tmp_path):
    pycolmap = pytest.importorskip("pycolmap")
    assert run("pairs", "-i", index.directory, "--verified-only", "-o", tmp_path / "pairs.txt")[0] == 0
    pycolmap.extract_features(tmp_path / "colmap.db", tmp_path / "photos")
    pairing = pycolmap.ImportedPairingOptions(match_list_path=str(tmp_path / "pairs.txt"))
    pycolmap.match_image_pairs(tmp_path / "colmap.db", pairing_options=pairing)
    with pycolmap.Database.open(tmp_path / "colmap.db") as database:
        assert database.num_matched_image_pairs() == 3


@pytest.mark.parametrize("name", ["two words.png", "#1.png", *["tab\t.png"] * (os.name != "nt")])
def test_a_name_that_the_format_cannot_hold_is_refused(build, tmp_path, name):
    index = build([save(tmp_path / "photos" / each, tiny(0)) for each in (name, "fine.png")])
    with pytest.raises(cbir.InputError, match=f"cannot name .*{name}"):
        index.pairs()


def test_a_photo_is_never_overwritten(index, run, tmp_path):
    assert run("pairs", "-i", index.directory, "-o", tmp_path / "photos/mirrored.png")[0] == 1


def test_a_score_is_that_of_a_search_and_grows_with_the_overlap(build, run, tmp_path):
    for name, left in {"a": 0, "b": 20, "c": 110}.items():
        save(tmp_path / f"photos/{name}.png", photo(0)[:, left : left + 200])
    index = build([tmp_path / "photos", ("other", photo(1))], max_side=320, keep_descriptors=True)
    scores = {(first, second): score for first, second, score in index.pairs(verified_only=True, scores=True)}
    assert list(scores) == index.pairs(verified_only=True)
    assert scores["a.png", "b.png"] > scores["a.png", "c.png"]
    hits = index.search(tmp_path / "photos/a.png", mirror=False, expand=False, exclude_self=True)
    assert scores["a.png", "b.png"] == pytest.approx(hits[0].score, rel=0.05)
    for _ in range(2):  # it may overwrite its own file
        assert run("pairs", "-i", index.directory, "--verified-only", "--scores", "-o", tmp_path / "pairs.txt")[0] == 0
    rows = map(str.split, (tmp_path / "pairs.txt").read_text().splitlines())
    assert {(first, second): float(score) for first, second, score in rows} == pytest.approx(scores, rel=1e-5)
