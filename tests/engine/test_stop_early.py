import numpy as np
import pytest

import cbir
from tests.helpers import tiny

DECOYS = 55  # more than a search checks before it may stop


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    """By colour, shuffles of the query's pixels all rank above its darkened copy."""
    random, pixels = np.random.default_rng(0), tiny(0)
    decoys = [(number, random.permutation(pixels.reshape(-1, 3)).reshape(pixels.shape)) for number in range(DECOYS)]
    entries = [*decoys, ("copy", np.uint8(pixels * 0.7))]
    return cbir.Index.build(tmp_path_factory.mktemp("decoys"), entries, max_side=128)


def test_a_match_behind_many_failures_is_reached_only_without_stopping_early(index):
    early, thorough = (index.search(tiny(0), None, method="colour-histogram", stop_early=on) for on in (True, False))
    assert (early[DECOYS].id, any(hit.verified for hit in early)) == ("copy", False)
    assert [hit.id for hit in thorough if hit.verified] == [thorough[0].id] == ["copy"]


def test_it_changes_nothing_where_the_match_ranks_high(index):
    early, thorough = (index.search(tiny(0), 1, stop_early=on) for on in (True, False))
    assert early == thorough
    assert (early[0].id, early[0].verified) == ("copy", True)
