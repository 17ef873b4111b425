"""Fit the logistic regressions in cbir/reranking/verdict.json on real pairs.

    python -m scripts.fit_verdict DATA DISTRACTORS

It searches with the fitting queries of `benchmarks.tasks`, and records each candidate's evidence. Overlays are drawn on
real photos. It prints how each model does on each set when that set is left out of the fit. What a search finds depends
on the overlay model, so after a change to that, delete the recorded evidence and run it again.
"""

import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from sklearn.linear_model import LogisticRegression

import cbir
from benchmarks import tasks
from benchmarks.common import INDEXES, PROJECT, index_of, jpeg, parser, pixels_of, print_table, read, remembered
from benchmarks.generators.synthetic import DISTRACTIONS, OVERLAYS, barred, half_hidden, with_picture
from cbir.engine.searching.identify import photo_query
from cbir.engine.searching.query import ImageQuery
from cbir.engine.searching.shortlists import IndexedImages, shortlist_of, stored_query
from cbir.evaluation.datasets import Dataset, Task
from cbir.images.finding import Walk
from cbir.options import SearchOptions
from cbir.reranking import Pipeline, scorer, shortlist
from cbir.reranking.identification import claims_on

Row = dict[str, Any]  # the evidence, with its `question`, its `query` and whether it is `right`

_OVERLAY = ["inner_share", "rim_share", "unrepeated_breadth", "repeated", "log_best_error", "log_shift", "same_picture"]
_WITH_PICTURES = [*_OVERLAY, "breadth", "solid", "equal_between", "equal_content", "equal_ground"]
# What stays in place in each set that has no overlay. Any other set has views.
_REAL = {"drawn bars": "copy", "drawn cover": "copy", "drawn picture": "thing", "chapbooks: in place": "thing"}
_CHAPBOOK_PAGES = slice(400, 800)  # motifs are reported on those before
_PRINT_SUPPORT = 5  # pages that match this well share a woodcut
# For each question, the evidence of each step.
EVIDENCE = {
    "image": [
        [
            "log_support",
            "log_weight",
            "repeated",
            "log_outliers",
            "log_cluster",
            "log_extent",
            "log_error",
            "rotated",
            "log_images",
        ],
        ["so_far", "log_agreeing"],
        ["so_far", "colour_correlation", "nearby_colour_match"],
    ],
    "object": [
        [
            "log_support",
            "flatness",
            "log_query_features",
            "log_hit_features",
            "repeated",
            "rotated",
            "inverted",
            "log_images",
        ],
        ["so_far", "colour_correlation"],
    ],
    **{question: [_OVERLAY, _WITH_PICTURES] for question in scorer.OVERLAY_QUESTIONS},
    # Keypoints cannot tell a small real thing from a watermark, so without pictures it is taken for one.
    "overlay or thing": [["unrepeated_breadth"], _WITH_PICTURES],
    "entry": [["log_support"], ["so_far", "agreement"], ["so_far", "colour_difference", "nearby_colour_match"]],
}
_OPTIONS = SearchOptions(exclude_self=True)


def searched(dataset: Dataset, index: cbir.Index | None = None) -> Iterator[Row]:
    parts = (index or index_of(dataset)).with_parts(lambda parts: parts)
    for number, task in enumerate(dataset.tasks):
        own = shortlist_of(parts, ImageQuery(parts, task.image, task.region, _OPTIONS))
        (pipeline := Pipeline(own, _OPTIONS)).best(200)
        for position, entry in parts.snapshot.entries(own.geometries(scorer.SCORING.min_support)).items():
            pipeline.probability(candidate := own.candidates[position])
            if entry.path not in task.ignored and "identical" not in candidate.evidence:
                yield candidate.evidence | {
                    "question": own.question,
                    "query": number,
                    "right": entry.path in task.positives,
                }


def distracted(photos: list[Path], name: str) -> Iterator[Row]:
    """Unrelated photos that share a kind of clutter, such as captions in one font."""
    random = np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{at}.jpg") for at in range(len(photos))]
        for path, photo in zip(paths, photos, strict=True):
            path.write_bytes(jpeg(DISTRACTIONS[name](pixels_of(photo), random)))
        queries = [Task(path.name, path, frozenset()) for path in paths[::2]]
        yield from searched(Dataset(name, paths[1::2], queries), cbir.Index.build(Path(folder, "index"), paths[1::2]))


def identified(dataset: Dataset) -> Iterator[Row]:
    parts = index_of(dataset).with_parts(lambda parts: parts)
    entries = parts.snapshot.entries()
    for number, task in enumerate(dataset.tasks):
        for claim in claims_on(photo_query(parts, task.image, _OPTIONS), IndexedImages(parts)):
            yield claim.evidence | {
                "question": "entry",
                "query": number,
                "right": entries[claim.position].path in task.positives,
            }


