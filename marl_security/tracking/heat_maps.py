"""Draws a grid of numbers."""

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from marl_security.meta.loop import Grid

MAX_LABELLED = 16  # rows or columns, beyond which the numbers would not be legible
MAX_NAMES = 30


def heat_map(grid: Grid) -> np.ndarray:
    """An RGB image."""
    figure = Figure(figsize=(7, 5.5), dpi=90, layout="constrained")
    canvas, axes = FigureCanvasAgg(figure), figure.subplots()
    values = grid.values
    image = axes.imshow(values, cmap="viridis", aspect="auto" if grid.rows else "equal")
    figure.colorbar(image)
    axes.set_title(grid.title)
    for axis, names, meaning, turn in (
        (axes.yaxis, grid.rows, "defender" if grid.rows else "row", 0),
        (axes.xaxis, grid.columns, "attacker" if grid.rows else "column", 90),
    ):
        axis.set_label_text(meaning)
        if names:
            ticks = range(0, len(names), len(names) // MAX_NAMES + 1)
            labels = [names[tick][:24] for tick in ticks]
            axis.set_ticks(ticks, labels, rotation=turn, fontsize=8, parse_math=False)
        else:
            axis.set_major_locator(MaxNLocator(integer=True))
    if max(values.shape) <= MAX_LABELLED:
        digits = 1 if np.abs(values).max() >= 1 else 2
        for (row, column), value in np.ndenumerate(values):
            ink = "black" if value > values.min() + 0.6 * np.ptp(values) else "white"
            axes.text(
                column, row, f"{value:.{digits}f}", ha="center", va="center", color=ink, size=8
            )
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[:, :, :3]
