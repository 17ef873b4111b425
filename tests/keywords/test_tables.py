"""A row of a table reaches the image that it names, or the user is told why not."""

import random
import signal
import tracemalloc

import pytest

import cbir
from cbir.engine.snapshot import names
from cbir.evaluation.ground_truth import from_table
from cbir.keywords.tables import read_metadata_table
from cbir.keywords.tag_files import read_tags
from cbir.keywords.xmp_iptc import keywords_of
from cbir.store import Record, Stamp
from tests.helpers import album, save, tiny
from tests.keywords.test_tags import IPTC, XMP, with_iptc

KNOWN = {"1", "2", "3", "a.jpg", "b.jpg", "cat", "cup", "photo"}.__contains__


@pytest.fixture
def table(tmp_path):
    def write(text, name="table.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


def titles(file, **options):
    return {row.image: row.values["title"] for row in read_metadata_table(file, KNOWN, **options)}


@pytest.mark.parametrize(
    "text",
    [
        '"","id","title"\n"1",3,"x"\n"2",9,"y"\n"3",1,"z"\n',
        ",nr,title\n0,3,x\n1,9,y\n2,1,z\n",
        "id,title,stock\n3,x,1\n9,y,2\n1,z,3\n",
        "stock;title;SKU\n1;x;3\n2;y;9\n3;z;1\n",
        "parent_id,id,title\n1,3,x\n2,9,y\n3,1,z\n",
        "id;title;price\n3;x;5,1\n9;y;5,2\n1;z;5,3\n",
        "Stock list,Spring,2024\nnr,title,shelf\n9,y,b\n3,x,b\n1,z,b\n",
        "Stock list,Spring,2024\n,id,title\n1,3,x\n2,9,y\n3,1,z\n",
        "Entries:,3,\ntitle,id,shelf\nx,3,b\ny,9,b\nz,1,b\n",
    ],
)
def test_the_image_column_and_the_header_are_found(table, text):
    assert titles(table(text)) == {"3": "x", "9": "y", "1": "z"}


@pytest.mark.parametrize(
    ("text", "cause", "column", "expected"),
    [
        ("nr,title,stock\n3,x,1\n9,y,2\n", "the columns nr and stock", "NR", {"3": "x", "9": "y"}),
        ("id,title,stock\n8,x,1\n9,y,2\n", "the columns id and stock", 3, {"1": "x", "2": "y"}),
        (",nr,title\n1,8,x\n2,9,y\n", "only the row numbers", "1", {"1": "x", "2": "y"}),
        ("id,Datei,title\n1,a.jpg,x\n", "the columns id and Datei", "Datei", {"a.jpg": "x"}),
        ("Stock,May\nwhat,title\ndog,y\ncat,x\n", "line 2 or line 3", "what", {"dog": "y", "cat": "x"}),
    ],
)
def test_an_ambiguous_table_needs_the_option(table, text, cause, column, expected):
    with pytest.raises(cbir.InputError, match=f"{cause}.*--image-column"):
        titles(table(text))
    assert titles(table(text), image_column=column) == expected


def test_a_heading_may_be_the_name_of_an_image(table):
    assert titles(table("photo,title\na.jpg,x\n")) == {"a.jpg": "x"}
    assert titles(table("id,title\nphoto,x\ncat,y\n")) == {"photo": "x", "cat": "y"}
    assert [row.image for row in read_tags(table("cat,pet\nphoto,print\ncup,tea\n"), KNOWN)] == ["cat", "photo", "cup"]


def test_tags_follow_the_heading_too(table):
    rows = read_tags(table('"","id","tags"\n"1",3,"sky"\n"2",9,"sea"\n'), KNOWN)
    assert [(row.image, row.keywords) for row in rows] == [("3", ["sky"]), ("9", ["sea"])]


def test_a_quoted_cell_before_many_plain_rows(table):
    rows = read_tags(table('a.jpg,"red, blue;"\n' + "b.jpg,evergreen\n" * 10_000), KNOWN)
    assert (len(rows), rows[0].keywords, rows[-1].keywords) == (10_001, ["red", "blue"], ["evergreen"])


@pytest.mark.parametrize("deleted", [False, True])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("photos/2019/t.csv", "file,title\n0.png,lost\n1.png,kept\n"),
        ("t.csv", "path,filename,title\n2019/0.png,0.png,lost\n2019/1.png,1.png,kept\n"),
        ("t.csv", "Directory,FileName,title\n2019,0.png,lost\n2019,1.png,kept\n"),
    ],
)
def test_a_row_for_a_removed_file_does_not_land_on_a_namesake(build, tmp_path, table, deleted, name, text):
    gone, kept = album(tmp_path / "photos/2019", range(2))
    namesake = save(tmp_path / "photos/2020/0.png", tiny(2))
    index = build(tmp_path / "photos")
    if deleted:
        gone.unlink()
        index = build()
    else:
        index.remove(gone)
    [unmatched] = index.load_metadata(table(text, name)).unmatched
    assert (index[namesake].metadata, index[kept].metadata["title"], "line 2" in unmatched) == ({}, "kept", True)


def test_names_without_extensions(build, tmp_path, table):
    first, second, third = album(tmp_path / "photos", range(3))
    index = build([tmp_path / "photos", save(tmp_path / "other/2.jpg", tiny(3))])
    [unmatched] = index.load_metadata(table("file,title\n0,x\nphotos/1,y\n2,z\n")).unmatched
    assert [index[path].metadata for path in (first, second, third)] == [{"title": "x"}, {"title": "y"}, {}]
    assert "2 could be any of 2 images" in unmatched


