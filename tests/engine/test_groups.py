import csv
import json
import shutil

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

import cbir
from cbir.engine.discovering.linkage import average_linkage
from tests.helpers import photo, save

# For each scene, where its views start. The wall's middle view overlaps both of the others.
VIEWS = {"wall": (1, [0, 100, 200]), "yard": (2, [0, 60]), "alone": (3, [0])}
GROUPS = [["wall-0", "wall-100", "wall-200"], ["yard-0", "yard-60"]]


def views():
    return {f"{name}-{x}": photo(seed, 480, 240)[:, x : x + 240] for name, (seed, xs) in VIEWS.items() for x in xs}


def names(groups):
    return [sorted(member.path.stem if member.path else member.id for member in group) for group in groups]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("views")
    return cbir.Index.build(folder / "index", [save(folder / f"{name}.png", own) for name, own in views().items()])


@pytest.mark.parametrize("seed", range(3))
def test_the_sparse_linkage_is_that_of_the_full_matrix(seed):
    random = np.random.default_rng(seed)
    weights = squareform(random.random(60 * 59 // 2) * (random.random(60 * 59 // 2) < 0.15))
    graph = {node: {other: row[other] for other in np.flatnonzero(row).tolist()} for node, row in enumerate(weights)}
    labels = fcluster(linkage(1 - squareform(weights), "average"), 1 - 0.2, "distance")
    clusters = average_linkage(graph, 0.2)
    assert sorted(map(sorted, clusters)) == sorted(np.flatnonzero(labels == each).tolist() for each in set(labels))
    for cluster in clusters:
        assert weights[np.ix_(cluster, cluster)].sum(axis=1).argmax() == 0


def test_the_largest_group_is_first_and_starts_with_its_most_typical_picture(index):
    assert names(index.groups()) == GROUPS
    cover = index.groups()[0][0]
    assert (cover.path.stem, cover.page, cover.seconds, (cover.key,)) == ("wall-100", None, None, index[cover.id].keys)


def test_a_mirror_changes_nothing(tmp_path):
    mirrored = {name: own[:, :: 1 if at % 2 else -1] for at, (name, own) in enumerate(views().items())}
    assert names(cbir.Index.build(tmp_path, mirrored).groups()) == GROUPS


def test_a_picture_of_two_things_does_not_join_their_groups(tmp_path):
    entries = {f"{seed}-{x}": photo(seed)[:, x : x + 280] for seed in (1, 2) for x in (0, 15, 30, 40)}
    entries["both"] = np.hstack([photo(1), photo(2)])
    index = cbir.Index.build(tmp_path, entries)
    assert sorted("".join(name[0] for name in group if name != "both") for group in names(index.groups())) == [
        "1111",
        "2222",
    ]


def exposure(seed, step):
    """Another view of a scene, whose bands have shifted by different amounts."""
    bands = np.split(photo(seed), 8)
    return np.vstack([np.roll(band, 3 * (at * step % 4), axis=1) for at, band in enumerate(bands)])


def test_scenes_are_the_groups_and_only_a_copy_in_one_is_redundant(tmp_path):
    pictures = {f"{seed}-{step}": exposure(seed, step) for seed in (1, 2) for step in range(4)}
    pictures |= {"1-copy": pictures["1-0"], "both": np.hstack([exposure(1, 1)[:, 40:], exposure(2, 1)[:, :280]])}
    index = cbir.Index.build(
        tmp_path / "index", [save(tmp_path / f"{name}.png", own) for name, own in pictures.items()]
    )
    scenes = index.duplicate_groups(scene=True)
    assert len(scenes) == 2
    assert all(len({name[0] for name in scene if name != "both"}) == 1 for scene in names(scenes))
    assert {name for scene in names(scenes) for name in scene} >= pictures.keys() - {"both"}
    assert list(scenes.redundant) == [tmp_path / "1-copy.png"]


def test_every_other_view_in_another_index_is_listed(tmp_path):
    own = cbir.Index.build(tmp_path / "own", {"1-0": exposure(1, 0), "2-0": exposure(2, 0), "2-1": exposure(2, 1)})
    other = {f"1-{step}": exposure(1, step) for step in (1, 2, 3)} | {"2-2": exposure(2, 2), "3": photo(3)}
    scenes = own.duplicate_groups(against=cbir.Index.build(tmp_path / "other", other), scene=True)
    assert (names(scenes), scenes.redundant) == ([["1-0", "1-1", "1-2", "1-3"], ["2-0", "2-1", "2-2"]], {})


def test_a_filter_leaves_pictures_out(index):
    assert names(index.groups(without=["wall-0.png", "yard-0.png"])) == [["wall-100", "wall-200"]]
    assert index.groups(within=[]) == []


def test_only_what_an_update_touches_is_searched_for_again(index):
    def searches():
        totals = {}
        return names(copy.groups(progress=lambda stage, _, total: totals.update({stage: total}))), sum(totals.values())

    index.groups()
    copy = cbir.Index.open(shutil.copytree(index.directory, index.directory.with_name("copy")))
    assert searches() == (GROUPS, 0)
    copy.add([("yard-30", photo(2, 480, 240)[:, 30:270])])
    groups, count = searches()
    assert (sorted(groups), count) == ([GROUPS[0], ["yard-0", "yard-30", "yard-60"]], 3)
    copy.remove("yard-30")
    assert searches()[0] == GROUPS


def test_embeddings_gather_what_keypoints_cannot(tmp_path):
    """The pictures are plain, and the embedder sees only their grey level."""
    entries = {f"{at % 20}-{at}": np.full((64, 64 + at), 10 * (at % 20), np.uint8) for at in range(23)}
    index = cbir.Index.build(tmp_path, entries, semantic=lambda rgb: np.eye(26)[round(rgb[0, 0, 0] / 10)])
    assert sorted(names(index.groups())) == [["0-0", "0-20"], ["1-1", "1-21"], ["2-2", "2-22"]]


def test_an_index_with_nothing_to_match_has_none(tmp_path):
    index = cbir.Index.build(tmp_path, {"black": np.zeros((64, 64)), "white": np.ones((64, 64))})
    assert index.groups() == []
    index.remove(["black", "white"])
    assert index.groups() == []


def test_each_form_lists_the_same(index, run):
    expected = [(number, member.id) for number, group in enumerate(index.groups(), 1) for member in group]
    status, listing, notice = run("groups", "-i", index.directory)
    assert (status, listing.splitlines()[:2]) == (0, ["Group 1: 3 images", f"  {expected[0][1]}"])
    assert "2 groups of 5 images" in notice
    rows = csv.DictReader(run("groups", "-i", index.directory, "--csv")[1].splitlines())
    assert [(int(row["group"]), row["id"]) for row in rows] == expected
    groups = map(json.loads, run("groups", "-i", index.directory, "--json")[1].splitlines())
    assert [(group["group"], image["id"]) for group in groups for image in group["images"]] == expected
    pytest.importorskip("pyarrow")
    assert [(row["group"], row["id"]) for row in cbir.to_arrow(index.groups()).to_pylist()] == expected
