"""Where a list ends. The embedding is read from a picture's top row, so that every cosine is known."""

import json

import numpy as np
import pytest

import cbir
from tests.helpers import encoded, landscape, photo, save


def marked(rgb):
    """A pixel gives a kind and an individual. Pictures of one kind have a cosine of 0.64, and others of 0."""
    kind, own = (int(value) for value in rgb[0, rgb.shape[1] // 2, :2])
    return np.r_[0.8 * np.eye(256)[kind], 0.6 * np.eye(256)[own]]


def picture(kind, own, pixels=None):
    pixels = np.array(photo(own, 200, 150) if pixels is None else pixels)
    pixels[0] = kind, own, 0
    return pixels


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    """Four dogs, two cats and three other things, with no local features in common."""
    kinds = {"dog": (1, 4), "cat": (2, 2), "fish": (3, 1), "teddy": (4, 1), "boat": (5, 1)}
    pictures = {f"{name}{at}": picture(kind, 10 * kind + at) for name, (kind, n) in kinds.items() for at in range(n)}
    return cbir.Index.build(tmp_path_factory.mktemp("pets"), pictures, max_side=200, semantic=marked)


def likely(index, query, **options):
    hits = index.search(query, None, likely_only=True, **options)
    assert {hit.id for hit in hits} == {hit.id for hit in index.search(query, None, **options) if hit.likely}
    return sorted(hit.id for hit in hits)


def test_a_group_that_stands_apart_is_likely_and_nothing_else_is(pets):
    assert likely(pets, picture(1, 19)) == likely(pets, picture(1, 10)) == ["dog0", "dog1", "dog2", "dog3"]
    assert not any(hit.verified for hit in pets.search(picture(1, 19)))
    assert likely(pets, picture(9, 90)) == []
    assert likely(pets, picture(1, 10), semantic=False) == ["dog0"]


def test_a_verified_crop_does_not_turn_down_the_other_photos_of_its_subject(pets):
    view = picture(1, 18, photo(10, 200, 150)[20:, 30:])
    assert [hit.id for hit in pets.search(view) if hit.verified] == ["dog0"]
    assert likely(pets, view) == likely(pets, [picture(1, 19), view]) == ["dog0", "dog1", "dog2", "dog3"]


def test_several_examples_keep_each_ones_matches(library, run, tmp_path):
    index, paths = library
    crops = [save(tmp_path / f"{seed}.png", photo(seed)[30:, 40:]) for seed in (3, 7)]
    hits = index.search(crops, None, verified_only=True)
    assert {hit.path: hit.example for hit in hits} == {paths[3]: 0, paths[7]: 1}
    assert all(hit.likely and hit.outline[0] == pytest.approx((40, 30), abs=1) for hit in hits)
    assert not {paths[3], paths[7]} & {hit.path for hit in index.search([paths[3], paths[7]], exclude_self=True)}
    output = run("search", *crops, "--together", "--likely", "--json", "-i", index.directory)[1]
    assert [json.loads(line)["id"] for line in output.splitlines()] == [hit.id for hit in hits]
    for examples, options in (([], {}), (crops, {"region": (0, 0, 50, 50)})):
        with pytest.raises(cbir.InputError, match="example"):
            index.search(examples, **options)


def test_several_examples_over_http(library):
    from tests.web.test_api import client_of  # which skips without the web extra

    files = [("image", ("query.png", encoded(photo(seed)[30:], "PNG"))) for seed in (3, 7)]
    with client_of(library[0]) as client:
        hits = client.post("/api/search", files=files, data={"together": True, "likely_only": True}).json()["hits"]
    assert {hit["id"]: hit["example"] for hit in hits} == {str(library[1][3]): 0, str(library[1][7]): 1}


def test_one_keyword_does_not_fit_everything(pets):
    pets.words.learn({"dog0": "rex", "dog1": "rex"}, segmenter="grid")
    hits = pets.words.search("rex", None)
    assert [(hit.id[:3], hit.likely) for hit in hits[:4]] == [("dog", True)] * 4
    assert not any(hit.likely or hit.score > 0.01 for hit in hits[4:])
    assert {hit.id[:3] for hit in pets.search(picture(3, 30), words="rex")} <= {"dog"}


def test_nor_does_it_without_embeddings(build):
    meadows = {f"meadow{seed}": landscape("sky", "grass", seed) for seed in range(5)}
    index = build(meadows | {"city": landscape("new york", "sand")})
    index.words.learn({"meadow0": "home", "meadow1": "home"}, features=["colour"])
    hits = index.words.search("home", None)
    assert [hit.id for hit in hits if hit.likely] == ["meadow0", "meadow1"]  # regions cannot be sure from two examples
    probabilities = {hit.id: hit.probability for hit in hits}
    assert probabilities["meadow2"] > 5 * probabilities["city"]
