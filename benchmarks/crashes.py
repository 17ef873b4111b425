"""Interrupt writers at random moments and check that nothing committed is lost. Needs a POSIX system.

Each trial forks a writer, stops it in a chosen phase with a signal or a write error, and then requires that the
index opens, passes its checksums, holds every reported commit, can be searched, and finishes the job on a rerun
without extracting anything that was committed.

Further trials then also delete, cut, zero or flip a bit in one file of the index, half of them with the photos out of
reach, and repair it. Only what depended on that file may be lost, and each loss must be named.
"""

import argparse
import errno
import faulthandler
import json
import logging
import os
import random
import resource
import shutil
import signal
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import Any, TextIO

import cv2
import numpy as np
from PIL import Image

import cbir
from benchmarks.generators.synthetic import scene
from cbir.engine.segments import compaction as compaction
from cbir.engine.segments.maintenance import Maintenance
from cbir.engine.snapshot import Snapshot
from cbir.engine.updating import ingest
from cbir.store import Store, Writer

PHASES = ("build", "add", "remove", "merge", "retrain")
FAULTS = ("kill", "interrupt", "file-size-limit", "no-space")
KINDS = {
    "catalogue": "catalogue.sqlite",
    "backup": "catalogue.backup",
    "journal": "*-journal",
    "features": "parts/features-*",
    "previews": "parts/previews-*",
    "words": "parts/words-[0-9a-f]*",
    "model": "parts/*-model-*",
    "any": "parts/*",
}
FIRST, ALL, SIDE = 8, 24, 128
STUCK_SECONDS = 120  # for a writer that takes well under one
STOPPED = 3  # a writer's exit status; a stuck one exits with 1
ATTEMPTS = 200  # to cut one writer short


def indexed(folder: Path) -> set[str]:
    store = Store(folder)
    return {entry.id for entry in Snapshot(store).entries().values()} if store.exists() else set()


