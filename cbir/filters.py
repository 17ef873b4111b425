"""Reading the values of `options.Filter`, as programs give them and as people type them."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from typing import Any

import numpy as np

from cbir.errors import InputError

_ISO_TIME = re.compile(r"(\d{4})(?:-(\d\d?)(?:-(\d\d?)(?:[T ](\d\d?):(\d\d)(?::(\d\d))?)?)?)?")
_MAX_DEPTH = 32  # of nested metadata; some libraries that write JSON refuse much more
_PRECISIONS = (4, 7, 10, 13, 16, 19)  # characters of an ISO time, up to each field


def paths_of(name: str, given: Any) -> tuple[str, ...]:
    """Read one path or glob, or several, for the option `name`."""
    paths = list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
    for path in paths:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in os.fsdecode(path):
            raise InputError(f"{name} takes paths, and {path!r} is not one")
    return tuple(os.path.expanduser(os.fsdecode(path)) for path in paths)


def period_of(given: Any) -> str:
    """Read a time or a period as FROM..TO, where each is the start of an ISO time, or empty.

    >>> period_of("2019..2020-6"), period_of(2019), period_of((date(2020, 2, 29), None))
    ('2019..2020-06', '2019..2019', '2020-02-29..')
    """
    ends = list(given) if isinstance(given, tuple | list) else given.split("..") if isinstance(given, str) else [given]
    try:
        first, last = map(_iso_prefix, ends * 2 if len(ends) == 1 else ends)
    except ValueError:
        first = last = ""
    if not first and not last:
        raise InputError(f"taken is a time or a period, as in 2019, 2019..2020-06 or 2020-06-15.., not {given!r}")
    if last and first[: len(last)] > last:
        raise InputError(f"the period {first}..{last} ends before it begins")
    return f"{first}..{last}"


def _iso_prefix(given: object) -> str:
    text = given.isoformat()[: _PRECISIONS[-1]] if isinstance(given, date) else "" if given is None else str(given)
    if not (text := text.strip()):
        return ""
    if not (found := _ISO_TIME.fullmatch(text)):
        raise ValueError(text)
    fields: list[Any] = [int(field) for field in found.groups() if field]
    return datetime(*fields, *[1] * (3 - len(fields))).isoformat()[: _PRECISIONS[len(fields) - 1]]


def conditions_of(given: Any) -> tuple[tuple[str, tuple[str, ...]], ...]:
    """Read a mapping, or texts such as "shelf=b", as each name with the values that it may have."""
    wanted: dict[str, list[str]] = {}
    several = isinstance(given, Iterable) and not isinstance(given, str)
    for condition in given.items() if isinstance(given, Mapping) else given if several else [given]:
        match condition.split("=", 1) if isinstance(condition, str) else condition:
            case (str(name), values) if name:
                listed = values if isinstance(values, list | tuple | set | frozenset | range | np.ndarray) else [values]
                wanted.setdefault(name, []).extend(map(text_of, listed))
            case _:
                raise InputError(f"where takes a name and a value, as in shelf=b, not {condition!r}")
    return tuple((name, tuple(values)) for name, values in wanted.items())


def text_of(value: object) -> str:
    """Return a value as the text by which it is compared, since a command or a table cannot tell 7 from "7"."""
    return value if isinstance(value, str) else json_of(value)


def json_of(value: object) -> str:
    """Return a value as the JSON that is stored, or raise if JSON cannot hold it."""

    def plain(other: Any) -> Any:
        if isinstance(other, np.generic | np.ndarray):
            return other.tolist()
        raise TypeError(f"it is of type {type(other).__name__}")

    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, default=plain)
        text.encode()  # half of a surrogate pair is no text
        if _depth(value) > _MAX_DEPTH:
            raise ValueError(f"it is nested more than {_MAX_DEPTH} deep")
        return text
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"metadata holds JSON values, and one is not: {error}") from None


def _depth(value: object) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else None
    return 0 if inner is None else 1 + max(map(_depth, inner), default=0)
