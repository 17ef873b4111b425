"""Similarity matrices as heat maps."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from cbir.plots.saving import save
from cbir.text import printable

_MOST_NUMBERED = 16  # rows, beyond which the numbers would not fit


def plot_heat_maps(maps: Sequence[tuple[str, Sequence[str], np.ndarray]], file: Path, columns: int = 1) -> None:
    """Each map is a title, the labels of its rows, and a square matrix of values from 0 to 1."""
    rows = math.ceil(len(maps) / columns)
    figure = Figure(figsize=(5.2 * columns + 1, 5.2 * rows), layout="constrained")
    for place, (title, labels, matrix) in enumerate(maps, 1):
        axes, names = figure.add_subplot(rows, columns, place), [printable(label)[-24:] for label in labels]
        image = axes.imshow(matrix, vmin=0, vmax=1)
        axes.set_title(printable(title), parse_math=False)
        axes.set_xticks(range(len(names)), names, rotation=90 * (max(map(len, names)) > 2), parse_math=False)
        axes.set_yticks(range(len(names)), names, parse_math=False)
        for (row, column), value in np.ndenumerate(matrix) if len(names) <= _MOST_NUMBERED else ():
            colour = "black" if value > 0.6 else "white"
            axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour, fontsize=7)
    figure.colorbar(image, ax=figure.axes, label="similarity", shrink=min(0.8, 1.5 / rows))
    save(figure, file)
