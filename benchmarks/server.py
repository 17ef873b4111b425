"""Eight clients search `cbir serve` for a minute while `cbir index` adds images. Needs Linux."""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx

import cbir
from benchmarks.common import megabytes, parser, print_table, read

_CLIENTS, _FIRST, _STEP = 8, 100, 20


def command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "cbir", *map(str, arguments)]


@contextmanager
def served(index: Path) -> Iterator[str]:
    """Gives the address."""
    with subprocess.Popen(command("serve", "-i", index, "--port", 0), stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip() if server.stdout else ""
        finally:
            server.terminate()


def search_until(deadline: float, address: str, photos: list[Path]) -> Counter[int]:
    statuses: Counter[int] = Counter()
    with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
        while time.monotonic() < deadline:
            answer = client.post("/api/search", files={"image": photos[statuses.total() % len(photos)].read_bytes()})
            statuses[answer.status_code] += 1
            if answer.is_success:
                client.get(answer.json()["hits"][0]["url"]).raise_for_status()
    return statuses


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--seconds", type=int, default=60)
    arguments = options.parse_args()
    photos, rows = read(arguments.data, "holidays").images, []
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(_CLIENTS) as pool:
        (index := cbir.Index.build(folder, photos[:_FIRST])).search(photos[0])
        with subprocess.Popen(command("serve", "-i", folder, "--port", 0), stdout=subprocess.PIPE, text=True) as server:
            try:
                address, start = server.stdout.readline().strip() if server.stdout else "", time.monotonic()
                clients = [
                    pool.submit(search_until, start + arguments.seconds, address, photos[at:_FIRST])
                    for at in range(_CLIENTS)
                ]
                while time.monotonic() < start + arguments.seconds:
                    subprocess.run(
                        command("index", "-i", folder, *photos[len(index) :][:_STEP]), check=True, capture_output=True
                    )
                    rows.append([round(time.monotonic() - start), len(index), round(megabytes("RssAnon", server.pid))])
                statuses = sum((client.result() for client in clients), Counter[int]())
            finally:
                server.terminate()
    print_table(["Seconds", "Images", "The server's own memory, MB"], rows)
    print(f"Answers by status: {dict(statuses)}")
    sys.exit(set(statuses) != {200})
