"""A match counts its inliers by the same rules as a hit."""

import numpy as np
import pytest

import cbir
from benchmarks.generators.synthetic import stamped
from tests.helpers import encoded, photo

MARGIN = 40


def framed(seed):
    """In surroundings that are the same for every photo."""
    pixels = stamped(photo(9, 480, 360), None).copy()
    pixels[MARGIN:-50, MARGIN:-MARGIN] = photo(seed, 400, 270)
    return pixels


def with_middle_of(source, pixels, reach):
    middle, pixels = np.s_[180 - reach : 180 + reach, 240 - reach : 240 + reach], pixels.copy()
    pixels[middle] = source[middle]
    return pixels


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    entries = [("source", framed(0)), *((seed, photo(seed)) for seed in range(3, 6))]
    return cbir.Index.build(tmp_path_factory.mktemp("framed"), entries)


def test_a_match_has_about_the_inliers_of_a_hit(index):
    query = with_middle_of(framed(0), framed(1), 110)
    [hit], found = index.search(query, 1), cbir.match(query, framed(0))
    assert (hit.id, hit.verified, found.verified) == ("source", True, True)
    assert found.inliers == len(found.points_b) == pytest.approx(hit.inliers, rel=0.2)
    assert not cbir.match(framed(1), framed(0)).verified


def test_the_match_of_a_hit_has_that_hits_inliers_whether_verified_or_not(index):
    pytest.importorskip("fastapi")
    pytest.importorskip("httpx")
    from starlette.testclient import TestClient

    from cbir.web.app import create_app

    client = TestClient(create_app(index), base_url="http://127.0.0.1:8000")
    patched = (with_middle_of(framed(0), photo(1, 480, 360), reach) for reach in range(10, 30, 3))
    verdicts = set()
    for pixels in (with_middle_of(framed(0), framed(1), 110), *patched):
        query = {"image": ("query.png", encoded(pixels, "PNG"))}
        for hit in client.post("/api/search", files=query).json()["hits"]:
            if hit["inliers"]:
                found = client.post("/api/match", files=query, data={"hit": hit["key"]}).json()
                assert (found["verified"], found["inliers"]) == (hit["verified"], hit["inliers"])
                verdicts.add(hit["verified"])
    assert verdicts == {True, False}
