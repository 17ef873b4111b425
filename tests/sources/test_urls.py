import base64
import logging
import traceback
from pathlib import Path

import pytest

import cbir
from benchmarks.generators.sources import Site, manifest_of, write_parquet, write_tar, write_zip
from cbir.cli.listing import read_listing
from cbir.engine.showing.gallery import Gallery
from cbir.engine.updating import ingest
from cbir.urls import is_url, public
from tests.helpers import album, best, encoded, on_disk, photo, tiny

SECRET = "hunter2hunter2"


def fetched(site):
    """The paths whose content was sent since the last call."""
    paths = sorted(path for path, status, _ in site.log if status in (200, 206))
    site.log.clear()
    return paths


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        (f"https://me:{SECRET}@host:8443/a.jpg", "https://host:8443/a.jpg"),
        (f"https://{SECRET}@host/a@2x.jpg", "https://host/a@2x.jpg"),
        (f"ftp://me:p/a?s#s@{SECRET}@host/photos/", "ftp://host/photos"),
        (f"https://host/a.jpg?X-Amz-Credential={SECRET}&X-Amz-Date=1&X-Amz-Signature=f", "https://host/a.jpg"),
        (f"https://host/a.jpg?sv=2020-08-04&se=2030-01-01&sr=b&sp=r&sig={SECRET}", "https://host/a.jpg"),
        (f"https://host/m.php?id=manuscript-12&access_token=abc#{SECRET}", "https://host/m.php?id=manuscript-12"),
        ("abfs://photos@account/what?.jpg", "abfs://photos@account/what?.jpg"),
    ],
)
def test_a_public_url_has_no_credentials(url, shown):
    assert public(url) == shown == public(shown)


def test_a_value_under_an_unknown_name_is_masked_but_still_tells_urls_apart():
    for start in ("https://host/a?ticket=", "https://host/a?", "https://host/a?id=https%3A//me%40host/"):
        one, other = (public(f"{start}{SECRET}{end}") for end in "12")
        assert (SECRET in one, one == other, public(one)) == (False, False, one)


def test_urls_in_a_list_are_fetched_together_and_only_when_they_change(run, site, tmp_path, limits):
    limits(per_host=3)
    site.files |= {f"{seed}.png": encoded(tiny(seed), "PNG") for seed in range(12)}
    (tmp_path / "list.csv").write_text("url,label\n" + "".join(f"{site.url}/{name},cat\n" for name in site.files))
    site.delay = 0.2
    assert "12 added" in run("index", "--from", tmp_path / "list.csv")[1]
    assert (1 < site.most_open <= 3, len(fetched(site))) == (True, 12)
    site.files["1.png"], site.delay = encoded(tiny(20), "PNG"), 0
    del site.files["2.png"]
    _, output, notices = run("index")
    assert (fetched(site), "12 images" in output, "1 changed, 10 unchanged" in output) == (["1.png"], True, True)
    assert "2.png: the server answers 404 Not Found; its 1 indexed image(s) are kept" in notices


def test_a_list_that_names_a_photo_and_its_origin_means_the_photo(tmp_path):
    [path], region = album(tmp_path, [0]), "https://host/a/0,0,9,9/max/0/default.jpg"
    lines = [f"{path},https://host/a.jpg", "lost.jpg,https://host/b.jpg", region, "7\thttps://host/book\tBook"]
    (tmp_path / "list").write_text("\n".join(lines))
    found = read_listing(str(tmp_path / "list"))
    assert (found[0], is_url(found[1]), found[2:]) == (str(path), False, [region, "https://host/book"])


def test_passing_faults_are_retried_and_lasting_ones_wait_for_the_next_update(build, site):
    site.files["moved.png"] = site.files.pop("2.png")
    site.faults["0.png"] = [(429, {"Retry-After": 1}), "cut", (500, {})]
    site.faults["1.png"] = [(503, {})] * 5
    site.faults["2.png"] = [(302, {"Location": "/moved.png"})]
    site.faults["3.png"] = ["cut"] * 5
    index = build([f"{site.url}/{seed}.png" for seed in range(4)])
    times = [time for path, _, time in site.log if path == "0.png"]
    assert (len(times), times[1] - times[0] >= 1) == (4, True)
    assert list(index) == [f"{site.url}/0.png", f"{site.url}/2.png"]
    assert [each.reason[:22] for each in index.skipped] == ["the server answers 503", "the answer was cut off"]
    assert (len(index := build()), index.skipped) == (4, [])


