"""`cbir eval`: one subcommand for each data set reader."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

import cbir
from cbir.cli import challenges
from cbir.cli.common import (
    AddSemantic,
    Expand,
    FeatureCount,
    Json,
    MaxSide,
    Method,
    Mirror,
    ModelName,
    Preset,
    StopEarly,
    Verify,
    Workers,
    print_json,
)
from cbir.evaluation.datasets import READERS

app = typer.Typer(help="Measure search and the similarity measures on a data set.", no_args_is_help=True)


def _evaluate(
    context: typer.Context,
    path: Annotated[Path, typer.Argument(help="The data set's folder.")],
    directory: Annotated[
        Path | None, typer.Option("-i", "--index", metavar="DIR", help="Keep the index here for the next run.")
    ] = None,
    method: Method = "asmk",
    mirror: Mirror = True,
    verify: Verify = True,
    expand: Expand = True,
    stop_early: StopEarly = True,
    semantic: AddSemantic = False,
    model: ModelName = None,
    preset: Preset = None,
    max_side: MaxSide = None,
    features: FeatureCount = None,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    from cbir.evaluation.retrieval import evaluate

    dataset = READERS[context.info_name or ""](path)
    stages = {"mirror": mirror, "verify": verify, "expand": expand, "stop_early": stop_early}
    stages["semantic"] = semantic or model is not None
    with (
        tempfile.TemporaryDirectory(prefix="cbir-eval-") as scratch,
        cbir.Index.build(
            directory or scratch,
            dataset.images,
            semantic=model or semantic,
            preset=preset,
            max_side=max_side,
            features=features,
            workers=workers,
            progress=True,
        ) as index,
    ):
        score, images = evaluate(dataset, index, workers=workers, progress=True, method=method, **stages), len(index)
    if as_json:
        sizes = {"images": images, "queries": len(dataset.tasks)}
        print_json({"dataset": dataset.name, "method": method, "metric": dataset.metric, "score": score, **sizes})
    else:
        print(f"{dataset.name}: {dataset.metric} {score:.2f} ({method}; {len(dataset.tasks)} queries, {images} images)")


for _name, _reader in READERS.items():
    app.command(_name, help=_reader.__doc__)(_evaluate)
app.command()(challenges.pavlidis)
app.command()(challenges.mirror)
