"""`cbir eval`: one subcommand for each data set reader."""

import tempfile
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer

import cbir
from cbir.cli import challenges, keyword_studies, local_features
from cbir.cli.challenges import KeptIndex
from cbir.cli.common import AddSemantic, Json, ModelName, Workers, print_json, usage_errors
from cbir.cli.metadata import Encoding, ImageColumn
from cbir.cli.options import given, takes
from cbir.engine import RANKERS
from cbir.evaluation.datasets import READERS, Dataset
from cbir.options import BuildOptions, SearchOptions
from cbir.text import printable

app = typer.Typer(help="Measure search and the similarity measures on a data set.", no_args_is_help=True)


# The options of a search that make no sense for scoring a whole ranking.
_NOT_OFFERED = ("verified_only", "likely_only", "text", "copies", "words", "refine", "exclude_self", "semantic")

PerQuery = Annotated[bool, typer.Option("--per-query", help="First list each query's score.")]


@takes(SearchOptions, without=_NOT_OFFERED)
@takes(BuildOptions)
def _evaluate(
    context: typer.Context,
    path: Annotated[Path, typer.Argument(help="The data set's folder.")],
    directory: KeptIndex = None,
    semantic: AddSemantic = False,
    model: ModelName = None,
    workers: Workers = None,
    per_query: PerQuery = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    dataset = READERS[context.info_name or ""](path)
    _report(dataset, directory, model or semantic, workers, per_query, as_json, options)


@takes(SearchOptions, without=_NOT_OFFERED)
@takes(BuildOptions)
def _evaluate_table(
    table: Annotated[Path, typer.Argument(help="A CSV or TSV with the columns image, label and split.")],
    images: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where its paths start.  [default: the table's folder]")
    ] = None,
    image_column: ImageColumn = None,
    encoding: Encoding = "utf-8",
    directory: KeptIndex = None,
    semantic: AddSemantic = False,
    model: ModelName = None,
    workers: Workers = None,
    per_query: PerQuery = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """A table of images, each with a label and a split: query or gallery."""
    from cbir.evaluation.ground_truth import from_table

    dataset = from_table(table, images, image_column, encoding)
    _report(dataset, directory, model or semantic, workers, per_query, as_json, options)


def _report(
    dataset: Dataset,
    directory: Path | None,
    semantic: str | bool,
    workers: int | None,
    per_query: bool,
    as_json: bool,
    options: dict[str, Any],
) -> None:
    """Index the data set, run its queries, and print the scores."""
    from cbir.evaluation.retrieval import query_scores

    method, stages, settings = options["method"], given(options, SearchOptions), given(options, BuildOptions)
    stages["semantic"] = bool(semantic)
    settings.update(semantic=semantic, workers=workers, progress=True)
    with usage_errors():
        RANKERS[method].check(SearchOptions(**stages))
    with (
        tempfile.TemporaryDirectory(prefix="cbir-eval-") as scratch,
        cbir.Index.build(directory or scratch, dataset.images, **settings) as index,
    ):
        scores, images = query_scores(dataset, index, workers=workers, progress=True, **stages), len(index)
    for task, score in zip(dataset.tasks, scores, strict=True) if per_query else ():
        if as_json:
            print_json({"query": task.name, "image": task.image, "positives": len(task.positives), "score": score})
        else:
            print(f"{score:>6.2f}  {printable(task.name)}")
    if as_json:
        about = {"dataset": dataset.name, "method": method, "metric": dataset.metric}
        print_json({**about, "score": fmean(scores), "images": images, "queries": len(scores)})
    else:
        sizes = f"{len(scores)} {'query' if len(scores) == 1 else 'queries'}, {images} image{'s' * (images != 1)}"
        print(f"{printable(dataset.name)}: {dataset.metric} {fmean(scores):.2f} ({method}; {sizes})")


for _name, _reader in READERS.items():
    app.command(_name, help=_reader.__doc__)(_evaluate)
app.command("csv")(_evaluate_table)
app.command()(challenges.pavlidis)
app.command()(challenges.mirror)
app.command()(local_features.detectors)
app.command()(local_features.descriptors)
app.command("words")(keyword_studies.keywords)
