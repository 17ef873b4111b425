"""Metadata and tags outlive their file, return with it, and never land on another photo."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cbir
from tests.helpers import on_disk, save, tiny

FORMS = Path(__file__).parents[1] / "duplicates/faults/not-copies/forms"
EDITS = {
    "none": lambda pixels: pixels,
    "brightened": lambda pixels: np.uint8(255 * (pixels / 255) ** 0.8),
    "turned": np.rot90,
    "cropped": lambda pixels: pixels[14:, 20:],
}


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    """Two recorded folders. Photo N has the caption N, and photo 1 also a tag."""
    folder = tmp_path_factory.mktemp("pristine")
    names = ["a/0.png", "a/trip/1.png", "a/trip/2.png", "a/trip/3.png", "b/4.png"]
    paths = [save(folder / name, tiny(seed)) for seed, name in enumerate(names)]
    index = cbir.Index.build(folder / "index", [folder / "a", folder / "b"], max_side=128)
    for seed, path in enumerate(paths):
        index.annotate(path, {"caption": f"photo {seed}"})
    index.words.learn({"1.png": "tiger", "4.png": "grass"}, segmenter="grid")
    return folder


@pytest.fixture
def trip(pristine, build, tmp_path):
    shutil.copytree(pristine, tmp_path, dirs_exist_ok=True)
    build()
    return tmp_path / "a/trip"


def captions(index, folder):
    return {path.name: index[path].metadata.get("caption") for path in folder.iterdir()}


def tigers(index):
    return [hit.path for hit in index.words.search("tiger") if hit.score == 1]


def away_and_back(build, trip):
    trip.rename(away := trip.parents[1] / "away")
    assert build().words.known == ["grass"]
    away.rename(trip)
    return trip / "1.png"


def away_while_a_copy_stays(build, trip):
    shutil.copy(trip / "1.png", copy := trip.parent / "copy.png")
    build()
    trip.rename(away := trip.parents[1] / "away")
    build()
    away.rename(trip)
    build()
    copy.unlink()
    return trip / "1.png"


def deleted_and_restored_edited(build, trip):
    (trip / "1.png").unlink()
    build().words.learn({"4.png": "grass"}, segmenter="grid")
    return save(trip / "1.png", EDITS["brightened"](tiny(1)))


def renamed_and_edited(build, trip):
    (trip / "1.png").unlink()
    return save(trip / "cat.jpg", EDITS["turned"](tiny(1)), quality=90)


def excluded_and_let_in(build, trip):
    assert len(build(exclude="trip")) == 2
    build(clear_exclude=True)
    return trip / "1.png"


def moved_between_folders(build, trip):
    moved = (trip / "1.png").rename(trip.parents[1] / "b/1.png")
    build([trip.parent])
    build([moved.parent])
    return moved


@pytest.mark.parametrize(
    "journey",
    [
        away_and_back,
        away_while_a_copy_stays,
        deleted_and_restored_edited,
        renamed_and_edited,
        excluded_and_let_in,
        moved_between_folders,
    ],
)
def test_they_return_with_their_photo(build, trip, journey):
    path = journey(build, trip)
    index = build()
    assert (index[path].metadata, tigers(index), len(index)) == ({"caption": "photo 1"}, [path], 5)
    assert cbir.check(index.directory).ok


@pytest.mark.parametrize("edit", EDITS)
def test_renumbered_and_edited_photos_keep_their_own_captions(build, trip, edit):
    for seed in (2, 3):
        save(trip / f"{seed - 1}.png", EDITS[edit](tiny(seed)), compress_level=1)
    (trip / "3.png").unlink()
    index = build()
    assert captions(index, trip) == {"1.png": "photo 2", "2.png": "photo 3"}
    assert index.orphans == [cbir.Orphan(trip / "1.png", {"caption": "photo 1"}, ["tiger"])]


def test_a_name_proves_nothing_in_a_renumbered_folder(build, trip):
    (trip / "2.png").replace(trip / "3.png")
    save(trip / "1.png", tiny(9))
    assert captions(build(), trip) == {"1.png": None, "3.png": "photo 2"}


def test_a_new_photo_does_not_get_the_caption_of_its_name(build, trip):
    (trip / "1.png").unlink()
    build()
    save(trip / "1.png", tiny(9))
    assert captions(build(), trip)["1.png"] is None


def test_nor_does_another_exposure_that_overwrites_it(build, trip):
    def shoot(seed, time):
        (exif := Image.Exif()).get_ifd(0x8769)[0x9003] = time
        return save(trip / "IMG_0001.jpg", tiny(seed), exif=exif)

    path = shoot(8, "2019:06:30 12:00:00")
    build().annotate(path, {"caption": "in 2019"})
    shoot(9, "2020:01:01 09:00:00")
    assert (build()[path].metadata, [orphan.metadata for orphan in build().orphans]) == ({}, [{"caption": "in 2019"}])


def test_nor_does_another_card_from_the_same_template(build, trip):
    shutil.copy(FORMS / "card-3.jpg", first := trip / "first.jpg")
    build().annotate(first, {"caption": "card 3"})
    first.unlink()
    shutil.copy(FORMS / "card-5.jpg", trip / "second.jpg")
    assert captions(build(), trip)["second.jpg"] is None


def test_orphans_are_listed_and_forgotten(build, trip, run):
    shutil.rmtree(trip)
    index = build()
    assert "cbir orphans" in index.last_update.notices[0]
    listed = [json.loads(line) for line in run("orphans", "-i", index.directory, "--json")[1].splitlines()]
    assert listed[0] == {"path": str(trip / "1.png"), "metadata": {"caption": "photo 1"}, "tags": ["tiger"]}
    assert (len(listed), index.info().orphans, trip / "1.png" in index) == (3, 3, False)
    with pytest.raises(cbir.InputError, match="no orphan"):
        index.forget_orphans([trip / "1.png", trip / "9.png"])
    assert (index.forget_orphans(trip / "1.png"), index.remove(trip / "2.png")) == (1, 0)
    assert run("orphans", "-i", index.directory)[1] == f"{trip / '3.png'}: caption=photo 3\n"
    assert run("orphans", "-i", index.directory, "--forget")[1] == "Forgot 1 orphan\n"
    assert not any(trace in on_disk(index.directory) for trace in (b"photo 1", b"photo 2", b"photo 3", b"tiger"))
