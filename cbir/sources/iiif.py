"""IIIF manifests and collections, of Presentation 2 and 3. They lead only to http and https."""

import hashlib
import json
import math
import re
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

from cbir.errors import ImageError, InputError
from cbir.parallel import stream
from cbir.sources.protocols import LIMITS, Item, Kind, Source, Wanted, check_length, unpacking
from cbir.sources.remote import content_at, open_file, remember, varied
from cbir.urls import is_url, is_web_url, public

_MARK = re.compile(rb"iiif\.io\\?/api\\?/presentation|\"(sc:)?(Manifest|Collection)\"")
_WHOLE = re.compile(r"/full/(full|max)/(?=0/default\.jpg(\?|$))")
_NOT_WEB = "a manifest may lead only to http and https"


def looks_like_manifest(head: bytes) -> bool:
    return head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{") and _MARK.search(head) is not None


def full_size(address: str) -> tuple[int, int] | None:
    """Return the size of a picture that an image service gives at any size, or None for any other."""
    return tuple(size) if (size := json.loads(address).get("size")) else None


class Iiif(Source):
    """A canvas's address is its image's URL and, for an image service, its size. That is its version too."""

    concurrent = True

    @cached_property
    def _text(self) -> bytes:
        if self._content is not None or is_url(self.location):
            return self._content or content_at(self.location, LIMITS.max_manifest_bytes)
        with unpacking(self.location), open_file(self.location) as file:
            check_length(
                self.location, len(text := file.read(LIMITS.max_manifest_bytes + 1)), LIMITS.max_manifest_bytes
            )
        return text

    @cached_property
    def _document(self) -> dict[str, Any]:
        document = _parsed(self.location, self._text)
        if _type_of(document) not in ("Manifest", "Collection"):
            raise ImageError(self.location, "it is neither a IIIF manifest nor a collection")
        return document

    def version(self) -> str:
        return hashlib.sha256(self._text).hexdigest()[:32] if _type_of(self._document) == "Manifest" else ""

    def items(self, wanted: Wanted) -> Iterator[Item]:
        if _type_of(document := self._document) == "Collection":
            yield from self._members(document)
            return
        sequences = _all(document, "sequences")
        canvases = _all(document, "items") + [canvas for each in sequences for canvas in _all(each, "canvases")]
        by_id: dict[str, dict[str, Any]] = {}
        for number, canvas in enumerate(canvases, 1):  # further sequences repeat the canvases
            by_id.setdefault(_id_of(canvas) or str(number), canvas)
        pictures = []
        for number, (name, canvas) in enumerate(by_id.items(), 1):
            self._names[name := _shown(name)] += 1
            about = {"label": _label_of(canvas), "canvas": name, "sequence": number, "manifest": _label_of(document)}
            for at, image in enumerate(_images_on(canvas), 1):
                again = f"#{self._names[name]}.{at}" * (at > 1 or self._names[name] > 1)
                pictures.append((f"{self.location}#{name}{again}", canvas, image, about))
        yield from stream(lambda each: _item(*each), pictures, LIMITS.fetchers)

    def _members(self, collection: dict[str, Any]) -> Iterator[Item]:
        pages = [collection.get(name) for name in ("first", "next")]  # of a paged collection in Presentation 2
        members = _all(collection, "items", "members", "collections", "manifests")
        for member in members + [{"id": page} if isinstance(page, str) else page for page in pages if page]:
            if url := _web_url(_id_of(member)):
                yield Item(url, Kind.IIIF, None)
            else:
                self.notices.append(f"left out {_shown(_id_of(member))} of {self.location}: {_NOT_WEB}")

    def read(self, address: str, side: int | None = None) -> bytes:
        about = json.loads(address)
        if not is_web_url(url := about["url"]):
            raise ImageError(self.location, _NOT_WEB)
        if side and (size := about.get("size")) and side < max(size):
            width = math.ceil(size[0] * side / max(size))  # "w," is the one form that level 1 of both versions has
            url = varied(url, partial(_WHOLE.sub, f"/full/{width},/"))
        return content_at(url)


def _item(label: str, canvas: dict[str, Any], image: dict[str, Any], about: dict[str, Any]) -> Item:
    """Return the item for one image on a canvas. Its service is asked for its size only if that is in doubt."""
    service = next(filter(_is_image_service, _all(image, "service")), {})
    address: dict[str, Any] = {"url": _web_url(_id_of(image))}
    if (base := _id_of(service)) and "level0" not in str(service.get("profile")):
        start, mark, query = base.partition("?")
        if "=/" in query or query.lower().startswith("iiif="):  # IIPImage has the path in the query
            start, mark, query = base, "", ""
        start = start.rstrip("/").removesuffix("/info.json")
        is_3 = _type_of(service) == "ImageService3" or "image/3" in str(service.get("@context"))
        if url := _web_url(f"{start}/full/{'max' if is_3 else 'full'}/0/default.jpg{mark}{query}"):
            sizes = {size for size in map(_size_of, (image, canvas)) if size}
            size = _size_of(service) or (sizes.pop() if len(sizes) == 1 else _stated_size(start, mark + query))
            address, about = {"url": url, "size": size}, about | {"iiif_image": url}
    refusal = None if address["url"] else ImageError(label, _NOT_WEB)
    return Item(label, Kind.IIIF, json.dumps(address), json.dumps(address), about, content=refusal)


def _stated_size(service: str, query: str) -> tuple[int, int] | None:
    """Return the size in a service's info.json. Without it, the picture is fetched whole."""
    try:
        url = remember(f"{service}/info.json{query}", with_login=False)
        return _size_of(_parsed(url, content_at(url, LIMITS.max_text_bytes)))
    except ImageError:
        return None


def _images_on(canvas: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the images that are painted on a canvas. Of a choice, that is the default."""
    painted = [annotation for page in _all(canvas, "items") for annotation in _all(page, "items")]
    for annotation in painted + _all(canvas, "images"):
        for body in _all(annotation, "body", "resource"):
            while inner := _all(body, "default", "items", "item", "source", "full"):
                body = inner[0]
            if _type_of(body) in ("Image", ""):
                yield body


def _is_image_service(service: dict[str, Any]) -> bool:
    said = f"{service.get('@context')} {service.get('profile')}"
    return _type_of(service) in ("ImageService2", "ImageService3") or bool(re.search(r"api/image/[23]/", said))


def _parsed(name: str, text: bytes) -> dict[str, Any]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        raise ImageError(name, "it is not JSON, or is cut off", transient=True) from None
    return document if isinstance(document, dict) else {}


def _all(node: dict[str, Any], *names: str) -> list[dict[str, Any]]:
    """Return the objects under these names, where JSON-LD allows one or a list."""
    values = (value if isinstance(value, list) else [value] for value in map(node.get, names))
    return [each for some in values for each in some if isinstance(each, dict)]


def _id_of(node: Any) -> str:
    return str(node.get("id") or node.get("@id") or "") if isinstance(node, dict) else ""


def _type_of(node: dict[str, Any]) -> str:
    return str(node.get("type") or node.get("@type") or "").rpartition(":")[2]


def _size_of(node: dict[str, Any]) -> tuple[int, int] | None:
    sides = [str(node.get(name)) for name in ("width", "height")]
    return (int(sides[0]), int(sides[1])) if all(re.fullmatch(r"[1-9]\d{0,5}", side) for side in sides) else None


def _label_of(node: dict[str, Any]) -> str | None:
    """Return the label in its first language."""
    label = node.get("label")
    while label and isinstance(label, dict | list):
        label = label[0] if isinstance(label, list) else label.get("@value", next(iter(label.values())))
    return str(label) if label else None


def _web_url(url: str) -> str | None:
    """Return a URL of a manifest in its public form, or None if it must not be fetched."""
    try:
        return remember(url, with_login=False) if is_web_url(url) else None
    except InputError:
        return None


def _shown(name: str) -> str:
    """Return an id of a manifest without credentials. Its fragment may be what tells canvases apart."""
    start, mark, fragment = name.partition("#")
    return public(start.replace("::", ":")) + mark + fragment if is_url(name) else name
