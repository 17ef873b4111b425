"""The same pictures give the same answers, wherever they are kept."""

import io
import os
from functools import cache

import numpy as np
import pytest
from PIL import Image

import cbir
from benchmarks.generators.sources import manifest_of, write_parquet, write_tar, write_zip
from cbir.engine.updating import extraction
from tests.helpers import emblem, encoded, pasted, photo, save


@cache
def collection():
    """Pictures with planted copies, and a logo that recurs in three."""
    first, second, large = photo(1), photo(2), photo(3, 800, 600)
    pixels = {"0": first, "0-mirror": first[:, ::-1], "0-crop": first[40:, 60:], "1": second, "1-again": second}
    pixels |= {"2": large, "2-half": np.asarray(Image.fromarray(large).resize((400, 300)))}
    pixels |= {f"logo{at}": pasted(photo(4 + at), emblem(0), 20 + 70 * at, 30 * at, 130) for at in range(3)}
    return {
        f"{name}.jpg": encoded(each, "JPEG", quality=80 if "-" in name and name != "1-again" else 92)
        for name, each in pixels.items()
    }


def answers(index):
    def name(result):
        return result.id.replace(os.sep, "/").rpartition("/")[2]

    queries = [photo(1)[20:200, 30:250], emblem(0)]
    hits = [[(name(hit), hit.score, hit.probability, hit.inliers) for hit in index.search(query)] for query in queries]
    groups = sorted([(name(copy), copy.relation) for copy in group] for group in index.duplicate_groups())
    return hits, groups, [sorted((name(place), place.box) for place in motif) for motif in index.motifs()]


@pytest.fixture(scope="module")
def of_a_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("same")
    for name, content in collection().items():
        (folder / name).write_bytes(content)
        os.utime(folder / name, (1e9, 1e9))
    found = answers(cbir.Index.build(tmp_path_factory.mktemp("index"), [folder], max_side=320))
    assert [(group[0][0], len(group)) for group in found[1]] == [("0.jpg", 3), ("1.jpg", 2), ("2.jpg", 2)]
    assert found[2]
    return found


@pytest.mark.parametrize("kind", ["zip", "shards", "parquet", "bucket", "manifest", "ids"])
def test_hits_groups_best_copies_and_motifs_are_those_of_a_folder(kind, of_a_folder, build, request, tmp_path):
    files = collection()
    if kind == "zip":
        given = write_zip(tmp_path / "a.zip", files)
    elif kind == "shards":
        given = [write_tar(tmp_path / f"{at}.tar.gz", [*files.items()][5 * at :][:5]) for at in range(2)]
    elif kind == "parquet":
        pytest.importorskip("pyarrow")
        given = write_parquet(tmp_path / "a.parquet", files, rows=4)
    elif kind == "bucket":
        (s3 := request.getfixturevalue("s3")).create_bucket(Bucket="same")
        for name, content in files.items():
            s3.put_object(Bucket="same", Key=name, Body=content)
        given = "s3://same"
    elif kind == "manifest":
        (site := request.getfixturevalue("site")).files = dict(files)
        manifest = manifest_of(site.url, files)
        del manifest["items"][5]["items"][0]["items"][0]["body"]["service"]  # which would reduce it in its own way
        given = site.publish("book", manifest)
    else:
        given = files
    index = build(given, max_side=320)
    assert answers(index) == of_a_folder
    assert index.duplicate_groups().redundant == {}


def test_an_entry_too_large_to_keep_whole_still_beats_its_smaller_copy(build, monkeypatch):
    files = {name: collection()[name] for name in ("2.jpg", "2-half.jpg")}
    monkeypatch.setattr(extraction, "_MAX_KEPT_BYTES", len(files["2-half.jpg"]))
    monkeypatch.setattr(extraction, "_LARGE_PREVIEW_SIDE", 0)
    monkeypatch.setattr(extraction, "MIN_PREVIEW_SIDE", 0)
    assert build(files, max_side=320).duplicates() == [["2.jpg", "2-half.jpg"]]


def test_a_member_is_never_redundant_and_makes_no_file_so(run, tmp_path):
    files, photos = collection(), tmp_path / "photos"
    archive = write_zip(tmp_path / "a.zip", {name: files[name] for name in ("1.jpg", "1-again.jpg", "2.jpg")})
    smaller = save(photos / "half.jpg", np.asarray(Image.open(io.BytesIO(files["2-half.jpg"]))))
    for name in ("1.jpg", "1-again.jpg"):
        (photos / name).write_bytes(files[name])
    run("index", archive, photos, "--max-side", 320)
    groups = cbir.Index.open(tmp_path / "default-index").duplicate_groups()
    assert [(group[0].id, len(group)) for group in groups] == [(str(photos / "1.jpg"), 4), (f"{archive}/2.jpg", 2)]
    assert [copy.id for group in groups for copy in group if copy.redundant] == [str(photos / "1-again.jpg")]
    assert (run("duplicates", "--print0")[1], smaller.exists()) == (f"{photos / '1-again.jpg'}\0", True)
