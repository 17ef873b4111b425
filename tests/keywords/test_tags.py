import pytest
from PIL import Image

import cbir
from cbir.keywords.lexicon import parse_words
from cbir.keywords.metadata import keywords_of
from cbir.keywords.tag_files import read_tags
from tests.helpers import encoded, save, tiny


def read(tmp_path, content):
    (file := tmp_path / "tags.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return {row.image: row.keywords for row in read_tags(file, {"a.jpg", "b, c.jpg"}.__contains__)}


@pytest.mark.parametrize(
    "content",
    [
        "a.jpg\tsky café\nb, c.jpg\tsea\n",
        '\ufeffPath,Keywords\r\na.jpg,"Sky, Café"\r\n"b, c.jpg",sea\r\n,\r\n',
        "sep=;\nMy photos;;\n\nDatei;Stichwörter\na.jpg; sky, cafe\u0301 \nb, c.jpg;sea",
        'a.jpg,sky,café\n"b, c.jpg",sea,\n',
        ',notes,tags,file\n0,old print,sky;café,a.jpg\n1,,sea,"b, c.jpg"\n',
        '1,a.jpg,sky café\n2,"b, c.jpg",sea\n',
        'file,keywords\na.jpg,sky,café\nfile,keywords\n"b, c.jpg",sea\n',
    ],
)
def test_the_same_tags_however_they_were_saved(tmp_path, content):
    assert read(tmp_path, content) == {"a.jpg": ["sky", "café"], "b, c.jpg": ["sea"]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a.jpg\tsky".encode("utf-16"), "not UTF-8"),
        ("file,place,mood\na.jpg,Paris,sad", "has the columns place, mood"),
        ('a.jpg,"sky\nb.jpg,sea\n', "quotation marks"),
        ("a.jpg\tsky sea\tchecked", "several columns of text"),
        ("x.jpg,sky", "no row of"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused(tmp_path, content, cause):
    with pytest.raises(cbir.InputError, match=cause):
        read(tmp_path, content)


def test_a_query_knows_phrases_and_suggests_near_words():
    known = ["new", "new york", "tiger", "york"]
    assert [parse_words(text, known) for text in ("Tiger  New York", "new, york")] == [[2, 1], [0, 3]]
    with pytest.raises(cbir.InputError, match="nearest known words are tiger"):
        parse_words("tigre", known)


XMP = """<?xpacket begin="\ufeff"?><x:xmpmeta xmlns:x="adobe:ns:meta/" xmlns:dc="http://purl.org/dc/elements/1.1/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description>
<dc:title><rdf:Alt><rdf:li>A title</rdf:li></rdf:Alt></dc:title>
<dc:subject><rdf:Bag><rdf:li>New York</rdf:li><rdf:li>café</rdf:li></rdf:Bag></dc:subject>
</rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>""".encode()


def with_iptc(*fields):
    records = b"".join(bytes([0x1C, *tag]) + len(value).to_bytes(2) + value for tag, value in fields)
    block = b"Photoshop 3.0\x008BIM\x04\x04\0\0" + len(records).to_bytes(4) + records
    return b"\xff\xd8\xff\xed" + (len(block) + 2).to_bytes(2) + block + encoded(Image.new("L", (8, 8)), "JPEG")[2:]


def test_keywords_in_the_photos(tmp_path):
    paths = [save(tmp_path / f"xmp.{kind}", tiny(0), xmp=XMP) for kind in ("jpg", "webp")]
    paths += [save(tmp_path / "beside.png", tiny(0)), tmp_path / "latin.jpg", tmp_path / "utf8.jpg"]
    (tmp_path / "beside.xmp").write_bytes(XMP)
    paths[3].write_bytes(with_iptc(((2, 25), b"New York"), ((2, 25), "café".encode("latin-1"))))
    paths[4].write_bytes(with_iptc(((1, 90), b"\x1b%G"), ((2, 25), b"New York"), ((2, 25), "café".encode())))
    assert [keywords_of(str(path)) for path in paths] == [["new york", "café"]] * 5
    index = cbir.Index.build(tmp_path / "index", [*paths, save(tmp_path / "plain.png", tiny(1))], max_side=64)
    assert (index.words.learn().images, index.words.known) == (5, ["café", "new york"])
