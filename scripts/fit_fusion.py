"""Fit the weights and probabilities of a semantic search and of keywords, in cbir/reranking/fusion.json.

    python -m scripts.fit_fusion DATA

It searches with the fitting queries of `benchmarks.tasks` where a task has some, and records the evidence, which does
not depend on the fit. It prints how each task does with each single channel, with the fit, and when it is left out.
"""

import json
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import groupby, product
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

import cbir
from benchmarks import tasks
from benchmarks.common import INDEXES, PROJECT, THREADS, parser, pixels_of, print_table, read
from benchmarks.generators.synthetic import random_crop
from benchmarks.semantic import semantic_index
from cbir.engine.keywords.predictions import keyword_evidence
from cbir.engine.searching.query import ImageQuery
from cbir.engine.searching.search import _pipeline_of
from cbir.engine.searching.shortlists import ranker_of
from cbir.evaluation.datasets import Dataset
from cbir.evaluation.metrics import average_precision
from cbir.images import ImageLike
from cbir.keywords.tag_files import read_tags
from cbir.options import SearchOptions
from cbir.ranking.embeddings import EmbeddingRanker
from cbir.reranking import pipeline, scorer
from cbir.reranking.fusion import Evidence

_CHANNELS, _GATES = ["local", "geometry", "likeness", "cosine"], ["object", "best_likeness"]
_TERMS = ["local", "geometry", "likeness", "cosine_ahead", "shared_neighbours", "nearest_below", "boxed"]
_TERMS += ["likeness*shared_neighbours", "drop_below*shared_neighbours", "cosine_ahead*boxed", "score_ahead*boxed"]
# The channels, what their weights depend on, and the terms of the probability: with tokens, and without.
MODELS = [
    (
        [*_CHANNELS, "tokens", "subject_tokens", "token_geometry", "subject_inliers"],
        [*_GATES, "focus", "best_token_geometry"],
        [*_TERMS, "tokens", "subject_tokens", "subject_inliers", "token_geometry*unconfirmed", "geometry*focus"],
    ),
    (_CHANNELS, _GATES, [*_TERMS, "cosine_ahead*unconfirmed"]),
]
KEYWORD_TERMS = ["log_share_of_best", "log_familiarity", "log_examples"]
# The wrong images of these sets often show the same thing.
_NO_VERDICT = ("night", "thermal", "groceries", "ukbench: crop", "subjects: box")
# How much a set counts, where that is not 1. Most sets are of rigid things that keypoints alone find.
_ORDER_WEIGHTS = {"oxford": 6, "groceries": 2, "night": 2, "thermal": 2}
_VERDICT_WEIGHTS = {"subjects": 9, "objects": 2, "holidays": 2}
_WRONG_WEIGHTS = {"holidays": 6}  # and its wrong images: Holidays has the most look-alikes, as a photo library does
_FEW = 8  # other images in a small collection
_RANKED, _JUDGED = 160, 40  # the hits of each query that the order, and the probability, are fitted on
_RIDGE = 7e-4  # on the standardised coefficients of the channels' weights
_MIN_SET_SIZE = 50  # in right images; a set counts as at least this large


class Search(NamedTuple):
    evidence: Evidence
    labels: np.ndarray  # 1 for a right image, 0 for a wrong one and -1 for one that is ignored
    positives: int
    by_keypoints: np.ndarray  # their probabilities


@cache
def _ranker(folder: Path) -> EmbeddingRanker:
    return cbir.Index.open(folder).with_parts(lambda parts: ranker_of(parts, SearchOptions(method="embedding")))


class StoredEmbeddings(NamedTuple):
    """Stands in for the embeddings in recorded evidence, which would otherwise hold the whole index."""

    folder: Path

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        return _ranker(self.folder).whitened(positions)


Sets = Mapping[str, Sequence[Search]]


