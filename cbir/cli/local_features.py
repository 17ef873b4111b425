"""`cbir learn`, `cbir eval detectors` and `cbir eval descriptors`."""

from itertools import count
from pathlib import Path
from typing import Annotated

import typer

import cbir
from cbir.cli.common import Json, counted, notify, one_of, print_json, usage_errors
from cbir.evaluation.datasets import evenly, images_in
from cbir.features import DESCRIPTORS, DETECTORS, Extractor
from cbir.options import BuildOptions
from cbir.text import printable

PatchSource = Annotated[Path, typer.Argument(help="Brown's patches, sequences with homographies, or any photos.")]
Only = Annotated[list[str] | None, typer.Option("--sequence", metavar="NAME", help="Use only these. Repeatable.")]
PairCount = Annotated[int, typer.Option("--pairs", min=50, max=100_000, metavar="N", help="Matching pairs to use.")]


def learn(
    path: PatchSource,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="For `cbir index --descriptor FILE`.")],
    transform: Annotated[str, typer.Option(metavar="t1|t2|t3", help="Binned, rectified or steered gradients.")] = "t3",
    pooling: Annotated[str, typer.Option(metavar="1r6s|1r8s|2r6s|2r8s", help="Rings and their regions.")] = "2r8s",
    dimensions: Annotated[int, typer.Option(metavar="N", help="After PCA.")] = 64,
    bits: Annotated[int, typer.Option(metavar="1|2|4|8", help="For each dimension.")] = 8,
    pair_count: PairCount = 4000,
    steps: Annotated[int, typer.Option(min=1, metavar="N", help="The most layouts that Powell's method tries.")] = 150,
    only: Only = None,
) -> None:
    """Train a local descriptor on matching and non-matching patches."""
    from cbir.engine.progress import reporting
    from cbir.evaluation.patch_pairs import judge, read_pairs
    from cbir.features.learned import training
    from cbir.features.learned.model import Learned

    with usage_errors():
        training.check_design(transform, pooling, dimensions, bits)
    if not output.parent.is_dir():
        raise cbir.InputError(f"cannot write {output}: the folder {output.parent} does not exist")
    if output.exists():  # only an earlier descriptor is replaced
        Learned.from_text(output.read_bytes(), f"{output} exists and")
    pairs, done = read_pairs(path, pair_count, only or ()), count(1)
    with reporting(True) as report:
        layout = training.fit_layout(pairs, transform, pooling, steps, lambda: report("Fitting", next(done), steps))
    learned = training.fit_descriptor(pairs, layout, dimensions, bits)
    output.write_text(learned.to_text())
    own, sift = (judge(descriptor, pairs)["error"] for descriptor in (learned, DESCRIPTORS["sift"]()))
    size = counted(learned.dimension, "byte")
    print(printable(f"Wrote {output}: {size}, {own:.1%} error on its training pairs (SIFT {sift:.1%})"))


def descriptors(
    path: PatchSource,
    names: Annotated[
        list[str] | None, typer.Option("--descriptor", metavar="NAME", help="Or a file. Repeatable.  [default: all]")
    ] = None,
    pair_count: PairCount = 5000,
    only: Only = None,
    as_json: Json = False,
) -> None:
    """Each descriptor's error at 95% recall on pairs of patches, with its bytes and speed."""
    from cbir.evaluation.patch_pairs import judge, read_pairs
    from cbir.features.extractor import descriptor_options

    chosen = {name: Extractor(BuildOptions(**descriptor_options(name))).descriptor for name in names or DESCRIPTORS}
    pairs = read_pairs(path, pair_count, only or ())
    notify(f"{len(pairs.matching):,} matching and {len(pairs.other):,} non-matching pairs")
    if not as_json:
        print(f"{'':<16}error at 95% recall  bytes  microseconds a patch")
    for name, descriptor in chosen.items():
        row = judge(descriptor, pairs)
        if as_json:
            print_json({"descriptor": name, **row})
        else:
            print("{:<16}{:>19.2%}{:>7}{:>22.0f}".format(printable(name), *row.values()), flush=True)


def detectors(
    path: Annotated[
        Path, typer.Argument(help="Any folder of images; repeatability needs sequences with homographies.")
    ],
    names: Annotated[
        list[str] | None,
        typer.Option("--detector", callback=one_of(DETECTORS), metavar="NAME", help="Repeatable.  [default: all]"),
    ] = None,
    affine: Annotated[bool, typer.Option("--affine", help="Adapt the blobs for repeatability.")] = False,
    images: Annotated[int, typer.Option(min=1, metavar="N", help="The most images to audit.")] = 16,
    as_json: Json = False,
) -> None:
    """Each detector's repeatability and speed, and how it treats a mirror image."""
    from cbir.evaluation import detectors as protocol
    from cbir.evaluation.sequences import read_sequences

    audited, pairs = evenly(images_in(path), images), read_sequences(path)
    if not as_json:
        print(f"{'':<11}repeatability  keypoints     ms  in a mirror: exact  within a pixel  mirror error")
    for name in names or [name for name in DETECTORS if not affine or DETECTORS[name].finds_blobs]:
        extractor = Extractor(BuildOptions(detector=name, affine=affine, features=1000))
        row = protocol.reflection_audit(extractor, audited)
        share = protocol.repeatability(extractor, pairs) if pairs else None
        if as_json:
            print_json({"detector": name, "repeatability": share, **row})
        else:
            shown = "-" if share is None else f"{share:.1%}"
            print(
                "{:<11}{:>13}{:>11.0f}{:>7.0f}{:>20.2%}{:>16.2%}{:>14.3f}".format(name, shown, *row.values()),
                flush=True,
            )
    for bits in (32, 64):
        found = protocol.blur_experiment(audited, bits)
        if as_json:
            print_json({"blur_bits": bits, **found})
        else:
            print(
                f"A {bits}-bit Gaussian blur differs in a mirror for {found['images_that_differ']} of {len(audited)}"
                f" images, at {found['pixels_that_differ']:.1%} of the pixels, by at most {found['largest']:.1g} levels"
            )
