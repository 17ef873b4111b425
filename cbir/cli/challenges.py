"""`cbir eval pavlidis` and `cbir eval mirror`."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import cbir
from cbir.cli.common import Json, notify, one_of, print_json
from cbir.cli.demo import sample_photos
from cbir.cli.own_code import finite, measure_named
from cbir.evaluation import pavlidis as challenge
from cbir.evaluation.datasets import evenly, images_in
from cbir.evaluation.pavlidis import GROUPS, OCCLUDERS, Outcome, Pictures
from cbir.measures import MEASURES, Comparer
from cbir.measures.own import OwnMeasure
from cbir.text import printable

_MAX_CANDIDATES_FOR_C = 200

KeptIndex = Annotated[
    Path | None, typer.Option("-i", "--index", metavar="DIR", help="Keep the index here for the next run.")
]
Measures = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="One of ours, or your own function as FILE.py:NAME or MODULE:NAME. Repeatable."
        "  [default: all that are installed]",
    ),
]


def _usable(asked: Sequence[str] | None) -> Iterator[str | OwnMeasure]:
    """Yield the measures asked for, or else all whose model loads."""
    for measure in map(measure_named, dict.fromkeys(asked or MEASURES)):
        try:
            is_distance = Comparer(measure).is_distance
        except cbir.ModelError as error:
            if asked:
                raise
            notify(f"Left out the measure {measure}: {error}")
        else:
            if isinstance(measure, OwnMeasure):
                notify(f"Taking {measure.name} as a {'distance' if is_distance else 'similarity'}")
            yield measure


def pavlidis(
    path: Annotated[
        Path | None, typer.Argument(help="A folder with pictures named A to M, or a folder of such folders.")
    ] = None,
    measure: Measures = None,
    require: Annotated[str, typer.Option(metavar="GROUPS", help="Exit 1 if one of these fails, as in 1,3.")] = "",
    derive: Annotated[
        Path | None,
        typer.Option(metavar="PHOTO", help="Make A, B, F, L and M from PHOTO, and take the rest from PATH."),
    ] = None,
    occluder: Annotated[
        str, typer.Option(callback=one_of(OCCLUDERS), help=f"For derived L and M: {', '.join(OCCLUDERS)}.")
    ] = "vertical",
    seed: Annotated[int, typer.Option(min=0, help="For the derived crops and bars.")] = 0,
    as_json: Json = False,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the similarities as heat maps.")] = None,
) -> None:
    """Check Pavlidis's inequalities. With no PATH, a set is derived from the demo's photos."""
    required = [int(group) for group in one_of(list(map(str, GROUPS)))(require.replace(",", " ").split())]
    if plot:
        from cbir import plots

        plots.check_target(plot)
    sets, measures, outcomes = _sets(path, derive, occluder, seed), list(_usable(measure)), []
    for name, pictures in sets.items():
        for chosen in measures:
            outcomes.append(challenge.evaluate(name, pictures, chosen))
            (_print_json if as_json else _print_report)(outcomes[-1])
    if not as_json:
        _print_summary(outcomes)
    if plot:
        maps = [(f"{each.name}: {each.measure}", each.roles, each.matrix, each.is_distance) for each in outcomes]
        plots.plot_heat_maps(maps, plot, len(measures))
        notify(f"Wrote {plot}")
    for group in required:
        verdicts = [claim.holds for outcome in outcomes for claim in outcome.inequalities if claim.group == group]
        if not verdicts or not all(verdicts):
            notify(f"Group {group} is required, and {'fails' if verdicts else 'the pictures for it are missing'}")
            raise typer.Exit(1)


def _sets(path: Path | None, photo: Path | None, occluder: str, seed: int) -> Mapping[str, Pictures]:
    if path and not photo:
        return challenge.read_sets(path)
    if path and photo:
        files = [file for file in images_in(path) if not (photo.exists() and file.samefile(photo))]
        given = challenge.roles_among(files)
        unnamed = [] if "C" in given else [file for file in files if file not in given.values()]
        others = evenly(unnamed, _MAX_CANDIDATES_FOR_C)
        return {f"derived from {photo.name}": {**given, **challenge.derive(photo, others, occluder, seed)}}
    samples = {name: np.asarray(image) for name, image in sample_photos().items()}
    subject = photo or samples.pop("chelsea")
    name = f"derived from {photo.name if photo else 'the demo photos'}"
    return {name: challenge.derive(subject, list(samples.values()), occluder, seed)}


def _print_json(outcome: Outcome) -> None:
    inequalities = [asdict(claim) | {"holds": claim.holds} for claim in outcome.inequalities]
    pairs = [
        {"pair": pair, "similarity": value, "distance": outcome.distance(pair)} for pair, value in outcome.ranked_pairs
    ]
    about = {"set": outcome.name, "measure": outcome.measure, "missing": list(outcome.missing)}
    print_json(finite({**about, "is_distance": outcome.is_distance, "inequalities": inequalities, "pairs": pairs}))


def _shown(value: float, sign: str = "") -> str:
    """Format a value of any size, as a user's measure may be on any scale."""
    return f"{value:{sign}.4{'f' if value == 0 or 1e-4 <= abs(value) < 1e5 else 'g'}}"


