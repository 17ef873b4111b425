"""Deleting the redundant files loses nothing."""

import io
import os
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin
from skimage import data

import cbir
from benchmarks.generators.lookalikes import exposed
from cbir.duplicates.contents import contents_of
from tests.helpers import encoded, photo, save, tiny

FAULTS = Path(__file__).parent / "faults"
BINS = [".local/share/Trash/files", ".dtrash/files", ".stversions", ".recycle", "Recently Deleted"]


def write(path, content, age=0):
    """A file that was last changed `age` days before some fixed day."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    os.utime(path, (1.5e9 - 86400 * age,) * 2)
    return path


def jpeg(pixels, **options):
    return encoded(pixels, "JPEG", **{"quality": 90, **options})


def redundant(index, **options):
    return set(index.duplicate_groups(**options).redundant)


def exif(tags, directory=None):
    block = Image.Exif()
    (block.get_ifd(directory) if directory else block).update(tags)
    return block.tobytes()


def with_segment(content, marker, body):
    return content[:2] + bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body + content[2:]


def with_chunk(content, kind, body):
    return (
        content[:-12] + struct.pack(">I", len(body)) + kind + body + zlib.crc32(kind + body).to_bytes(4) + content[-12:]
    )


def tiff(pixels, **options):
    tifffile.imwrite(content := io.BytesIO(), pixels, photometric="rgb", metadata=None, software=False, **options)
    return content.getvalue()


def with_text(pixels):
    (notes := PngImagePlugin.PngInfo()).add_text("parameters", "a prompt")
    return encoded(pixels, "PNG", pnginfo=notes)


PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
DATE = exif({ExifTags.Base.DateTimeOriginal: "2020:06:01 12:00:00"}, ExifTags.IFD.Exif)
RICHER = {
    "unknown segment.jpg": lambda pixels: with_segment(jpeg(pixels), 0xEB, b"JP signed"),
    "comment.jpg": lambda pixels: jpeg(pixels, comment="Grandmother"),
    "unknown tag.jpg": lambda pixels: jpeg(pixels, exif=exif({51234: "private"})),
    "broken exif.jpg": lambda pixels: with_segment(jpeg(pixels), 0xE1, b"Exif\0\0II*\0\x08\0\0\0\x01\0" + b"\x7f" * 16),
    "profile.jpg": lambda pixels: jpeg(pixels, icc_profile=PROFILE),
    "resolution.jpg": lambda pixels: jpeg(pixels, dpi=(600, 600)),
    "trailer.jpg": lambda pixels: jpeg(pixels) + b"a recording",
    "second view.jpg": lambda pixels: encoded(
        pixels, "MPO", quality=90, save_all=True, append_images=[Image.new("L", (8, 8))]
    ),
    "text.png": with_text,
    "unknown chunk.png": lambda pixels: with_chunk(encoded(pixels, "PNG"), b"mkBF", b"layers"),
    "trailer.png": lambda pixels: encoded(pixels, "PNG") + b"an archive",
    "unknown tag.tif": lambda pixels: tiff(pixels, extratags=[(33550, "d", 3, (1, 1, 0), True)]),
    "trailer.tif": lambda pixels: tiff(pixels) + b"notes",
    "xmp.webp": lambda pixels: encoded(pixels, "WEBP", lossless=True, xmp=b"<x:xmpmeta/>"),
}


@pytest.mark.parametrize("rich_is_older", [False, True])
def test_a_file_that_holds_more_is_never_redundant(build, tmp_path, rich_is_older):
    files = {f"{path.parent.name}/{path.name}": path.read_bytes() for path in FAULTS.glob("richer/*/*")}
    for seed, (name, make) in enumerate(RICHER.items()):
        files[f"{seed}/{name}"] = make(tiny(seed))
        files[f"{seed}/bare.{'jpg' if name.endswith('jpg') else 'png'}"] = (
            jpeg(tiny(seed)) if name.endswith("jpg") else encoded(tiny(seed), "PNG")
        )
    bare = {tmp_path / "photos" / name for name in files if Path(name).stem in ("bare", "flat")}
    for name, content in files.items():
        write(path := tmp_path / "photos" / name, content, age=(path in bare) != rich_is_older)
    going = redundant(build([tmp_path / "photos"]))
    assert going <= bare
    assert going >= {path for path in bare if path.parent.name.isdigit() and rich_is_older}


def test_the_same_tags_in_another_layout_and_an_opaque_alpha_channel_keep_nothing(build, tmp_path):
    (tags := Image.Exif()).update({ExifTags.Base.Artist: "Studio", ExifTags.Base.Model: "X"})
    tags.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitude] = (48.0, 51.0, 29.5)
    write(tmp_path / "photos/original.png", encoded(photo(0), "PNG", exif=tags.tobytes()))
    small, tags.endian = Image.fromarray(photo(0)).reduce(2), "<"
    copies = {write(tmp_path / "photos/tagged.jpg", jpeg(small, exif=tags.tobytes(), dpi=(72, 72)))}
    for suffix, image in {"png": small.convert("RGBA"), "webp": small, "tiff": small, "bmp": small}.items():
        copies.add(write(tmp_path / f"photos/small.{suffix}", encoded(image, suffix, lossless=True)))
    assert redundant(build([tmp_path / "photos"])) == copies


@pytest.mark.filterwarnings("ignore")
def test_damage_to_a_file_never_hides_that_it_holds_more(tmp_path):
    random = np.random.default_rng(0)
    for content in [jpeg(tiny(0)[:8, :8], exif=DATE), *(make(tiny(0)[:8, :8]) for make in RICHER.values())]:
        for _ in range(40):
            damaged = np.frombuffer(content, np.uint8).copy()
            damaged[random.integers(4, min(len(content), 200), 3)] = random.choice([0, 1, 127, 255], 3)
            assert contents_of(str(write(tmp_path / "file", damaged.tobytes() + b"a film")))


def sidecar(name, content=b"five stars"):
    return lambda path, index: write(path.parent / name, content)


def attribute(path, index):
    try:
        os.setxattr(path, "user.xdg.tags", b"family")
    except (AttributeError, OSError):
        pytest.skip("no extended attributes here")


DEPENDENTS = {
    "xmp": sidecar("IMG.xmp"),
    "darktable": sidecar("IMG.jpg.XMP"),
    "unknown sidecar": sidecar("img.jpg.anything"),
    "resource fork": sidecar("._IMG.jpg"),
    "capture one": sidecar("CaptureOne/Settings153/IMG.jpg.cos"),
    "live photo": sidecar("IMG.MOV"),
    "picasa": sidecar(".picasa.ini", b"[IMG.jpg]\nstar=yes"),
    "link": lambda path, index: (path.parents[1] / "favourite.jpg").symlink_to(path),
    "hard link": lambda path, index: os.link(path, path.parents[2] / "elsewhere.jpg"),
    "attribute": attribute,
    "metadata": lambda path, index: index.annotate(path, {"caption": "Grandmother"}),
    "tags": lambda path, index: index.words.learn({path: "family"}, segmenter="grid"),
}


@pytest.mark.parametrize("kind", DEPENDENTS)
def test_a_copy_that_something_depends_on_stays_though_an_answer_is_remembered(build, tmp_path, kind):
    old = write(tmp_path / "photos/a/IMG.jpg", jpeg(tiny(0)), age=9)
    new = write(tmp_path / "photos/b/IMG.jpg", jpeg(tiny(0)))
    index = build([tmp_path / "photos"])
    assert redundant(index) == {new}
    DEPENDENTS[kind](new, index)
    assert redundant(index) == {old}
    [[_, copy]] = index.duplicate_groups(prefer=old.parent)
    assert (copy.path, copy.redundant, copy.reason[:12]) == (new, False, "kept for its")


def test_an_equal_sidecar_beside_the_keeper_lets_a_copy_go(build, tmp_path):
    for age, (name, rating) in enumerate({"c/x": b"3", "b/y": b"5", "a/z": b"5"}.items()):
        write(tmp_path / f"photos/{name}.jpg", jpeg(tiny(0)), age)
        write(tmp_path / f"photos/{name}.xmp", rating)
    assert redundant(build([tmp_path / "photos"])) == {tmp_path / "photos/b/y.jpg"}


@pytest.mark.parametrize("place", [*BINS, "Photos Library.photoslibrary/originals", "Trip.cocatalog/Originals"])
def test_a_file_in_a_bin_or_a_package_neither_goes_nor_stands_in_for_another(build, tmp_path, place):
    inside, outside = (write(tmp_path / "home" / folder / "a.jpg", jpeg(tiny(0))) for folder in (place, "p"))
    for older in (inside, outside):
        write(older, jpeg(tiny(0)), age=5 + (older == outside))
        [group] = build([inside, outside]).duplicate_groups()
        assert [(copy.path, copy.redundant) for copy in group] == [(outside, False), (inside, False)]


@pytest.mark.parametrize("linked", ["a_old", "b_new"])
def test_a_folder_that_has_become_a_link_lists_nothing(build, tmp_path, linked):
    old, new = (write(tmp_path / f"p/{name}/1.jpg", jpeg(tiny(0))).parent for name in ("a_old", "b_new"))
    index = build([tmp_path / "p"])
    assert len(redundant(index)) == 1
    shutil.rmtree(tmp_path / "p" / linked)
    (tmp_path / "p" / linked).symlink_to(new if linked == "a_old" else old)
    assert redundant(index) == set()


def test_a_keeper_that_changes_during_the_search_lists_nothing(build, tmp_path):
    keeper, _ = (write(tmp_path / f"photos/{name}.jpg", jpeg(tiny(0))) for name in "ab")
    index = build([tmp_path / "photos"])
    assert redundant(index, progress=lambda *_: keeper.write_bytes(jpeg(tiny(1)))) == set()


def test_of_identical_files_the_older_is_best(build, tmp_path):
    album = write(tmp_path / "photos/albums/2019 Summer holiday/IMG_0002.jpg", jpeg(tiny(0)), age=30)
    stray = write(tmp_path / "photos/tmp/Copy of IMG_0002.jpg", jpeg(tiny(0)))
    assert build([tmp_path / "photos"]).duplicates() == [[album, stray]]


@pytest.mark.parametrize(("scale", "quality"), [(0.4, 90), (1, 50)])
def test_a_poorer_copy_with_a_date_does_not_beat_the_original(build, tmp_path, scale, quality):
    original = write(tmp_path / "photos/original.jpg", jpeg(data.coffee(), quality=95))
    dated = write(
        tmp_path / "photos/dated.jpg", jpeg(ImageOps.scale(Image.open(original), scale), quality=quality, exif=DATE), 9
    )
    [group] = (index := build([tmp_path / "photos"])).duplicate_groups()
    assert [(copy.path, copy.redundant) for copy in group] == [(original, False), (dated, False)]
    assert redundant(index, prefer=dated.parent) == set()


@pytest.mark.parametrize(
    ("scales", "qualities"), [((0.5, 0.5), (95, 80)), ((1, 0.5), (92, 90)), ((0.6, 0.4), (90, 90))]
)
def test_neither_of_two_reduced_exposures_is_redundant(build, tmp_path, scales, qualities):
    random = np.random.default_rng(0)
    for name in ("rocket", "coffee", "astronaut"):
        for at in range(2):
            frame = ImageOps.scale(
                exposed(Image.fromarray(getattr(data, name)()), 3, random), scales[at], Image.Resampling.LANCZOS
            )
            write(tmp_path / f"photos/{name} {at}.jpg", jpeg(frame, quality=qualities[at]), at)
    assert redundant(build([tmp_path / "photos"])) == set()


@pytest.mark.parametrize("folder", ["black-intro", "pdf-blank-backs"])
def test_a_black_frame_or_a_blank_page_joins_nothing(build, folder):
    if folder == "black-intro":
        pytest.importorskip("av")
    index = build([FAULTS / folder])
    assert len(index) >= 6
    assert index.duplicate_groups() == []


def test_a_preferred_folder_is_known_by_any_path_and_must_hold_an_image(build, tmp_path):
    first, _ = (save(tmp_path / f"photos/{name}/1.png", tiny(0)) for name in "ab")
    (tmp_path / "shortcut").symlink_to(tmp_path / "photos/b")
    (tmp_path / "empty").mkdir()
    index = build([tmp_path / "photos"])
    assert redundant(index, prefer=tmp_path / "shortcut") == {first}
    with pytest.raises(cbir.InputError, match="none of the images is in that folder"):
        index.duplicate_groups(prefer=[tmp_path / "shortcut", tmp_path / "empty"])


class Library:
    """A random library, with a record of what each file stands for that does not come from cbir."""

    def __init__(self, folder, seed):
        self.folder, self.random, self.facts = folder, np.random.default_rng(seed), {}
        self.captions = {}

    def add(self, picture):
        """Add some version of a picture, at some place, with something or nothing depending on it."""
        random, number, pixels = self.random, len(self.facts), tiny(picture)
        note = f"note {number}"
        versions = [
            *[("jpg", jpeg(pixels), {"full size"})] * 4,
            ("jpg", jpeg(Image.open(io.BytesIO(jpeg(pixels))).reduce(2)), set()),
            ("jpg", jpeg(pixels, comment=note), {"full size", note}),
            ("jpg", jpeg(pixels, exif=exif({2: (48.0, number, 0.0)}, ExifTags.IFD.GPSInfo)), {"full size", note}),
            ("jpg", jpeg(pixels) + note.encode(), {"full size", note}),
            ("tif", tiff(pixels.astype(np.uint16) * 256 + 99), {"full size", "16 bits"}),
        ]
        suffix, content, facts = versions[random.integers(len(versions))]
        place = random.choice(["a", "b", "b/c", "d", "tmp", "x.photoslibrary", BINS[random.integers(len(BINS))]])
        path = write(self.folder / place / f"{number}.{suffix}", content, age=int(random.integers(100)))
        facts, dependent = {"picture", *facts}, random.integers(7)
        if dependent == 0:
            write(path.with_suffix(".xmp"), note.encode())
        elif dependent == 1 and place not in BINS:
            (self.folder / f"album {number}.{suffix}").symlink_to(path)
        elif dependent == 2 and place not in BINS:
            self.captions[path] = note
        if dependent < 3 or place == "x.photoslibrary":
            facts.add(f"file {number}")
        self.facts[path] = set() if place in BINS else {(picture, fact) for fact in facts}

    def holdings(self):
        return {fact for path, facts in self.facts.items() if path.exists() for fact in facts}


@pytest.mark.parametrize("seed", range(4))
def test_cleaning_a_random_library_again_and_again_loses_nothing(build, run, tmp_path, seed):
    library, deleted = Library(tmp_path / "home", seed), 0
    for turn in range(4):
        for _ in range(14 if turn < 2 else 0):
            library.add(int(library.random.integers(4)))
        index, before = build([library.folder]), library.holdings()
        for path, caption in library.captions.items():
            index.annotate(path, {"caption": caption})
        for path in map(Path, run("duplicates", "-i", index.directory, "--print0")[1].split("\0")[:-1]):
            (trash := library.folder / BINS[0]).mkdir(parents=True, exist_ok=True)
            path.rename(trash / path.name)
            deleted += 1
        assert library.holdings() == before
    assert deleted >= 3
