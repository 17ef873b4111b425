"""Pairs of pictures, compared directly."""

import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps
from skimage import data

from benchmarks.generators.copies import EDITS
from benchmarks.generators.lookalikes import LOOKALIKES, exposed
from cbir.duplicates.alignment import align, overlap_of
from cbir.duplicates.comparison import compare
from cbir.duplicates.keeper import FileFacts, choose_keeper, is_redundant
from cbir.duplicates.parameters import WEIGHTS
from cbir.duplicates.provenance import ComparedImage, Provenance
from cbir.engine.discovering.listing import changes
from cbir.engine.snapshot.pictures import reduced
from cbir.geometry.warping import MIRROR
from cbir.images import read_metadata
from cbir.images.readers import Metadata
from tests.helpers import encoded, photo

# The model has never seen this photo.
PHOTO = Image.fromarray(data.stereo_motorcycle()[0]).resize((400, 272), Image.Resampling.LANCZOS)


def jpeg(image, quality=88):
    return encoded(image, "JPEG", quality=quality)


def opened(content):
    return Image.fromarray(reduced(content, 9999).pixels)


def reader(content):
    def read(side):
        size = (picture := reduced(content, side)).width, picture.height
        return ComparedImage(picture.pixels, size, Provenance.of(read_metadata(content), size))

    return read


def compared(first, second, guess=None):
    return compare(reader(first), reader(second), np.eye(3) if guess is None else guess)


def facts(content):
    shot = reader(content)(64)
    return FileFacts(shot.provenance, shot.size, False, True, True, 0)


