"""The same pictures packed as each kind of source, and a web server on loopback that can be slow or faulty."""

import hashlib
import io
import json
import re
import tarfile
import threading
import time
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

from PIL import Image

Files = Mapping[str, bytes]
_SAVED = (2020, 1, 1, 0, 0, 0)


def write_zip(path: Path, files: Files, compression: int = zipfile.ZIP_DEFLATED) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name, _SAVED), content, compression)
    return path


def write_tar(path: Path, files: Files | Iterable[tuple[str, bytes]]) -> Path:
    """Write a tar that is compressed as its suffix says."""
    path.parent.mkdir(parents=True, exist_ok=True)
    mode: Any = f"w:{path.suffix[1:].removeprefix('tar')}"
    with tarfile.open(path, mode) as archive:
        for name, content in files.items() if isinstance(files, Mapping) else files:
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def write_parquet(path: Path, files: Files, named: bool = True, rows: int = 100, **columns: Any) -> Path:
    """Write the pictures as Hugging Face's datasets does, in row groups of `rows`."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    images = [{"bytes": content, "path": name if named else None} for name, content in files.items()]
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    pq.write_table(pa.table({"image": pa.array(images, kind), **columns}), path, row_group_size=rows)
    return path


def manifest_of(base: str, files: Files, version: int = 3) -> dict[str, Any]:
    """Return a manifest in the shape of the specification's examples, for pictures that a `Site` serves at `base`."""
    canvases = []
    for name, content in files.items():
        width, height = Image.open(io.BytesIO(content)).size
        size, canvas, service = {"width": width, "height": height}, f"{base}/canvas/{name}", f"{base}/iiif/{name}"
        if version == 3:
            image = {"id": f"{service}/full/max/0/default.jpg", "type": "Image", "format": "image/jpeg", **size}
            body = image | {"service": [{"id": service, "type": "ImageService3", "profile": "level1"}]}
            painting = {"id": f"{canvas}/a", "type": "Annotation", "motivation": "painting", "target": canvas}
            page = {"id": f"{canvas}/p", "type": "AnnotationPage", "items": [painting | {"body": body}]}
            canvases.append({"id": canvas, "type": "Canvas", "label": {"en": [f"f. {name}"]}, **size, "items": [page]})
        else:
            api = "http://iiif.io/api/image/2"
            about = {"@context": f"{api}/context.json", "@id": service, "profile": f"{api}/level1.json"}
            image = {"@id": f"{service}/full/full/0/default.jpg", "@type": "dctypes:Image", **size, "service": about}
            images = [{"@type": "oa:Annotation", "motivation": "sc:painting", "resource": image, "on": canvas}]
            canvases.append({"@id": canvas, "@type": "sc:Canvas", "label": f"f. {name}", **size, "images": images})
    context = {"@context": f"http://iiif.io/api/presentation/{version}/context.json"}
    if version == 3:
        return context | {"id": base, "type": "Manifest", "label": {"none": ["Book"]}, "items": canvases}
    sequences = [{"@type": "sc:Sequence", "canvases": canvases}]
    return context | {"@id": base, "@type": "sc:Manifest", "label": "Book", "sequences": sequences}


class Site(ThreadingHTTPServer):
    """Serves `files` with ETags and ranges, and each as a IIIF image service under /iiif/.

    `faults` holds, by path, what the next requests get instead: "cut", or a status with its headers.
    """

    request_queue_size = 64

    def __init__(self, files: Files | None = None, delay: float = 0) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.delay, self.url = dict(files or {}), delay, f"http://127.0.0.1:{self.server_port}"
        self.faults = defaultdict[str, list[Any]](list)
        self.ranges = True
        self.admits = lambda request: True
        self.log: list[tuple[str, int, float]] = []  # each answer's path, status and time
        self.open_requests: set[object] = set()
        self.most_open = 0

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
        self.files = {}  # for the connections that are still open

    def handle_error(self, *_: object) -> None:
        """Say nothing of a client that hangs up."""

    def publish(self, name: str, document: Mapping[str, Any]) -> str:
        self.files[name] = json.dumps(document).encode()
        return f"{self.url}/{name}"

    def content_at(self, path: str) -> bytes | None:
        if not (asked := re.fullmatch(r"iiif/(.+)/(?:info\.json|full/(?:full|max|(\d+),)/0/default\.jpg)", path)):
            return self.files.get(path)
        if (content := self.files.get(asked[1])) is None or not (asked[2] or path.endswith("json")):
            return content
        image = Image.open(io.BytesIO(content))
        if not asked[2]:
            return json.dumps({"width": image.width, "height": image.height}).encode()
        size = int(asked[2]), round(image.height * int(asked[2]) / image.width)
        image.resize(size).save(reduced := io.BytesIO(), "JPEG", quality=90)
        return reduced.getvalue()


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    server: Site

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        site, path = self.server, self.path[1:].partition("?")[0]
        site.open_requests.add(self)
        site.most_open = max(site.most_open, len(site.open_requests))
        time.sleep(site.delay)
        site.open_requests.discard(self)
        fault = site.faults[path].pop(0) if site.faults[path] else None
        status, headers, body = (fault[0], fault[1], b"") if isinstance(fault, tuple) else self._answer(path)
        site.log.append((path, status, time.monotonic()))
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.close_connection = fault == "cut"
        with suppress(OSError):
            self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    def _answer(self, path: str) -> tuple[int, dict[str, Any], bytes]:
        if not self.server.admits(self):
            return 403, {}, b""
        if (content := self.server.content_at(path)) is None:
            return 404, {}, b""
        headers = {"ETag": f'"{hashlib.sha256(content).hexdigest()[:16]}"'}
        if self.headers["If-None-Match"] == headers["ETag"]:
            return 304, headers, b""
        if self.server.ranges and (asked := re.fullmatch(r"bytes=(\d+)-", self.headers["Range"] or "")):
            part = {"Content-Range": f"bytes {asked[1]}-{len(content) - 1}/{len(content)}"}
            return 206, headers | part, content[int(asked[1]) :]
        return 200, headers, content
