"""The keywords that a photo carries: XMP, in the file or beside it, or else IPTC."""

from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from PIL import IptcImagePlugin

from cbir.errors import ImageError
from cbir.images.formats import open_image, reading
from cbir.keywords.lexicon import keyword

_SUBJECTS = ".//{http://purl.org/dc/elements/1.1/}subject//{http://www.w3.org/1999/02/22-rdf-syntax-ns#}li"
_IPTC_KEYWORDS, _IPTC_CHARSET, _UTF8 = (2, 25), (1, 90), b"\x1b%G"


def keywords_of(path: str) -> list[str]:
    with reading(path), open(path, "rb") as file:
        image: Any = open_image(file, path)
        sidecars = [sidecar for sidecar in (Path(f"{path}.xmp"), Path(path).with_suffix(".xmp")) if sidecar.is_file()]
        packet = sidecars[0].read_bytes() if sidecars else image.info.get("xmp")
        try:
            found = (
                [item.text or "" for item in ElementTree.fromstring(packet.strip(b"\0 \r\n")).iterfind(_SUBJECTS)]
                if packet
                else []
            )
        except ElementTree.ParseError as error:
            raise ImageError(path, f"its XMP is damaged ({error})") from error
        if not found and (iptc := IptcImagePlugin.getiptcinfo(image)):
            values, encoding = (
                iptc.get(_IPTC_KEYWORDS) or [],
                "utf-8" if iptc.get(_IPTC_CHARSET) == _UTF8 else "latin-1",
            )
            found = [value.decode(encoding) for value in (values if isinstance(values, list) else [values]) if value]
    return [word for word in map(keyword, found) if word]
