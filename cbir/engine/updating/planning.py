"""Comparing folders with the catalogue, to find what an update has to do. Nothing here writes."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from cbir.engine.results import Skipped, UpdateReport
from cbir.engine.snapshot.identity import fingerprint, same_file
from cbir.engine.updating.extraction import ImageInput
from cbir.engine.updating.moves import (
    carried,
    in_renamed_removed_folders,
    kept_by_root,
    moved_and_edited,
    moved_folders,
    paired,
    renumbered_folders,
    where_it_went,
)
from cbir.engine.updating.perceptual import Recogniser, is_another_exposure, thumbnails_of
from cbir.errors import ImageError, InputError
from cbir.images.finding import Exclusions, Walk, is_litter
from cbir.images.formats import has_image_suffix, suffix_of
from cbir.parallel import stream
from cbir.store import Changes, Record, Stamp, Store
from cbir.store.roots import Kind, is_within, lineage


@dataclass
class Plan:
    """What an update has to do."""

    roots: dict[str, Kind] = field(default_factory=dict)
    follow: list[tuple[Record, str | None, Stamp, bytes | None]] = field(default_factory=list)  # moved or only touched
    drop: list[Record] = field(default_factory=list)
    gone: list[Record] = field(default_factory=list)  # removed files that have vanished
    absent: list[Record] = field(default_factory=list)
    keep_out: list[tuple[str, Stamp, bytes | None]] = field(default_factory=list)  # further paths of removed files
    extract: list[ImageInput] = field(default_factory=list)
    archives: list[str] = field(default_factory=list)  # in the folders, to be read as sources

    @property
    def changes_records(self) -> bool:
        return any((self.roots, self.follow, self.drop, self.gone, self.absent, self.keep_out))

    def apply(self, changes: Changes, report: UpdateReport) -> None:
        """Make all its changes to the records. Extraction comes afterwards."""
        for path, kind in self.roots.items():
            changes.roots.put(path, kind)
        if orphans := changes.retire(self.drop):
            report.notices.append(
                f"kept the metadata and tags of {orphans} file(s) that have left the index; see `cbir orphans`"
            )
        changes.note_gone(self.gone)
        changes.note_absent(self.absent)
        for change in self.follow:
            changes.follow(*change)
        for path, stamp, digest in self.keep_out:
            changes.insert(path, None, stamp, digest, removed=True)


class UpdatePlanner:
    """Plans the update of `paths`, or of all that is recorded if that is None. `restore` lets paths undo a removal."""

    def __init__(
        self, store: Store, paths: Sequence[str] | None, exclusions: Exclusions, restore: bool, report: UpdateReport
    ) -> None:
        self._store, self._paths, self._exclusions, self._report = store, paths, exclusions, report
        self._plan, self._restore = Plan(), restore
        self._folders: list[str] = []
        self._restored: set[str] = set()  # named files and removed folders that come back
        with store.reading() as catalogue:
            self._roots, self._records = catalogue.roots, catalogue.under(paths)
            self._seeks_archives = catalogue.seeks_archives()
        self._removed_folders = {os.path.realpath(path): path for path in self._roots.of_kind(Kind.REMOVED)}

    def plan(self, workers: int) -> Plan:
        """Walk the folders, compare them with the catalogue, and return the plan."""
        named = self._sort_paths()
        for path, record in list(self._records.items()):
            if record.removed and self._is_restored(path):
                self._plan.drop.append(self._records.pop(path))
        present, vanished = self._look(named)
        doubtful = {}
        for path, stamp in present.items():
            if (known := self._records.get(path)) and known.stamp == stamp and not known.retry and not known.absent:
                self._report.unchanged += not known.removed and not known.problem
                if known.removed and path in named:
                    self._stays_out(path)
            else:
                doubtful[path] = stamp
        claimed = self._follow_content(doubtful, vanished, workers)
        self._settle_vanished([record for record in vanished if record.id not in claimed])
        return self._plan

    def _stays_out(self, path: str, removed: str | None = None) -> None:
        what = "was removed" if removed in (None, path) else f"is {removed}, which was removed,"
        self._report.notices.append(f"{path} {what} and stays out; add it by name to bring it back")

    def _is_restored(self, path: str) -> bool:
        return bool(self._restored) and not self._restored.isdisjoint(lineage(path))

    def _removed_around(self, path: str) -> str | None:
        """Return the removed folder that `path` leads into, by whichever links, unless a watched one lies between."""
        for folder in lineage(os.path.realpath(path)) if self._removed_folders else ():
            if removed := self._removed_folders.get(folder):
                recorded = carried(os.path.realpath(path), folder, removed) or removed
                stays_out = self._roots.standing(recorded) == Kind.REMOVED and not self._is_restored(recorded)
                return removed if stays_out else None
        return None

    def _sort_paths(self) -> dict[str, None]:
        """Note the folders to walk, and return the files that were named one by one."""
        if self._paths is None:
            self._folders = self._roots.of_kind(Kind.WATCHED)
            return {}
        named, unknown = [], []
        for path in self._paths:
            standing = self._roots.standing(path)
            if self._restore and os.path.exists(path) and (standing == Kind.REMOVED or not os.path.isdir(path)):
                self._restored.add(path)
            if removed := self._removed_around(path):
                self._stays_out(path, None if standing == Kind.REMOVED else removed)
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
        return self._excluded(path) or (root is not None and root.kind == Kind.REMOVED and not self._is_restored(path))

    def _look(self, named: Iterable[str]) -> tuple[dict[str, Stamp], list[Record]]:
        """Return the files that are there, each under one path, and the records of those that are not."""
        walk = Walk(self._left_out)
        walk.avoid(self._store.folder)
        seen = dict.fromkeys([*walk.files(*self._folders), *named])
        with self._store.reading() as catalogue:
            archives = [path for path in walk.archives if self._seeks_archives or catalogue.named(path)]
        self._plan.archives, unread = archives, set(walk.archives).difference(archives)
        walk.passed_over.update(map(suffix_of, sorted(unread)))
        self._report.passed_over, self._report.archives = dict(walk.passed_over.most_common()), len(unread)
        if self._paths and not (seen or archives or self._records or self._report.notices):
            causes = "".join(f"; cannot read {folder}: {cause}" for folder, cause in walk.unreadable.items())
            others = f" among {walk.passed_over.total()} other files" if walk.passed_over else ""
            causes += f"; add --archives (archives=True) to read the {len(unread)} archive(s) there" * bool(unread)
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
        new = [path for path in new if not self._removed_around(path)]
        present, vanished, inodes = {}, [], set()
        for path in known + new:
            record = self._records.get(path)
            if record and not record.removed and path not in seen and self._excluded(path):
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
                self._drop(record)
            else:
                inodes.add(inode)
                present[path] = Stamp.of(status)
        return present, vanished

    def _follow_content(self, doubtful: dict[str, Stamp], vanished: list[Record], workers: int) -> set[int]:
        """Plan for new and changed files, extracting only unknown content. Returns the records that moved."""
        with self._store.reading() as catalogue:
            familiar = [path for path, stamp in doubtful.items() if stamp.size and catalogue.has_size(stamp.size)]
        digests = dict(zip(familiar, stream(_digest, familiar, workers), strict=True))
        vacated, unsettled = {record.id for record in vanished}, dict(doubtful)
        for path in doubtful:
            record, digest = self._records.get(path), digests.get(path)
            if record and digest and record.digest == digest and not record.retry:
                self._plan.follow.append((record, path, unsettled.pop(path), digest))
                self._report.unchanged += not record.removed and not record.problem
            elif record:
                vacated.add(record.id)

        candidates = self._candidates(unsettled, digests, vacated)
        identical = paired({path: (0, records) for path, records in candidates.items()})
        unknown = [path for path in candidates if path not in identical]
        departed = [record for record in self._records.values() if record.id in vacated]
        moves = identical | self._recognised(unknown, departed, vanished, identical, workers)
        unpaired = [path for path in unsettled if path not in self._records and path not in moves]
        with self._store.reading() as catalogue:
            moves |= in_renamed_removed_folders(catalogue, unpaired, set(moves.values()))
            by_name = moved_and_edited(catalogue, moves, set(unpaired) - moves.keys(), self._plan.drop)
        left_out = self._follow_removed_folders(moves, [*doubtful, *self._records])
        claimed = {record.id for record in moves.values()}
        renumbered = renumbered_folders(moves, self._records, unsettled)
        by_name |= {path: self._records[path] for path in unsettled if path in self._records}
        for path, stamp in unsettled.items():
            previous, digest = moves.get(path), digests.get(path)
            if (namesake := by_name.get(path)) and namesake.id not in claimed:
                if previous or self._is_another_photo(namesake, path, digest, renumbered):
                    self._drop(namesake)
                else:
                    previous = namesake
            self._plan_file(path, stamp, digest, previous, left_out)
        return claimed | {record.id for record in by_name.values()}

    def _plan_file(
        self, path: str, stamp: Stamp, digest: bytes | None, previous: Record | None, left_out: set[str]
    ) -> None:
        """Plan for one new or changed file, which continues the record `previous` if there is one."""
        admitted = left_out.isdisjoint(lineage(path))
        if previous is None or (previous.removed and self._is_restored(path)):
            self._drop(previous)
            if admitted or self._is_restored(path):
                self._plan.extract.append(ImageInput(path))
            return
        moved, edited = previous.gone or previous.path != path, digest != previous.digest
        if previous.removed:
            self._plan.follow.append((previous, path, stamp, digest or _digest(path)))
            if moved and edited and admitted:
                self._stays_out(path, previous.path)
        elif moved and not edited and not previous.retry:
            self._plan.follow.append((previous, path, stamp, digest))
            self._report.moved += 1
        else:
            if moved:  # with all other moves, so that an interruption leaves no two records at one path
                self._plan.follow.append((previous, path, previous.stamp, previous.digest))
            self._plan.extract.append(ImageInput(path, previous=previous))

    def _is_another_photo(self, record: Record, path: str, digest: bytes | None, renumbered: set[str]) -> bool:
        """Return whether an unrecognised file must not get the metadata and tags that were given under its name."""
        with self._store.reading() as catalogue:
            at_stake = record.digest != digest and catalogue.is_annotated(record)
        return at_stake and (os.path.dirname(path) in renumbered or is_another_exposure(record, path))

    def _candidates(
        self, unsettled: dict[str, Stamp], digests: dict[str, bytes | None], vacated: set[int]
    ) -> dict[str, list[Record]]:
        """Return the identical records that may have moved to each path, leaving out links and editors' backups."""
        dropped, candidates = {record.id for record in self._plan.drop}, {}
        with self._store.reading() as catalogue:
            alike = {
                path: catalogue.with_content(stamp.size, digest) if (digest := digests.get(path)) else []
                for path, stamp in unsettled.items()
            }
        for path, records in alike.items():
            twins = [twin for twin in records if twin.name is None and twin.id not in dropped]
            returned = [twin for twin in twins if twin.gone and self._is_away(twin)]
            twins = [twin for twin in twins if twin.path != path and not twin.gone]
            outside = [twin for twin in twins if twin.path not in self._records]
            # An editor keeps the old content as `photo.jpg_original` or `photo.jpg~`, while the photo stays.
            backed_up = [twin for twin in twins if twin.path in unsettled and path.startswith(twin.label)]
            if linked := next((twin for twin in outside if same_file(twin.path, path)), None):
                self._report.unchanged += not linked.removed
                self._drop(self._records.get(path))
                del unsettled[path]
            elif any(twin.removed for twin in backed_up):
                self._plan.keep_out.append((path, unsettled.pop(path), digests[path]))
            elif not backed_up:
                missing = {twin.id for twin in outside if self._is_away(twin)}
                moved = (twin for twin in twins if twin.id in vacated or twin.id in missing)
                candidates[path] = [twin for twin in (*moved, *returned) if not twin.problem]
        return candidates

    def _is_away(self, record: Record) -> bool:
        """Return whether its file may turn up at another path. That of an excluded orphan is still where it was."""
        return not os.path.lexists(record.label) or (record.gone and not self._excluded(record.label))

    def _recognised(
        self, paths: list[str], departed: list[Record], vanished: list[Record], moves: dict[str, Record], workers: int
    ) -> dict[str, Record]:
        """Pair files of unknown content with the records whose picture they show, if any is removed or annotated."""
        if not paths:
            return {}
        unplugged = kept_by_root(self._store, vanished, {record.id: path for path, record in moves.items()}).values()
        taken = {*moves.values(), *self._plan.drop, *(each for some in unplugged for each in some if not each.removed)}
        with self._store.reading() as catalogue:
            away = filter(self._is_away, catalogue.left_out())
            records = [record for record in dict.fromkeys([*departed, *away]) if record not in taken]
            annotated = {os.path.dirname(record.label) for record in records if catalogue.is_annotated(record)}
        if not annotated and not any(record.removed for record in records):
            return {}
        beside = [record for record in records if os.path.dirname(record.label) in annotated]
        recogniser = Recogniser(records, thumbnails_of(self._store, beside))
        # A file cannot be told from its own earlier picture if that has no hash.
        paths = [path for path in paths if path not in self._records or self._records[path].phash is not None]
        return paired(dict(zip(paths, stream(recogniser.matches, paths, workers), strict=True)))

    def _follow_removed_folders(self, moves: dict[str, Record], present: list[str]) -> set[str]:
        """Return the new places of removed folders. They stay out, unless one is named to bring it back."""
        moved, found, named = moved_folders(moves), set(), self._paths or () if self._restore else ()
        for folder in self._roots.of_kind(Kind.REMOVED):
            if not os.path.isdir(folder) and (there := where_it_went(folder, moved, present)):
                self._restored |= {path for path in named if is_within(path, there)}
                if there not in named:
                    self._plan.roots[there] = Kind.REMOVED
                    self._stays_out(there, folder)
                    found.add(there)
        return found

    def _settle_vanished(self, records: list[Record]) -> None:
        moved = {record.id: path for record, path, *_ in self._plan.follow if path}
        kept = kept_by_root(self._store, records, moved)
        spared = {record.id for some in kept.values() for record in some}
        for record in records:
            if record.id in spared:
                self._plan.absent += [record] * (not record.absent)
            elif not record.removed:
                self._drop(record)
            elif self._roots.standing(record.label) != Kind.REMOVED:
                self._plan.gone.append(record)
        for root, some in kept.items():
            if count := sum(not record.removed for record in some):
                state = "shows none of the files that it had" if os.path.isdir(root) else "is missing"
                self._report.notices.append(
                    f"{root} {state}; its {count} indexed file(s) are kept. If it moved, use `cbir index --relocate"
                    " OLD NEW`; if it is gone for good, `cbir remove` it"
                )

    def _drop(self, record: Record | None) -> None:
        if record:
            self._plan.drop.append(record)
            self._report.removed += not record.removed and not record.problem


def _digest(path: str) -> bytes | None:
    with suppress(ImageError):
        return fingerprint(path)[1]
    return None
