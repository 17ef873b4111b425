"""Serving the page's own files."""

import os
from pathlib import Path
from typing import Any

from starlette.responses import Response
from starlette.staticfiles import StaticFiles

# Not from `mimetypes`, as Windows' registry may call a script plain text, which browsers do not run.
_TYPES = {
    ".css": "text/css; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}


_FOLDER = Path(__file__).parent / "static"
_PATHS = {f"/{file.name}" for file in _FOLDER.iterdir() if file.suffix != ".html"}


def is_page_file(path: str) -> bool:
    """Its scripts, styles and icon say nothing of the index, so they need no token."""
    return path in _PATHS


def page(status: int) -> Response:
    return Response((_FOLDER / "index.html").read_bytes(), status, media_type=_TYPES[".html"])


class PageFiles(StaticFiles):
    def __init__(self) -> None:
        super().__init__(directory=_FOLDER, html=True)

    def file_response(self, full_path: str | os.PathLike[str], *arguments: Any, **options: Any) -> Response:
        response = super().file_response(full_path, *arguments, **options)
        response.headers["Content-Type"] = _TYPES.get(Path(full_path).suffix, "application/octet-stream")
        return response
