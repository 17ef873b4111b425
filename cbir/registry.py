"""Tables from a method's name to its class, imported on first use."""

from collections.abc import Iterator
from itertools import chain
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar

from cbir.errors import InputError

T = TypeVar("T")


class Registry(Generic[T]):
    """A table of the alternatives at one stage. It also offers the rows of any `included` tables."""

    def __init__(self, stage: str, /, *included: "Registry[Any]", **rows: str) -> None:
        self._stage, self._included = stage, included
        self._rows: dict[str, str | type[T]] = {}
        self.register(**rows)

    def register(self, **rows: str | type[T]) -> None:
        """Add rows, each as `name=Class` or `name="module:Class"`. An underscore in a name is a hyphen."""
        self._rows |= {name.replace("_", "-"): row for name, row in rows.items()}

    def __iter__(self) -> Iterator[str]:
        return chain(self._rows, *self._included)

    def __getitem__(self, name: str) -> type[T]:
        for table in (self, *self._included):
            if row := table._rows.get(name):
                return resolve_name(row) if isinstance(row, str) else row
        raise InputError(f"unknown {self._stage} {name!r}; choose from {', '.join(self)}")