def searched(dataset: Dataset, every: int = 1, among: str = "all") -> Iterator[Search]:
    """`among` is "all", the "wrong" images alone, or "few": the right ones and a handful of others.

    With "crop" or "box", the query is a random part of the task's image, which alone is right.
    """
    parts = semantic_index(dataset).with_parts(lambda parts: parts)
    paths, random = [entry.path for entry in parts.snapshot.entries().values()], np.random.default_rng(0)
    for number, task in enumerate(dataset.tasks[::every]):
        image: ImageLike = task.image
        region, is_part = task.region, among in ("crop", "box")
        if among == "crop":
            image = random_crop(pixels_of(task.image), random).pixels
        if among == "box":
            size = np.array(pixels_of(task.image).shape[1::-1])
            region = (*(random.uniform(0.1, 0.5, 2) * size), *(random.uniform(0.25, 0.5, 2) * size))
        positives = {task.image} if is_part else task.positives - {task.image}
        ignored = {task.image, *task.ignored} - positives
        labels = np.array([-1 if path in ignored else path in positives for path in paths], int)
        query = ImageQuery(parts, image, region, SearchOptions(exclude_self=number % 2 == 1 and not is_part))
        if among == "few":
            query.allowed[random.permutation(np.flatnonzero(labels == 0))[_FEW:]] = False
        if among == "wrong" or (among == "few" and number % 4 == 0):
            query.allowed[labels != 0], positives = False, set()
        with patch.object(pipeline, "fused", wraps=scorer.fused) as fused:
            search = _pipeline_of(query, None)
            assert search is not None
            search.best(1)
        [evidence], candidates = fused.call_args.args, search.shortlist.candidates
        verdicts = [search.probability(candidates[at]) if at in candidates else 0 for at in evidence.positions]
        evidence = evidence._replace(embeddings=StoredEmbeddings(parts.snapshot.store.folder))
        yield Search(evidence, labels[evidence.positions], len(positives), np.array(verdicts))


def sources(data: Path) -> dict[str, Callable[[], Iterator[Search]]]:
    """By the name of each set. Before a colon is the task, whose sets are left out together."""
    sets = {
        "subjects": (tasks.subjects(data), 1),
        "subjects: small": (tasks.small_subjects(data), 1),
        "objects": (tasks.objects(data, True), 1),
        "holidays": (tasks.holidays(data), 2),
        "night": (tasks.night(data, True), 1),
        "thermal": (tasks.thermal(data, True), 1),
        "groceries": (tasks.groceries(data, True), 2),
        "logos": (tasks.marks(data, "logos", True), 2),
        "oxford": (read(data, "oxford"), 1),
        "ukbench": (read(data, "ukbench"), 9),
        "letters": (tasks.marks(data, "letters", True), 2),
        "letters: whole": (tasks.typed_pages(data), 3),
    }
    found = {name: partial(searched, *each) for name, each in sets.items()}
    found["holidays"] = partial(searched, read(data, "holidays"), 2)  # another view of the same outing is wrong here
    for name, every in (("subjects", 4), ("objects", 5), ("holidays", 11), ("ukbench", 27)):
        found |= {f"{name}: {among}": partial(searched, sets[name][0], every, among) for among in ("wrong", "few")}
    found["subjects: box"] = partial(searched, sets["subjects"][0], 2, "box")
    return found | {"ukbench: crop": partial(searched, sets["ukbench"][0], 21, "crop")}


def recorded(name: str, source: Callable[[], Iterator[Any]]) -> list[Any]:
    """Kept in a file, so that a run can resume. Delete the folder to search again."""
    (folder := INDEXES / "fusion").mkdir(parents=True, exist_ok=True)
    if not (file := folder / f"{name.replace(':', '')}.pickle").exists():
        file.write_bytes(pickle.dumps(list(map(tuple, source()))))
    return pickle.loads(file.read_bytes())


def tagged(data: Path, name: str) -> Iterator[tuple[str, dict[str, np.ndarray], np.ndarray]]:
    """Tag a part of a library in several ways, and yield each tagger's evidence about the rest, with the truth."""
    if name == "corel":
        rows = read_tags(data / "corel5k/train.tsv", lambda image: (data / "corel5k" / image).is_file())[::10]
        truth = {data.resolve() / "corel5k" / row.image: set(row.keywords) for row in rows if row.keywords}
        choices = [[path for at, path in enumerate(truth) if at % 4], list(truth)[::8]]
    else:  # a few photos of each of some subjects, among holiday photos and letters
        subjects = tasks.subjects(data)
        truth = {path: set() for path in [*subjects.images[:170], *tasks.typed_pages(data).images[:42:2]]}
        truth |= {task.image: {task.image.parent.name} for task in subjects.tasks}
        groups = [list(group) for _, group in groupby(subjects.images[:80], lambda path: path.parent)]
        ways = ((groups, 2), (groups[::2], 3), (groups[1::5], 2), (groups[2:3], 2), (groups[6:7], 3))
        choices = [[path for group in chosen for path in group[:count]] for chosen, count in ways]
    index = cbir.Index.build(INDEXES / f"kw-{name}", list(truth), semantic=True, max_side=128, workers=THREADS)
    for chosen, semantic in product(choices, (True, False)):
        kind = index.words.learn({path: truth[path] for path in chosen}, semantic=semantic).tagger
        parts, words = index.with_parts(lambda parts: parts), index.words.known
        paths = [entry.path for entry in parts.snapshot.entries().values() if entry.path]
        right = np.array([[word in truth[path] for word in words] for path in paths])
        each = [keyword_evidence(parts, [word]) for word in words]
        columns = {key: np.hstack([np.broadcast_to(own[key], (len(right), 1)) for own in each]) for key in each[0]}
        rest = ~columns["tagged"]
        yield kind, {key: values[rest] for key, values in columns.items()}, right[rest]