def in_place(index: cbir.Index, pairs: Mapping[Any, tuple[Any, set[str]]], overlay: bool) -> Iterator[Row]:
    """The evidence about each transform that stays in place, between each query and the ids that are given with it.

    Far more features look repeated in a small vocabulary, so each query's first such pair is also matched on its own.
    """
    parts, asked = index.with_parts(lambda parts: parts), list[Row]()
    entries = parts.snapshot.entries()
    positions = {entry.id: position for position, entry in entries.items()}

    def record(evidence: Row) -> bool:
        asked.append(evidence)
        return overlay

    with patch.object(shortlist, "is_overlay", record):
        for number, (image, ids) in enumerate(pairs.values()):
            own = shortlist_of(parts, ImageQuery(parts, image, None, SearchOptions()))
            asked.clear()
            for position in map(positions.__getitem__, sorted(ids)):
                is_first = not asked
                own.candidate(position)
                if is_first and asked:
                    cbir.match(image, entries[position].path or parts.snapshot.preview(position))
            distinct = {row["log_shift"]: row for row in asked}.values()  # a match may verify its pair twice
            yield from (row | {"question": "overlay", "query": number, "right": overlay} for row in distinct)


def really_in_place(dataset: Dataset) -> Iterator[Row]:
    pairs = {task: (task.image, set(map(str, task.positives - {task.image}))) for task in dataset.tasks}
    return in_place(index_of(dataset), pairs, overlay=False)


def printed_in_place(pages: list[Path]) -> Iterator[Row]:
    """Pages with one woodcut at one place. No program has drawn on these scans, so they need no labels."""
    index = cbir.Index.build(INDEXES / "chapbooks-fitting", pages)
    parts, pairs = index.with_parts(lambda parts: parts), {}
    entries, images = parts.snapshot.entries(), IndexedImages(parts)
    for position, entry in entries.items():
        others = stored_query(parts, position, np.arange(len(entries))[:, None].repeat(2, axis=1) != position)
        (own := shortlist.Shortlist(others, images.ranker, images, overlays=False)).verify(6, 6)
        pairs[position] = entry.path, {entries[other].id for other in own.geometries(_PRINT_SUPPORT)}
    rows = in_place(index, {position: pair for position, pair in pairs.items() if pair[1]}, overlay=False)
    return (row for row in rows if row["inner_share"] >= 0.5)  # the others match on the pages' edges, as a stamp does


def drawn_in_place(photos: list[Path], name: str) -> Iterator[Row]:
    """Unrelated photos with one overlay, unrelated photos with one small picture, or partly hidden copies."""
    random, pixels, pairs = np.random.default_rng(1), list(map(pixels_of, photos)), {}
    stored: dict[str, bytes] = {}
    for at in range(0, len(pixels) - 3, 4):
        first, second, third, small = pixels[at : at + 4]
        if hide := {"bars": barred, "cover": half_hidden}.get(name):
            made = [hide(first, random), first, hide(first, random)]
        else:
            draw = partial(with_picture, picture=small) if name == "picture" else OVERLAYS[name]
            seed = random.integers(2**32)
            made = [draw(each, np.random.default_rng(seed)) for each in (first, second, third)]
        if at % 8:  # programs place a mark a little differently on pictures of different sizes
            made = [each[random.integers(8) :, random.integers(8) :] for each in made]
        stored |= {f"{at}a": jpeg(made[1]), f"{at}b": jpeg(made[2])}
        pairs[at] = jpeg(made[0]), {f"{at}a", f"{at}b"}
    with tempfile.TemporaryDirectory() as folder, cbir.Index.build(folder, stored) as index:
        yield from in_place(index, pairs, overlay=name in OVERLAYS)


def sources(data: Path, distractors: Path) -> dict[str, Callable[[], Iterator[Row]]]:
    """By the name of each set. Before a colon is the family that is left out together."""
    ukbench, holidays, oxford = read(data, "ukbench"), tasks.holidays(data), read(data, "oxford")
    ukbench = replace(ukbench, tasks=ukbench.tasks[1::4])
    typed, objects = tasks.typed_pages(data, True), tasks.objects(data, True)
    letters, logos = (tasks.marks(data, name, True) for name in ("letters", "logos"))
    crowd = sorted({*map(Path, Walk().files(str(distractors.resolve()))), *oxford.images, *holidays.images})
    crowd_of = partial(tasks.strangers, replace(oxford, name="crowd", images=crowd))
    unrelated = [task.image for task in [*holidays.tasks[::3], *ukbench.tasks[::2]]]
    unlabelled = set(letters.images).difference(*(task.positives | task.ignored for task in letters.tasks))
    sets = {
        "ukbench": ukbench,
        "holidays": holidays,
        "holidays: among distractors": replace(holidays, name="crowd", images=crowd, tasks=holidays.tasks[::2]),
        "holidays: in ukbench": tasks.strangers(ukbench, holidays.tasks[::2]),
        "oxford": oxford,
        "letters: whole": typed,
        "letters": letters,
        "letters: among distractors": crowd_of(letters.tasks),
        "logos": logos,
        "objects": objects,
        "objects: whole": tasks.unboxed(objects),
    }
    in_places = {"ukbench: in place": ukbench, "holidays: in place": holidays, "letters: in place": typed}
    return {
        **{name: partial(really_in_place, dataset) for name, dataset in in_places.items()},
        **{
            f"drawn {name}": partial(drawn_in_place, unrelated, name)
            for name in (*OVERLAYS, "picture", "bars", "cover")
            if name != "footer"
        },
        "chapbooks: in place": partial(printed_in_place, sorted((data / "chapbooks").glob("*.jpg"))[_CHAPBOOK_PAGES]),
        "drawn footer: on pages": partial(drawn_in_place, sorted(unlabelled)[:120], "footer"),
        **{name: partial(searched, dataset) for name, dataset in sets.items()},
        **{
            f"clutter: {name}": partial(distracted, unrelated[::3], name) for name in ("caption", "frame and timestamp")
        },
        "groceries": partial(identified, tasks.groceries(data, True)),
    }


