"""Regions with their keywords, and the studies of keyword prediction."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from skimage.segmentation import mark_boundaries

from cbir.engine.results import Regions
from cbir.engine.snapshot.pictures import reduced
from cbir.evaluation.keyword_studies import PRIOR, Outcome
from cbir.images import ImageLike
from cbir.plots.saving import save
from cbir.text import printable

_SIDE = 768  # pixels
_LABEL_STYLE: dict[str, Any] = {"ha": "center", "va": "center", "bbox": {"fc": "w", "alpha": 0.8, "lw": 0}}


def plot_regions(image: ImageLike, regions: Regions, keywords: Sequence[tuple[str, float]], file: Path) -> None:
    """Draw the picture with its regions outlined, each labelled with its likeliest keyword."""
    rgb = reduced(image, _SIDE).pixels
    size = [max(1, round(side * _SIDE / max(rgb.shape[:2]))) for side in rgb.shape[1::-1]]
    labels = cv2.resize(regions.labels.astype(np.int32), size, interpolation=cv2.INTER_NEAREST)
    axes = (figure := Figure(figsize=(8, 0.6 + 8 * min(1.2, size[1] / size[0])), layout="constrained")).subplots()
    picture = cv2.resize(rgb, size, interpolation=cv2.INTER_CUBIC)
    axes.imshow(mark_boundaries(picture, labels + 1, (1, 1, 1), mode="thick"))
    for number, [(keyword, _), *_] in enumerate(regions.words):
        depth = cv2.distanceTransform(np.pad(labels == number, 1).astype(np.uint8), cv2.DIST_L2, 3)
        y, x = np.unravel_index(depth.argmax(), depth.shape)
        axes.text(float(x), float(y), printable(keyword), parse_math=False, **_LABEL_STYLE)
    axes.set_title(printable(", ".join(f"{keyword} {share:.0%}" for keyword, share in keywords[:6])), parse_math=False)
    axes.set_axis_off()
    save(figure, file)


def plot_studies(studies: Mapping[str, Sequence[Outcome]], file: Path) -> None:
    """Draw a row for each study. Whiskers are the standard deviation over the samplings."""
    figure = Figure(figsize=(11, 3.4 * len(studies)), layout="constrained")
    for row, (study, outcomes) in zip(figure.subplots(len(studies), 2, squeeze=False), studies.items(), strict=True):
        for axes, which in zip(row, ("held_out", "novel"), strict=True):
            axes.set_title(f"{study}: {which.replace('_', '-')} images")
            _plot_study(axes, which, *outcomes)
    save(figure, file)


def _plot_study(axes: Axes, which: str, prior: Outcome, *outcomes: Outcome) -> None:
    """Draw a bar for each condition, or a curve if it was tried with several numbers of regions."""
    values, level = np.array([getattr(outcome, which) for outcome in outcomes]), np.mean(getattr(prior, which))
    means, deviations = values.mean(axis=1), values.std(axis=1)
    names = list(dict.fromkeys(outcome.condition for outcome in outcomes))
    if len(names) == len(outcomes):
        axes.barh(names, means, xerr=deviations, tick_label=names if which == "held_out" else "")
        axes.axvline(level, color="k", linestyle="--", label=PRIOR)
        axes.set(xlabel="percent correct (dashed: the prior)", ylim=(len(names) - 0.5, -0.5))
        return
    for name in names:
        own = [at for at, outcome in enumerate(outcomes) if outcome.condition == name]
        counts = [outcomes[at].regions for at in own]
        axes.errorbar(counts, means[own], deviations[own], marker="o", capsize=2, label=name)
    axes.axhline(level, color="k", linestyle="--", label=PRIOR)
    axes.set(xlabel="regions used", ylabel="percent correct")
    if which == "held_out":
        axes.legend(frameon=False, fontsize=8, loc="center right")