def _columns(evidence: Mapping[str, Any], terms: Sequence[str]) -> np.ndarray:
    return np.column_stack(np.broadcast_arrays(*(scorer.weighed({term: 1}, evidence) for term in terms)))


def fit_logistic(sets: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]], terms: Sequence[str]) -> dict[str, float]:
    """Fit to each set's columns, truth and weights of the rows. A set's size does not change its say."""
    rows = [(own, right, weights / max(right.sum(), _MIN_SET_SIZE)) for own, right, weights in sets]
    columns, truth, weights = map(np.concatenate, zip(*rows, strict=True))
    model = LogisticRegression(C=10, solver="newton-cholesky").fit(columns, truth, weights / weights.mean())
    return dict(zip(["bias", *terms], np.round([*model.intercept_, *model.coef_[0]], 2).tolist(), strict=True))


def _padded(search: Search, channels: Sequence[str]) -> np.ndarray:
    """Return the channels, and last the labels, of the images that any channel ranks best. Padding is ignored."""
    values = _columns(search.evidence.of_images, channels)
    kept = np.argsort((-values).argsort(axis=0, kind="stable").argsort(axis=0).min(axis=1), kind="stable")[:_RANKED]
    rows = np.column_stack([values, search.labels])[kept]
    return np.vstack([rows, np.tile([*rows[-1, :-1], -1], (_RANKED - len(rows), 1))])


def fit_order(sets: Sets, channels: Sequence[str], gates: Sequence[str]) -> dict[str, dict[str, float]]:
    """Fit the channels' weights to a smoothed average precision (Brown et al. 2020), and to a right first hit."""
    rows = [(each, _ORDER_WEIGHTS.get(name, 1) / len(own) / len(sets)) for name, own in sets.items() for each in own]
    table = torch.tensor(np.array([_padded(each, channels) for each, _ in rows]), dtype=torch.float32)
    usable = (table[..., -1] == 1).any(1) & (table[..., -1] == 0).any(1)
    values, right, wrong = table[usable, :, :-1], table[usable, :, -1] == 1, table[usable, :, -1] == 0
    raw = torch.tensor([[float(each.evidence.of_query[gate]) for gate in gates] for each, _ in rows])[usable]
    shares, spread = torch.tensor([share for _, share in rows])[usable], (values - values.mean(1, True)).std((0, 1))
    inputs = torch.column_stack([torch.ones(len(raw)), (raw - raw.mean(0)) / raw.std(0)])
    found, (query, hit) = torch.zeros(1 + len(gates), len(channels), requires_grad=True), right.nonzero().T
    optimiser = torch.optim.LBFGS([found], max_iter=120, line_search_fn="strong_wolfe", tolerance_change=1e-6)

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        scores = torch.einsum("qhc,qc->qh", values, (inputs @ found).clamp(max=4).exp() / spread)
        above = torch.sigmoid(scores[query] - scores[query, hit, None])
        wrong_per_right = (above * wrong[query]).sum(1) / ((above * right[query]).sum(1) + 0.5)
        best_wrong, best_right = (scores.masked_fill(~kept, -1e9).logsumexp(1) for kept in (wrong, right))
        total = (shares / right.sum(1))[query] @ wrong_per_right.log1p()  # a logarithm gives hopeless cases little say
        total += shares @ torch.nn.functional.softplus(best_wrong - best_right).log1p()
        total += _RIDGE * (found[1:].square().sum() + found[0].square().sum() / 10)
        total.backward()
        return total

    optimiser.step(loss)
    slopes = found.detach()[1:] / raw.std(0)[:, None]
    columns = torch.vstack([found.detach()[0] - raw.mean(0) @ slopes - spread.log(), slopes]).T.double().numpy()
    models = (dict(zip(["bias", *gates], column, strict=True)) for column in columns.round(2).tolist())
    return dict(zip(channels, models, strict=True))


