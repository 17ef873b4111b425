import json
import math
import sys

import numpy as np
import pytest

import cbir
from cbir.evaluation import mirror, pavlidis
from tests.helpers import album, save, tiny

SOURCE = """
import numpy as np
from beside import grey

def gap(a, b):
    return abs(grey(a) - grey(b))

def closeness(a, b):
    return np.array([-gap(a, b)])

def psnr(a, b):
    return 20 * np.log10(255 / gap(a, b)) if gap(a, b) else np.inf

def broken(a, b):
    return 1 / 0

number = 3
"""
# Each picture is one grey, so that the gaps can be worked by hand. A is 100.
GREYS = {"A": 100, "B": 101, "C": 200, "D": 110, "E": 150, "F": 102, "G": 105, "H": 120, "K": 140, "L": 103, "M": 110}
FAILING = {("AE", "AK"), ("AE", "EK"), ("AM", "AD")}  # the last is a tie


def flat(level):
    return np.full((8, 12, 3), level, np.uint8)


def difference(a, b):
    return np.abs(a.astype(float) - b).mean()


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(SOURCE)
    (tmp_path / "beside.py").write_text("def grey(rgb):\n    return rgb.mean()\n")
    for role, level in GREYS.items():
        save(tmp_path / f"set/{role}.png", flat(level))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield tmp_path
    for name in ("mine", "beside"):
        sys.modules.pop(name, None)


def test_a_function_gets_the_pictures_as_they_are_and_in_order(tmp_path):
    def left_edges(a, b):
        assert (a.dtype, b.shape) == (np.uint8, (96, 128, 3))
        value, a[:] = 1000 * a[:, 0].mean() - b[:, 0, 0].mean(), 0
        return value

    left_edges.is_distance = False
    grey = tiny(1)[..., 0]
    for first in (tiny(0).copy(), tiny(0)[:, ::-1].copy()):
        value = cbir.similarity(first, save(tmp_path / "grey.png", grey), left_edges)
        assert value == 1000 * first[:, 0].mean() - grey[:, 0].mean()


def test_a_distance_is_told_from_a_similarity():
    assert cbir.distance(flat(10), flat(13), difference) == 3
    assert [cbir.similarity(flat(10), flat(level), difference) for level in (10, 13)] == [1, 0.25]
    assert cbir.similarity(flat(10), flat(13), lambda a, b: -difference(a, b)) == -3
    assert cbir.distance(flat(10), flat(13), lambda a, b: 0.25) == 0.75
    below_zero = cbir.measures.Comparer(lambda a, b: difference(a, b) - 2).matrix(map(flat, (10, 11, 15)))
    assert below_zero.tolist() == [[3, 2, 1 / 4], [2, 3, 1 / 3], [1 / 4, 1 / 3, 3]]


def test_mirror_handling_can_be_added_to_a_function():
    assert cbir.distance(tiny(0), tiny(0)[:, ::-1], difference) == difference(tiny(0), tiny(0)[:, ::-1])
    best = min(difference(tiny(0), tiny(1)[:, ::step]) for step in (1, -1))
    for step in (1, -1):
        assert cbir.distance(tiny(0), tiny(1)[:, ::step], difference, mirror=True) == pytest.approx(best)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda a, b: None, {}, "one number, and gave None"),
        (lambda a, b: math.nan, {}, "gave nan"),
        (lambda a, b: "1", {}, "gave '1'"),
        (lambda a, b: a, {}, "an array of shape"),
        (lambda a, b: 0, {}, "is_distance"),
        (difference, {}, r"pictures of 12x8 and 128x96: ValueError.*test_own.py, line"),
        (difference, {"block": 16}, "no option but mirror"),
        ("os.path:join", {}, "unknown measure"),  # only the command loads code by name
    ],
)
def test_a_faulty_measure_is_named(function, options, message):
    with pytest.raises(cbir.InputError, match=message):
        cbir.similarity(flat(0), tiny(0), function, **options)


