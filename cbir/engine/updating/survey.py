"""Comparing folders with the catalogue, to find what an update has to do. Nothing here writes."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from cbir.engine.results import Skipped, UpdateReport
from cbir.engine.snapshot.identity import fingerprint, same_file
from cbir.engine.updating.sources import Source
from cbir.errors import ImageError, InputError
from cbir.images.finding import Exclusions, Walk, is_litter
from cbir.images.formats import has_image_suffix
from cbir.parallel import stream
from cbir.store import Record, Stamp, Store
from cbir.store.roots import Kind


@dataclass
class Plan:
    roots: dict[str, Kind] = field(default_factory=dict)
    follow: list[tuple[Record, str, Stamp, bytes | None]] = field(default_factory=list)  # moved or only touched
    drop: list[Record] = field(default_factory=list)
    extract: list[Source] = field(default_factory=list)


class Survey:
    """Looks at `paths`, or at everything recorded if that is None. `restore` lets named paths undo a removal."""

    def __init__(
        self, store: Store, paths: Sequence[str] | None, exclude: Iterable[str], restore: bool, report: UpdateReport
    ) -> None:
        self._store, self._paths, self._restore, self._report = store, paths, restore, report
        self._exclusions = Exclusions(exclude)
        self._plan = Plan()
        self._folders: list[str] = []
        with store.reading() as catalogue:
            self._roots, self._records = catalogue.roots, catalogue.under(paths)

    def plan(self, workers: int) -> Plan:
        named = self._sort_paths()
        present, vanished = self._look(named)
        doubtful = {}
        for path, stamp in present.items():
            record = self._records.get(path)
            if record and record.removed and self._restore and path in named:
                self._plan.drop.append(self._records.pop(path))
                record = None
            if record and record.stamp == stamp and not record.passing:
                self._report.unchanged += not record.removed and not record.problem
                if record.removed and path in named:
                    self._report.notices.append(f"{path} was removed and stays out; add it by name to bring it back")
            else:
                doubtful[path] = stamp
        claimed = self._follow_content(doubtful, {record.id for record in vanished}, workers)
        self._drop_vanished([record for record in vanished if record.id not in claimed])
        return self._plan

    def _sort_paths(self) -> dict[str, None]:
        """Note the folders to walk, and return the files that were named one by one."""
        if self._paths is None:
            self._folders = self._roots.of_kind(Kind.WATCHED)
            return {}
        named, unknown = [], []
        for path in self._paths:
            standing = self._roots.standing(path)
            if standing == Kind.REMOVED and not self._restore:
                self._report.notices.append(f"{path} was removed and stays out; add it by name to bring it back")
            elif os.path.isdir(path):
                self._folders.append(path)
                if standing != Kind.WATCHED and not same_file(str(self._store.folder), path):
                    self._plan.roots[path] = Kind.WATCHED
            elif os.path.lexists(path):
                named.append(path)
            elif path not in self._records and not self._roots.at(path):
                unknown.append(path)
        for path in unknown:
            if any(known.startswith(os.path.join(path, "")) for known in self._records):
                continue
            # One lost photo in a list should not stop the rest, but a mistyped folder should.
            if len(unknown) == len(self._paths) or not has_image_suffix(path):
                raise InputError(f"{path} does not exist")
            self._report.skipped.append(Skipped(path, Path(path), "no such file"))
        return {path: None for path in named if not is_litter(os.path.basename(path)) and not self._excluded(path)}

    def _excluded(self, path: str) -> bool:
        if not self._exclusions:
            return False
        tops = [root.path for root in self._roots.around(path) if root.kind == Kind.WATCHED]
        tops += [folder for folder in self._plan.roots if path.startswith(os.path.join(folder, ""))]
        return self._exclusions.match(path, min(tops, key=len, default=os.path.dirname(path)))

    def _left_out(self, path: str) -> bool:
        root = self._roots.at(path)
        return (root is not None and root.kind == Kind.REMOVED) or self._excluded(path)

    def _look(self, named: Iterable[str]) -> tuple[dict[str, Stamp], list[Record]]:
        """The files that are there, each under one path, and the records of those that are not."""
        walk = Walk(self._left_out)
        walk.avoid(self._store.folder)
        seen = dict.fromkeys([*walk.files(*self._folders), *named])
        self._report.passed_over = dict(walk.passed_over.most_common())
        if self._paths and not seen and not self._records and not self._report.notices:
            causes = "".join(f"; cannot read {folder}: {cause}" for folder, cause in walk.unreadable.items())
            others = f" among {walk.passed_over.total()} other files" if walk.passed_over else ""
            raise InputError(f"found no images in {', '.join(self._paths[:3])}{others}{causes}")
        self._plan.roots |= {folder: Kind.ANCHOR for folder in walk.mounts if not self._roots.at(folder)}
        self._report.notices += [
            f"cannot read the folder {folder} ({cause}); any images indexed from it are kept"
            for folder, cause in walk.unreadable.items()
            if os.path.lexists(folder)
        ]

        # A file with several paths keeps the one that it is known by, or else gets its real one.
        known = sorted(self._records, key=lambda path: not self._records[path].removed)
        new = sorted((path for path in seen if path not in self._records), key=os.path.islink)
        present, vanished, inodes = {}, [], set()
        for path in known + new:
            record = self._records.get(path)
            if record and path not in seen and self._excluded(path):
                self._drop(record)
                continue
            try:
                status = os.stat(path)
            except OSError as error:
                if record and isinstance(error, FileNotFoundError | NotADirectoryError) and not os.path.islink(path):
                    vanished.append(record)
                elif path in seen:
                    present[path] = Stamp()  # extraction reports the cause, and keeps what the index has
                continue
            inode = status.st_dev, status.st_ino
            if (status.st_ino and inode in inodes) or os.path.isdir(path):
                if record:
                    self._drop(record)
            else:
                inodes.add(inode)
                present[path] = Stamp.of(status)
        return present, vanished

    def _follow_content(self, doubtful: dict[str, Stamp], vacated: set[int], workers: int) -> set[int]:
        """Plan for new and changed files, extracting only unknown content. Returns the records that moved."""
        with self._store.reading() as catalogue:
            familiar = [path for path, stamp in doubtful.items() if stamp.size and catalogue.has_size(stamp.size)]
        digests = dict(zip(familiar, stream(_digest, familiar, workers), strict=True))
        with self._store.reading() as catalogue:
            twins = {
                path: catalogue.with_content(doubtful[path].size, digest) for path, digest in digests.items() if digest
            }

        for path in list(doubtful):
            record, digest = self._records.get(path), digests.get(path)
            if record and digest and record.digest == digest and not record.passing:
                self._plan.follow.append((record, path, doubtful.pop(path), digest))
                self._report.unchanged += not record.removed and not record.problem
            elif record:
                vacated.add(record.id)

        claimed: set[int] = set()
        settled = set()
        dropped = {record.id for record in self._plan.drop}
        for path, candidates in twins.items():
            for twin in candidates if path in doubtful else ():
                if twin.name is not None or twin.path == path or twin.id in claimed or twin.id in dropped:
                    continue
                elsewhere = twin.path not in self._records
                if elsewhere and same_file(twin.path, path):
                    self._report.unchanged += 1
                elif not twin.problem and (twin.id in vacated or (elsewhere and not os.path.lexists(twin.label))):
                    claimed.add(twin.id)
                    self._plan.follow.append((twin, path, doubtful[path], twin.digest))
                    self._report.moved += not twin.removed
                else:
                    continue
                settled.add(path)
                break

        for path, stamp in doubtful.items():
            record = self._records.get(path)
            previous = record if record and record.id not in claimed else None
            if path in settled:
                if previous:
                    self._drop(previous)
            elif previous and previous.removed:
                self._plan.follow.append((previous, path, stamp, _digest(path)))
            else:
                self._plan.extract.append(Source(path, previous=previous))
        return claimed

    def _drop_vanished(self, records: Iterable[Record]) -> None:
        """A file counts as deleted only while its root still shows some image; otherwise the drive may be unplugged."""
        reachable = cache(lambda folder: next(Walk().files(folder), None) is not None)
        kept: Counter[str] = Counter()
        for record in records:
            root = self._roots.around(os.path.dirname(record.label))[0].path
            if reachable(root):
                self._drop(record)
            elif not record.removed:
                kept[root] += 1
        for root, count in kept.items():
            state = "has no images in it" if os.path.isdir(root) else "is missing"
            self._report.notices.append(
                f"{root} {state}; its {count} indexed file(s) are kept. If it moved, use `cbir index --relocate"
                " OLD NEW`; if it is gone for good, `cbir remove` it"
            )

    def _drop(self, record: Record) -> None:
        self._plan.drop.append(record)
        self._report.removed += not record.removed and not record.problem


def _digest(path: str) -> bytes | None:
    with suppress(ImageError):
        return fingerprint(path)[1]
    return None
