"""Scoring keyword prediction: on the standard split, and by the protocol and studies of Gabbur and Barnard."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cbir.errors import InputError
from cbir.evaluation.corel import TaggedSet
from cbir.images.constancy import ESTIMATORS
from cbir.keywords.regions import DEFAULT_GROUPS, columns_of
from cbir.keywords.segmenters import REGIONS, SEGMENTERS
from cbir.keywords.semantic import SemanticTagger
from cbir.keywords.translation import TranslationModel

PRIOR = "word-frequency prior"
_NODES = 300  # in the studies, which fit the model many times
_FEATURE_SETS = (
    "",
    "convexity",
    "boundary",
    "rgb",
    "lab",
    "rgs",
    "texture",
    "lab texture",
    "lab texture context",
    "lab texture context shape",
)


class Condition(NamedTuple):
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


def percent_correct(scores: np.ndarray, truth: np.ndarray) -> float:
    """An image is given as many keywords as it has; this is the mean share of those that are right."""
    ranks, counts = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1), truth.sum(axis=1, keepdims=True)
    return float(100 * np.mean(((ranks < counts) * truth).sum(axis=1, keepdims=True) / counts))


def per_keyword(scores: np.ndarray, truth: np.ndarray, count: int = 5) -> dict[str, float]:
    """Precision and recall, averaged over the keywords of the test images, when each image is given `count`."""
    given = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1) < count
    used, right = truth.any(axis=0), (given * truth).sum(axis=0)
    precision, recall = (float(np.mean((right / np.maximum(total.sum(axis=0), 1))[used])) for total in (given, truth))
    f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0.0
    return {"precision": precision, "recall": recall, "f1": f1, "words_recalled": int((right > 0).sum())}


def standard(data: TaggedSet, segmenter: str, embeddings: np.ndarray | None) -> dict[str, dict[str, float]]:
    train, test, regions = ~data.is_test, data.is_test, data.regions(segmenter)
    truth, model = (
        data.tags[test].toarray(),
        TranslationModel.fit(regions[train], data.tags[train], columns_of(DEFAULT_GROUPS)),
    )
    scores = {
        PRIOR: np.broadcast_to(data.tags[train].sum(axis=0), truth.shape),
        "translation": model.of_images(regions[test]),
    }
    if embeddings is not None:
        scores["semantic"] = SemanticTagger.fit(embeddings[train], data.tags[train]).of_images(embeddings[test])
    return {
        name: per_keyword(found, truth) | {"percent_correct": percent_correct(found, truth)}
        for name, found in scores.items()
    }


def sampling(discs: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Training, held-out and novel images: half of the CDs are split 75 to 25, and the others are never seen."""
    if not discs.max():
        raise InputError("the studies need the images in at least two folders, one for each topic")
    random = np.random.default_rng(seed)
    seen = random.permutation(np.flatnonzero(np.isin(discs, random.permutation(discs.max() + 1)[::2])))
    return seen[: len(seen) * 3 // 4], seen[len(seen) * 3 // 4 :], np.setdiff1d(np.arange(len(discs)), seen)


def run_study(data: TaggedSet, conditions: Iterator[Condition], samplings: int) -> Iterator[Outcome]:
    truth, splits = data.tags.toarray(), [sampling(data.discs, seed) for seed in range(samplings)]
    priors = [
        [percent_correct(np.broadcast_to(truth[train].sum(axis=0), truth[test].shape), truth[test]) for test in tests]
        for train, *tests in splits
    ]
    yield Outcome(PRIOR, 0, *np.transpose(priors).tolist())
    for condition in conditions:
        scores = defaultdict(list)
        for train, *tests in splits:
            model = TranslationModel.fit(
                condition.training[train], data.tags[train], columns_of(condition.groups), _NODES
            )
            for count in condition.counts:
                scores[count].append(
                    [percent_correct(model.of_images(condition.testing[test, :count]), truth[test]) for test in tests]
                )
        yield from (Outcome(condition.name, count, *np.transpose(found).tolist()) for count, found in scores.items())


def _features(data: TaggedSet, segmenter: str) -> Iterator[Condition]:
    regions = data.regions(segmenter)
    for added in _FEATURE_SETS:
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
        mended = data.regions(segmenter, True, method)
        yield Condition(f"preprocessed, {method}", plain, mended)
        yield Condition(f"normalised, {method}", data.regions(segmenter, False, method), mended)


STUDIES: dict[str, Callable[[TaggedSet, str], Iterator[Condition]]] = {
    "features": _features,
    "segmenters": _segmenters,
    "illumination": _illumination,
}
