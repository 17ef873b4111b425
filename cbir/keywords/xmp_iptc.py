"""The keywords that a photo carries: XMP, beside the file or in it, or else IPTC."""

import struct
from collections.abc import Iterator
from xml.etree import ElementTree

from cbir.errors import ImageError
from cbir.images import read_metadata
from cbir.images.capture import xmp_sidecars
from cbir.images.formats import reading
from cbir.keywords.lexicon import keyword
from cbir.text import decode_guessing

_SUBJECT = ".//{http://purl.org/dc/elements/1.1/}subject"
_ITEM = ".//{http://www.w3.org/1999/02/22-rdf-syntax-ns#}li"
_IPTC_MARKER, _IPTC_KEYWORDS = 0x1C, (2, 25)


def keywords_of(path: str) -> list[str]:
    """Return the keywords of a photo's XMP sidecar, or else of its own XMP, or else of its IPTC.

    A sidecar with an empty list counts, as that is how an editor deletes keywords.
    """
    with reading(path):
        stated = (_subjects(sidecar.read_bytes(), str(sidecar)) for sidecar in xmp_sidecars(path))
        if (found := next((words for words in stated if words is not None), None)) is None:
            metadata = read_metadata(path)
            found = _subjects(metadata.xmp, path) or list(_iptc_keywords(metadata.iptc))
    return [word for word in map(keyword, found) if word]


def _subjects(packet: bytes, name: str) -> list[str] | None:
    """Return the `dc:subject` list of an XMP packet, or None if it has none."""
    if not (text := decode_guessing(packet)[0].strip("\0 \t\r\n")):
        return None
    try:
        subject = ElementTree.fromstring(text).find(_SUBJECT)
    except ElementTree.ParseError as error:
        raise ImageError(name, f"its XMP is damaged ({error})") from error
    return None if subject is None else [item.text or "" for item in subject.iterfind(_ITEM)]


def _iptc_keywords(records: bytes) -> Iterator[str]:
    """Yield the keywords of IPTC records. Their named character set is ignored, as many programs omit or misname it."""
    at = 0
    while at + 5 <= len(records) and records[at] == _IPTC_MARKER:
        *field, length = struct.unpack_from(">xBBH", records, at)
        at += 5
        if length >= 0x8000:  # then it is the length of the length
            at, length = at + length - 0x8000, int.from_bytes(records[at : at + length - 0x8000])
        if tuple(field) == _IPTC_KEYWORDS:
            yield decode_guessing(records[at : at + length].rstrip(b"\0"))[0]
        at += length
