import csv
import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import cbir
from benchmarks.generators.copies import EDITS, pairwise, web_copy
from benchmarks.generators.synthetic import text_page
from tests.helpers import photo, save, tiny


def source(seed):
    """The recompressed one is muted, as a poor JPEG of saturated shapes can differ by as much as a change does."""
    return photo(seed) // 2 + 64 if list(EDITS)[seed] == "recompressed" else photo(seed)


def edit(kind, seed):
    return np.asarray(EDITS[kind](Image.fromarray(source(seed)), np.random.default_rng(seed)))


def other_view(seed):
    """With parallax: its bands shift by different amounts."""
    pixels = photo(seed)
    return np.vstack([np.roll(pixels[top : top + 30], 3 * (top // 30 % 4), axis=1) for top in range(0, 240, 30)])


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copies")
    for seed, kind in enumerate(EDITS):
        save(folder / f"photos/{seed:02}.png", source(seed))
        save(folder / f"photos/{seed:02}-{kind}.jpg", edit(kind, seed), quality=90)
    save(folder / "photos/view.png", other_view(0))
    return cbir.Index.build(folder / "index", [folder / "photos"]), folder / "photos"


def test_every_edit_is_grouped_behind_its_original_and_named(edited):
    index, photos = edited
    assert index.duplicates() == [
        [photos / f"{at:02}.png", photos / f"{at:02}-{kind}.jpg"] for at, kind in enumerate(EDITS)
    ]
    said = {kind: " ".join(group[1].relation) for kind, group in zip(EDITS, index.duplicate_groups(), strict=True)}
    assert said.pop("recompressed") == "re-encoded"
    assert "overlaid" in said.pop("captioned")
    other_words = {"watermarked": "overlaid", "enlarged": "resized", "softened": "softer", "trimmed": "cropped"}
    assert {kind: text.split()[0] for kind, text in said.items()} == {
        kind: other_words.get(kind, kind) for kind in said
    }


def test_scene_adds_the_other_view(edited):
    index, photos = edited
    group = index.duplicate_groups(scene=True)[0]
    assert [(copy.path, copy.relation) for copy in group[2:]] == [(photos / "view.png", ("same scene",))]


def test_a_search_for_copies_finds_the_original_of_a_web_copy_and_no_other_view(edited):
    index, photos = edited
    hits = index.search(web_copy(Image.fromarray(photo(0)), np.random.default_rng(1)), copies=True)
    assert [hit.path.name for hit in hits] == ["00.png", "00-resized.jpg"]
    [hit] = index.search(source(1)[40:200, 60:260][:, ::-1], k=1, copies=True)
    assert (hit.path, hit.mirrored) == (photos / "01.png", True)
    assert np.abs(hit.outline - [[260, 40], [60, 40], [60, 200], [260, 200]]).max() < 1.5


def test_forms_that_differ_in_a_few_words_are_not_copies(build):
    def form(name):
        page = Image.fromarray(text_page(np.random.default_rng(0), 620, 877, 20))
        ImageDraw.Draw(page).text((60, 40), f"Name: {name}", "black", ImageFont.load_default(20))
        return np.asarray(page)

    smaller = np.asarray(Image.fromarray(form("first")).resize((465, 658), Image.Resampling.LANCZOS))
    index = build(
        [("a", form("first")), ("b", form("second")), ("blank", form("")), ("a, smaller", smaller)], max_side=640
    )
    assert index.duplicates() == [["a", "a, smaller"]]


def test_a_collage_does_not_join_its_pictures_but_a_wide_mount_is_a_frame(build):
    collage = np.hstack([photo(0), photo(1), photo(2)])
    mounted = np.pad(photo(0), ((90, 90), (120, 120), (0, 0)), constant_values=255)
    index = build([("0", photo(0)), ("1", photo(1)), ("collage", collage), ("mounted", mounted)], max_side=640)
    assert index.duplicates() == [["0", "mounted"]]


def test_identical_and_featureless_copies(build, tmp_path):
    ramp = np.linspace((20, 60, 140), (200, 220, 250), 200).astype(np.uint8)[:, None].repeat(300, axis=1)
    plain = {"sky.png": ramp, "sky-small.jpg": ramp[::2, ::2], "dusk.png": ramp[..., ::-1], "first.png": tiny(0)}
    plain |= {
        f"{name}.png": np.full((80, 80, 3), colour, np.uint8)
        for name, colour in (("red", (200, 0, 0)), ("green", (0, 102, 0)))
    }
    for name, pixels in plain.items():
        save(tmp_path / "photos" / name, pixels)
    shutil.copy(tmp_path / "photos/first.png", tmp_path / "photos/first copy.png")
    groups = build([tmp_path / "photos"]).duplicate_groups()
    assert [[copy.path.name for copy in group] for group in groups] == [
        ["first.png", "first copy.png"],
        ["sky.png", "sky-small.jpg"],
    ]
    assert groups[0][1].relation == ("identical",)


@pytest.mark.parametrize("side", [32, 64])
def test_leaks_between_sets_of_tiny_images(tmp_path, side):
    def small(pixels):
        return np.asarray(Image.fromarray(pixels).resize((side, side), Image.Resampling.LANCZOS))

    train = cbir.Index.build(tmp_path / "train", [(f"train {at}", small(photo(at % 8))) for at in range(9)])
    leaks = {
        "mirrored": small(photo(1)[:, ::-1]),
        "dimmed": small(photo(2) // 2),
        "shifted": small(photo(3)[8:, 10:]),
        "large": photo(4),
    }
    test = cbir.Index.build(
        tmp_path / "test", [*leaks.items(), ("new", small(photo(9))), ("new again", small(photo(9)))]
    )
    expected = {frozenset([name, f"train {at}"]) for at, name in enumerate(leaks, 1)}
    assert set(map(frozenset, test.duplicates(against=train))) == expected
    assert set(map(frozenset, train.duplicates(against=test.directory))) == expected


def test_the_pages_of_one_file_are_never_listed_as_its_duplicate(build, tmp_path):
    index = build([save(tmp_path / "a.tif", tiny(0), save_all=True, append_images=[Image.fromarray(tiny(0))])])
    assert index.duplicates() == []
    assert [copy.page for copy in index.duplicate_groups()[0]] == [1, 2]


def test_a_changed_or_missing_file_is_not_compared(build, tmp_path, caplog):
    paths = [save(tmp_path / name, tiny(0)) for name in ("a.png", "b.bmp", "c.tif")]
    index = build(paths)
    save(paths[1], tiny(0)[::-1])
    paths[2].unlink()
    assert index.duplicates() == []
    assert "2 image(s) could not be compared" in caplog.text


def test_names_stay_text_in_every_output(build, run, tmp_path):
    names = ["=1+1", '<img src=x onerror="alert(1)">']
    where = ["duplicates", "-i", build([(name, tiny(0)) for name in names]).directory]
    rows = list(csv.DictReader(io.StringIO(run(*where, "--csv", "--html", tmp_path / "report.html")[1])))
    assert [row["id"] for row in rows] == ["'=1+1", names[1]]
    page = (tmp_path / "report.html").read_text()
    assert (page.count("data:image/jpeg"), "<img src=x" in page, "&lt;img src=x" in page) == (2, False, True)
    assert [copy["id"] for copy in json.loads(run(*where, "--json")[1])["copies"]] == names
    assert "identical" in run(*where)[1]
    (tmp_path / "mine.html").write_text("my own page")
    assert run(*where, "--html", tmp_path / "mine.html")[0] == 1


def test_pairwise_scores_worked_by_hand():
    assert pairwise(["abc", "de"], dict(zip("abcdef", [1, 1, 2, 3, 3, 3], strict=True))) == (2 / 4, 2 / 4)


def test_every_index_given_to_against_is_compared(run, tmp_path):
    for name, seeds in (("train", [0, 1, 2]), ("test", [0, 5]), ("valid", [1, 6])):
        cbir.Index.build(tmp_path / name, [(f"{name} {seed}", photo(seed)) for seed in seeds], max_side=128)
    output = run(
        "duplicates",
        "-i",
        tmp_path / "train",
        "--against",
        tmp_path / "test",
        "--against",
        tmp_path / "valid",
        "--json",
    )[1]
    groups = [{copy["id"] for copy in json.loads(line)["copies"]} for line in output.splitlines()]
    assert groups == [{"train 0", "test 0"}, {"train 1", "valid 1"}]