def test_namesakes_are_looked_up_in_linear_time(tmp_path, monkeypatch):
    """The work is counted as reads of a record's name."""
    paths, reads = [str(tmp_path / f"photos/album{at}/cover.jpg") for at in range(300)], []
    records = [
        Record._make([at, path, None, Stamp(), *[None] * (len(Record._fields) - 4)]) for at, path in enumerate(paths)
    ]
    catalogue = type("Catalogue", (), {"indexed": lambda _: records, "under": lambda *_: {}, "left_out": list})()
    monkeypatch.setattr(names, "composed", lambda name: reads.append(name) or name)
    found = names.Names(catalogue, tmp_path)
    assert [found.record(f"album{at}/cover.jpg").path for at in range(300)] == paths
    assert len(reads) < 10 * len(paths)


@pytest.mark.parametrize("command", [("metadata",), ("words", "learn", "--segmenter", "grid")])
def test_the_commands_take_the_encoding_and_the_column(build, run, table, command):
    index = build({"1": tiny(0), "2": tiny(1)})
    command = (*command, table("nr;tags;stock\n1;řeka;2\n2;łódź;1\n", encoding="cp1250"), "-i", index.directory)
    for options, cause in [
        ((), "table.csv is not text in utf-8"),
        (("--encoding", "klingon"), "no encoding 'klingon'"),
        (("--encoding", "windows-1250"), "--image-column"),
        (("--encoding", "windows-1250", "--image-column", "sku"), "in the column sku"),
    ]:
        status, _, notices = run(*command, *options)
        assert (status, cause in notices) == (1, True)
    assert run(*command, "--encoding", "windows-1250", "--image-column", "nr")[0] == 0
    if "words" in command:
        assert [index.words.search(word)[0].id for word in ("řeka", "łódź")] == ["1", "2"]
    else:
        assert [index[name].metadata["tags"] for name in "12"] == ["řeka", "łódź"]


PIECES = [
    *(bytes([byte]) for byte in b"\0\xff\t\n\r\"',;|[](){}\\<>&~/"),
    b"a.jpg",
    b"id",
    b"1",
    b"\x1c\x02\x19\x80\x04",
]


def mutations(content, count):
    """Copies with a few pieces cut, changed, put in or repeated."""
    chance = random.Random(0)
    for _ in range(count):
        mutant = bytearray(content)
        for _ in range(chance.randint(1, 4)):
            start = chance.randrange(len(mutant) + 1)
            span = slice(start, start + chance.choice([0, 1, 1, 4, 30]))
            piece = chance.choice(PIECES)
            mutant[span] = chance.choice([b"", piece, piece, piece * 300, chance.randbytes(1), mutant[span] * 9])
        yield bytes(mutant)


PARSERS = {
    "metadata": (
        b'List,May\n"",id,title,folder\n1,a.jpg,"x, y",p\n2,3,z,\n',
        lambda file: read_metadata_table(file, KNOWN),
    ),
    "tags": (
        b"""file;tags\na.jpg;['sky', "s\\u00e9a"]\nb.jpg;sea "new york"\n1;c('x')\n""",
        lambda file: read_tags(file, KNOWN),
    ),
    "ground truth": (b"image,label,split\na.jpg,7,query\nb.jpg,7,gallery\n", from_table),
    "xmp": (XMP, lambda file: keywords_of(str(file.with_name("a.jpg")))),
    "iptc": (IPTC, lambda file: keywords_of(str(file.with_name("b.jpg")))),
}


@pytest.fixture
def processor_cap():
    """Stops a parser that does not end."""
    if not hasattr(signal, "setitimer"):
        pytest.skip("Windows has no timer of processor time")
    before = signal.signal(signal.SIGVTALRM, lambda *_: pytest.fail("the parser does not end"))
    signal.setitimer(signal.ITIMER_VIRTUAL, 100)
    yield
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, before)


@pytest.mark.parametrize("kind", PARSERS)
def test_a_damaged_file_gives_a_result_or_a_clear_error(tmp_path, processor_cap, kind):
    content, parse = PARSERS[kind]
    for name in ("a.jpg", "b.jpg"):
        (tmp_path / name).write_bytes(with_iptc())

    def attempt(content):
        (file := tmp_path / "a.xmp").write_bytes(content)
        if kind == "iptc":
            (tmp_path / "b.jpg").write_bytes(with_iptc(records=content))
        try:
            return parse(file)
        except cbir.Error as error:
            assert str(tmp_path) in str(error)  # noqa: PT017
            assert not isinstance(error.__cause__, LookupError | TypeError | MemoryError)  # noqa: PT017

    assert attempt(content)
    tracemalloc.start()
    try:
        results = sum(bool(attempt(mutant)) for mutant in mutations(content, 200))
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
    assert 0 < results < 200


def test_xmp_that_expands_without_end_is_refused(tmp_path, processor_cap):
    entities = "".join(f'<!ENTITY e{at + 1} "' + f"&e{at};" * 10 + '">' for at in range(12))
    (tmp_path / "a.xmp").write_text(f'<!DOCTYPE x [<!ENTITY e0 "word">{entities}]><x>&e12;</x>')
    with pytest.raises(cbir.ImageError, match="XMP is damaged"):
        keywords_of(str(save(tmp_path / "a.png", tiny(0))))
