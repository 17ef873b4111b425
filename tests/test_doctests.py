"""The examples in the package's docstrings. Modules without any are not imported, as they may need an extra."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

import cbir

PROJECT = Path(cbir.__file__).parents[1]
MODULES = [
    ".".join(path.relative_to(PROJECT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((PROJECT / "cbir").rglob("*.py"))
    if b">>> " in path.read_bytes()
]
DOCSTRINGS = {
    found.name: found
    for name in MODULES
    for found in doctest.DocTestFinder().find(import_module(name))
    if found.examples
}


@pytest.mark.parametrize("name", DOCSTRINGS)
def test_the_example_runs_as_shown(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(DOCSTRINGS[name]).failed == 0


def test_the_public_calls_have_examples():
    calls = (
        cbir.similarity,
        cbir.distance,
        cbir.match,
        cbir.nearest_neighbours,
        import_module("cbir.measures").Comparer,
    )
    assert {f"{call.__module__}.{call.__name__}" for call in calls} <= set(DOCSTRINGS)
