"""The cache of compiled kernels never serves stale or damaged code, and survives edits that change nothing."""

import importlib
import sys

import pytest

SOURCES = {
    "constants": "SCALE = 2",
    "shared": """
from typing import NamedTuple
import numba
from numba.extending import intrinsic
from cbir.kernels import kernel
from cached.constants import SCALE

class Range(NamedTuple):
    low: int
    high: int

@intrinsic
def offset(_context):
    return numba.int64(), lambda context, *_: context.get_constant(numba.int64, 100)

@kernel
def scaled(value):
    return value * SCALE
""",
    "user": """
from cbir.kernels import kernel
from cached import shared

@kernel
def total(limits):
    "A docstring."
    return shared.scaled(limits.high) + shared.offset()
""",
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    (folder := tmp_path / "cached").mkdir()
    for name, source in SOURCES.items():
        (folder / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # Python's own cache misses an edit within one second
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    assert run() == (110, "compiled")
    return folder


def run():
    """Import the package afresh, as a new process would, and call its kernel."""
    total = importlib.import_module("cached.user").total
    result = total(sys.modules["cached.shared"].Range(low=3, high=5))
    for name in [name for name in sys.modules if name.partition(".")[0] == "cached"]:
        del sys.modules[name]
    return result, "loaded" if total._cache_hits else "compiled"


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("module", "old", "new", "expected"),
    [
        ("constants", "2", "3", 115),
        ("shared", "value * SCALE", "value - SCALE", 103),
        ("shared", "100", "200", 210),
        ("shared", "low: int\n    high: int", "high: int\n    low: int", 110),
    ],
)
def test_a_change_in_what_a_kernel_uses_compiles_it_again(package, module, old, new, expected):
    edit(package / f"{module}.py", old, new)
    assert [run(), run()] == [(expected, "compiled"), (expected, "loaded")]


def test_other_edits_keep_the_cache(package):
    edit(package / "user.py", "@kernel", "UNUSED = 1  # moves the lines\n\n@kernel")
    edit(package / "user.py", "A docstring", "Other words")
    edit(package / "constants.py", "SCALE", "OTHER = 7\nSCALE")
    assert run() == (110, "loaded")


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda data: data[:-99], lambda data: data.replace(b"ELF", b"elf") + b"."]
)
def test_a_damaged_file_is_replaced(package, damage):
    for path in package.parent.rglob("*.nb?"):
        path.write_bytes(damage(path.read_bytes()))
    assert [run(), run()] == [(110, "compiled"), (110, "loaded")]
