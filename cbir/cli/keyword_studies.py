"""`cbir eval words`."""

from pathlib import Path
from statistics import fmean, pstdev
from typing import Annotated, Any

import numpy as np
import platformdirs
import typer

import cbir
from cbir.cli.common import AddSemantic, Json, ModelName, notify, one_of, print_json
from cbir.cli.keywords import Segmenter
from cbir.keywords.segmenters import DEFAULT_SEGMENTER

_STUDIES = ("standard", "features", "segmenters", "illumination")
_CACHE = platformdirs.user_cache_path("cbir", appauthor=False) / "words"
Studies = Annotated[
    list[str] | None,
    typer.Option(callback=one_of(_STUDIES), metavar="NAME", help=f"{', '.join(_STUDIES)}.  [default: all]"),
]


def keywords(
    path: Annotated[Path, typer.Argument(help="A folder with train.tsv, test.tsv and the images that they name.")],
    study: Studies = None,
    samplings: Annotated[int, typer.Option(min=1, metavar="N", help="Of the CDs, for the studies.")] = 10,
    segmenter: Segmenter = DEFAULT_SEGMENTER,
    semantic: AddSemantic = False,
    model: ModelName = None,
    cache: Annotated[Path, typer.Option(metavar="DIR", help="Keeps segmentations for the next run.")] = _CACHE,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the studies.")] = None,
    as_json: Json = False,
) -> None:
    """Score word prediction, and use it to compare features, segmenters and colour constancy."""
    from cbir.engine.progress import reporting
    from cbir.evaluation import keyword_studies
    from cbir.evaluation.corel import TaggedSet
    from cbir.plots import check_target
    from cbir.plots.keywords import plot_studies

    studies: dict[str, list[Any]] = {name: [] for name in keyword_studies.STUDIES if name in (study or _STUDIES)}
    if plot and not studies:
        raise typer.BadParameter("the standard split has no plot", param_hint="--plot")
    if plot:
        check_target(plot)
    with reporting(True) as report:
        data = TaggedSet(path, cache, report)
        if "standard" in (study or _STUDIES):
            embeddings = _embeddings(data, model or True, report) if semantic or model else None
            _print_standard(keyword_studies.standard(data, segmenter, embeddings), as_json)
        for name, outcomes in studies.items():
            outcomes += keyword_studies.run_study(data, keyword_studies.STUDIES[name](data, segmenter), samplings)
            _print_study(name, outcomes, as_json)
    if plot:
        plot_studies(studies, plot)
        notify(f"Wrote {plot}")


def _embeddings(data: Any, model: str | bool, report: Any) -> np.ndarray:
    """Return the images' embeddings in the data set's order, from an index in its cache."""
    index = cbir.Index.build(data.cache / "index", data.paths, semantic=model, progress=report)

    def in_order(parts: Any) -> np.ndarray:
        positions = {entry.id: at for at, entry in parts.snapshot.entries().items()}
        vectors = np.concatenate([part["vectors"] for part in parts.parts("embeddings")])
        return vectors[[positions[str(path)] for path in data.paths]]

    return index.with_parts(in_order)


def _print_standard(rows: dict[str, dict[str, float]], as_json: bool) -> None:
    if not as_json:
        print(f"{'At five words':<22}precision  recall     F1  words recalled  percent correct")
    for name, row in rows.items():
        if as_json:
            print_json({"study": "standard", "condition": name, **row})
        else:
            print("{:<22}{:>9.3f}{:>8.3f}{:>7.3f}{:>16}{:>17.1f}".format(name, *row.values()), flush=True)


def _print_study(name: str, outcomes: Any, as_json: bool) -> None:
    if not as_json:
        print(f"\n{f'Percent correct: {name}':<40}regions     held-out        novel")
    for outcome in outcomes:
        if as_json:
            print_json({"study": name, **outcome._asdict()})
        else:
            cells = (f"{fmean(values):>7.1f} ± {pstdev(values):.1f}" for values in (outcome.held_out, outcome.novel))
            print(f"{outcome.condition:<40}{outcome.regions or '':>7}{''.join(cells)}", flush=True)
