"""Examples and counter-examples. Each picture shows known things, pasted on a background of its own."""

import cv2
import numpy as np
import pytest

import cbir
from cbir.geometry.placement import corners
from tests.helpers import emblem, pasted, photo


def showing(seed, *things):
    """The things stand side by side from x = 30, 220 pixels apart."""
    picture = cv2.GaussianBlur(photo(20 + seed, 480, 300), None, 4)
    for at, thing in enumerate(things):
        picture = pasted(picture, thing, 30 + 220 * at, 20 + 12 * seed, 190)
    return picture


FRONT, BACK = photo(0, 200, 200), photo(1, 200, 200)
VARIANT = np.hstack([FRONT[:, :90], photo(2, 200, 200)[:, 90:]])  # its left half is the front's
SHOWN = {"front": FRONT, "back": BACK, "variant": VARIANT, "variant again": VARIANT, "other": emblem(0)}
PICTURES = {name: showing(seed, thing) for seed, (name, thing) in enumerate(SHOWN.items())}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return cbir.Index.build(tmp_path_factory.mktemp("feedback"), PICTURES)


def test_a_counter_example_takes_its_like_out_of_the_matches(index):
    assert {hit.id for hit in index.search(FRONT, verified_only=True)} == {"front", "variant", "variant again"}
    for only in ("verified_only", "likely_only"):
        assert [hit.id for hit in index.search(FRONT, unlike=[VARIANT], **{only: True})] == ["front"]
    hits = index.search(FRONT, unlike=PICTURES["variant"])
    assert (hits[0].id, hits[0].verified, "variant" in {hit.id for hit in hits}) == ("front", True, False)


def test_each_example_has_its_own_box(index):
    both = showing(5, BACK, FRONT)
    hits = index.search([(both, (30, 80, 190, 190)), FRONT], unlike=[(PICTURES["variant"], (30, 44, 190, 190))])
    assert {hit.id: hit.example for hit in hits if hit.verified} == {"back": 0, "front": 1}
    assert next(hit for hit in hits if hit.id == "back").outline == pytest.approx(corners(30, 32, 190, 190), abs=4)
    assert index.search((both, (30, 80, 190, 190))) == index.search(both, region=(30, 80, 190, 190))


def test_a_hit_that_is_marked_right_counts_only_where_it_shows_the_box(tmp_path):
    pictures = {"marked": showing(0, FRONT, BACK), "front": showing(1, FRONT), "back": showing(2, BACK)}
    index = cbir.Index.build(tmp_path, pictures)
    hits = index.search([(showing(3, FRONT), (30, 56, 190, 190)), pictures["marked"]], verified_only=True)
    assert {hit.id: hit.example for hit in hits} == {"marked": 0, "front": 0}
    assert np.ptp([hit.outline for hit in hits], axis=1) == pytest.approx(190, abs=6)


def test_the_order_depends_neither_on_mirrors_nor_on_how_many_are_asked_for(index):
    def ranking(k, flip):
        hits = index.search([flip(FRONT), BACK], k, unlike=[flip(VARIANT)])
        return [(hit.id, hit.score) for hit in hits]

    assert ranking(None, np.asarray) == ranking(None, np.fliplr)
    assert ranking(None, np.asarray)[:2] == ranking(2, np.asarray)


def test_bad_examples_are_named(index, tmp_path):
    with pytest.raises(cbir.ImageError, match=r"gone\.png"):
        index.search(FRONT, unlike=[tmp_path / "gone.png"])
    with pytest.raises(cbir.InputError, match="outside"):
        index.search([FRONT, (BACK, (900, 0, 10, 10))])
    with pytest.raises(cbir.InputError, match="counter-examples"):
        index.search(FRONT, unlike=[BACK], copies=True)
