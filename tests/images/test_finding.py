import os

import pytest

from cbir.images.finding import Exclusions, Walk
from tests.helpers import save, tiny


def test_images_are_found_by_extension_or_content_and_litter_is_not(tmp_path):
    wanted = ["A.JPG", "Trash/can.jpg", "no-extension", "sub/b.jpeg", "x.dat"]
    litter = ["._A.JPG", ".thumbnails/a.png", "sub/@eaDir/b.jpg"]
    litter += [".local/share/Trash/files/a.jpg", ".dtrash/files/a.jpg", ".stversions/a.jpg", ".recycle/a.jpg"]
    litter += [
        ".trashed-1700000000-a.jpg",
        ".cache/thumbnails/a.png",
        ".zfs/snapshot/a.jpg",
        "@Recently-Snapshot/a.jpg",
    ]
    for name in wanted + litter:
        save(tmp_path / name, tiny(0), format="JPEG")
    for name in ("a.txt", "b.TXT", "README"):
        (tmp_path / name).write_text("words")
    walk = Walk()
    assert sorted(os.path.relpath(path, tmp_path) for path in walk.files(str(tmp_path))) == wanted
    assert walk.passed_over == {".txt": 2, "": 1}


def test_links_are_followed_once_and_real_paths_win(tmp_path):
    inside, outside = save(tmp_path / "top/z/a.png", tiny(0)), save(tmp_path / "other/b.png", tiny(1))
    for name, target in {"z/loop": tmp_path / "top", "a": inside.parent, "out": outside.parent, "self": "self"}.items():
        (tmp_path / "top" / name).symlink_to(target)
    walk = Walk()
    assert list(walk.files(str(tmp_path / "top"))) == [str(inside), str(tmp_path / "top/out/b.png")]
    assert walk.mounts == [str(tmp_path / "top/out")]


@pytest.mark.parametrize(
    ("glob", "excluded"),
    [
        *((glob, True) for glob in ("*.jpg", "*.JPG", "raw", "raw/", "raw/*", "*/raw/*", "**/raw/**", "2020/raw")),
        *((glob, True) for glob in ("photos/2020", "/home/photos/2020", "a.jpg", "./2020/*")),
        *((glob, False) for glob in ("*.png", "ra", "home", "photos", "home/*", "/2020", "2021/raw")),
    ],
)
def test_globs(glob, excluded):
    assert Exclusions([glob]).match("/home/photos/2020/raw/a.jpg", "/home/photos") == excluded
