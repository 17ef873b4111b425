"""Content that is not JSON."""

import io
from collections.abc import Iterable
from typing import Any

from fastapi import Response

from cbir.rows import Row, write_rows

FILE: Any = {"response_class": Response, "responses": {200: {"content": {"text/csv": {}}}}}
REPORT: Any = {"response_class": Response, "responses": {200: {"content": {"text/html": {}}}}}


def download(name: str, content: bytes, kind: str = "application/octet-stream") -> Response:
    return Response(content, media_type=kind, headers={"Content-Disposition": f'attachment; filename="{name}"'})


def as_csv(name: str, rows: Iterable[Row]) -> Response:
    """Return rows as a download with a byte order mark, without which Excel does not read UTF-8."""
    write_rows(text := io.StringIO(), rows)
    return download(f"{name}.csv", text.getvalue().encode("utf-8-sig"), "text/csv")
