"""A forked child can do what its parent has done, though the OpenMP threads of faiss and torch do not survive."""

import os
import subprocess
import sys

import pytest

from tests.helpers import album

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")

TWICE = """
import faulthandler, os, sys
import numpy as np
import cbir

{work}

expected = work()
if not os.fork():
    faulthandler.dump_traceback_later(60, exit=True)
    os._exit(0 if work() == expected else 2)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""
VECTORS = """
def work():
    vectors = np.random.default_rng(0).random((500, 8))
    indexes = [cbir.nearest_neighbours(vectors, kind) for kind in ("exact", "hnsw", "ivf-pq")]
    found = [index.search(vectors[:count])[1].tolist() for index in indexes for count in (2, 500)]
    codes = np.packbits(vectors > 0.5, axis=1)
    return found, cbir.nearest_neighbours(codes, metric="hamming").search(codes[:50])[0].tolist()
"""
SEARCH = """
def work(index=cbir.Index.open(sys.argv[1])):
    return [hit.id for hit in index.search(sys.argv[2], method=sys.argv[3])]
"""


def assert_a_child_repeats(work, *arguments):
    """In a new process, whose threads no other test has touched."""
    command, threads = [sys.executable, "-c", TWICE.format(work=work), *arguments], {"OMP_NUM_THREADS": "2"}
    done = subprocess.run(command, env=os.environ | threads, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


def test_after_building_and_searching_with_faiss():
    assert_a_child_repeats(VECTORS)


def test_after_a_search_through_faiss(build, tmp_path):
    paths = album(tmp_path / "photos", range(4))
    assert_a_child_repeats(SEARCH, build(paths).directory, paths[0], "faiss")


def test_after_embedding_a_query(build, tmp_path, small_model):
    paths = album(tmp_path / "photos", range(2))
    assert_a_child_repeats(SEARCH, build(paths, semantic=small_model).directory, paths[0], "embedding")
