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


@pytest.mark.parametrize("name", ["two words.png", "#1.png", "tab\t.png"])
def test_a_name_that_the_format_cannot_hold_is_refused(build, tmp_path, name):
    index = build([save(tmp_path / "photos" / each, tiny(0)) for each in (name, "fine.png")])
    with pytest.raises(cbir.InputError, match=f"cannot name .*{name}"):
        index.pairs()


def test_a_photo_is_never_overwritten(index, run, tmp_path):
    assert run("pairs", "-i", index.directory, "-o", tmp_path / "photos/mirrored.png")[0] == 1
