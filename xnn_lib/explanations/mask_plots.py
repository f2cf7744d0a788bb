"""Plot attention masks."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np

from xnn_lib.explanations.theme import FIGURE_WIDTH, disable_mathtext

MAX_COLUMN_COUNT = 24


def mask_grid(masks: Mapping[str, np.ndarray], columns: Sequence[str]) -> np.ndarray:
    """Plot a heat map of each model's mask at each step, on a shared scale from 0 to 1.

    In each map, the dataset's rows run horizontally and its columns vertically. Only the 24
    columns with the highest mean attention in any step are drawn.

    Args:
        masks (Mapping[str, numpy.ndarray]): Masks of shape (rows, steps, columns), by model name.
        columns (Sequence[str]): The column names.

    Returns:
        numpy.ndarray: The axes, of shape (models, steps).
    """
    attention = np.max([array.mean(axis=0).max(axis=0) for array in masks.values()], axis=0)
    column_indices = np.sort(np.argsort(-attention, kind="stable")[:MAX_COLUMN_COUNT])
    labels = [str(columns[j])[:28] for j in column_indices]
    step_count = max(array.shape[1] for array in masks.values())
    height = 0.4 + len(masks) * (0.55 + 0.135 * len(labels))
    figure, grid = plt.subplots(
        len(masks), step_count, figsize=(FIGURE_WIDTH, height), squeeze=False, layout="constrained"
    )
    for axes, (name, model_masks) in zip(grid, masks.items()):
        for step, ax in enumerate(axes[: model_masks.shape[1]]):
            mask = model_masks[:, step, column_indices].T
            image = ax.imshow(mask, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
            ax.set(xticks=[], yticks=[])
            ax.set_title(
                f"step {step}" if step else f"{name}\nstep 0", fontsize="small", loc="left"
            )
        axes[0].set_yticks(range(len(labels)), labels, fontsize=7)
        disable_mathtext(axes[0])
        for ax in axes[model_masks.shape[1] :]:
            ax.set_axis_off()
    figure.colorbar(image, ax=grid, fraction=0.025, pad=0.01, label="mask value")
    caption = "each stripe is one row of the dataset"
    if len(labels) < len(columns):
        caption += f" (the {len(labels)} most used of {len(columns)} columns)"
    figure.supxlabel(caption, fontsize="small")
    return grid
