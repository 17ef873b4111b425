"""A page of 60 thumbnails over HTTP, against decoding those files, in the index of the `crowd` benchmark."""

import argparse
from collections.abc import Iterator
from statistics import median

import httpx
import numpy as np
from PIL import Image

import cbir
from benchmarks.common import INDEXES, print_table, timed
from benchmarks.server import served
from cbir.store.jpegs import THUMBNAILS

_PAGE, _PAGES = 60, 30


def _decoded(images: list[dict]) -> None:
    for image in images:
        with Image.open(image["id"]) as file:
            file.load()


def _rows(client: httpx.Client) -> Iterator[list[object]]:
    random = np.random.default_rng(0)
    for folder in [{"name": "all", "path": None}, *client.get("/api/folders").json()["inside"]]:
        asked = {"inline": True, "limit": _PAGE} | ({"within": folder["path"]} if folder["path"] else {})
        total, serving, decoding, pixels = client.get("/api/images", params=asked).json()["total"], [], [], []
        for offset in random.integers(total - _PAGE, size=_PAGES).tolist():
            answer, seconds = timed(client.get, "/api/images", params=asked | {"offset": offset})
            images = answer.raise_for_status().json()["images"]
            if not all(image["thumbnail"].startswith("data:image/jpeg") for image in images):
                raise SystemExit("this index lacks thumbnails; run `cbir index` on it")
            _decoded(images)  # so that the disk plays no part
            serving.append(seconds)
            decoding.append(timed(_decoded, images)[1])
            pixels += [image["width"] * image["height"] / 1e6 for image in images]
        times = [f"{1000 * median(each):.1f}" for each in (serving, decoding)]
        yield [folder["name"], f"{total:,}", f"{np.mean(pixels):.2f}", *times, f"{sum(serving) / sum(decoding):.2f}"]


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--index", default=INDEXES / "crowd", help="another index, of files that Pillow reads")
    state = (index := cbir.Index.open(options.parse_args().index)).store.state()
    stored = sum(file.size for segment in state.segments for file in THUMBNAILS.files(segment).values())
    with served(index.directory) as address, httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
        first = timed(client.get, "/api/images?inline=true")[1]
        print_table(["folder", "images", "megapixels", "serving, ms", "decoding, ms", "ratio"], _rows(client))
    print(f"Thumbnails take {stored / state.live / 1000:.1f} KB an image. The first page took {first:.2f} s.")
