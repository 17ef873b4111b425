"""Scoring keyword prediction: on the standard split, and by the protocol and studies of Gabbur and Barnard."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cbir.errors import InputError
from cbir.evaluation.corel import TaggedSet
from cbir.evaluation.metrics import per_keyword, percent_correct
from cbir.images.constancy import ESTIMATORS
from cbir.keywords.regions import DEFAULT_GROUPS, columns_of
from cbir.keywords.segmenters import REGIONS, SEGMENTERS
from cbir.keywords.semantic import SemanticTagger
from cbir.keywords.translation import TranslationModel

PRIOR = "word-frequency prior"
_STUDY_NODES = 300  # fewer than usual, as the studies fit the translation model many times
# What each condition of the feature study adds to the group `base`.
_ADDED_FEATURES = ["", "convexity", "boundary", "rgb", "lab", "rgs", "texture"]
_ADDED_FEATURES += ["lab texture", "lab texture context", "lab texture context shape"]


class Condition(NamedTuple):
    """One row of a study: the region features to train on, and those to test on."""

    name: str
    training: np.ndarray
    testing: np.ndarray
    groups: Sequence[str] = DEFAULT_GROUPS
    counts: Sequence[int] = (REGIONS,)  # of the largest regions, that are used to annotate


class Outcome(NamedTuple):
    condition: str
    regions: int
    held_out: list[float]  # percent correct in each sampling
    novel: list[float]


def standard(data: TaggedSet, segmenter: str, embeddings: np.ndarray | None) -> dict[str, dict[str, float]]:
    """Score the prior and each model on the data set's own split."""
    train, test, regions = ~data.is_test, data.is_test, data.regions(segmenter)
    model = TranslationModel.fit(regions[train], data.tags[train], columns_of(DEFAULT_GROUPS))
    truth = data.tags[test].toarray()
    scores = {PRIOR: data.tags[train].sum(axis=0)[None], "translation": model.of_images(regions[test])}
    if embeddings is not None:
        scores["semantic"] = SemanticTagger.fit(embeddings[train], data.tags[train]).of_images(embeddings[test])
    return {
        name: per_keyword(found, truth) | {"percent_correct": percent_correct(found, truth)}
        for name, found in scores.items()
    }


def sampling(discs: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return training, held-out and novel images. Half of the CDs are split 75 to 25, and the others are novel."""
    if not discs.max():
        raise InputError("the studies need the images in at least two folders, one for each topic")
    random = np.random.default_rng(seed)
    seen = random.permutation(np.flatnonzero(np.isin(discs, random.permutation(discs.max() + 1)[::2])))
    return seen[: len(seen) * 3 // 4], seen[len(seen) * 3 // 4 :], np.setdiff1d(np.arange(len(discs)), seen)


def run_study(data: TaggedSet, conditions: Iterator[Condition], samplings: int) -> Iterator[Outcome]:
    """Yield the outcome of the prior, then that of each condition at each number of regions."""
    truth, splits = data.tags.toarray(), [sampling(data.discs, seed) for seed in range(samplings)]
    priors = [
        [percent_correct(truth[train].sum(axis=0)[None], truth[test]) for test in tests] for train, *tests in splits
    ]
    yield Outcome(PRIOR, 0, *np.transpose(priors).tolist())
    for name, training, testing, groups, counts in conditions:
        scores: dict[int, list[list[float]]] = {count: [] for count in counts}
        for train, *tests in splits:
            model = TranslationModel.fit(training[train], data.tags[train], columns_of(groups), _STUDY_NODES)
            for count, found in scores.items():
                found.append([percent_correct(model.of_images(testing[test, :count]), truth[test]) for test in tests])
        yield from (Outcome(name, count, *np.transpose(found).tolist()) for count, found in scores.items())


def _features(data: TaggedSet, segmenter: str) -> Iterator[Condition]:
    regions = data.regions(segmenter)
    for added in _ADDED_FEATURES:
        yield Condition(" + ".join(groups := ["base", *added.split()]), regions, regions, groups)


def _segmenters(data: TaggedSet, segmenter: str) -> Iterator[Condition]:
    for name in SEGMENTERS:
        yield Condition(name, regions := data.regions(name), regions, counts=range(2, REGIONS + 1, 2))


def _illumination(data: TaggedSet, segmenter: str) -> Iterator[Condition]:
    plain, changed = data.regions(segmenter), data.regions(segmenter, changed=True)
    yield Condition("no change", plain, plain)
    yield Condition("changed", plain, changed)
    yield Condition("trained with change", changed, changed)
    for method in ESTIMATORS:
        corrected = data.regions(segmenter, True, method)
        yield Condition(f"preprocessed, {method}", plain, corrected)
        yield Condition(f"normalised, {method}", data.regions(segmenter, False, method), corrected)


STUDIES = {"features": _features, "segmenters": _segmenters, "illumination": _illumination}
