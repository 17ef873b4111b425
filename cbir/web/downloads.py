"""Content that is not JSON."""

import base64
import io
from collections.abc import Iterable
from typing import Any

from fastapi import Response

from cbir.rows import Row, write_rows

FILE: Any = {"response_class": Response, "responses": {200: {"content": {"text/csv": {}}}}}


def data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def download(name: str, content: bytes, kind: str = "application/octet-stream") -> Response:
    return Response(content, media_type=kind, headers={"Content-Disposition": f'attachment; filename="{name}"'})


def as_csv(name: str, rows: Iterable[Row]) -> Response:
    """With a byte order mark, without which Excel does not read UTF-8."""
    write_rows(text := io.StringIO(), rows)
    return download(f"{name}.csv", text.getvalue().encode("utf-8-sig"), "text/csv")
