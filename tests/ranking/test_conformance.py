"""Every row of the table of methods, through add, remove, reopen and mirror."""

from functools import partial

import numpy as np
import pytest

import cbir
from cbir.ranking import RANKERS
from cbir.ranking.protocols import EMBEDDINGS
from cbir.store import Store, Writer
from tests.helpers import album, best, tiny


@pytest.fixture(params=list(RANKERS))
def method(request):
    return request.param


@pytest.fixture
def build(build, method, request):
    """A method that ranks by embeddings needs an index that has them."""
    return (
        partial(build, semantic=request.getfixturevalue("small_model"))
        if RANKERS[method].needs == EMBEDDINGS
        else build
    )


def test_through_the_life_of_an_index(method, build, tmp_path):
    paths = album(tmp_path / "photos", range(13))
    index = build(paths[:8])
    for path in paths[8:]:  # enough segments to be merged
        index.add([path])
        assert best(index, path, method=method) == str(path)
    index.remove(paths[:4])
    index = cbir.Index.open(index.directory)
    for seed, path in enumerate(paths):
        plain, mirrored = (index.search(pixels, method=method) for pixels in (tiny(seed), tiny(seed)[:, ::-1]))
        assert [(hit.id, hit.score) for hit in plain] == [(hit.id, hit.score) for hit in mirrored]
        assert [(hit.path, hit.mirrored) for hit in mirrored if hit.verified] == [(path, True)] * (seed >= 4)
        assert not {hit.path for hit in plain} & set(paths[:4])


@pytest.mark.parametrize("method", [name for name in RANKERS if RANKERS[name].needs != EMBEDDINGS])
def test_the_ranker_alone_scores_both_handednesses(method, library):
    index, paths = library
    pixels = np.asarray(cbir.images.load(paths[3]).pixels)
    for crop in (pixels[:, :260], pixels[:, 60:], pixels[::-1]):  # an upside-down flip keeps the canonical choice
        assert index.search(crop, method=method, verify=False)[0].path == paths[3]


@pytest.mark.parametrize("pixels", [tiny(0), np.zeros((50, 50))], ids=["one image", "one blank image"])
def test_the_smallest_collections(method, pixels, build):
    index = build([("only", pixels)])
    assert best(index, tiny(0), method=method) == ("only" if pixels.any() else None)
    assert not index.search(np.zeros((9, 9)), method=method, verified_only=True)


def test_parts_are_derived_in_memory_under_a_writer_and_saved_otherwise(method, build, tmp_path):
    index = build(album(tmp_path / "photos", range(5)))
    store = Store(index.directory)
    with Writer.locked(store):
        before, in_memory = store.snapshot(), index.search(tiny(2), method=method)
        assert store.snapshot() == before
    cbir.Index.open(index.directory).search(tiny(2), method=method)
    assert RANKERS[method].needs in store.snapshot().models
    assert cbir.Index.open(index.directory).search(tiny(2), method=method) == in_memory
