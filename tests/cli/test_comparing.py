import json

import numpy as np
import pytest

import cbir
from cbir.evaluation import pavlidis
from cbir.evaluation.pavlidis import OCCLUDERS
from tests.helpers import album, photo, save, tiny


def test_compare_two_and_several(run, tmp_path):
    first, other = album(tmp_path, [0, 1])
    mirrored = save(tmp_path / "mirrored.png", tiny(0)[4:, ::-1])
    status, out, _ = run("compare", first, mirrored, "--plot", tmp_path / "matches.png")
    assert (status, out.splitlines()[-1].endswith("mirrored"), (tmp_path / "matches.png").exists()) == (0, True, True)
    out = run("compare", first, mirrored, other, "--json", "--plot", tmp_path / "map.png")[1]
    rows = [json.loads(line) for line in out.splitlines()]
    assert [row["similarity"] for row in rows] == [cbir.similarity(row["a"], row["b"]) for row in rows]
    assert (len(rows), run("compare", first)[0], run("compare", first, tmp_path / "gone.png")[0]) == (3, 2, 1)


def test_pavlidis_reads_any_case_and_format_and_a_tie_fails(run, tmp_path):
    for name, seed in {"a.PNG": 0, "B.tif": 0, "c.bmp": 1, "L.png": 1, "j.png": 2}.items():
        save(tmp_path / "set" / name, tiny(seed))
    command = ("eval", "pavlidis", tmp_path, "--measure", "colour-histogram")
    status, out, _ = run(*command, "--json", "--plot", tmp_path / "heat.png")
    report = json.loads(out)
    verdicts = {(claim["greater"], claim["lesser"]): claim["holds"] for claim in report["inequalities"]}
    assert (status, report["missing"], len(report["pairs"])) == (0, list("EFGHKM"), 10)
    assert (verdicts["AB", "AC"], verdicts["AL", "AC"], report["pairs"][0]["similarity"]) == (True, False, 1)
    assert [run(*command, "--require", groups)[0] for groups in ("1", "1,3", "4")] == [0, 1, 2]
    save(tmp_path / "set/A.jpg", tiny(0))
    assert "claim the role A" in run(*command)[2]


def test_a_full_set_has_19_inequalities_and_55_pairs():
    outcome = pavlidis.Outcome("set", "measure", pavlidis.ROLES, np.eye(11))
    assert ([claim.group for claim in outcome.inequalities], len(outcome.ranked_pairs)) == (
        [1] * 6 + [2] * 7 + [3] * 6,
        55,
    )


@pytest.mark.parametrize("occluder", OCCLUDERS)
def test_a_derived_set_hides_a_quarter_and_a_half(occluder):
    pictures = pavlidis.derive(photo(0), [np.zeros((9, 9)), photo(1)], occluder)
    hidden = [(pictures[role] != pictures["A"]).any(axis=2).mean() for role in "LM"]
    assert hidden == pytest.approx([0.25, 0.5], abs=0.05)
    assert pictures["C"] is photo(1)


def test_eval_mirror_shows_what_mirror_handling_does(run, tmp_path):
    album(tmp_path / "photos", range(4))
    out = run("eval", "mirror", tmp_path / "photos", "--measure", "sift-share", "--json")[1]
    rows = {(row["subject"], row["flip"], row["mirror_handling"]): row for row in map(json.loads, out.splitlines())}
    assert len(rows) == 8
    for subject in ("search", "sift-share"):
        on, off = rows[subject, "horizontal", True], rows[subject, "horizontal", False]
        assert (on["agreement"], on["score_difference"], on["accuracy"]) == (1, 0, 1)
        assert (rows[subject, "vertical", True]["accuracy"], off["score_difference"] > 0.1) == (1, True)


@pytest.mark.parametrize(("measure", "groups"), [("local", "1,3"), ("semantic", "1,2,3")])
def test_the_challenge_on_photos(run, data, measure, groups):
    if measure == "semantic":
        pytest.importorskip("transformers")
    assert run("eval", "pavlidis", data / "pavlidis/poodle", "--measure", measure, "--require", groups)[0] == 0
