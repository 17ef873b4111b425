"""Similarity matrices as heat maps."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from cbir.plots.saving import save
from cbir.text import printable

_MAX_NUMBERED_ROWS = 16  # with more, the values would not fit in the cells


def plot_heat_maps(maps: Sequence[tuple[str, Sequence[str], np.ndarray, bool]], file: Path, columns: int = 1) -> None:
    """Draw each map, given as a title, its rows' labels, a square matrix, and whether that holds distances.

    Similarities from 0 to 1 share one colour scale, and any other map has its own. Similar pairs are always bright.
    """
    rows = math.ceil(len(maps) / columns)
    figure = Figure(figsize=(5.2 * columns + 1, 5.2 * rows), layout="constrained")
    shared = []
    for place, (title, labels, matrix, is_distance) in enumerate(maps, 1):
        axes, names = figure.add_subplot(rows, columns, place), [printable(label)[-24:] for label in labels]
        if not is_distance and matrix.min() >= 0 and matrix.max() <= 1:
            shared.append(image := axes.imshow(shown := matrix, vmin=0, vmax=1))
        else:
            finite = matrix[np.isfinite(matrix)]
            shown = matrix.clip(finite.min(), finite.max()) if finite.size else np.sign(matrix)
            image = axes.imshow(shown, cmap="viridis_r" if is_distance else "viridis")
            figure.colorbar(image, ax=axes, label="distance" if is_distance else "similarity", shrink=0.7)
        axes.set_title(printable(title), parse_math=False)
        axes.set_xticks(range(len(names)), names, rotation=90 * (max(map(len, names)) > 2), parse_math=False)
        axes.set_yticks(range(len(names)), names, parse_math=False)
        for (row, column), value in np.ndenumerate(matrix) if len(names) <= _MAX_NUMBERED_ROWS else ():
            place_on_scale = np.interp(shown[row, column], image.get_clim(), (1, 0) if is_distance else (0, 1))
            colour, text = "black" if place_on_scale > 0.6 else "white", f"{value:.2{'f' if abs(value) < 100 else 'g'}}"
            axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=7)
    if shared:
        figure.colorbar(shared[0], ax=[each.axes for each in shared], label="similarity", shrink=min(0.8, 1.5 / rows))
    save(figure, file)