def test_a_silent_or_overloaded_server_is_given_up(build, site, limits):
    limits(timeout_seconds=0.05, attempts=2)
    site.faults["0.png"] = [(429, {"Retry-After": 86400})]
    with pytest.raises(cbir.InputError, match="asks to wait"):
        build([f"{site.url}/0.png"])
    site.delay = 1
    with pytest.raises(cbir.InputError, match="did not come in time"):
        build([f"{site.url}/0.png"])


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz", "a.parquet"])
def test_an_archive_is_read_over_http_through_cuts(name, ranges, build, site, pictures, tmp_path):
    write = {"zip": write_zip, "gz": write_tar, "parquet": write_parquet}[name.rpartition(".")[2]]
    if write is write_parquet:
        pytest.importorskip("pyarrow")
    site.files[name], site.ranges = write(tmp_path / name, pictures).read_bytes(), ranges
    site.faults[name] = [None, None, "cut", "cut", (500, {}), "cut"]
    index = build([f"{site.url}/{name}"])
    assert (len(index), index.skipped, best(index, tiny(3))) == (4, [], f"{site.url}/{name}/3.png")
    assert Gallery(index).jpeg(index[f"{site.url}/{name}/1.png"].keys[0], 64)
    fetched(site)
    assert (build().last_update.unchanged, fetched(site)) == (4, [])


def test_credentials_reach_only_their_host(run, site, tmp_path, caplog, forget, monkeypatch):
    caplog.set_level(logging.DEBUG)
    login, seen = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode(), []
    site.admits = lambda request: request.headers["Authorization"] == login
    with Site(site.files) as other:
        other.admits = lambda request: seen.append(request.headers["Authorization"]) or SECRET in request.path
        manifest = manifest_of(site.url, {"0.png": site.files["0.png"]})
        site.publish("book.json", manifest)
        site.faults["1.png"] = [(302, {"Location": f"{other.url}/1.png?sig={SECRET}"})]
        urls = [f"{site.url}/{name}".replace("://", f"://me:{SECRET}@") for name in ("book.json", "1.png", "no.png")]
        urls += [f"{other.url}/2.png?X-Amz-Signature={SECRET}", f"{other.url}/3.png?ticket={SECRET}"]
        (tmp_path / "list").write_text("\n".join(urls))
        said = [run("index", "--from", tmp_path / "list")]
        assert ("4 added" in said[0][1], set(seen)) == (True, {None})
        forget()
        said += [run("index"), run("info"), run("remove", urls[0] + "x"), run("duplicates"), run("search", urls[1])]
        said.append(run("remove", urls[3]))
        assert ("4 images" in said[1][1], "credentials are not stored" in said[1][2]) == (True, True)
        assert said[-1][1].startswith("Removed 1 image")
        (tmp_path / "netrc").write_text(f"machine 127.0.0.1 login me password {SECRET}")
        assert "book.json" not in run("index")[2]
    for bad in (urls[2], f"http://me:{SECRET}@127.0.0.1:port/a.png", f"zip://a::{urls[0]}", Path(urls[0])):
        with pytest.raises(cbir.InputError) as refusal:
            cbir.Index.build(tmp_path / "new", [bad])
        said += traceback.format_exception(refusal.value)
    assert SECRET not in f"{said} {caplog.text} {on_disk(tmp_path / 'default-index')}"


