"""What a person needs in order to delete safely."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw, ImageFilter, ImageFont

import cbir
from benchmarks.generators.lookalikes import exposed, invoice
from cbir.engine.discovering import members
from tests.helpers import photo, save, tiny

FAULTS = Path(__file__).parent / "faults"


def taken(second):
    (exif := Image.Exif()).get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2020:06:01 12:00:{second:02}"
    return exif


def names(groups):
    return [[copy.path.name for copy in group] for group in groups]


@pytest.mark.parametrize(
    "folder", [*sorted((FAULTS / "best-copy").iterdir()), FAULTS / "missed-copies"], ids=lambda path: path.name
)
def test_the_cameras_file_is_best_in_a_group_and_in_a_search(build, folder):
    if raw := folder.name.startswith("raw"):
        pytest.importorskip("rawpy")
    [[best, copy]] = (index := build([folder], max_side=320)).duplicate_groups()
    assert (best.path.stem, best.reason) == (
        "original",
        "it is the RAW file" if raw else "it has the camera's metadata",
    )
    assert (best.redundant, copy.redundant, copy.relation != ("re-encoded",)) == (False, True, True)
    assert [hit.path for hit in index.search(copy.path, copies=True)] == [best.path, copy.path]


def test_dark_frames_forms_and_bursts_are_not_copies(build):
    index = build([FAULTS / "not-copies"], max_side=320)
    assert index.duplicates() == []
    assert [sorted(burst) for burst in names(index.duplicate_groups(bursts=True))] == [
        [f"frame-{at}.jpg" for at in (1, 2, 3)]
    ]


def test_a_burst_has_its_sharpest_first_and_a_web_copy_does_not_join_two_frames(build, run, tmp_path):
    random, scene = np.random.default_rng(0), Image.fromarray(photo(0))
    for second, blur in enumerate((0.8, 0, 0.4)):
        frame = exposed(scene.filter(ImageFilter.GaussianBlur(blur)), 1, random)
        save(tmp_path / f"photos/{second}.jpg", np.asarray(frame), quality=92, exif=taken(second))
    Image.open(tmp_path / "photos/2.jpg").resize((200, 150), Image.Resampling.LANCZOS).save(tmp_path / "photos/web.png")
    index = build([tmp_path / "photos"])
    [group] = names(index.duplicate_groups())
    assert group[1:] == ["web.png"]
    [burst] = index.duplicate_groups(bursts=True)
    assert [(copy.path.name, copy.description, copy.redundant) for copy in burst] == [
        ("1.jpg", "sharpest", False),
        ("2.jpg", "another exposure, 1 s later", False),
        ("0.jpg", "another exposure, 1 s earlier", False),
    ]
    assert "1 burst of 3 images" in run("duplicates", "-i", index.directory, "--bursts")[2]


def test_a_thumbnail_does_not_join_two_invoices(build, tmp_path):
    first, second = invoice(None, None, np.random.default_rng(1))
    for name, image in {"a": first, "b": second, "small": first.resize((120, 170), Image.Resampling.LANCZOS)}.items():
        save(tmp_path / f"{name}.png", np.asarray(image))
    [group] = names(build(list(tmp_path.glob("*.png"))).duplicate_groups())
    assert group[1:] == ["small.png"]


def test_a_caption_is_named_with_its_box_and_is_not_redundant(build, tmp_path):
    draw, font = ImageDraw.Draw(image := Image.fromarray(photo(0) // 2 + 40)), ImageFont.load_default(20)
    save(tmp_path / "photos/plain.jpg", np.asarray(image), quality=90)
    draw.text((60, 180), "A day by the sea", "white", font, stroke_width=1, stroke_fill="black")
    save(tmp_path / "photos/marked.png", np.asarray(image))
    [[best, copy]] = build([tmp_path / "photos"]).duplicate_groups()
    assert (best.path.name, copy.relation, copy.redundant) == ("plain.jpg", ("overlaid",), False)
    x, y, width, height = copy.box
    assert (x, y, x + width, y + height) == pytest.approx(draw.textbbox((60, 180), "A day by the sea", font), abs=4)


@pytest.mark.parametrize("angle", [20, 45, 135, 200])
def test_a_turned_copy_is_found(build, angle):
    turned = np.asarray(Image.fromarray(photo(0)).rotate(angle, Image.Resampling.BICUBIC, expand=True))
    index = build([("turned", turned), *((str(seed), photo(seed)) for seed in range(3))], max_side=320)
    [[best, copy]] = index.duplicate_groups()
    assert (best.id, copy.relation[0]) == ("0", f"rotated {(180 - angle) % 360 - 180}°")


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_where_nothing_else_tells_the_best_faces_as_most_copies_do(build, names):
    original, mirrored = names
    pictures = {original: photo(0), mirrored: photo(0)[:, ::-1], "top": photo(0)[:150], "left": photo(0)[:, :200]}
    [[best, *_]] = build(pictures, max_side=320).duplicate_groups()
    assert (best.id, best.reason) == (original, "the original cannot be told")


def test_a_search_for_copies_has_no_cap(build):
    small = np.asarray(Image.fromarray(tiny(0)).resize((64, 48), Image.Resampling.LANCZOS))
    copies = [
        (f"copy {at}", np.where(np.arange(64 * 48).reshape(48, 64, 1) == at, small ^ 1, small)) for at in range(250)
    ]
    hits = build([*copies, ("original", tiny(0)), ("other", tiny(1))]).search(small, k=None, copies=True)
    assert (len(hits), hits[0].id) == (251, "original")


@pytest.fixture
def twice(build, tmp_path):
    """A photo, a twin of it under an awkward name, a smaller copy in `web`, and another photo."""
    save(original := tmp_path / "photos/a.png", photo(0))
    shutil.copy(original, tmp_path / "photos/-a 'b'.png")
    save(tmp_path / "photos/web/small.jpg", np.asarray(Image.fromarray(photo(0)).resize((160, 120))), quality=90)
    save(tmp_path / "photos/other.png", photo(1))
    return build([tmp_path / "photos"]), tmp_path / "photos"


def test_only_redundant_whole_files_are_printed_and_counted(twice, build, run):
    _, photos = twice
    save(photos / "pages.tif", photo(0), save_all=True, append_images=[Image.fromarray(photo(2))])
    save(photos / "moving.png", photo(0), save_all=True, append_images=[Image.fromarray(photo(2))])
    status, output, notices = run("duplicates", "-i", (index := build()).directory, "--print0")
    redundant = [photos / "-a 'b'.png", photos / "web/small.jpg"]
    assert (status, sorted(output.split("\0"))) == (0, ["", *map(str, redundant)])
    assert index.duplicate_groups().freed == sum(path.stat().st_size for path in redundant)
    assert "1 group of 5 images; deleting 2 redundant files would free" in notices


def test_identical_documents_are_one_group(build, tmp_path):
    save(tmp_path / "photos/a.tif", tiny(0), save_all=True, append_images=[Image.fromarray(tiny(1))])
    shutil.copy(tmp_path / "photos/a.tif", tmp_path / "photos/a copy.tif")
    [group] = build([tmp_path / "photos"]).duplicate_groups()
    assert [(copy.path.name, copy.page, copy.redundant) for copy in group] == [
        ("a.tif", None, False),
        ("a copy.tif", None, True),
    ]


def test_a_preferred_folder_wins_but_costs_no_detail(twice):
    index, photos = twice
    [group] = index.duplicate_groups(prefer=photos / "web")
    assert [(copy.path.name, copy.redundant) for copy in group] == [
        ("small.jpg", False),
        ("a.png", False),
        ("-a 'b'.png", True),
    ]
    assert group[0].reason == "it is in a preferred folder"
    with pytest.raises(cbir.InputError, match="no such folder"):
        index.duplicate_groups(prefer=photos / "wbe")


def test_narrowing_applies_before_the_best_is_chosen(twice, run):
    index, _ = twice
    assert names(index.duplicate_groups(without=["a.png"])) == [["-a 'b'.png", "small.jpg"]]
    assert "small.jpg" not in run("duplicates", "-i", index.directory, "--without", "web")[1]


def test_a_deleted_file_is_never_best_and_an_unplugged_drive_is_said(twice, run, tmp_path):
    index, photos = twice
    photos.rename(tmp_path / "away")
    status, _, notices = run("duplicates", "-i", index.directory, "--check", "--html", tmp_path / "report.html")
    assert (status, "4 image(s) could not be compared" in notices) == (1, True)
    assert "4 image(s) could not be compared" in (tmp_path / "report.html").read_text()
    assert index.duplicate_groups() == []
    (tmp_path / "away").rename(photos)
    assert names(index.duplicate_groups()) == [["a.png", "-a 'b'.png", "small.jpg"]]
    (photos / "a.png").unlink()
    assert [(copy.path.name, copy.redundant) for copy in index.duplicate_groups()[0]] == [
        ("-a 'b'.png", False),
        ("small.jpg", True),
    ]


def test_check_against_a_plain_folder(twice, run, tmp_path):
    index, photos = twice
    save(tmp_path / "test/new.png", photo(5))
    where = "duplicates", "-i", index.directory, "--check", "--against"
    assert run(*where, tmp_path / "test")[0] == 0
    save(tmp_path / "test/leak.jpg", photo(1)[:, ::-1], quality=90)
    status, output, _ = run(*where, tmp_path / "test", "--html", tmp_path / "report.html")
    assert (status, "leak.jpg" in output, "a.png" in output) == (1, True, False)
    assert (tmp_path / "report.html").read_text().count("data:image/jpeg") == 2
    assert sorted(os.listdir(tmp_path / "test")) == ["leak.jpg", "new.png"]
    assert "neither an index nor a folder" in run(*where, tmp_path / "nowhere")[2]
    assert photos / "other.png" not in index.duplicate_groups(against=photos).redundant  # it is on both sides


def test_a_second_run_compares_nothing_and_a_damaged_memory_does_no_harm(twice, monkeypatch):
    index, photos = twice
    first = index.duplicate_groups()
    with monkeypatch.context() as patch:
        patch.setattr(members, "reduced", None)
        assert cbir.Index.open(index.directory).duplicate_groups() == first
        assert names(index.duplicate_groups(prefer=photos / "web"))[0][0] == "small.jpg"
    index.store.comparisons.write_bytes(index.store.comparisons.read_bytes()[:-9] + bytes(9))
    assert index.duplicate_groups() == first
    index.remove(photos / "other.png")
    assert not index.store.comparisons.exists()