def _print_report(outcome: Outcome) -> None:
    typer.secho(f"{printable(outcome.name)}: {outcome.measure}", bold=True)
    if outcome.missing:
        print(f"  Left out: the roles {', '.join(outcome.missing)} and the inequalities that need them")
    for claim in outcome.inequalities:
        high, low, near, far = map(_shown, claim.similarities + claim.distances)
        greater, lesser = ",".join(claim.greater), ",".join(claim.lesser)
        typer.secho(
            f"  ({claim.group}) Sim({greater}) {high} > Sim({lesser}) {low}"
            f"   Dist({greater}) {near} < Dist({lesser}) {far}"
            f"   margin {_shown(claim.margin, '+')}  {'holds' if claim.holds else 'FAILS'}",
            fg=None if claim.holds else "red",
        )
    pairs = enumerate(dict(outcome.ranked_pairs), 1)
    ranked = [f"{rank:>4}. {pair} {_shown(outcome.value(pair))}" for rank, pair in pairs]
    heading = "  Distances, least first:" if outcome.is_distance else "  Pairs, most similar first:"
    print(heading, *("".join(ranked[at : at + 6]) for at in range(0, len(ranked), 6)), "", sep="\n")


def _print_summary(outcomes: Sequence[Outcome]) -> None:
    measures = dict.fromkeys(outcome.measure for outcome in outcomes)
    width = max(22, *map(len, measures)) + 2
    headings = [f"({group}) {title}" for group, title in GROUPS.items()]
    print(f"{'Inequalities that hold':<{width}}{'   '.join(headings)}")
    for measure in measures:
        claims = [claim for outcome in outcomes if outcome.measure == measure for claim in outcome.inequalities]
        verdicts = ([claim.holds for claim in claims if claim.group == group] for group in GROUPS)
        cells = (f"{sum(held)} of {len(held)}".ljust(len(head)) for held, head in zip(verdicts, headings, strict=True))
        print(f"{printable(measure):<{width}}{'   '.join(cells)}".rstrip())


def mirror(
    path: Annotated[Path, typer.Argument(help="Any folder of images.")],
    directory: KeptIndex = None,
    measure: Measures = None,
    k: Annotated[int, typer.Option("-k", min=1, metavar="N", help="The hits compared for agreement.")] = 10,
    queries: Annotated[int, typer.Option(min=1, metavar="N", help="Queries for search.")] = 50,
    compared: Annotated[int, typer.Option(min=2, metavar="N", help="Images that each measure compares.")] = 8,
    as_json: Json = False,
) -> None:
    """Check that search and each measure answer a flipped query as they answer the query."""
    from cbir.evaluation.mirror import of_measure, of_search

    found, measures = images_in(Path(os.path.abspath(path))), list(_usable(measure))
    width = max([16, *map(len, measure or ())]) + 2
    with (
        tempfile.TemporaryDirectory(prefix="cbir-eval-") as scratch,
        cbir.Index.build(directory or scratch, [path], progress=True) as index,
    ):
        unreadable = {item.path for item in index.skipped}
        images = [file for file in found if file not in unreadable]
        if not images:
            raise cbir.InputError(f"none of the images in {path} could be read")
        few = evenly(images, compared)
        by_measure = (of_measure(name, few, min(k, max(1, len(few) // 2))) for name in measures)
        if not as_json:
            print(f"{'':<{width}}{'flip':<12}{'mirror handling':<17}top-k agreement  score difference  accuracy")
        for row in chain(of_search(index, evenly(images, queries), k), chain.from_iterable(by_measure)):
            if as_json:
                print_json(asdict(row))
            else:
                print(
                    f"{printable(row.subject):<{width}}{row.flip:<12}{'on' if row.mirror_handling else 'off':<17}"
                    f"{row.agreement:>15.1%}{row.score_difference:>18.4f}{row.accuracy:>10.1%}"
                )
