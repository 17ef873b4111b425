import html
import pickle
import re
from pathlib import Path

import h5py
import numpy as np
import pytest

import cbir
from benchmarks.generators.sources import write_tar
from cbir.engine.results import Place
from tests.helpers import encoded, photo, tiny

METADATA = [{"year": 1900, "score": "own", "mixed": 1, "size": [1, 2]}, {"year": 2000, "mixed": "a"}, {}]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    pictures = {"<b>whole": photo(0), "crop": photo(0)[:, 80:], "caf\udce9": photo(1)}
    return cbir.Index.build(
        tmp_path_factory.mktemp("tables"),
        [(*each, own) for each, own in zip(pictures.items(), METADATA, strict=True)],
        max_side=320,
    )


@pytest.fixture
def rows(tmp_path):
    """Gives the rows of a result's table, after checking that it is flat and survives Parquet."""
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")

    def of(results):
        table = cbir.to_arrow(results)
        assert not any(pa.types.is_nested(kind) or pa.types.is_null(kind) for kind in table.schema.types)
        pq.write_table(table, tmp_path / "table.parquet")
        return pq.read_table(tmp_path / "table.parquet").to_pylist()

    return of


def test_hits_are_typed_rows_with_their_metadata(index, rows):
    first, second, _ = rows(hits := index.search(photo(0)[:, 100:300], 3) + index.search(photo(1), 1))[:3]
    whole = first if first["id"] == "<b>whole" else second
    assert (first["rank"], first["score"], first["verified"], whole["year"]) == (1, hits[0].score, True, 1900)
    assert [whole[name] for name in ("x", "y", "width", "height")] == pytest.approx([100, 0, 200, 240], abs=3)
    assert (whole["metadata.score"], whole["mixed"], whole["size"]) == ("own", "1", "[1, 2]")
    many = rows(index.search_many([photo(1), photo(0)], 1))
    assert [(row["query"], row["id"]) for row in many] == [(1, "caf\\udce9"), (2, "<b>whole")]
    assert (rows([]), cbir.to_arrow([]).schema.field("score").type) == ([], "double")


def test_every_other_result_has_its_table(index, rows):
    copies = [
        (row["group"], row["id"], row["best"], row["year"], row["score"]) for row in rows(index.duplicate_groups())
    ]
    assert copies == [(1, "<b>whole", True, 1900, 1), (1, "crop", False, 2000, pytest.approx(0.75, abs=0.02))]
    assert [(row["group"], row["id"]) for row in rows(index.duplicates())] == [(1, "<b>whole"), (1, "crop")]
    assert [(row["id"], row["width"]) for row in rows(index)] == [("<b>whole", 320), ("caf\\udce9", 320), ("crop", 240)]
    [found] = rows(index.identify(photo(1))[:1])
    assert (found["id"], found["likely"], found["width"]) == ("caf\\udce9", True, pytest.approx(320, abs=3))
    [place] = rows([[Place("a", Path("a"), 2, None, (1, 2, 3, 4), 9, {"year": 1})]])
    assert [place[name] for name in ("motif", "page", "x", "height", "year")] == [1, 2, 1, 4, 1]
    for other in ("text", [1], [*index.search(photo(0)), *index.identify(photo(1))]):
        with pytest.raises(cbir.InputError, match="to_arrow takes"):
            cbir.to_arrow(other)


def test_an_exports_suffix_decides_its_format(index, run, tmp_path):
    pq = pytest.importorskip("pyarrow.parquet")

    def export(name, *more):
        return run("export", "-i", index.directory, "--method", "colour-histogram", "-o", tmp_path / name, *more)

    assert [export(name)[0] for name in ("v.h5", "v.parquet", "v.parquet")] == [0, 0, 0]
    table = pq.read_table(tmp_path / "v.parquet")
    with h5py.File(tmp_path / "v.h5") as file:
        assert np.array_equal(table["vector"].to_pylist(), file["vectors"])
    assert table["year"].to_pylist() == [1900, None, 2000]
    pq.write_table(table.replace_schema_metadata(), tmp_path / "own.parquet")
    assert "not an export" in export("own.parquet")[2]
    assert all("end the name in .h5" in export(*each)[2] for each in (["v.csv"], ["v"], ["f.parquet", "--hloc"]))
    assert not list(tmp_path.glob("[fv]*.csv")) + list(tmp_path.glob("f*"))


def test_a_notebook_shows_thumbnails_and_names_stay_text(index):
    hits = pickle.loads(pickle.dumps(index.search(photo(0))))
    for results in (hits[:2], index.duplicate_groups()):
        page = results._repr_html_()
        assert len(set(re.findall(r'src="data:image/jpeg;base64,([^"]+)"', page))) == 2
        assert (html.escape("<b>whole") in page, "<b>" in page) == (True, False)


def test_from_shards_to_a_leak_report(tmp_path, monkeypatch):
    pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    monkeypatch.chdir(tmp_path)
    for shard, seeds in (("train/0", [0, 1]), ("train/1", [2]), ("test/0", [2, 3])):
        pictures = {seed: tiny(seed)[:, :: -1 if "test" in shard else 1] for seed in seeds}
        samples = [
            each
            for seed in seeds
            for each in ((f"{seed}.png", encoded(pictures[seed], "PNG")), (f"{seed}.cls", b"%d" % len(shard)))
        ]
        write_tar(tmp_path / f"{shard}.tar", samples)

    train = cbir.Index.build("train-index", ["train"], archives=True)
    test = cbir.Index.build("test-index", ["test"], archives=True)
    rows = cbir.to_arrow(test.duplicate_groups(against=train)).to_pandas()
    in_test = rows["index"] == str(test.directory)
    leaks = rows[in_test].merge(rows[~in_test], on="group", suffixes=("_test", "_train"))
    leaks[["id_test", "id_train", "cls_test", "cls_train"]].to_parquet("leaks.parquet")

    expected = [f"{tmp_path / 'test/0.tar'}/2.png", f"{tmp_path / 'train/1.tar'}/2.png", 6, 7]
    assert leaks[["id_test", "id_train", "cls_test", "cls_train"]].values.tolist() == [expected]