def test_tiny_distances_are_judged_as_they_are():
    pictures = {role: flat(level) for role, level in GREYS.items()}
    outcome = pavlidis.evaluate("greys", pictures, lambda a, b: difference(a, b) * 1e-30)
    assert {(claim.greater, claim.lesser) for claim in outcome.inequalities if not claim.holds} == FAILING


@pytest.mark.parametrize("measure", ["mine.py:gap", "mine:closeness", "mine.py:psnr"])
def test_the_challenge_judges_a_function_from_a_file_or_a_module(run, workplace, measure):
    plot = ("--plot", "heat.png") * measure.endswith("psnr")
    status, out, _ = run("eval", "pavlidis", "set", "--measure", measure, "--json", *plot)
    report = json.loads(out, parse_constant=pytest.fail)
    assert {(claim["greater"], claim["lesser"]) for claim in report["inequalities"] if not claim["holds"]} == FAILING
    assert (status, report["measure"], report["is_distance"]) == (0, measure, measure.endswith("gap"))
    assert report["pairs"][0]["pair"] == "DM"
    assert [run("eval", "pavlidis", "set", "--measure", measure, "--require", group)[0] for group in "12"] == [0, 1]


def test_a_distance_is_reported_in_its_own_units(run, workplace):
    out = run("eval", "pavlidis", "set", "--measure", "mine.py:gap")[1]
    assert "Sim(A,B) 0.5000 > Sim(A,C) 0.0099   Dist(A,B) 1.0000 < Dist(A,C) 100.0000   margin +99.0000  holds" in out
    row = json.loads(run("compare", "set/A.png", "set/L.png", "--measure", "mine.py:gap", "--json")[1])
    assert (row["distance"], row["similarity"]) == (3, 0.25)


@pytest.mark.parametrize(
    ("measure", "status", "message"),
    [
        ("gone.py:gap", 1, "there is no file"),
        ("gone:gap", 1, "No module named 'gone'"),
        ("mine.py:gone", 1, "defines nothing named 'gone'"),
        ("mine.py:number", 1, "not a function"),
        ("mine.py:broken", 1, "mine.py, line 15"),
        ("typo.py:gap", 1, "SyntaxError"),
        ("mine.py", 2, "FILE.py:NAME"),
    ],
)
def test_a_measure_that_cannot_be_loaded_is_named(run, workplace, measure, status, message):
    (workplace / "typo.py").write_text("def gap(:\n")
    found, _, err = run("eval", "mirror", "set", "--measure", measure)
    assert (found, message in err) == (status, True)


def test_the_mirror_evaluation_shows_a_function_as_it_is(tmp_path):
    def ramp(left, right):
        return np.tile(np.uint8([left, right]).repeat(6)[:, None], (8, 1, 1)).repeat(3, axis=2)

    # Flipped, the first is 40 from itself, and 5 from the second. The second is 50 from itself, and 5 from the first.
    paths = [save(tmp_path / "0.png", ramp(10, 50)), save(tmp_path / "1.png", ramp(60, 10))]
    rows = {(row.flip, row.mirror_handling): row for row in mirror.of_measure(difference, paths, k=1)}
    off, on = rows["horizontal", False], rows["horizontal", True]
    assert (off.agreement, off.accuracy, off.score_difference) == (0, 0, pytest.approx((40 / 45 + 50 / 45) / 2))
    assert (on.agreement, on.accuracy, on.score_difference) == (1, 1, 0)
    assert {row.accuracy for row in mirror.of_measure(lambda a, b: 0.5, paths)} == {0}


def test_the_mirror_command_takes_a_function(run, workplace):
    album(workplace / "photos", range(2))
    out = run("eval", "mirror", "photos", "--measure", "mine.py:psnr", "--queries", 1, "--json")[1]
    rows = [row for row in map(json.loads, out.splitlines()) if row["subject"] == "mine.py:psnr"]
    assert [(row["agreement"], row["score_difference"], row["accuracy"]) for row in rows] == [(1, 0, 1)] * 4
