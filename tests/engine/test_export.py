import subprocess
import sys

import cv2
import h5py
import numpy as np
import pytest
from PIL import Image

import cbir
from cbir.features.preprocessing import needs_flip
from tests.helpers import album, photo, save, tiny


def in_hand(pixels, flipped):
    """It or its mirror image: the one that the index will flip, or will not."""
    return np.ascontiguousarray(
        pixels if needs_flip(np.asarray(Image.fromarray(pixels).convert("L"))) == flipped else pixels[:, ::-1]
    )


def vectors_in(file):
    with h5py.File(file) as content:
        return dict(zip(content["ids"].asstr(), content["vectors"][:], strict=True))


def features_in(file, name):
    with h5py.File(file) as content:
        return {key: array[:].astype(float) for key, array in content[name].items()}


def matched(first, second):
    """As hloc's NN-ratio matches: by products of unit columns, and Lowe's test."""
    squares = 2 - 2 * first["descriptors"].T @ second["descriptors"]
    nearest, runner_up = np.sort(squares, axis=1)[:, :2].T
    kept = np.flatnonzero(nearest < 0.7**2 * runner_up)
    return kept, squares.argmin(axis=1)[kept]


def test_histograms_by_id_without_the_removed(build, run, tmp_path):
    paths = album(tmp_path / "photos", range(3))
    index = build([tmp_path / "photos", ("é", tiny(3), {"shelf": "b"})])
    index.remove([paths[1]])
    assert run("export", "-i", index.directory, "--method", "colour-histogram", "-o", tmp_path / "out.h5")[0] == 0
    found = vectors_in(tmp_path / "out.h5")
    assert list(found) == [str(paths[0]), str(paths[2]), "é"]
    for name, seed in ((str(paths[0]), 0), (str(paths[2]), 2)):
        counts = np.histogramdd(tiny(seed).reshape(-1, 3), 8, [(0, 256)] * 3)[0].ravel()
        assert np.abs(found[name] - counts / counts.sum()).sum() < 0.2  # the picture is resampled first
    assert index.export(tmp_path / "out.h5", method="colour-histogram", where={"shelf": "b"}) == 1


def test_each_page_has_a_row(build, tmp_path):
    pages = [Image.new("RGB", (64, 64), colour) for colour in ("black", "white")]
    pages[0].save(tmp_path / "book.tif", save_all=True, append_images=pages[1:])
    build([tmp_path / "book.tif", ("z", tiny(0))]).export(tmp_path / "out.h5", method="colour-histogram")
    with h5py.File(tmp_path / "out.h5") as content:
        assert (content["pages"][:].tolist(), np.isnan(content["seconds"]).all()) == ([1, 2, 0], True)
        assert content["vectors"][:2].argmax(axis=1).tolist() == [0, 511]


@pytest.mark.parametrize("method", ["vlad", "hog"])
def test_a_vector_is_of_the_image_and_not_of_its_flipped_frame(build, tmp_path, method):
    for seed in range(4):
        save(tmp_path / f"photos/{seed}.png", tiny(seed))
    view = save(tmp_path / "photos/view.png", flipped := in_hand(tiny(4), True))
    # A black edge on the heavier side tips the balance, and hardly changes the picture.
    twins = (np.where(np.arange(128)[:, None] >= edge, 0, flipped).astype(np.uint8) for edge in range(127, 64, -1))
    twin = next(each for each in twins if np.array_equal(in_hand(each, False), each))
    same, mirrored = save(tmp_path / "photos/twin.png", twin), save(tmp_path / "photos/mirror.png", twin[:, ::-1])
    index = build([tmp_path / "photos", ("blank", np.zeros((64, 64), np.uint8))])
    index.export(tmp_path / "out.h5", **({} if method == "vlad" else {"method": method}))
    found = vectors_in(tmp_path / "out.h5")
    gaps = [np.linalg.norm(found[str(view)] - found[str(other)]) for other in (same, mirrored)]
    assert (gaps[0] < 0.8 * gaps[1], "blank" in found) == (True, method == "hog")  # it has no local features


def test_a_semantic_index_exports_its_embeddings(build, small_model, tmp_path):
    paths = [save(tmp_path / f"photos/{seed}.png", in_hand(tiny(seed), seed == 5)) for seed in range(6)]
    index = build([tmp_path / "photos"], semantic=small_model)
    index.export(tmp_path / "out.h5")
    with h5py.File(tmp_path / "out.h5") as content:
        assert content["mirrored"][:].tolist() == [False] * 5 + [True]
    found, hits = (
        vectors_in(tmp_path / "out.h5"),
        index.search(paths[0], method="embedding", verify=False, mirror=False),
    )
    cosines = {hit.id: hit.score for hit in hits if hit.path not in (paths[0], paths[5])}
    assert cosines
    assert cosines == pytest.approx({name: found[name] @ found[str(paths[0])] for name in cosines}, abs=0.02)