class Bench:
    """Every third picture is an entry without a file, and two are tagged. `photos` has the ids of all."""

    def __init__(self, scratch: Path) -> None:
        self.folder, self.base, self.drive = scratch / "index", scratch / "base", scratch / "photos"
        self.drive.mkdir()
        self.damage: str | None = None  # the kind of file to harm after each interruption
        self.outcomes: Counter[str] = Counter()
        self.content: dict[str, bytes] = {}
        for number in range(ALL):
            Image.fromarray(scene(np.random.default_rng(number), SIDE, 96)).save(
                path := self.drive / f"{number:02}.png"
            )
            self.content[str(path) if number % 3 else f"entry {number}"] = path.read_bytes()
        self.photos = list(self.content)
        self.given = [name if os.path.isabs(name) else (name, self.content[name]) for name in self.photos]
        index = cbir.Index.build(self.base, self.given[:FIRST], max_side=SIDE)
        index.words.learn({self.photos[3]: "first", self.photos[4]: "second"}, segmenter="grid")
        index.search(self.content[self.photos[0]])

    def reset(self, phase: str) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        if phase != "build":
            shutil.copytree(self.base, self.folder)

    def goal(self, phase: str) -> set[str]:
        return set(self.photos[3:FIRST] if phase == "remove" else self.photos)

    def work(self, phase: str) -> int:
        """Do the job, or what is left of it, and return how many images that extracted."""
        if phase != "remove":  # tripling the collection in small batches merges and retrains
            report = cbir.Index.build(self.folder, self.given, max_side=SIDE).last_update
            return report.added + report.changed if report else 0
        cbir.Index.open(self.folder).remove(indexed(self.folder) & set(self.photos[:3]))
        return 0

    def cut_short(self, phase: str, fault: str, odds: random.Random, seconds: float) -> None:
        """A writer that finishes first does not count, and shows how long the phase really takes."""
        for _ in range(ATTEMPTS):
            stopped, took = self.trial(phase, fault, odds.random(), seconds)
            if stopped:
                return
            seconds = took
        raise RuntimeError(f"{fault} stopped none of {ATTEMPTS} writers in the phase {phase}")

    def trial(self, phase: str, fault: str | None, share: float, seconds: float) -> tuple[bool, float]:
        """Returns whether the writer was cut short, and for how long it ran after the phase began."""
        self.reset(phase)
        committed = indexed(self.folder)
        reading, writing = os.pipe()
        if not (child := os.fork()):
            try:
                os._exit(self._be_the_writer(phase, fault, share, os.fdopen(writing, "w", buffering=1)))
            finally:  # an interrupt on the way out must not return into the parent's code
                os._exit(STOPPED)
        os.close(writing)
        began = ended = 0.0
        with os.fdopen(reading) as pipe:
            for event in (json.loads(line) for line in pipe if line.endswith("\n")):
                if event == "began" and not began:
                    began = time.perf_counter()
                    if fault in ("kill", "interrupt"):
                        time.sleep(share * seconds)
                        os.kill(child, signal.SIGKILL if fault == "kill" else signal.SIGINT)
                elif event == "ended":
                    ended = ended or time.perf_counter()
                elif isinstance(event, list):
                    committed = set(event)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status not in (0, STOPPED, -signal.SIGKILL):
            raise RuntimeError(f"the writer failed in an unexpected way, with status {status}")
        if not self.damage:
            self._inspect(phase, committed)
        elif status and Store(self.folder).backup.exists():
            self._damage_and_repair(phase, committed, random.Random(share))
        else:  # it finished, or left no index to damage
            return False, seconds if status else ended - began
        return status != 0, ended - began

    def _be_the_writer(self, phase: str, fault: str | None, share: float, pipe: TextIO) -> int:
        def announced(work: Callable[..., Any]) -> Callable[..., Any]:
            def run(*arguments: Any) -> Any:
                print('"began"', file=pipe)
                _arm(fault, share)
                result = work(*arguments)
                print('"ended"', file=pipe)
                return result

            return run

        @contextmanager
        def reported_commit(writer: Writer, commit: Any = Writer.commit) -> Iterator[Any]:
            with commit(writer) as files:
                yield files
            print(json.dumps(sorted(indexed(self.folder))), file=pipe)

        faulthandler.dump_traceback_later(STUCK_SECONDS, exit=True)
        try:
            hooks = {"merge": (compaction, "merge"), "retrain": (Maintenance, "finish")}
            owner, name = hooks.get(phase, (Bench, "work"))
            setattr(owner, name, announced(getattr(owner, name)))
            Writer.commit = reported_commit  # type: ignore[method-assign, assignment]
            self.work(phase)
        except (cbir.StorageError, KeyboardInterrupt):
            return STOPPED
        except BaseException:
            traceback.print_exc()
            return 2
        return 0

    def _inspect(self, phase: str, committed: set[str]) -> None:
        goal, found = self.goal(phase), indexed(self.folder)
        _require(committed & goal <= found <= committed | goal, "the last commit is what opens")
        if Store(self.folder).exists():
            _require(not cbir.check(self.folder).damage, "the checksums hold")
            self._require_searchable(found)
        _require(self.work(phase) == len(goal - found), "a rerun extracts only what was not committed")
        _require(indexed(self.folder) == goal, "a rerun finishes the job")
        store = Store(self.folder)
        _require(len(store.part_files()) == len(list(store.state().files())), "no stray file is left")
        self._require_searchable(goal)

    def _damage_and_repair(self, phase: str, committed: set[str], odds: random.Random) -> None:
        # Opening an index rolls back its journals, so it is looked at in a copy.
        copy = Store(shutil.copytree(self.folder, self.base.with_name("copy")))
        before, tags = indexed(copy.folder), _tags(copy.folder)
        victims = sorted(self.folder.glob(KINDS[self.damage or ""])) or sorted(self.folder.glob("catalogue.*"))
        victim, unplugged = odds.choice(victims), odds.random() < 0.5
        at_risk = _at_risk(copy, victim.name, unplugged)
        shutil.rmtree(copy.folder)
        _harm(victim, odds)
        if unplugged:
            self.drive.rename(away := self.drive.with_name("away"))
        report = cbir.check(self.folder, repair=True)
        goal, after = self.goal(phase), indexed(self.folder)
        lost = ((before | committed) & goal) - after
        _require(not cbir.check(self.folder).damage, f"the repair of {victim.name} leaves no damage")
        _require(lost <= at_risk, f"only what depended on {victim.name} is lost")
        _require(lost <= set(report.lost), "every loss is named")
        _require(not set(report.lost) & after, "nothing is named that is not lost")
        self._require_searchable(after)
        if unplugged:
            away.rename(self.drive)
        if report.lost:
            cbir.Index.build(self.folder)
        self.work(phase)
        _require(
            indexed(self.folder) == goal and _tags(self.folder) == tags, "a rerun gives it all back, with its tags"
        )
        self.outcomes["lost and named" if lost else "repaired whole" if report.damage else "harmless"] += 1

    def _require_searchable(self, expected: set[str]) -> None:
        with Writer.locked(Store(self.folder)) as writer, cbir.Index.open(self.folder) as index:
            writer.collect_garbage = lambda: None  # type: ignore[method-assign]  # look, but leave it for the rerun
            _require(len(index) == len(expected), "the count is right")
            for path in sorted(expected)[-2:]:
                _require(index.search(self.content[path], k=1)[0].id == path, "a committed image is found")


