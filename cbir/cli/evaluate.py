"""`cbir eval`: one subcommand for each data set reader."""

import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

import cbir
from cbir.cli import challenges, keyword_studies, local_features
from cbir.cli.common import (
    AddSemantic,
    Json,
    ModelName,
    Workers,
    print_json,
    usage_errors,
)
from cbir.cli.options import given, takes
from cbir.engine import RANKERS
from cbir.evaluation.datasets import READERS
from cbir.options import BuildOptions, SearchOptions

app = typer.Typer(help="Measure search and the similarity measures on a data set.", no_args_is_help=True)


@takes(SearchOptions, without=("verified_only", "copies", "words", "refine", "exclude_self", "semantic"))
@takes(BuildOptions)
def _evaluate(
    context: typer.Context,
    path: Annotated[Path, typer.Argument(help="The data set's folder.")],
    directory: Annotated[
        Path | None, typer.Option("-i", "--index", metavar="DIR", help="Keep the index here for the next run.")
    ] = None,
    semantic: AddSemantic = False,
    model: ModelName = None,
    workers: Workers = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    from cbir.evaluation.retrieval import evaluate

    dataset = READERS[context.info_name or ""](path)
    method, stages = options["method"], given(options, SearchOptions)
    stages["semantic"] = semantic or model is not None
    with usage_errors():
        RANKERS[method].check(SearchOptions(**stages))
    with (
        tempfile.TemporaryDirectory(prefix="cbir-eval-") as scratch,
        cbir.Index.build(
            directory or scratch,
            dataset.images,
            semantic=model or semantic,
            **given(options, BuildOptions),
            workers=workers,
            progress=True,
        ) as index,
    ):
        score, images = evaluate(dataset, index, workers=workers, progress=True, **stages), len(index)
    if as_json:
        sizes = {"images": images, "queries": len(dataset.tasks)}
        print_json({"dataset": dataset.name, "method": method, "metric": dataset.metric, "score": score, **sizes})
    else:
        print(f"{dataset.name}: {dataset.metric} {score:.2f} ({method}; {len(dataset.tasks)} queries, {images} images)")


for _name, _reader in READERS.items():
    app.command(_name, help=_reader.__doc__)(_evaluate)
app.command()(challenges.pavlidis)
app.command()(challenges.mirror)
app.command()(local_features.detectors)
app.command()(local_features.descriptors)
app.command("words")(keyword_studies.keywords)
