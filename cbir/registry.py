"""Tables from a method's name to its class, imported on first use."""

from collections.abc import Iterator
from pkgutil import resolve_name
from typing import Generic, TypeVar

from cbir.errors import InputError

T = TypeVar("T")


class Registry(Generic[T]):
    """The alternatives at one stage."""

    def __init__(self, stage: str, /, **rows: str) -> None:
        self._stage = stage
        self._rows: dict[str, str | type[T]] = {}
        self.register(**rows)

    def register(self, **rows: str | type[T]) -> None:
        """Add rows, each as `name=Class` or `name="module:Class"`. An underscore in a name is a hyphen."""
        self._rows |= {name.replace("_", "-"): row for name, row in rows.items()}

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __getitem__(self, name: str) -> type[T]:
        if name not in self._rows:
            raise InputError(f"unknown {self._stage} {name!r}; choose from {', '.join(self._rows)}")
        return resolve_name(row) if isinstance(row := self._rows[name], str) else row
