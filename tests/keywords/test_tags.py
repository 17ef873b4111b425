import csv
import zlib

import imagecodecs
import numpy as np
import pytest
from PIL import Image

import cbir
from cbir.keywords.lexicon import parse_words
from cbir.keywords.tag_files import read_tags
from cbir.keywords.xmp_iptc import keywords_of
from tests.helpers import encoded, save, tiny
from tests.images.samples import FAULTS, GREY, RGB, box, dng, png_with, psd, tiff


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
        "a.jpg\tsky, café\r\nb, c.jpg\tsea\r\n".encode("utf-16"),
        "a.jpg;sky, café\rb, c.jpg;sea\r",
        """,file,tags\n0,a.jpg,"['sky', 'café']"\n1,"b, c.jpg",['sea']\n""",
        "a.jpg\t['sky' 'café']\nb, c.jpg\t['sea']\n",
        'a.jpg\t["sky", "caf\\u00e9"]\nb, c.jpg\t{sea}\n',
        '"a.jpg","sky","café"\n"b, c.jpg","sea",NA\n',
        '"a.jpg","sky café"\n"b, c.jpg","sea"\n',
    ],
)
def test_the_same_tags_however_they_were_saved(tmp_path, content):
    assert read(tmp_path, content) == {"a.jpg": ["sky", "café"], "b, c.jpg": ["sea"]}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (['"new york"', "sea"], [["new york"], ["sea"]]),
        (["new york", "sea", "sky"], [["new york"], ["sea"], ["sky"]]),
        (["sea sky", "sea", "sky"], [["sea", "sky"], ["sea"], ["sky"]]),
        (['sea "new york"', "sea sky"], [["sea", "new york"], ["sea", "sky"]]),
        (["['new york']", "[]", '"[""it\'s"", \'a, b\']"'], [["new york"], [], ["it's", "a, b"]]),
        (["NA", "#N/A", "NaN", "Nan"], [[], [], [], ["nan"]]),
    ],
)
def test_phrases_lists_and_missing_values(tmp_path, cells, expected):
    (file := tmp_path / "tags.csv").write_text("".join(f"a.jpg,{cell}\n" for cell in cells))
    assert [row.keywords for row in read_tags(file, "a.jpg".__eq__)] == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a.jpg\tsky".encode("utf-16-le"), "save it as CSV UTF-8"),
        ("a.jpg\t风景".encode("gbk"), "save it as CSV UTF-8"),
        ("a.jpg\tcafé".encode("cp1252"), "tags.csv is not text in utf-8.* --encoding"),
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


def with_iptc(*fields, records=b""):
    records += b"".join(bytes([0x1C, *tag]) + len(value).to_bytes(2) + value for tag, value in fields)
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


@pytest.mark.parametrize("row", [*csv.DictReader((FAULTS / "keywords/expected.csv").read_text("utf-8").splitlines())])
def test_keywords_as_programs_really_store_them(row):
    assert keywords_of(str(FAULTS / "keywords" / row["file"])) == row["keywords"].split(";")


def jpeg_xl_with(last_box):
    return box(b"JXL ", b"\r\n\x87\n") + box(b"jxlc", bytes(imagecodecs.jpegxl_encode(tiny(0)))) + last_box


IPTC = b"\x1c\x02\x19\0\x08New York\x1c\x02\x19\0\x04caf\xe9\0\0"
GIF_XMP = b"!\xff\x0bXMP DataXMP" + XMP + bytes([1, *range(255, -1, -1), 0])
CARRIERS = {
    "xmp.dng": lambda: dng(GREY, RGB, tags=[(700, "B", len(XMP), XMP)]),
    "xmp.tif": lambda: tiff(GREY, extratags=[(700, "B", len(XMP), XMP)]),
    "iptc.tif": lambda: tiff(GREY, extratags=[(33723, "I", 6, np.frombuffer(IPTC, "=u4"))]),
    "xmp.psd": lambda: psd(GREY[None], 1, [(1060, XMP)]),
    "iptc.psd": lambda: psd(GREY[None], 1, [(1028, IPTC)]),
    "xmp.gif": lambda: encoded(GREY, "GIF")[:-1] + GIF_XMP + b";",
    "xmp.jp2": lambda: (
        encoded(GREY, "JPEG2000") + box(b"uuid", bytes.fromhex("be7acfcb97a942e89c71999491e3afac") + XMP)
    ),
    "xmp.jxl": lambda: jpeg_xl_with(box(b"xml ", XMP)),
    "packed.jxl": lambda: jpeg_xl_with(box(b"brob", b"xml " + imagecodecs.brotli_encode(XMP))),
    "magick.png": lambda: png_with(
        b"zTXt", b"Raw profile type xmp\0\0" + zlib.compress(f"\nxmp\n{len(XMP):8}\n{XMP.hex()}\n".encode())
    ),
}


@pytest.mark.parametrize("name", CARRIERS)
def test_keywords_in_every_format(tmp_path, name):
    if name.endswith("dng"):
        pytest.importorskip("rawpy")
    (tmp_path / name).write_bytes(CARRIERS[name]())
    assert keywords_of(str(tmp_path / name)) == ["new york", "café"]
