"""Finding the record that a user means."""

import os
from collections import defaultdict
from pathlib import Path

from cbir.engine.snapshot.identity import records_of_image, same_file
from cbir.errors import InputError
from cbir.images import file_of
from cbir.images.formats import has_image_suffix
from cbir.store import Catalogue, Record
from cbir.text import composed
from cbir.urls import is_url, location_of, public


def as_locations(name: object) -> list[str]:
    """Return what a path or URL may be in the index. A member's name is only text, so it may hold ".." or "."."""
    if not isinstance(name, str | os.PathLike) or "\0" in (text := os.fsdecode(name)):
        return []
    if is_url(text):
        return [text, public(text)]
    return [os.path.join(os.getcwd(), os.path.expanduser(text)), location_of(text)]


def record_named(catalogue: Catalogue, name: object) -> Record | None:
    """Return the record that has images under this id, or else at this path."""
    found = [catalogue.named(str(name)) or next(filter(None, map(catalogue.named, as_locations(name))), None)]
    if isinstance(name, str | os.PathLike) and not found[0] and "\0" not in (path := file_of(name) or ""):
        found = [catalogue.under([path]).get(path)]
        if not found[0] and os.path.isfile(path):  # it may be indexed by another path
            found += records_of_image(catalogue, path)
    return next((record for record in found if record and catalogue.keys_of(record)), None)


class Names:
    """Finds the record that a row of a table names: by id, by a path from `folder`, or by an ending of one path.

    A file's extension may be left out. Removed and skipped files count too, so that a row about one of them is not
    given to a namesake.
    """

    def __init__(self, catalogue: Catalogue, folder: Path) -> None:
        indexed = {record.label: record for record in catalogue.indexed()}
        self._indexed, self._folder = {record.id for record in indexed.values()}, folder
        gone = {record.label: record for record in catalogue.left_out() if record.path}
        self._by_label, self._by_file_name = gone | catalogue.under(None) | indexed, defaultdict(list)
        self._folders = {os.path.dirname(record.path) for record in self._by_label.values() if record.path}
        self._endings: dict[str, dict[str, list[Record]]] = {}  # for each file name that was asked for
        for label, record in self._by_label.items():
            for spelling in _spellings(label):
                self._by_file_name[spelling.rpartition("/")[2]].append((spelling, record))

    def is_known(self, name: str) -> bool:
        return bool(self._candidates(name))

    def record(self, name: str) -> Record:
        """Return the one indexed record that the name means, or raise an `InputError` that says why there is none."""
        if len(found := self._candidates(name)) > 1:
            raise InputError(f"{name} could be any of {len(found)} images; give its folder and extension too")
        if not found or found[0].id not in self._indexed:
            raise InputError(f"{name or 'an empty name'} is not in the index")
        return found[0]

    def _candidates(self, name: str) -> list[Record]:
        if "\0" in name:
            return []
        path = os.path.abspath(os.path.join(self._folder, os.path.expanduser(name.replace("\\", "/"))))
        if exact := self._by_label.get(name) or self._by_label.get(path):
            return [exact]
        if found := self._ending_with(_folded(path)):
            return found
        found = self._ending_with(_folded(name).removeprefix("./"))
        # Where the name makes sense as a path, it does not mean a namesake somewhere else.
        if found and os.path.isfile(path):
            return [record for record in found if same_file(record.path, path)]
        if (folder := os.path.dirname(path)) in self._folders:
            return [record for record in found if not record.path or record.path.startswith(os.path.join(folder, ""))]
        return found

    def _ending_with(self, ending: str) -> list[Record]:
        if (file_name := ending.rpartition("/")[2]) not in self._endings:
            endings = self._endings[file_name] = defaultdict(list)
            for spelling, record in self._by_file_name.get(file_name, ()):
                steps = spelling.split("/")
                for start in range(len(steps)):
                    endings["/".join(steps[start:])].append(record)
        return self._endings[file_name].get(ending, [])


def _spellings(label: str) -> list[str]:
    """Return the label in its folded form, with and without an image's extension."""
    folded = _folded(label)
    return [folded, folded.rpartition(".")[0]] if has_image_suffix(folded) else [folded]


def _folded(name: str) -> str:
    return composed(name).lower().replace("\\", "/")