@pytest.mark.parametrize("version", [2, 3])
def test_a_canvas_is_fetched_reduced_and_its_hit_links_to_the_region(version, build, site):
    page = photo(5, 1600, 1200)
    site.files = {"page": encoded(page, "JPEG"), "1.png": site.files["1.png"]}
    manifest = manifest_of(site.url, site.files, version)
    canvas = (manifest["items"] if version == 3 else manifest["sequences"][0]["canvases"])[0]
    canvas |= {"width": 800, "height": 600}  # as in the specification's example, it is not its image's size
    index = build([site.publish("book", manifest)], max_side=400)
    whole = "max" if version == 3 else "full"
    asked = ["book", f"iiif/1.png/full/{whole}/0/default.jpg", "iiif/page/full/640,/0/default.jpg"]
    assert fetched(site) == [*asked, "iiif/page/info.json"]
    [hit] = index.search(page[300:900, 400:1200], verified_only=True)
    assert (hit.metadata["label"], hit.metadata["manifest"], hit.metadata["sequence"]) == ("f. page", "Book", 1)
    service, region, *rest = hit.link.rsplit("/", 4)
    assert (service, rest, hit.to_json()["link"]) == (f"{site.url}/iiif/page", [whole, "0", "default.jpg"], hit.link)
    assert list(map(int, region.split(","))) == pytest.approx([400, 300, 800, 600], abs=12)
    canvas["label"] = "f. 1r"
    site.publish("book", manifest)
    assert (build(max_side=400)[hit.id].metadata["label"], fetched(site)) == ("f. 1r", ["book", "iiif/page/info.json"])


def test_a_collection_is_followed_and_an_unreachable_one_is_kept(build, site, pictures):
    books = [
        site.publish(f"{at}.json", manifest_of(site.url, {name: pictures[name]}, 2 + at % 2))
        for at, name in enumerate(pictures)
    ]
    members = [{"@id": url, "@type": "sc:Manifest"} for url in books[2:]]
    inner = {"@type": "sc:Collection", "manifests": members, "collections": [{"@id": f"{site.url}/top"}]}
    items = [{"id": url, "type": "Manifest"} for url in (*books[:2], site.publish("inner", inner))]
    index = build([top := site.publish("top", {"type": "Collection", "items": items})])
    index.annotate(first := best(index, tiny(0)), {"note": "kept"})
    index.words.learn({first: "red", best(index, tiny(1)): "blue"}, segmenter="grid")
    assert (len(index), index.info().sources) == (4, [top])
    site.publish("top", {"type": "Collection", "items": items[:2]})
    assert (len(build()), index.remove(books[1]), len(build())) == (2, 1, 1)
    site.__exit__()
    assert "its 1 indexed image(s) are kept" in build().last_update.notices[0]
    assert (index[first].metadata["note"], index.words.known, best(index, tiny(0))) == ("kept", ["red"], first)
    assert Gallery(index).thumbnail(index[first].keys[0])


def test_a_manifest_leads_only_to_http(build, site, tmp_path):
    [private] = album(tmp_path, [9])
    (local := tmp_path / "local.json").write_bytes(site.files[site.publish("m", manifest_of(site.url, site.files))[-1]])
    site.faults["away.png"] = [(302, {"Location": private.as_uri()})]
    targets = [private.as_uri(), str(private), f"simplecache::{private.as_uri()}", f"{site.url}/away.png"]
    bodies = [{"id": url, "type": "Image"} for url in (*targets, f"{site.url}/0.png")]
    bodies.append({"type": "Image", "service": [{"id": tmp_path.as_uri(), "type": "ImageService3"}]})
    canvases = [{"id": f"c{at}", "items": [{"items": [{"body": body}]}]} for at, body in enumerate(bodies)]
    manifest = site.publish("manifest", {"type": "Manifest", "items": canvases})
    items = [{"id": url} for url in (manifest, local.as_uri(), str(local))]
    index = build([site.publish("collection", {"type": "Collection", "items": items})])
    assert (list(index), len(index.skipped), len(index.last_update.notices)) == ([f"{manifest}#c4"], 5, 2)
    assert all("http" in each.reason for each in index.skipped)
    assert build([local]).last_update.added == 4, "the user may name a manifest on the disk"


def test_options_take_a_url_and_a_pair_list_is_text(run, site, pictures, tmp_path):
    album(tmp_path / "photos", [1, 9])
    book = site.publish("book", manifest_of(site.url, pictures))
    run("index", tmp_path / "photos")
    assert "1 group of 2 images" in run("duplicates", "--against", book)[2]
    index = cbir.Index.build(tmp_path / "default-index", [book])
    assert [hit.metadata["label"] for hit in index.search(tiny(1), verified_only=True, within=book)] == ["f. 1.png"]
    assert "end the name in .txt" in run("pairs", "-o", tmp_path / "pairs.parquet")[2]


