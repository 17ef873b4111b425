"""Finding the record that a user means."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from cbir.engine.snapshot.identity import records_of_image
from cbir.images import file_of
from cbir.store import Catalogue, Record
from cbir.text import composed


def record_named(catalogue: Catalogue, name: object) -> Record | None:
    """The one that has images under this id, or else at this path."""
    found = [catalogue.named(str(name))]
    if isinstance(name, str | os.PathLike) and not found[0] and "\0" not in (path := file_of(name) or ""):
        found = [catalogue.under([path]).get(path)]
        if not found[0] and os.path.isfile(path):  # it may be indexed by another path
            found += records_of_image(catalogue, path)
    return next((record for record in found if record and catalogue.keys_of(record)), None)


class Names:
    """For the rows of a table: by id, by a path from `folder`, or by an ending that only one path has."""

    def __init__(self, records: Iterable[Record], folder: Path) -> None:
        self._folder, self._exact = folder, {record.label: record for record in records}
        self._by_file_name, self._found = defaultdict(list), dict[str, list[Record]]()
        for label, record in self._exact.items():
            self._by_file_name[_folded(label).rpartition("/")[2]].append(record)

    def candidates(self, name: str) -> list[Record]:
        if name not in self._found:
            self._found[name] = self._look_up(name)
        return self._found[name]

    def is_known(self, name: str) -> bool:
        return bool(self.candidates(name))

    def fault(self, name: str) -> str | None:
        """Why it does not mean exactly one record."""
        if (count := len(self.candidates(name))) == 1:
            return None
        cause = f"could be any of {count} images; give its folder too" if count else "is not in the index"
        return f"{name or 'an empty name'} {cause}"

    def _look_up(self, name: str) -> list[Record]:
        for label in (name, os.path.abspath(self._folder / os.path.expanduser(name.replace("\\", "/")))):
            if label in self._exact:
                return [self._exact[label]]
        ending = _folded(name).removeprefix("./")
        alike = self._by_file_name.get(ending.rpartition("/")[2], ())
        return [record for record in alike if f"/{_folded(record.label)}".endswith(f"/{ending}")]


def _folded(name: str) -> str:
    return composed(name).lower().replace("\\", "/")
