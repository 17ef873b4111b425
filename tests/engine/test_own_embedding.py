"""`semantic=` with the user's own function, which needs no extra."""

from operator import methodcaller

import numpy as np
import pytest

import cbir
from cbir.features import embedding
from cbir.ranking import EMBEDDERS
from cbir.ranking.embeddings import EmbeddingEncoder
from cbir.ranking.vectors import unit
from tests.helpers import album, tiny


def colours(rgb):
    return rgb.mean(axis=(0, 1)) - rgb.mean()


def tinted(seed, *tint):
    return (tiny(seed).mean(axis=2, keepdims=True) * tint).astype(np.uint8)


def cosine(first, second):
    return colours(first) @ colours(second) / np.linalg.norm(colours(first)) / np.linalg.norm(colours(second))


def test_its_cosines_rank_and_a_new_process_must_be_given_it(build, monkeypatch):
    pictures = {"red": tinted(0, 1, 0.2, 0.2), "orange": tinted(1, 1, 0.7, 0.2), "blue": tinted(2, 0.2, 0.2, 1)}
    directory, query = build(pictures, semantic=colours).directory, tinted(3, 1, 0.3, 0.2)
    monkeypatch.setattr(embedding, "_functions", {})
    with pytest.raises(cbir.ModelError, match="built with the function colours"):
        cbir.Index.open(directory).search(query)
    with pytest.raises(cbir.ModelError, match="does not give the vectors of colours"):
        cbir.Index.open(directory, semantic=lambda rgb: -colours(rgb))
    assert cbir.Index.open(directory).search(pictures["red"], semantic=False)[0].id == "red"
    (index := cbir.Index.open(directory, semantic=colours)).add({"same": query})
    hits = index.search(query, method="embedding", verify=False, mirror=False, expand=False)
    assert [hit.id for hit in hits] == ["same", "red", "orange"]
    assert [hit.score for hit in hits[1:]] == pytest.approx([cosine(query, pictures[hit.id]) for hit in hits[1:]])


def test_it_joins_an_index_and_survives_a_rebuild(build, tmp_path):
    paths = album(tmp_path / "photos", range(3))
    build(paths)
    build(semantic=lambda rgb: rgb[::40, ::40].mean(axis=1).ravel()[:9].tolist())
    index = build(rebuild=True)
    assert index.search(paths[1], method="embedding", verify=False)[0].path == paths[1]
    with pytest.raises(cbir.InputError, match="uses the model"):
        build(semantic="some/model")


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda rgb: rgb, "not the shape"),
        (lambda rgb: rgb[0, :, 0], "vector of 512 numbers"),
        (lambda rgb: "words", "not str"),
        (lambda rgb: [1, np.nan], "NaN"),
    ],
)
def test_a_bad_result_is_named_before_anything_is_written(build, tmp_path, function, cause):
    with pytest.raises(cbir.ModelError, match=cause):
        build([("a", tiny(0))], semantic=function)
    assert not (tmp_path / "index").exists()


def test_one_more_row_of_the_table_gives_one_more_part(build, monkeypatch):
    class Corners(EmbeddingEncoder):
        option = "corners"

    def corner(rgb):
        return colours(rgb[:20])

    monkeypatch.setattr(EMBEDDERS, "_rows", dict(EMBEDDERS._rows))
    EMBEDDERS.register(corner_embeddings=Corners)
    pictures = [tinted(seed, 1, 0.2 * seed, 0.3) for seed in range(5)]
    directory = build([(0, pictures[0])], semantic=colours, corners=corner).directory
    for seed in range(1, 5):  # enough segments to be merged
        cbir.Index.open(directory).add([(seed, pictures[seed])])
    index = cbir.Index.open(directory)
    for part, function in (("embeddings", colours), ("corner-embeddings", corner)):
        stored = np.concatenate([arrays["vectors"] for arrays in index.with_parts(methodcaller("parts", part))])
        assert stored == pytest.approx(unit(np.array(list(map(function, pictures)))), abs=1e-5)
