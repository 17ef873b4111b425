"""Preparing a data set for a peer and running the peer on it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from PIL import Image

from benchmarks.common import PROJECT
from cbir.evaluation.datasets import Dataset
from cbir.features import Extractor
from cbir.images import Region, load
from cbir.options import BuildOptions

PEERS = ("asmk", "colmap")


def _picture(folder: Path, path: Path, region: Region | None, options: BuildOptions) -> str:
    """The image in one flat folder. Where cbir would crop or enlarge it, the peer gets that too, without loss."""
    with Image.open(path) as header:
        untouched = region is None and Extractor(options).scale(*header.size) <= 1
    name = f"{path.parent.name}-{path.name}"
    target = folder / (name if untouched else f"{name}{region or ''}.png")
    if untouched and not target.exists():
        shutil.copyfile(path, target)
    elif not target.exists():
        image = Image.fromarray(load(path, region=region).pixels)
        scale = max(1, Extractor(options).scale(*image.size))
        image.resize((round(image.width * scale), round(image.height * scale))).save(target, compress_level=1)
    return str(target)


def run_peer(peer: str, dataset: Dataset, cache: Path, threads: int) -> dict[str, Any]:
    """Its score on each query, and its costs. What `cache` already holds is not built or timed again."""
    options, pictures, own = BuildOptions(), cache / "pictures", cache / peer
    pictures.mkdir(parents=True, exist_ok=True)
    job = {
        "images": [_picture(pictures, path, None, options) for path in dataset.images],
        "queries": [_picture(pictures, task.image, task.region, options) for task in dataset.tasks],
        "max_side": options.max_side,
        "features": options.features,
        "threads": threads,
    }
    job_file, result_file = own / "job.json", own / "result.json"
    if not job_file.exists() or json.loads(job_file.read_text()) != job:
        shutil.rmtree(own, ignore_errors=True)
        own.mkdir()
        job_file.write_text(json.dumps(job))
    if not result_file.exists():
        with open(own / "log.txt", "w") as log:
            command = [sys.executable, "-m", f"benchmarks.peers.run_{peer}", str(own)]
            if subprocess.run(command, cwd=PROJECT, stdout=log, stderr=log).returncode:
                sys.exit(f"{peer} failed; see {log.name}. It needs the bench extra.")
    result = json.loads(result_file.read_text())
    rankings = ([dataset.images[at] for at in ranking] for ranking in result.pop("rankings"))
    return {"scores": list(map(dataset.score_task, dataset.tasks, rankings)), **result}
