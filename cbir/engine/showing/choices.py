"""A person's choice of which copies to keep, checked so that acting on it loses no picture."""

import hashlib
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from cbir.duplicates.dependents import is_discarded
from cbir.engine.discovering.copy_groups import Copy, Groups
from cbir.engine.snapshot.identity import same_file
from cbir.errors import InputError
from cbir.locators import WHOLE


def name_of(group: Sequence[Copy]) -> str:
    """Return a digest of a group's members, as a choice holds only while they stay the same."""
    return hashlib.sha256(ascii(sorted((copy.key, copy.id, copy.bytes) for copy in group)).encode()).hexdigest()[:16]


def version_of(groups: Groups) -> str:
    """Return a digest of the groups' members, and of which of them are redundant."""
    return hashlib.sha256(
        ascii([(name_of(group), [copy.key for copy in group if copy.redundant]) for group in groups]).encode()
    ).hexdigest()[:16]


def can_go(copy: Copy) -> bool:
    """Return whether a copy is a whole file, and so could be deleted."""
    return copy.path is not None and copy.locator == WHOLE


def as_chosen(groups: Groups, kept: Mapping[str, Collection[int]]) -> Groups:
    """Return the groups with just those copies `redundant` that are not kept.

    `kept` has the keys for some groups, by their `name_of`.
    What was kept in a group that has changed since still stays.
    """
    chosen, ever_kept = Groups(), {key for keys in kept.values() for key in keys}
    for group in groups:
        if (keys := kept.get(name_of(group))) is not None:
            chosen.append([replace(copy, redundant=can_go(copy) and copy.key not in keys) for copy in group])
        else:
            chosen.append([replace(copy, redundant=copy.redundant and copy.key not in ever_kept) for copy in group])
    return chosen


def require_a_file_stays(groups: Groups) -> None:
    """Refuse groups of which one would have no file left, once its redundant copies are deleted."""
    for number, group in enumerate(groups, 1):
        going = [str(copy.path) for copy in group if copy.redundant]
        staying = (str(copy.path) for copy in group if not copy.redundant and copy.path)
        if going and not any(_outlasts(path, going) for path in staying):
            raise InputError(f"group {number}, with {group[0].id}, would keep no file; keep at least one")


def _outlasts(path: str, going: Sequence[str]) -> bool:
    """Return whether a file is still there once these are deleted. A link does not outlast its target."""
    deleted = any(same_file(path, other) and not os.path.islink(other) for other in going)
    return os.path.isfile(path) and not (deleted or is_discarded(path))
