import io
import shutil

import numpy as np
import pytest
from PIL import Image

import cbir
from cbir.engine.showing.gallery import Gallery
from cbir.images import load, load_pages
from tests.films import scans
from tests.helpers import album, encoded, entries_of, on_disk, photo, save, tiny


def thumbnails(index):
    return {entry.id: jpeg for entry, jpeg in entries_of(index).items()}


def error_of(jpeg, pixels):
    shown = np.asarray(Image.open(io.BytesIO(jpeg)).resize((16, 12), Image.Resampling.BOX), float)
    return np.abs(shown - np.asarray(Image.fromarray(pixels).resize((16, 12), Image.Resampling.BOX))).mean()


@pytest.mark.parametrize("mode", ["RGB", "L", "1", "P", "RGBA", "CMYK", "I;16"])
def test_a_thumbnail_shows_what_a_viewer_does(mode):
    image = Image.fromarray(photo(0, 1500, 1000))
    image = Image.fromarray(np.uint16(image.convert("L")) * 257) if mode == "I;16" else image.convert(mode)
    (exif := Image.Exif())[0x0112] = 6
    content = encoded(image, "TIFF", exif=exif)
    [(_, picture)] = load_pages(content, lambda *size: 1, thumbnail_side=256)
    assert picture.thumbnail.shape == (256, 171, 3)
    assert error_of(encoded(picture.thumbnail, "PNG"), load(content, colour=True).pixels) < 3


def test_they_are_small_whatever_the_picture_and_need_no_file(build, tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(256, 256, 3), dtype=np.uint8)
    pictures = {save(tmp_path / f"photos/{at}.png", pixels): pixels for at, pixels in enumerate([photo(0), noise])}
    index = build([tmp_path / "photos", scans(tmp_path / "box.pdf", [photo(1), photo(2)])], max_side=320)
    shutil.rmtree(tmp_path / "photos")
    (tmp_path / "box.pdf").unlink()
    shown = list(entries_of(index).values())
    assert max(map(len, shown)) <= 10_000
    assert max(map(error_of, shown, [photo(1), photo(2), *pictures.values()])) < 6


@pytest.mark.parametrize("how", ["removed", "deleted", "replaced"])
def test_a_thumbnail_leaves_the_disk_with_its_entry(build, tmp_path, how):
    paths = album(tmp_path / "photos", range(12))
    before = thumbnails(index := build([tmp_path / "photos"]))
    if how == "removed":
        index.remove(paths[3])
    else:
        paths[3].unlink() if how == "deleted" else save(paths[3], tiny(40))
        build()
    everything = on_disk(index.directory)
    assert [jpeg in everything for jpeg in before.values()] == [name != str(paths[3]) for name in before]


def test_they_follow_their_images_through_merges_and_a_rebuild(build, tmp_path):
    paths = album(tmp_path / "photos", range(9))
    for path in paths:
        index = build([path, (f"named {path.stem}", tiny(20))])
    assert index.info().segments < len(paths)
    for each in (index, build(rebuild=True)):
        shown = thumbnails(each)
        assert max(error_of(shown[str(path)], tiny(seed)) for seed, path in enumerate(paths)) < 3


def test_they_can_be_switched_off_and_on_and_wait_for_an_unplugged_drive(build, tmp_path):
    paths = album(tmp_path / "photos", range(3))
    before = thumbnails(index := build([tmp_path / "photos"]))
    build(thumbnails=False)
    assert not any(jpeg in on_disk(index.directory) for jpeg in before.values())
    assert error_of(Gallery(index).thumbnail(index[paths[1]].keys[0]), tiny(1)) < 3
    (tmp_path / "photos").rename(tmp_path / "away")
    assert not any(thumbnails(build(thumbnails=True)).values())
    (tmp_path / "away").rename(tmp_path / "photos")
    assert thumbnails(build()) == before
    assert not index.store.state().thumbnails_due


def test_repair_makes_them_again(build, tmp_path):
    before = thumbnails(index := build(album(tmp_path / "photos", range(3))))
    next(index.store.parts.glob("thumbnails-*")).write_bytes(b"damaged")
    assert cbir.check(index.directory, repair=True).ok
    assert thumbnails(index) == before
