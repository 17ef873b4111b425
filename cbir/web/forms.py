"""The fields of requests."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import Field
from difflib import get_close_matches
from inspect import Parameter, Signature
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, HTTPException, Query, Request, UploadFile

import cbir
from cbir.images import ImageLike, check_header
from cbir.options import Filter, SearchOptions, is_repeatable, offered
from cbir.text import printable
from cbir.web import schemas

MOST_PIXELS = 120_000_000
_MAX_OFFSET = 2**40
_LONGEST_TEXT = 500
_ESCAPED = re.compile(r"\\u(dc[89a-f][\da-f])")


def _options_of(kind: type, place: Callable[..., Any]) -> Any:
    """Return a dependency that gives the fields of `kind` that a request may set."""

    async def options(**given: Any) -> dict[str, Any]:
        if given["within"]:  # as `schemas.Text` has spelled the bytes of a name that is not UTF-8
            given["within"] = [_ESCAPED.sub(lambda byte: chr(int(byte[1], 16)), path) for path in given["within"]]
        return given

    def parameter(field: Field) -> Parameter:
        longest = _LONGEST_TEXT if field.metadata["metavar"] else None
        default = place(field.default, description=field.metadata["help"], max_length=longest)
        annotation = list[str] | None if is_repeatable(field) else field.type
        return Parameter(field.name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)

    fields = (field for field in offered(kind).values() if field.metadata["http"])
    options.__signature__ = Signature(list(map(parameter, fields)))  # type: ignore[attr-defined]
    return Depends(options)


Offset = Annotated[int, Query(ge=0, le=_MAX_OFFSET)]
Limit = Annotated[int, Query(ge=1, le=500)]
Stages = Annotated[dict[str, Any], _options_of(SearchOptions, Form)]
Narrowed = Annotated[dict[str, Any], _options_of(Filter, Query)]
NarrowedInForm = Annotated[dict[str, Any], _options_of(Filter, Form)]


def router() -> APIRouter:
    refusals: Any = {"4XX": {"model": schemas.Problem}}
    return APIRouter(prefix="/api", responses=refusals, dependencies=[Depends(_only_known_fields)])


async def _only_known_fields(request: Request) -> None:
    """Refuse unknown and repeated fields. FastAPI would pass over the first, and keep the last of the second."""
    schema = request.app.openapi()
    operation = schema["paths"][request.scope["route"].path_format][request.method.lower()]
    in_address = {each["name"]: each["schema"] for each in operation.get("parameters", ()) if each["in"] == "query"}
    in_form = {}
    for body in operation.get("requestBody", {}).get("content", {}).values():
        reference = body["schema"].get("allOf", [body["schema"]])[0]["$ref"]
        in_form = schema["components"]["schemas"][reference.rpartition("/")[2]]["properties"]
    _check("the address", (name for name, _ in request.query_params.multi_items()), in_address)
    _check("the form", (name for name, _ in (await request.form()).multi_items()), in_form)


def _check(place: str, names: Iterable[str], known: dict[str, Any]) -> None:
    for name, count in Counter(names).items():
        if name not in known:
            listed = f"it takes {', '.join(known) or 'none'}"
            cure = next((f"did you mean `{near}`?" for near in get_close_matches(name[:40], known, 1)), listed)
            raise cbir.InputError(f"{place} has the unknown field `{printable(name[:40])}`; {cure}")
        if count > 1 and not any(kind.get("type") == "array" for kind in known[name].get("anyOf", [known[name]])):
            raise cbir.InputError(f"`{name}` takes one value, but was given {count} times")


@contextmanager
def reading_upload(upload: UploadFile) -> Iterator[None]:
    """Report an image that cannot be read in the block as a fault of the upload, and so of the caller."""
    try:
        yield
    except cbir.ImageError as error:
        raise cbir.InputError(f"cannot read {upload.filename or 'the upload'}: {error.cause}") from error


def check_pixels(image: ImageLike) -> None:
    width, height = check_header(image)
    if width * height > MOST_PIXELS:
        raise HTTPException(413, f"the upload has more than {MOST_PIXELS // 10**6} megapixels")
