"""Which of a catalogue's entries a photo shows. The products are generated cartons, pasted at known places."""

import csv
import json

import cv2
import numpy as np
import pytest

import cbir
from cbir.geometry.placement import corners
from tests.helpers import emblem, pasted, photo, save

RED, GREEN = (200, 40, 40), (30, 150, 60)


def carton(seed, colour=RED, label=0):
    """200 x 120. Those of one seed are variants: they differ in the colour of their print, or in their label."""
    ink = cv2.resize(np.vstack([emblem(seed), emblem(seed + 50)]), (120, 200), interpolation=cv2.INTER_AREA) / 255
    return pasted(np.uint8(ink * 215 + (1 - ink) * colour), photo(100 + label), 25, 120, 70)


def on_white(pixels):
    return np.pad(pixels, ((20, 20), (60, 60), (0, 0)), constant_values=255)


def shelf(*cartons):
    """Side by side from x = 40, 130 pixels apart, in warm light."""
    ground = cv2.GaussianBlur(photo(9, 640, 300), None, 3)
    for at, own in enumerate(cartons):
        ground[50:250, 40 + 130 * at : 160 + 130 * at] = own
    return np.uint8(ground * (0.9, 0.8, 0.65))


PRODUCTS = {"red": carton(0), "green": carton(0, GREEN), "red light": carton(0, label=1), "juice": carton(1, GREEN, 2)}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    entries = [(name, on_white(pixels), {"kind": name.split()[0]}) for name, pixels in PRODUCTS.items()]
    return cbir.Index.build(tmp_path_factory.mktemp("catalogue"), [*entries, *((at, photo(at)) for at in range(4))])


def likely(places):
    return [found.id for found in sorted(places, key=lambda found: found.outline[0, 0]) if found.likely]


def test_variants_and_repeats_are_each_found_in_their_place(index):
    names = ["green", "red", "red light", "red"]
    places = index.identify(shelf(*map(PRODUCTS.get, names)))
    assert likely(places) == names
    outlines = sorted((found.outline for found in places if found.likely), key=lambda outline: outline[0, 0])
    assert np.array(outlines) == pytest.approx(
        np.array([corners(40 + 130 * at, 50, 120, 200) for at in range(4)]), abs=6
    )


def test_a_mirrored_photo_gets_the_same_answer(index):
    pixels = shelf(PRODUCTS["juice"], PRODUCTS["green"])
    plain, mirrored = index.identify(pixels), index.identify(pixels[:, ::-1])
    assert [(found.id, found.probability) for found in plain] == [(found.id, found.probability) for found in mirrored]
    assert mirrored[0].outline == pytest.approx(plain[0].outline * (-1, 1) + (640, 0))


def test_a_variant_that_is_not_in_the_catalogue_is_not_answered(index):
    assert likely(index.identify(shelf(carton(1, (40, 60, 200), 3)))) == []
    assert likely(index.identify(photo(20))) == index.identify(np.zeros((50, 50))) == []


def test_entries_that_cannot_be_told_apart_are_named_unless_they_are_one_product(tmp_path):
    index = cbir.Index.build(tmp_path, [(name, on_white(carton(0)), {"sku": 7}) for name in ("front", "front again")])
    found = index.identify(shelf(carton(0)))[0]
    assert (found.likely, {found.id, found.alternatives[0][0]}) == (False, {"front", "front again"})
    found = index.identify(shelf(carton(0)), by="sku")[0]
    assert (found.probability > 0.9, found.alternatives, found.metadata) == (True, [], {"sku": 7})
    with pytest.raises(cbir.InputError, match="'SKU'; there is sku"):
        index.identify(shelf(carton(0)), by="SKU")


def test_a_picture_that_shares_only_its_surroundings_with_the_photo_is_not_the_answer(tmp_path):
    def before_the_wall(thing):
        wall = photo(7, 360, 360).copy()
        wall[80:280, 110:250] = cv2.resize(thing, (140, 200))
        return wall

    entries = {"red": on_white(PRODUCTS["red"]), "juice": before_the_wall(PRODUCTS["juice"])}
    index = cbir.Index.build(tmp_path, entries)
    assert likely(index.identify(before_the_wall(PRODUCTS["red"]))) == ["red"]
    assert likely(index.identify(before_the_wall(PRODUCTS["juice"]))) == ["juice"]


def test_the_command_and_the_server_take_filters(index, run, tmp_path):
    path = save(tmp_path / "shelf.png", shelf(PRODUCTS["juice"], PRODUCTS["green"]))
    asked = "identify", path, "-i", index.directory, "--where", "kind=juice"
    status, output, _ = run(*asked, tmp_path / "missing.png", "--json", "--plot", tmp_path / "plot.png")
    [first, *_] = rows = list(map(json.loads, output.splitlines()))
    assert (status, {row["id"] for row in rows}, first["likely"]) == (1, {"juice"}, True)
    assert (tmp_path / "plot.png").stat().st_size > 10_000
    row = next(csv.DictReader(run(*asked, "--csv")[1].splitlines()))
    assert (row["id"], row["kind"], int(row["x"])) == ("juice", "juice", pytest.approx(40, abs=6))

    from tests.web.test_api import client_of  # which skips without the web extra

    with client_of(index) as client:
        files = {"image": ("shelf.png", path.read_bytes())}
        found = client.post("/api/identify", files=files, data={"where": "kind=juice"}).json()["found"][0]
    assert (found["id"], found["outline"], found["probability"]) == ("juice", first["outline"], first["probability"])
