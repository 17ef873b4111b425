"""Work that `costs` times in a process of its own. It uses only the public API, so an earlier version can run it too.

Its input is one JSON object: the name of a workload, and its arguments. It prints the processor and wall seconds.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import cbir


def searches(index: str, queries: list[Any], images: list[str] | None = None) -> Callable[[], object]:
    """Each query is an image and a region. The index is first built, if there are `images`."""
    opened = cbir.Index.build(index, images) if images else cbir.Index.open(index)
    for image, region in queries[:3]:
        opened.search(image, region=region)
    return lambda: [opened.search(image, region=region) for image, region in queries]


def build(index: str, images: list[str]) -> Callable[[], object]:
    cbir.Index.build(f"{index}-first", images[:2], workers=1)
    return lambda: cbir.Index.build(index, images, workers=1)


def measured(work: Callable[[], object]) -> list[float]:
    processor, wall = time.process_time(), time.perf_counter()
    work()
    return [time.process_time() - processor, time.perf_counter() - wall]


if __name__ == "__main__":
    arguments = json.load(sys.stdin)
    workloads: dict[str, Any] = {"searches": searches, "build": build}
    print(json.dumps(measured(workloads[arguments.pop("name")](**arguments))))