def _tags(folder: Path) -> list[str]:
    return cbir.Index(Store(folder)).words.known


def _at_risk(store: Store, victim: str, unplugged: bool) -> set[str]:
    """Files out of reach whose features were in the victim, or whose words were and that have no descriptors left."""
    snapshot, risked = Snapshot(store), set()
    for at, segment in enumerate(snapshot.state.segments if unplugged else ()):
        needed = {segment.features.name}
        if not snapshot.options.keep_descriptors:
            needed |= {name for (_, model), file in segment.parts.items() for name in (model, file.name)}
        if victim in needed:
            risked |= {entry.id for entry in snapshot.entries_in(at).values() if entry.path}
    return risked


def _harm(path: Path, odds: random.Random) -> None:
    content, how = bytearray(path.read_bytes()), odds.choice(("delete", "cut", "flip", "zero"))
    if how == "delete" or not any(content):
        path.unlink()
        return
    place = odds.choice(np.flatnonzero(content).tolist())
    if how == "flip":
        content[place] ^= 1 << odds.randrange(8)
    else:
        content[place:] = b"" if how == "cut" else bytes(len(content) - place)
    path.write_bytes(content)


def _arm(fault: str | None, share: float) -> None:
    if fault == "file-size-limit":  # the kernel itself fails writes past this size, SQLite's too
        limit = int(2000 * 100**share)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    elif fault == "no-space":
        odds, flush = random.Random(share), os.fsync

        def failing_flush(descriptor: int) -> None:
            if odds.random() < 0.2:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            flush(descriptor)

        os.fsync = failing_flush  # type: ignore[assignment]


def _require(condition: bool, claim: str) -> None:
    if not condition:
        raise RuntimeError(f"not true after the fault: {claim}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200, help="writers to cut short with each fault")
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=FAULTS)
    parser.add_argument("--damaged", type=int, default=1000, help="more to cut short, and then damage and repair")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    cv2.setNumThreads(0)  # its thread pool does not survive a fork
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    logging.disable()
    ingest.BATCH = 4
    odds = random.Random(arguments.seed)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch))
        bench.trial("add", None, 0, 0)  # loads every kernel before anything is timed
        seconds = {phase: bench.trial(phase, None, 0, 0)[1] for phase in PHASES}
        for fault in arguments.faults:
            stopped: Counter[str] = Counter()
            for phase in islice(cycle(PHASES), arguments.trials):
                bench.cut_short(phase, fault, odds, seconds[phase])
                stopped[phase] += 1
            print(f"{fault}: {stopped.total()} writers cut short {dict(stopped)}; nothing lost", flush=True)
        for kind, phase in islice(zip(cycle(KINDS), cycle(PHASES)), arguments.damaged):  # 8 and 5 share no factor
            bench.damage = kind
            bench.cut_short(phase, odds.choice(arguments.faults), odds, seconds[phase])
        print(f"damaged and repaired: {bench.outcomes.total()} {dict(bench.outcomes)}; nothing intact lost")