def test_alignment_finds_a_known_warp_to_a_tenth_of_a_pixel():
    warp = cv2.getRotationMatrix2D((160, 120), 7, 1.05)
    moved = cv2.warpAffine(photo(0) // 2 + 40, warp, (320, 240), flags=cv2.INTER_CUBIC)
    to_pixels = np.array([[320, 0, -0.5], [0, 240, -0.5], [0, 0, 1]])
    truth = np.linalg.inv(to_pixels) @ np.vstack([warp, [0, 0, 1]]) @ to_pixels
    found = align(photo(0), moved, truth + np.array([[0.01, 0, 0.01], [0, -0.01, 0.02], [0, 0, 0]]))
    assert np.abs(found.to_other - truth).sum(axis=1).max() * 320 < 0.1


def test_overlaps_worked_by_hand():
    diamond = np.array([[0.5, -0.5, 0.5], [0.5, 0.5, 0], [0, 0, 1]])
    shifted = np.array([[1, 0, 0.25], [0, 1, -0.5], [0, 0, 1]])
    assert [overlap_of(each) for each in (np.eye(3), MIRROR, diamond, shifted)] == pytest.approx([1, 1, 0.5, 0.375])


@pytest.mark.parametrize("kind", LOOKALIKES)
def test_lookalikes_are_not_copies_even_without_metadata(kind):
    for seed in range(2):
        two = LOOKALIKES[kind](PHOTO, Image.fromarray(data.moon()).convert("RGB"), np.random.default_rng(seed))
        found = compared(*map(jpeg, two))
        assert not (found and found.copies)


def test_noise_and_small_print_tell_in_pictures_larger_than_the_first_look():
    large, random = PHOTO.resize((2000, 1360), Image.Resampling.BICUBIC), np.random.default_rng(0)
    first, second = (jpeg(exposed(large, 3, random), 92) for _ in range(2))
    assert (compared(first, second).copies, compared(first, jpeg(opened(first), 80)).copies) == (False, True)

    def page(total):
        draw, font = ImageDraw.Draw(sheet := Image.new("RGB", (1654, 2339), "white")), ImageFont.load_default(20)
        for row in range(30):
            draw.text(
                (150, 150 + 60 * row),
                f"Item {row * 37} of the order, {row + 3} pieces, {total if row == 20 else row}",
                "black",
                font,
            )
        return sheet

    assert compared(jpeg(page("1,250.36")), jpeg(page("1,250.86"))) is None
    assert compared(jpeg(page("1,250.36")), jpeg(page("1,250.36"), 75)).copies


@pytest.mark.parametrize(
    ("change", "guess", "reason"),
    [
        (lambda image: jpeg(ImageOps.scale(image, 2), 95), None, "a larger copy has no more detail"),
        (lambda image: jpeg(ImageOps.scale(image, 0.6), 98), None, "it has the most detail"),
        (lambda image: jpeg(EDITS["softened"](image, np.random.default_rng(0)), 98), None, "it has the most detail"),
        (lambda image: jpeg(ImageOps.mirror(image), 95), MIRROR, "another was saved from it"),
        (lambda image: encoded(ImageOps.mirror(image), "PNG"), MIRROR, "another was saved from it"),
        (lambda image: jpeg(image, 60), None, "another was saved from it"),
        (lambda image: jpeg(image.crop((5, 0, 400, 272)), 98), None, "it shows the most"),
        (lambda image: encoded(image.convert("L"), "PNG"), None, "it is in colour"),
    ],
)
def test_the_pixels_alone_tell_the_original(change, guess, reason):
    copy = change(opened(original := jpeg(PHOTO, 85)))
    found = compared(copy, original, guess)
    assert choose_keeper(facts(copy), facts(original), found)[:3] == (False, reason, True)
    assert is_redundant(facts(copy), facts(original), found)


def test_a_cameras_jpeg_beside_its_raw_and_a_doubtful_copy_stay():
    copy, original = jpeg(PHOTO, 60), jpeg(PHOTO, 85)
    found, raw = compared(copy, original), facts(original)._replace(provenance=Provenance(raw=True))
    assert is_redundant(facts(copy), raw, found)
    assert not is_redundant(facts(copy)._replace(provenance=Provenance(camera="Leica")), raw, found)
    assert not is_redundant(facts(copy), raw, found._replace(doubtful=True))
    assert not is_redundant(facts(copy), raw, found._replace(detail_unsure=True))


def skewed(image):
    return image.transform(image.size, Image.Transform.AFFINE, (1, 0.4, -54, 0, 1, 0), Image.Resampling.BILINEAR)


def in_perspective(image):
    terms = (1.1, 0.08, -25, 0.03, 1.15, -20, 2e-4, 1e-4)
    return image.transform(image.size, Image.Transform.PERSPECTIVE, terms, Image.Resampling.BICUBIC)


def with_smiley(image):
    draw = ImageDraw.Draw(image := image.copy())
    draw.ellipse((150, 90, 220, 160), "#ffcc4d")
    for box in ((165, 105, 178, 125), (192, 105, 205, 125), (168, 132, 202, 150)):
        draw.ellipse(box, "#664500")
    return image


EDITORS = {
    skewed: "warped",
    in_perspective: "warped",
    with_smiley: "overlaid",
    lambda image: exposed(image, 35, np.random.default_rng(0)): "noisy",
    lambda image: ImageEnhance.Sharpness(image).enhance(4): "sharpened",
}


@pytest.mark.parametrize(("edit", "relation"), EDITORS.items(), ids=list(EDITORS.values()))
def test_a_heavy_edit_is_a_copy_behind_its_original_and_neither_is_redundant(build, tmp_path, edit, relation):
    (folder := tmp_path / "photos").mkdir()
    (edited := folder / "edited.jpg").write_bytes(jpeg(edit(opened(jpeg(PHOTO)))))
    (original := folder / "original.jpg").write_bytes(jpeg(PHOTO))
    [[best, copy]] = (index := build([folder], max_side=400)).duplicate_groups()
    assert (best.path, copy.relation[0], copy.redundant) == (original, relation, False)
    assert [hit.path for hit in index.search(edited, copies=True)] == [original, edited]


def test_a_warp_is_a_copy_only_with_an_editors_fill_and_the_same_content():
    guess = np.array([[1, 0.272, -0.135], [0, 1, 0], [0, 0, 1]])
    assert compared(jpeg(skewed(PHOTO)), jpeg(PHOTO), guess).copies
    # As a camera sees a flat thing from aside: there is more of the scene where an editor leaves black.
    mirrored_beyond = cv2.warpAffine(
        np.asarray(PHOTO), np.array([[1, -0.4, 54], [0, 1, 0]]), PHOTO.size, borderMode=cv2.BORDER_REFLECT
    )
    (visited := PHOTO.copy()).paste(Image.fromarray(data.moon()).resize((60, 90)), (170, 90))
    for other in (Image.fromarray(mirrored_beyond), skewed(visited)):
        found = compared(jpeg(other), jpeg(PHOTO), guess)
        assert not (found and found.copies)


def test_pictures_with_different_parts_in_focus_are_not_copies():
    sharp, soft = np.asarray(PHOTO), cv2.GaussianBlur(np.asarray(PHOTO), (0, 0), 3)
    near = (np.arange(400) < 200)[:, None]
    found = compared(jpeg(np.where(near, sharp, soft)), jpeg(np.where(near, soft, sharp)))
    assert not (found and found.copies)


def test_a_small_part_in_more_detail_may_be_another_shot():
    whole, to_whole = Image.fromarray(data.stereo_motorcycle()[0]), np.array([[0.3, 0, 0.4], [0, 0.3, 0.3], [0, 0, 1]])
    box = (0.4 * whole.width, 0.3 * whole.height, 0.7 * whole.width, 0.6 * whole.height)
    assert compared(jpeg(whole.resize((222, 150), box=box)), jpeg(PHOTO), to_whole) is None
    assert compared(jpeg(PHOTO.crop((160, 82, 280, 163))), jpeg(PHOTO), to_whole).copies


def test_a_page_with_more_print_than_picture_is_no_copy_of_it():
    (page := Image.new("RGB", (1000, 800), "white")).paste(PHOTO, (560, 100))
    to_page = np.array([[0.4, 0, 0.56], [0, 0.34, 0.125], [0, 0, 1]])
    assert compared(jpeg(PHOTO), jpeg(page), to_page).second.framed
    for top in range(40, 760, 50):
        ImageDraw.Draw(page).text((40, top), "One owner, kept indoors, new tyres", "black", font_size=26)
    assert compared(jpeg(PHOTO), jpeg(page), to_page) is None


def test_what_cannot_be_told_is_said_and_kept():
    first, second = encoded(PHOTO, "PNG"), encoded(ImageOps.mirror(PHOTO), "PNG")
    found = compared(first, second, MIRROR)
    assert choose_keeper(facts(first), facts(second), found)[1:3] == ("the original cannot be told", False)
    assert not is_redundant(facts(first), facts(second), found)


def test_two_offset_crops_are_named_and_neither_is_redundant():
    left, right = jpeg(PHOTO.crop((0, 0, 320, 272))), jpeg(PHOTO.crop((80, 0, 400, 272)))
    found = compared(left, right, np.array([[1, 0, -0.25], [0, 1, 0], [0, 0, 1]]))
    assert changes(found, (320, 272), (320, 272)) == ("shifted, with 75% in common",)
    assert not is_redundant(facts(left), facts(right), found)


def test_what_metadata_says_of_an_exposure():
    def of(**more):
        tags = {"Model": "X", "DateTimeOriginal": "2020:06:01 12:00:00", "ExposureTime": 1 / 60} | more
        return Provenance.of(Metadata(exif=tags), (400, 300))

    assert of(SubsecTimeOriginal="12").other_exposure(of(SubsecTimeOriginal="37"))
    assert of().other_exposure(of(ExposureTime=1 / 125))
    assert not of().other_exposure(of(ExposureTime=0.017, SubsecTimeOriginal="37"))
    assert of(SubsecTimeOriginal="12").same_exposure(of(SubsecTimeOriginal="120"))
    assert not of().same_exposure(of())
    resaved = of(Software="GIMP 2.10"), of(DateTime="2021:01:01 09:00:00"), of(ExifImageWidth=800, ExifImageHeight=600)
    assert [each.originality for each in (of(Software="Ver.1.01", ExposureTime="junk"), *resaved)] == [2, 1, 1, 1]


def test_the_fitting_script_writes_the_models_questions(tmp_path):
    command = [sys.executable, "-m", "scripts.fit_copies", "--count", "4", "--output", tmp_path / "model.json"]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True, timeout=600)
    written = json.loads((tmp_path / "model.json").read_text())
    assert {name: list(row) for name, row in written.items()} == {name: list(row) for name, row in WEIGHTS.items()}