def fit(rows: list[Row], question: Any) -> list[dict[str, float]]:
    """Fit a question's steps in turn. A set counts by the root of its size, so that none decides alone."""
    steps: list[dict[str, float]] = []
    for names in EVIDENCE[question]:
        with patch.dict(scorer.MODELS, {question: steps}):
            rows = [row | {"so_far": scorer.log_odds(question, row)} for row in rows]
        rows = [row for row in rows if row.keys() >= set(names)]
        sizes = Counter(row["set"] for row in rows)
        weights = np.array([sizes[row["set"]] ** -0.5 for row in rows])
        model = LogisticRegression(C=100 if question in scorer.OVERLAY_QUESTIONS else 10, solver="newton-cholesky")
        model.fit(
            [[row[name] for name in names] for row in rows], [row["right"] for row in rows], weights / weights.mean()
        )
        steps.append(
            dict(zip(["bias", *names], np.round([*model.intercept_, *model.coef_[0]], 2).tolist(), strict=True))
        )
    return steps


def contenders(rows: list[Row]) -> list[Row]:
    """Keep each photo's best right claim, and the best wrong one, which wins if the product is not in the catalogue."""
    with patch.dict(scorer.MODELS, entry=fit(rows, "entry")):
        ascending = sorted(rows, key=partial(scorer.log_odds, "entry"))
    return list({(row["query"], row["right"]): row for row in ascending}.values())


def left_out(rows: list[Row], question: Any) -> Iterator[list[object]]:
    """For each set: the right ones, and the wrong ones, that are likely and that are verified."""
    for name in dict.fromkeys(row["set"] for row in rows):
        others = [row for row in rows if row["set"].split(":")[0] != name.split(":")[0]]
        if len({row["right"] for row in others}) == 2:
            own = [row for row in rows if row["set"] == name]
            with patch.dict(scorer.MODELS, {question: fit(others, question)}):
                probabilities = np.array([scorer.probability_of(scorer.log_odds(question, row)) for row in own])
            right = np.array([row["right"] for row in own])
            levels = probabilities >= np.array([[scorer.SCORING.likely], [scorer.SCORING.verified]])
            near = right[(probabilities >= 0.8) & (probabilities < 0.97)]
            counts = (f"{(level & right).sum()}, {(level & ~right).sum()}" for level in levels)
            yield [question, name, f"{right.sum()}, {(~right).sum()}", *counts, f"{near.sum()} of {len(near)}"]


def _answers(row: Row, question: str) -> bool:
    """An overlay is an example for each question about overlays, and a real thing for the one about its kind."""
    if row["question"] != "overlay":
        return row["question"] == question
    return question in scorer.OVERLAY_QUESTIONS if row["right"] else question.endswith(_REAL.get(row["set"], "view"))


def _listed(source: Callable[[], Iterator[Row]]) -> list[Row]:
    return list(source())


def main() -> None:
    options = parser(__doc__)
    options.add_argument("distractors", type=Path, help="a folder of photos that show nothing of the other sets")
    options.add_argument("--only", nargs="+", choices=EVIDENCE, default=list(EVIDENCE), help="the questions to fit")
    arguments = options.parse_args()
    (folder := INDEXES / "evidence").mkdir(parents=True, exist_ok=True)
    rows: list[Row] = []
    for name, source in sources(arguments.data, arguments.distractors).items():
        asks = (
            {*scorer.OVERLAY_QUESTIONS}
            if "in place" in name or "drawn" in name
            else {"entry"}
            if name == "groceries"
            else {"image", "object"}
        )
        if asks & {*arguments.only}:
            with patch.dict(vars(scorer.SCORING), clear_log_odds=np.inf):  # so that every candidate is compared densely
                rows += [
                    row | {"set": name} for row in remembered(folder, name.replace(":", ""), partial(_listed, source))
                ]
    by_question = {question: [row for row in rows if _answers(row, question)] for question in arguments.only}
    if "entry" in by_question:
        by_question["entry"] = contenders(by_question["entry"])
    headings = ["question", "set left out", "right, wrong", "likely", "verified", "right at 0.8 to 0.97"]
    print_table(headings, (row for question, own in by_question.items() for row in left_out(own, question)))
    fitted = {question: fit(own, question) for question, own in by_question.items()}
    (PROJECT / "cbir/reranking/verdict.json").write_text(json.dumps(scorer.MODELS | fitted, indent=2) + "\n")


if __name__ == "__main__":
    main()