def test_a_killed_build_does_not_fetch_again_what_it_committed(build, site, monkeypatch):
    url, commit = site.publish("book", manifest_of(site.url, dict(site.files))), ingest.commit
    monkeypatch.setattr(ingest, "BATCH", 3)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(ingest, "commit", lambda *arguments: commit(*arguments) or 1 / 0)
        build([url])
    fetched(site)
    assert (len(build()), fetched(site)) == (4, ["book", "iiif/3.png/full/max/0/default.jpg"])


def test_leaks_are_found_in_a_source_and_one_that_is_down_is_named(build, site, pictures, tmp_path, forget):
    index = build(album(tmp_path / "photos", [1, 9]))
    site.files["again.png"] = encoded(tiny(1), "JPEG", quality=95)
    book, archive = site.publish("book", manifest_of(site.url, site.files)), write_zip(tmp_path / "a/a.zip", pictures)
    groups = index.duplicate_groups(against=[book, archive, archive.parent])
    assert (list(map(len, groups)), groups.redundant) == ([3, 2, 2], {})
    index.add(book), forget(), site.__exit__()
    groups = index.duplicate_groups()
    assert (groups, len(groups.unread)) == ([], 2)


def test_a_bucket_is_kept_current(build, s3, pictures, tmp_path, extractions):
    s3.create_bucket(Bucket="current")
    shard = write_tar(tmp_path / "a.tar", {"8.png": encoded(tiny(8), "PNG")}).read_bytes()
    for key, content in (pictures | {"a.tar": shard, "notes.txt": b"", "sub/": b""}).items():
        s3.put_object(Bucket="current", Key=f"photos/{key}", Body=content)
    s3.put_object(Bucket="current", Key="photos2/0.png", Body=pictures["0.png"])
    index = build(["s3://current/photos/"])
    assert (list(index), index.last_update.archives) == ([f"s3://current/photos/{name}" for name in pictures], 1)
    s3.put_object(Bucket="current", Key="photos/0.png", Body=encoded(tiny(9), "PNG"))
    s3.delete_object(Bucket="current", Key="photos/1.png")
    extractions.clear()
    report = build(archives=True).last_update
    assert (report.added, report.changed, report.removed, report.unchanged, len(extractions)) == (1, 1, 1, 2, 2)
    assert best(index, tiny(8)) == "s3://current/photos/a.tar/8.png"
    for each in s3.list_objects(Bucket="current")["Contents"]:
        s3.delete_object(Bucket="current", Key=each["Key"])
    assert "4 indexed image(s) are kept" in build().last_update.notices[0]
    assert b"dummy" not in on_disk(index.directory)
    assert index.remove("s3://current/photos") == 4


def test_the_server_fetches_nothing_that_a_client_names(build, site):
    testing = pytest.importorskip("fastapi.testclient")
    from cbir.web.app import create_app

    index, url = build([known := f"{site.url}/0.png"]), f"{site.url}/1.png"
    site.log.clear()
    headers = {"Authorization": f"Bearer {SECRET}"}
    with testing.TestClient(create_app(index, SECRET, writable=True), "http://127.0.0.1", headers=headers) as client:
        for route in ("search", "identify", "preview"):
            assert client.post(f"/api/{route}", data={"image": url, "url": url}).is_client_error
        assert client.put(f"/api/entries/{url}", files={"image": site.files["2.png"]}).is_success
        key = client.get(f"/api/entries/{url}").json()["keys"][0]
        assert client.get(f"/api/images/{key}/picture").is_success
        assert client.get("/api/images", params={"within": url}).is_success
        assert client.put(f"/api/entries/{known}", files={"image": site.files["2.png"]}).status_code == 404
        assert client.delete(f"/api/entries/{known}").status_code == 404
    build()
    assert {path for path, *_ in site.log} == {"0.png"}
