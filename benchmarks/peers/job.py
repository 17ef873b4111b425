"""What the peers' runners share: the job they are given and a cache of timed build steps.

Each peer runs in a process of its own, so that its memory is its own and its libraries meet no others.
"""

import json
import resource
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

WORDS = 16384
TRAINING_DESCRIPTORS = 400_000


@dataclass(frozen=True)
class Job:
    images: list[str]
    queries: list[str]
    max_side: int
    features: int
    threads: int
    cache: Path

    @classmethod
    def from_command_line(cls) -> "Job":
        cache = Path(sys.argv[1])
        return cls(cache=cache, **json.loads((cache / "job.json").read_text()))

    def step(self, name: str, work: Callable[[], object]) -> None:
        """Run a build step that leaves its result in the cache, unless an earlier run has."""
        record = self.cache / f"{name}.step.json"
        if not record.exists():
            start = time.perf_counter()
            work()
            peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            record.write_text(json.dumps({"seconds": time.perf_counter() - start, "peak_mb": peak_mb}))

    def report(self, rankings: list[list[int]], rank_ms: float, indexing_seconds: float = 0.0) -> None:
        """Leave, for each query, its ranking as positions in `images`, with the costs of all steps."""
        steps = [json.loads(record.read_text()) for record in self.cache.glob("*.step.json")]
        result = {
            "rankings": rankings,
            "rank_ms": rank_ms,
            "build_s": indexing_seconds + sum(step["seconds"] for step in steps),
            "peak_mb": max(step["peak_mb"] for step in steps),
        }
        (self.cache / "result.json").write_text(json.dumps(result))
