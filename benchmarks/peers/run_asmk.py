"""Rank a benchmark job with the `asmk` package on OpenCV RootSIFT."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import cv2
import faiss
import numpy as np
from asmk import ASMKMethod
from PIL import Image

from benchmarks.peers.job import TRAINING_DESCRIPTORS, WORDS, Job

PARAMETERS = {
    "index": {"gpu_id": None},
    "train_codebook": {"codebook": {"size": WORDS}},
    "build_ivf": {
        "kernel": {"binary": True},
        "ivf": {"use_idf": True},
        "quantize": {"multiple_assignment": 1},
        "aggregate": {},
    },
    "query_ivf": {
        "quantize": {"multiple_assignment": 5},
        "aggregate": {},
        "search": {"topk": None},
        "similarity": {"similarity_threshold": 0.0, "alpha": 3.0},
    },
}
# The package takes the sign of raw residuals, which costs RootSIFT 8 points unless it is rotated first.
ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(128, 128)))[0].astype(np.float32)


def sift(path: str, max_side: int, features: int) -> np.ndarray:
    """Decode and describe one image with nothing but Pillow and OpenCV."""
    grey = np.asarray(Image.open(path).convert("L"))
    if (scale := max_side / max(grey.shape)) < 1:
        grey = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    detector = cv2.SIFT_create(nfeatures=features, contrastThreshold=0.01, enable_precise_upscale=True)
    descriptors = detector.detectAndCompute(grey, None)[1]
    return np.empty((0, 128), np.uint8) if descriptors is None else descriptors.astype(np.uint8)


def rotated_rootsift(descriptors: np.ndarray) -> np.ndarray:
    values = descriptors.astype(np.float32)
    return np.sqrt(values / np.maximum(values.sum(axis=1, keepdims=True), 1)) @ ROTATION


def main(job: Job) -> None:
    faiss.omp_set_num_threads(job.threads)
    features, codebook, inverted_file = (str(job.cache / name) for name in ("sift.npz", "codebook", "ivf"))
    untrained = ASMKMethod.initialize_untrained(PARAMETERS)

    def extract() -> None:
        with ThreadPoolExecutor(job.threads) as pool:
            found = list(pool.map(lambda path: sift(path, job.max_side, job.features), job.images))
        owners = np.repeat(np.arange(len(found)), [len(descriptors) for descriptors in found])
        np.savez(features, descriptors=np.concatenate(found), owners=owners)

    def train() -> None:
        sample = np.random.default_rng(0).permutation(np.load(features)["descriptors"])[:TRAINING_DESCRIPTORS]
        untrained.train_codebook(rotated_rootsift(sample), cache_path=codebook)

    def index() -> None:
        stored = np.load(features)
        descriptors, owners = stored["descriptors"], stored["owners"]
        builder = untrained.train_codebook(cache_path=codebook).create_ivf_builder(cache_path=inverted_file)
        cuts = np.searchsorted(owners, np.arange(100, len(job.images), 100))
        for block, block_owners in zip(np.split(descriptors, cuts), np.split(owners, cuts), strict=True):
            builder.add(rotated_rootsift(block), block_owners)
        builder.save()

    for step in (extract, train, index):
        job.step(step.__name__, step)

    method = untrained.train_codebook(cache_path=codebook).build_ivf(cache_path=inverted_file)
    rankings: list[list[int]] = []
    seconds = []
    for path in job.queries:
        query = rotated_rootsift(sift(path, job.max_side, job.features))
        if not len(query):
            rankings.append([])
            continue
        start = time.perf_counter()
        ranks = method.query_ivf(query, np.zeros(len(query), int))[2]
        seconds.append(time.perf_counter() - start)
        rankings.append(ranks[0].tolist())
    job.report(rankings, 1000 * statistics.median(seconds))


if __name__ == "__main__":
    main(Job.from_command_line())
