"""Regions with their keywords, and the studies of keyword prediction."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure
from skimage.segmentation import mark_boundaries

from cbir.engine.results import Regions
from cbir.engine.snapshot.pictures import reduced
from cbir.evaluation.keyword_studies import PRIOR, Outcome
from cbir.images import ImageLike
from cbir.plots.saving import save
from cbir.text import printable


def plot_regions(image: ImageLike, regions: Regions, keywords: Sequence[tuple[str, float]], file: Path) -> None:
    rgb = reduced(image, 768).pixels
    size = [max(1, round(side * 768 / max(rgb.shape[:2]))) for side in rgb.shape[1::-1]]
    labels = cv2.resize(regions.labels.astype(np.int32), size, interpolation=cv2.INTER_NEAREST)
    axes = (figure := Figure(figsize=(8, 0.6 + 8 * min(1.2, size[1] / size[0])), layout="constrained")).subplots()
    axes.imshow(
        mark_boundaries(cv2.resize(rgb, size, interpolation=cv2.INTER_CUBIC), labels + 1, (1, 1, 1), mode="thick")
    )
    for number, [(keyword, _), *_] in enumerate(regions.words):
        depth = cv2.distanceTransform(np.pad(labels == number, 1).astype(np.uint8), cv2.DIST_L2, 3)
        y, x = np.unravel_index(depth.argmax(), depth.shape)
        axes.text(
            float(x),
            float(y),
            printable(keyword),
            ha="center",
            va="center",
            parse_math=False,
            bbox={"fc": "w", "alpha": 0.8, "lw": 0},
        )
    axes.set_title(printable(", ".join(f"{keyword} {share:.0%}" for keyword, share in keywords[:6])), parse_math=False)
    axes.set_axis_off()
    save(figure, file)


def plot_studies(studies: Mapping[str, Sequence[Outcome]], file: Path) -> None:
    """A row for each study. Whiskers are the standard deviation over the samplings."""
    figure = Figure(figsize=(11, 3.4 * len(studies)), layout="constrained")
    for row, (study, (prior, *outcomes)) in zip(
        figure.subplots(len(studies), 2, squeeze=False), studies.items(), strict=True
    ):
        names = list(dict.fromkeys(outcome.condition for outcome in outcomes))
        for axes, which in zip(row, ("held_out", "novel"), strict=True):
            values, level = np.array([getattr(outcome, which) for outcome in outcomes]), np.mean(getattr(prior, which))
            axes.set_title(f"{study}: {which.replace('_', '-')} images")
            if len(names) == len(outcomes):
                axes.barh(
                    names, values.mean(axis=1), xerr=values.std(axis=1), tick_label=names if which == "held_out" else ""
                )
                axes.axvline(level, color="k", linestyle="--", label=PRIOR)
                axes.set(xlabel="percent correct (dashed: the prior)", ylim=(len(names) - 0.5, -0.5))
                continue
            for name in names:
                counts, chosen = zip(
                    *((outcome.regions, at) for at, outcome in enumerate(outcomes) if outcome.condition == name),
                    strict=True,
                )
                axes.errorbar(
                    counts,
                    values[list(chosen)].mean(axis=1),
                    values[list(chosen)].std(axis=1),
                    marker="o",
                    capsize=2,
                    label=name,
                )
            axes.axhline(level, color="k", linestyle="--", label=PRIOR)
            axes.set(xlabel="regions used", ylabel="percent correct")
            if which == "held_out":
                axes.legend(frameon=False, fontsize=8, loc="center right")
    save(figure, file)