def fit(sets: Sets, channels: Sequence[str], gates: Sequence[str], terms: Sequence[str]) -> dict[str, Any]:
    order, rows = fit_order({name: own for name, own in sets.items() if _is_ranked(name)}, channels, gates), []
    for name in (name for name in sets if name not in _NO_VERDICT):
        columns, truth = [], []
        for evidence, labels, *_ in sets[name]:
            scores, standing = scorer.fused_scores(order, evidence)
            kept = (labels >= 0) & (scores >= np.sort(scores)[-_JUDGED:][0])
            columns.append(_columns(standing, terms)[kept])
            truth.append(labels[kept] == 1)
        weights = np.where(right := np.concatenate(truth), 1, _WRONG_WEIGHTS.get(name, 1))
        rows.append((np.concatenate(columns), right, weights * _VERDICT_WEIGHTS.get(name, 1)))
    return {"order": order, "verdict": fit_logistic(rows, terms)}


def _is_ranked(name: str) -> bool:
    return not name.endswith(("wrong", "few"))


def ranking_of(searches: Sequence[Search], score: Callable[[Evidence], np.ndarray]) -> str:
    """Return the percent of first hits that are right, and the mAP."""
    first, precisions = [], []
    for evidence, labels, positives, _ in searches:
        ranked = (ranked := labels[np.argsort(-score(evidence), kind="stable")])[ranked >= 0]
        first.append(ranked[0])
        precisions.append(average_precision(np.cumsum(ranked) * ranked, set(range(1, positives + 1))))
    return f"{100 * np.mean(first):.1f}, {100 * np.mean(precisions):.1f}"


def judged(name: str, searches: Sequence[Search], model: Mapping[str, Any]) -> list[str]:
    """Return how a model ranks a set, and the recall and precision of its likely hits."""
    counts = []
    with patch.dict(scorer.FUSION_MODELS, images=[model]):
        for evidence, labels, positives, by_keypoints in searches:
            likely = (scorer.fused(evidence)[1] >= scorer.SCORING.likely) | (by_keypoints >= scorer.SCORING.verified)
            counts.append([np.sum(likely & (labels == 1)), np.sum(likely & (labels >= 0)), positives])
    right, said, wanted = np.array(counts).T
    if not wanted.any():
        return ["", f"{np.count_nonzero(said)} of {len(said)} queries have any"]
    verdict = (
        f"{100 * np.mean(right[wanted > 0] / wanted[wanted > 0]):.0f}, {100 * right.sum() / max(said.sum(), 1):.0f}"
    )
    return [
        ranking_of(searches, lambda each: scorer.fused_scores(model["order"], each)[0]) if _is_ranked(name) else "",
        verdict,
    ]


def fit_keywords(data: Path) -> dict[str, dict[str, float]]:
    found, models = [row for name in ("mixed", "corel") for row in recorded(name, partial(tagged, data, name))], {}
    for kind in ("semantic", "translation"):
        own = [(evidence, right) for each, evidence, right in found if each == kind]
        columns = [(_columns(each, KEYWORD_TERMS), right, np.ones(len(right))) for each, right in own]
        models[kind] = fit_logistic(columns, KEYWORD_TERMS)
        likely = [(scorer.logistic(models[kind], each) >= scorer.SCORING.likely, right) for each, right in own]
        rows = ([(said & right).sum(), said.sum(), right.sum()] for said, right in likely)
        print_table([f"{kind}: right and likely", "likely", "right"], rows)
    return models


def main() -> None:
    data = parser(__doc__).parse_args().data
    sets = {name: [Search(*row) for row in recorded(name, source)] for name, source in sources(data).items()}
    ranked, channels = [name for name in sets if _is_ranked(name)], MODELS[0][0]
    singles = [partial(lambda channel, evidence: evidence.of_images[channel], channel) for channel in channels]
    print_table(
        ["first hit, mAP", *channels], ([name, *(ranking_of(sets[name], s) for s in singles)] for name in ranked)
    )
    fitted = [fit(sets, *names) for names in MODELS]
    for model, names in zip(fitted, MODELS, strict=True):
        task_of = {name: name.split(":")[0] for name in sets}
        without = {
            task: fit({name: own for name, own in sets.items() if task_of[name] != task}, *names)
            for task in set(task_of.values())
        }
        rows = (
            [name, *judged(name, own, model), *judged(name, own, without[task_of[name]])] for name, own in sets.items()
        )
        print_table(["set", "first hit, mAP", "likely: recall, precision", "left out", "likely"], rows)
    models = {"images": fitted, "keywords": fit_keywords(data)}
    (PROJECT / "cbir/reranking/fusion.json").write_text(json.dumps(models, indent=2) + "\n")


if __name__ == "__main__":
    main()
