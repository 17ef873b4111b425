"""Rank a benchmark job with COLMAP's vocabulary tree. Never import Pillow here: the two clash in zlib."""

import time
from pathlib import Path

import numpy as np
import pycolmap

from benchmarks.peers.job import TRAINING_DESCRIPTORS, WORDS, Job

VERIFIED = 100


def main(job: Job) -> None:
    database_path, tree_path = job.cache / "database.db", job.cache / "tree.bin"
    root = Path(job.images[0]).parent

    def extract(paths: list[str]) -> None:
        options = pycolmap.FeatureExtractionOptions(max_image_size=job.max_side, num_threads=job.threads)
        options.sift.max_num_features = job.features
        pycolmap.extract_features(database_path, root, [Path(path).name for path in paths], extraction_options=options)

    job.step("extract", lambda: extract(job.images))
    extract(job.queries)  # COLMAP can only search with images that are in its database
    database = pycolmap.Database.open(database_path)
    id_by_name = {image.name: image.image_id for image in database.read_all_images()}
    image_ids = [id_by_name[Path(path).name] for path in job.images]
    query_ids = [id_by_name[Path(path).name] for path in job.queries]

    def train() -> None:
        descriptors = np.concatenate([database.read_descriptors(image_id).data for image_id in image_ids])
        sample = np.random.default_rng(0).permutation(descriptors)[:TRAINING_DESCRIPTORS].astype(np.float32)
        tree = pycolmap.VisualIndex.create(128, 64)
        # The same k-means effort as the asmk package; COLMAP's default is thirty times as much.
        options = tree.BuildOptions(num_visual_words=WORDS, num_iterations=10, num_rounds=1, num_threads=job.threads)
        tree.build(options, pycolmap.FeatureDescriptorsFloat(pycolmap.FeatureExtractorType.SIFT, sample))
        tree.write(tree_path)

    job.step("train", train)

    def retrieve(count: int, verified: int) -> tuple[dict[int, list[int]], float, float]:
        options = pycolmap.VocabTreePairingOptions(
            vocab_tree_path=tree_path, num_images=count, num_images_after_verification=verified, num_threads=job.threads
        )
        start = time.perf_counter()
        generator = pycolmap.VocabTreePairGenerator(options, database, query_ids)
        indexed = time.perf_counter()
        found: dict[int, list[int]] = {query_id: [] for query_id in query_ids}
        for query_id, image_id in generator.all_pairs():
            found[query_id].append(image_id)
        return found, indexed - start, time.perf_counter() - indexed

    heads, indexing_seconds, search_seconds = retrieve(VERIFIED, VERIFIED)
    tails = retrieve(len(id_by_name), 0)[0]  # verification drops the rest of the ranking, which mAP needs
    position = {image_id: at for at, image_id in enumerate(image_ids)}
    rankings = [
        [
            position[image_id]
            for image_id in dict.fromkeys([query, *heads[query], *tails[query]])
            if image_id in position
        ]
        for query in query_ids
    ]
    job.report(rankings, 1000 * search_seconds / len(query_ids), indexing_seconds)


if __name__ == "__main__":
    main(Job.from_command_line())
