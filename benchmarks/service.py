"""`cbir serve --writable` on 10,000 entries: eight clients add, delete and search while it is killed and restarted.

It also times one client alone, and filtered searches against whole ones. Needs Linux.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from typing import Any

import httpx
import numpy as np

import cbir
from benchmarks.common import INDEXES, print_table
from cbir.images.finding import Walk

_PARTS = ("filters", "alone", "kills")
_CLIENTS, _TOKEN, _SHELVES = 8, "only-for-this-benchmark", "abcdefghij"
_KILLS = 4
_METHODS: list[dict[str, Any]] = [{}, {"method": "lbp", "neighbours": "hnsw", "verify": False}]
_NARROWINGS: dict[str, dict[str, Any]] = {
    "none": {},
    "`where`, a tenth": {"where": {"shelf": "a"}},
    "`where`, nine tenths": {"where": {"shelf": list(_SHELVES[1:])}},
    "`without`, nine tenths": {"without": "*0"},
}


class Server:
    def __init__(self, folder: Path) -> None:
        self._command = [sys.executable, "-m", "cbir", "serve", "--writable", "--port", "0", "-i", str(folder)]
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen([*self._command, "--token", _TOKEN], stdout=subprocess.PIPE, text=True)
        self.address = self.process.stdout.readline().partition("?")[0] if self.process.stdout else ""

    def stop(self, kill: bool = False) -> None:
        (self.process.kill if kill else self.process.terminate)()
        self.process.communicate()


class Client:
    """It alone writes its ids, so it knows what each must hold. An id is forgotten while its write is in doubt."""

    def __init__(self, server: Server, held: dict[str, Path], fresh: Iterator[Path], seed: int) -> None:
        self._server, self._fresh, self._random = server, fresh, random.Random(seed)
        self._http = httpx.Client(headers={"authorization": f"Bearer {_TOKEN}"}, timeout=120, trust_env=False)
        self.held, self.deleted, self.written = held, dict[str, Path](), dict[str, dict[str, str]]()
        self.seconds, self.counts = defaultdict[str, list[float]](list), Counter[str]()

    def _ask(self, kind: str, method: str, route: str, photo: Path | None = None, **fields: str) -> Any:
        files, start = {"image": photo.read_bytes()} if photo else None, time.perf_counter()
        answer = self._http.request(method, f"{self._server.address}api/{route}", files=files, data=fields)
        self.seconds[kind].append(time.perf_counter() - start)
        return answer.raise_for_status().json()

    def add(self, name: str) -> None:
        photo, metadata = next(self._fresh), {"note": f"note {self._random.random()}"}
        self.held.pop(name, None), self.written.pop(name, None)
        self._ask("add", "PUT", f"entries/{name}", photo, metadata=json.dumps(metadata))
        self.held[name], self.written[name] = photo, metadata

    def delete(self, name: str) -> None:
        photo, _ = self.held.pop(name), self.written.pop(name, None)
        self._ask("delete", "DELETE", f"entries/{name}")
        self.deleted[name] = photo

    def search(self, name: str) -> None:
        """With the picture that this id has, or had."""
        hits = self._ask("search", "POST", "search", (self.held | self.deleted)[name])["hits"]
        self.counts["deleted entries returned"] += sum(hit["id"] in self.deleted for hit in hits)
        self.counts["entries not found"] += name in self.held and name not in (hit["id"] for hit in hits)

    def round(self) -> None:
        """One add in five replaces. Each write is followed by a search that must see it."""
        replace = self._random.random() < 0.2
        self.add(name := self._random.choice([*self.held]) if replace else f"new-{self._random.getrandbits(64)}")
        self.search(name)
        self.delete(name := self._random.choice([*(self.written if self._random.random() < 0.5 else self.held)]))
        self.search(name)

    def work_until(self, deadline: float) -> None:
        while time.monotonic() < deadline:
            try:
                self.round()
            except httpx.HTTPStatusError:
                self.counts["error answers"] += 1
            except httpx.TransportError:
                time.sleep(0.2)


def narrowed_searches(index: cbir.Index, queries: Sequence[Path]) -> None:
    rows = []
    for options in _METHODS:
        index.search(queries[0], **options)
        seconds = defaultdict[str, list[float]](list)
        for query in queries:
            for label, filters in _NARROWINGS.items():
                start = time.process_time()
                index.search(query, **options, **filters)
                seconds[label].append(time.process_time() - start)
        for label, taken in seconds.items():
            first, usual = (f"{1000 * each:.0f}" for each in (taken[0], np.median(taken)))
            ratio = np.median(np.divide(taken, seconds["none"]))
            rows.append([options.get("method", "asmk"), label, first, usual, f"{ratio:.2f}"])
    print_table(["Method", "Filter", "First, processor ms", "Median", "Of a whole search"], rows)


def print_times(clients: Sequence[Client]) -> None:
    seconds = {kind: np.concatenate([each.seconds[kind] for each in clients]) for kind in ("search", "add", "delete")}
    rows = [
        [kind, len(taken), *(f"{1000 * each:.0f}" for each in (np.median(taken), taken.mean(), taken.max()))]
        for kind, taken in seconds.items()
    ]
    print_table([f"{len(clients)} client(s)", "Answers", "Median ms", "Mean", "Longest"], rows)
    median, mean = (average(seconds["add"]) / average(seconds["search"]) for average in (np.median, np.mean))
    print(f"One add takes {median:.2f} searches by medians, and {mean:.2f} by means\n")


def under_kills(server: Server, clients: Sequence[Client], seconds: int) -> None:
    start, moments = time.monotonic(), random.Random(0)
    with ThreadPoolExecutor(len(clients)) as pool:
        working = [pool.submit(client.work_until, start + seconds) for client in clients]
        for kill in range(1, _KILLS + 1):
            moment = start + seconds * (kill + moments.uniform(-0.2, 0.2)) / (_KILLS + 1)
            time.sleep(max(0, moment - time.monotonic()))
            server.stop(kill=True)
            server.start()
        for each in working:
            each.result()


def faults_in(folder: Path, clients: Sequence[Client]) -> Counter[str]:
    index, faults = cbir.Index.open(folder), Counter[str]()
    ids, kinds = set(index), ("error answers", "entries not found", "deleted entries returned")
    for client in clients:
        lost = (name not in ids or index[name].metadata != client.written[name] for name in client.written)
        faults.update({kind: client.counts[kind] for kind in kinds})
        faults["writes lost"] += sum(lost) + len(client.held.keys() - client.written.keys() - ids)
        faults["deletions undone"] += len(ids.intersection(client.deleted))
    faults["segments left to purge"] = sum(segment.purge for segment in index.store.state().segments)
    faults["damaged files"] = len(cbir.check(folder).damage)
    return faults


def _linked(source: str, target: str) -> None:
    """Parts never change, so a copy of an index can share them."""
    with suppress(OSError):
        if source.endswith(".h5"):
            return os.link(source, target)
    shutil.copy(source, target)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("photos", type=Path, nargs="+", help="folders with 2,000 more JPEG photos than entries")
    options.add_argument("--entries", type=int, default=10_000)
    options.add_argument("--seconds", type=int, default=120)
    options.add_argument("--keep", type=Path, default=INDEXES, help="where the index is kept from run to run")
    options.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS, help="the parts to run")
    arguments = options.parse_args()
    photos = sorted(Path(path) for path in Walk().files(*map(str, arguments.photos)) if path.endswith(".jpg"))
    photos = [photos[at] for at in np.random.default_rng(0).permutation(len(photos))]
    held = [(f"sku{number}", photo) for number, photo in enumerate(photos[: arguments.entries])]
    if not (kept := arguments.keep / f"service-{len(held)}").exists() or len(cbir.Index.open(kept)) < len(held):
        about = ({"shelf": _SHELVES[number % 10], "number": number} for number in range(len(held)))
        cbir.Index.build(kept, ((name, photo.read_bytes(), next(about)) for name, photo in held), progress=True)
    if "filters" in arguments.only:
        narrowed_searches(cbir.Index.open(kept), photos[:50])
    if not {"alone", "kills"} & set(arguments.only):
        return
    with tempfile.TemporaryDirectory(dir=kept.parent) as scratch:
        server = Server(folder := shutil.copytree(kept, Path(scratch) / "index", copy_function=_linked))
        fresh, shares = photos[len(held) :], _CLIENTS + 1
        alone, *crowd = clients = [
            Client(server, dict(held[at::shares]), cycle(fresh[at::shares]), at) for at in range(shares)
        ]
        try:
            alone.round()  # it loads the kernels and maps the index
            alone.seconds.clear()
            if "alone" in arguments.only:
                for _ in range(100):
                    alone.round()
                print_times([alone])
            if "kills" in arguments.only:
                under_kills(server, crowd, arguments.seconds)
                print_times(crowd)
        finally:
            server.stop()
        faults = faults_in(folder, clients)
    print_table(["Fault", "Count"], faults.items())
    sys.exit(faults.total() > 0)
