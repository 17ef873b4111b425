"""`cbir words`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import cbir
from cbir.cli.common import DEFAULT_INDEX, IndexFolder, Json, counted, notify, one_of, print_json
from cbir.cli.metadata import Encoding, ImageColumn
from cbir.cli.options import takes
from cbir.keywords.segmenters import DEFAULT_SEGMENTER, SEGMENTERS
from cbir.options import Filter
from cbir.text import printable

app = typer.Typer(help="Learn keywords from tagged photos, predict them, and search by them.", no_args_is_help=True)
Segmenter = Annotated[str, typer.Option(callback=one_of(SEGMENTERS), metavar="NAME", help=f"{', '.join(SEGMENTERS)}.")]


@app.command()
def learn(
    tags: Annotated[Path | None, typer.Argument(help="A CSV or TSV.  [default: the photos' XMP and IPTC]")] = None,
    directory: IndexFolder = DEFAULT_INDEX,
    segmenter: Segmenter = DEFAULT_SEGMENTER,
    features: Annotated[str | None, typer.Option(metavar="GROUPS", help="Of region features, as in base,lab.")] = None,
    semantic: Annotated[bool | None, typer.Option(help="Use the embeddings.  [default: if the index has them]")] = None,
    image_column: ImageColumn = None,
    encoding: Encoding = "utf-8",
    as_json: Json = False,
) -> None:
    """Learn from the tagged images, and store the model with the index."""
    chosen = {"features": features} if features else {}
    report = cbir.Index.open(directory).words.learn(
        tags, segmenter=segmenter, semantic=semantic, image_column=image_column, encoding=encoding, **chosen
    )
    if as_json:
        print_json(asdict(report))
    else:
        left = f"; {len(report.unmatched):,} left out" * bool(report.unmatched)
        print(f"Learned {counted(report.words, 'word')} from {counted(report.images, 'image')} ({report.tagger}){left}")


@app.command()
def predict(
    images: Annotated[list[str], typer.Argument(metavar="IMAGE...")],
    directory: IndexFolder = DEFAULT_INDEX,
    k: Annotated[int, typer.Option("-k", min=1, metavar="N", help="Words for each image.")] = 5,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw one image's regions with their words.")
    ] = None,
    merge: Annotated[bool, typer.Option(help="In the plot, join neighbouring regions whose words agree.")] = True,
    as_json: Json = False,
) -> None:
    """Print the likeliest words for each image."""
    if plot:
        from cbir.plots import check_target
        from cbir.plots.keywords import plot_regions

        if len(images) > 1:
            raise typer.BadParameter("it draws one image", param_hint="--plot")
        check_target(plot)
    keywords, failed = cbir.Index.open(directory).words, False
    for image in images:
        try:
            found = keywords.predict(image, k)
        except cbir.ImageError as error:
            notify(f"error: {error}")
            failed = True
            continue
        if as_json:
            for keyword, probability in found:
                print_json({"image": image, "word": keyword, "probability": probability})
        else:
            print(printable(f"{image}: {', '.join(f'{keyword} {probability:.3f}' for keyword, probability in found)}"))
        if plot:
            plot_regions(image, keywords.regions(image, merge=merge), found, plot)
            notify(f"Wrote {plot}")
    if failed:
        raise typer.Exit(1)


@app.command()
@takes(Filter)
def search(
    keywords: Annotated[list[str], typer.Argument(metavar="WORD...")],
    directory: IndexFolder = DEFAULT_INDEX,
    k: Annotated[int, typer.Option("-k", min=1, metavar="N", help="Hits.")] = 10,
    likely: Annotated[bool, typer.Option("--likely", help="Every likely match, and nothing else.")] = False,
    as_json: Json = False,
    **filters: Any,
) -> None:
    """Rank the collection by words: tagged images first, then those predicted to show them."""
    words, query = cbir.Index.open(directory).words, " ".join(keywords)
    hits = words.search(query, None if likely else k, likely_only=likely, **filters)
    for rank, hit in enumerate(hits, 1):
        if as_json:
            print_json({"query": query, **hit.to_json()})
        else:
            verdict = "likely" if hit.likely else "-"
            print(f"{rank:>4}  {hit.score:.4f}  {verdict:<6}  {printable(hit.locator.after(hit.id))}")
