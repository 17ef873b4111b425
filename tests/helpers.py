"""Generated pictures for the tests."""

import io
from functools import cache

import cv2
import numpy as np
from PIL import Image

from benchmarks.generators.synthetic import scene
from cbir.engine.showing.gallery import Gallery
from cbir.options import EVERYTHING


@cache
def photo(seed, width=320, height=240):
    pixels = scene(np.random.default_rng(seed), width, height)
    pixels.flags.writeable = False
    return pixels


def tiny(seed):
    return photo(seed, 128, 96)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def encoded(image, file_format, **options):
    buffer = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(buffer, file_format, **options)
    return buffer.getvalue()


def album(folder, seeds):
    return [save(folder / f"{seed}.png", tiny(seed)) for seed in seeds]


def entries_of(index):
    """Its entries in natural order, each with its stored thumbnail."""
    return dict(Gallery(index).page(0, 500, EVERYTHING)[1])


def best(index, image, **options):
    """The id of the first hit if it is verified."""
    hits = index.search(image, k=1, **options)
    return hits[0].id if hits and hits[0].verified else None


THINGS = {"sky": (90, 150, 240), "grass": (40, 160, 50), "sand": (230, 200, 130), "new york": (200, 40, 40)}


def landscape(top, bottom, seed=0):
    """Two of `THINGS`, one above the other."""
    random = np.random.default_rng(seed)
    rows = np.where(np.arange(64)[:, None, None] < random.integers(24, 40), THINGS[top], THINGS[bottom])
    return (rows + random.normal(0, 3, (64, 96, 3))).clip(0, 255).astype(np.uint8)


def on_disk(folder):
    """Every byte in an index's folder."""
    return b"".join(path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file())


def emblem(seed, side=300):
    """A logo: black shapes on white."""
    random, pixels = np.random.default_rng(seed), np.full((side, side, 3), 255, np.uint8)
    for at in range(40):
        points = random.uniform(0.15, 0.85, 2) + random.uniform(-0.14, 0.14, (random.integers(3, 6), 2))
        cv2.fillPoly(pixels, [np.int32(points * side)], [255 * (at % 3 == 2)] * 3, cv2.LINE_AA)
    return pixels


def pasted(ground, picture, x, y, side):
    ground = ground.copy()
    ground[y : y + side, x : x + side] = cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA)
    return ground