def test_keypoints_are_where_hloc_sees_them(build, tmp_path):
    y, x = np.mgrid[:150, :200]
    blob = np.uint8(30 + 200 * np.exp(-((x - 140) ** 2 + (y - 50) ** 2) / (2 * 8**2)))
    for name, pixels in {"right": blob, "left": blob[:, ::-1]}.items():
        save(tmp_path / f"photos/{name}.png", pixels)
    build([tmp_path / "photos"]).export(tmp_path / "out.h5", hloc=True)
    for name, centre in {"right.png": (140, 50), "left.png": (59, 50)}.items():
        found = features_in(tmp_path / "out.h5", name)
        gaps = np.linalg.norm(found["keypoints"] - centre, axis=1)
        assert (gaps.min() < 0.3, found["scales"][gaps.argmin()]) == (True, pytest.approx(8, rel=0.25))


@pytest.mark.parametrize(
    "options", [{}, {"keep_descriptors": True}, {"descriptor": "pca-sift", "keep_descriptors": True}], ids=str
)
def test_features_match_whatever_the_flip_and_the_exif_turn(build, tmp_path, options):
    """hloc ignores EXIF, so the eight files are one picture to it. To cbir they are eight."""
    pixels, exif = photo(0, 200, 150), Image.Exif()
    for exif[274] in range(1, 9):
        save(tmp_path / f"photos/db/{exif[274]}.png", pixels, exif=exif)
    warp = cv2.getRotationMatrix2D((100, 75), -30, 1.2)  # clockwise
    save(tmp_path / "photos/turned.png", cv2.warpAffine(pixels, warp, (200, 150), flags=cv2.INTER_CUBIC))
    build([tmp_path / "photos"], max_side=256, **options).export(tmp_path / "out.h5", hloc=True)
    turned = features_in(tmp_path / "out.h5", "turned.png")
    for code in range(1, 9):
        own = features_in(tmp_path / "out.h5", f"db/{code}.png")
        assert own["image_size"].tolist() == [200, 150]
        assert np.linalg.norm(own["descriptors"], axis=0) == pytest.approx(np.ones(len(own["keypoints"])), abs=0.01)
        assert (own["descriptors"].min() < 0) == ("descriptor" in options)
        here, there = matched(own, turned)
        errors = np.linalg.norm(
            own["keypoints"][here] @ warp[:, :2].T + warp[:, 2] - turned["keypoints"][there], axis=1
        )
        assert (len(here) > 30, np.median(errors) < 0.6) == (True, True)
        assert np.median((turned["oris"][there] - own["oris"][here]) % 360) == pytest.approx(30, abs=3)
        assert np.median(turned["scales"][there] / own["scales"][here]) == pytest.approx(1.2, abs=0.05)


def test_the_file_has_only_images_under_the_names_of_the_pair_list(build, run, tmp_path, monkeypatch):
    album(tmp_path / "photos/db", range(2))
    index = build([tmp_path / "photos", ("blank", np.zeros((64, 64), np.uint8))])
    monkeypatch.chdir(tmp_path)
    assert run("export", "-i", index.directory, "--hloc", "--method", "lbp", "--root", tmp_path)[0] == 0
    owners = set()  # hloc lists a file's images as the groups that hold arrays
    with h5py.File("features.h5") as content:
        content.visititems(lambda _, item: owners.add(item.parent.name) if isinstance(item, h5py.Dataset) else None)
    assert owners == {"/blank", *(f"/{name}" for pair in index.pairs(root=tmp_path) for name in pair)}
    assert features_in("features.h5", "blank")["descriptors"].shape == (128, 0)
    assert np.linalg.norm(features_in("features.h5", "photos/db/0.png")["global_descriptor"]) == pytest.approx(1)


def test_a_failure_names_its_cause_and_leaves_every_file_as_it_was(build, tmp_path):
    paths = album(tmp_path / "photos", range(2))
    index, target = build([tmp_path / "photos"]), tmp_path / "out/features.h5"
    target.parent.mkdir()
    index.export(target, hloc=True)
    h5py.File(theirs := tmp_path / "out/theirs.h5", "w").close()
    before = {file: file.read_bytes() for file in target.parent.iterdir()}
    paths[1].unlink()
    for file, options, message in (
        (target, {"hloc": True}, "needs the photos.*1.png"),
        (target, {"method": "asmk"}, "no single vector"),
        (target, {"method": "embedding"}, "--semantic"),
        (target, {"where": {"shelf": "z"}}, "no image|shelf"),
        (theirs, {}, "not an export"),
        (paths[0], {}, "end the name in"),
    ):
        with pytest.raises(cbir.InputError, match=message):
            index.export(file, **options)
    assert {file: file.read_bytes() for file in target.parent.iterdir()} == before


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on a file's size")
def test_a_full_disk_is_an_error_and_no_crash(build, tmp_path):
    index = build([("a", tiny(0)), ("b", tiny(1))], keep_descriptors=True)
    limited = "import resource as r, cbir.cli; r.setrlimit(r.RLIMIT_FSIZE, (20000, 20000)); cbir.cli.main()"
    command = [sys.executable, "-Bc", limited, "export", "-i", index.directory, "--hloc", "-o", tmp_path / "out.h5"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert (done.returncode, done.stderr.splitlines()[-1].endswith("file too large")) == (1, True)
    assert ("Traceback" in done.stderr, [file.name for file in tmp_path.iterdir()]) == (False, ["index"])
