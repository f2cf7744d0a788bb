"""Plots of rules, weights and contributions. Each function returns its axes."""

import math
from itertools import cycle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from xnn_lib.explanations.metrics import METRIC_LABELS
from xnn_lib.explanations.rendering.breakdown import ColumnContributions, ContributionBreakdown
from xnn_lib.explanations.rendering.effect_charts import compute_chart_data, truncate_label
from xnn_lib.explanations.rendering.model_view import ModelView
from xnn_lib.explanations.rendering.number_formatting import format_number, format_signed
from xnn_lib.explanations.rendering.palette import BLUE, GRAY, PALETTE, RED
from xnn_lib.explanations.theme import FIGURE_WIDTH, disable_mathtext, ensure_axes, wrapped
from xnn_lib.rules.effects import ColumnEffect

MAX_BAR_COUNT = 9  # in each section of a waterfall chart


def plot_breakdown(breakdown: ContributionBreakdown, ax: Axes | None = None) -> Axes:
    """Plot a waterfall chart of terms: solid if the rule holds, otherwise hatched on gray."""
    true_terms = _merge_smallest(breakdown.true_terms, "smaller terms")
    untrue_terms = _merge_smallest(breakdown.untrue_terms, "smaller terms")
    steps = [("baseline", breakdown.baseline), *true_terms, *untrue_terms]
    ax = _draw_waterfall(steps, 0, [format_signed(float(f"{value:.3g}")) for _, value in steps], ax)
    bars = ax.containers[-1]
    bars[0].set_color(GRAY)
    title = breakdown.title
    if untrue_terms:
        for bar in bars[-len(untrue_terms) :]:
            bar.set(hatch="////", edgecolor=bar.get_facecolor(), facecolor="white")
        ax.axhspan(len(true_terms) + 0.5, len(steps) - 0.5, color="0.93", zorder=0)
        fraction = breakdown.untrue_fraction
        title += f"\nHatched: rule false or absent ({fraction:.0%} of contributions)"
    ax.set_xlabel(breakdown.scale_label)
    ax.set_title(title, loc="right", fontsize="medium")
    return disable_mathtext(ax)


def plot_column_contributions(row: ColumnContributions, ax: Axes | None = None) -> Axes:
    """Plot a waterfall chart of columns, from the typical row's score to this row's."""
    (first_label, first_score), *_, (last_label, last_score) = row.format_rows()
    contributions = _merge_smallest(row.nonzero_contributions, "other columns")
    steps = [(first_label, 0.0), *contributions, (last_label, 0.0)]
    numbers = [row.formatter.format_contribution(value) for _, value in contributions]
    ax = _draw_waterfall(steps, row.typical_score, [first_score, *numbers, last_score], ax)
    ax.plot([row.typical_score, row.score], [0, len(steps) - 1], "o", color="black", markersize=5)
    if row.formatter.scorecard.link == "log":
        ax.xaxis.set_major_formatter(lambda x, _: format_number(float(f"{np.exp(x):.2g}")))
    ax.set_xlabel(wrapped(row.scale_label, 60))
    title = "\n".join([wrapped(row.title, 80), *row.formatter.notes])
    ax.set_title(title, loc="right", fontsize="medium")
    return disable_mathtext(ax)


def _draw_waterfall(
    steps: list[tuple[str, float]], start: float, annotations: list[str], ax: Axes | None
) -> Axes:
    """Draw a horizontal bar for each (label, width), beginning where the previous bar ends."""
    labels = [wrapped(label, 56) for label, _ in steps]
    widths = np.array([width for _, width in steps])
    max_line_count = max(label.count("\n") + 1 for label in labels)
    ax = ensure_axes(ax, height=1.2 + len(steps) * (0.14 + 0.135 * max_line_count))
    ends = start + widths.cumsum()
    ax.barh(range(len(steps)), widths, 0.6, ends - widths, color=np.where(widths > 0, RED, BLUE))
    box = {"color": "white", "pad": 0}
    right_edges = np.maximum(ends, ends - widths)
    for y, (x, text) in enumerate(zip(right_edges, annotations)):
        ax.annotate(text, (x, y), (6, 0), textcoords="offset points", va="center", bbox=box)
    ax.axvline(ends[-1], color="black", linewidth=1, linestyle=":", zorder=0.5, alpha=0.5)
    low, high = min(start, ends.min()), max(start, ends.max())
    span = high - low or 1
    ax.set(xlim=(low - 0.05 * span, high + 0.2 * span), ylim=(len(steps) - 0.5, -0.5))
    ax.set_yticks(range(len(steps)), labels, fontsize="small")
    return ax


def _merge_smallest(contributions: list[tuple[str, float]], noun: str) -> list[tuple[str, float]]:
    """Sum the smallest contributions into one, so that at most `MAX_BAR_COUNT` remain."""
    if len(contributions) <= MAX_BAR_COUNT:
        return contributions
    largest, smallest = contributions[: MAX_BAR_COUNT - 1], contributions[MAX_BAR_COUNT - 1 :]
    return [*largest, (f"{len(smallest)} {noun}", sum(value for _, value in smallest))]


def weight_matrix(weights: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot an annotated heat map of each rule's weight in each class's logit.

    Args:
        weights (pandas.DataFrame): Weights of shape (rules, classes), indexed by rule text.
        ax (matplotlib.axes.Axes | None): The axes to draw on. None creates a figure.

    Returns:
        matplotlib.axes.Axes: The axes.
    """
    labels = [wrapped(rule, 64) for rule in weights.index]
    ax = ensure_axes(ax, height=1 + sum(0.14 + 0.16 * (label.count("\n") + 1) for label in labels))
    limit = weights.abs().max(axis=None) or 1
    style = {"cmap": "RdBu_r", "annot": True, "fmt": "+.2f", "linewidths": 1, "cbar": False}
    style |= {"xticklabels": False, "yticklabels": False}
    sns.heatmap(weights.to_numpy(), vmin=-limit, vmax=limit, ax=ax, **style)
    ax.set_xticks(np.arange(weights.shape[1]) + 0.5, map(str, weights.columns))
    ax.set_yticks(np.arange(len(labels)) + 0.5, labels, fontsize="small")
    ax.set_xlabel("weight in the logit of each class")
    return disable_mathtext(ax)


def plot_budget_curve(curve: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot the primary validation metric of `score_by_budget` against the number of rules."""
    ax = ensure_axes(ax)
    metric = curve.columns[2]  # after max_rules and rules
    ax.plot(curve["rules"], curve[metric], "o-", color=BLUE)
    ax.set(xlabel="number of rules", ylabel=f"validation {METRIC_LABELS[metric]}")
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    ax.grid(alpha=0.3)
    return ax


def plot_main_effects(view: ModelView) -> np.ndarray:
    """Plot each column's main effect, three charts to a row, on a shared vertical scale."""
    row_count = max(1, math.ceil(len(view.main_effects) / 3))
    size = (FIGURE_WIDTH, 0.5 + 1.7 * row_count)
    figure, grid = plt.subplots(row_count, 3, figsize=size, sharey=True, layout="constrained")
    for ax, effect in zip(grid.flat, view.main_effects):
        _draw_effect(ax, effect, view.outputs)
        ax.yaxis.set_major_formatter(lambda value, _: view.format_contribution(value))
        disable_mathtext(ax)
    for ax in grid.flat[len(view.main_effects) :]:
        ax.set_axis_off()
    if len(view.outputs) > 1:
        handles, labels = grid.flat[0].get_legend_handles_labels()
        for text in figure.legend(handles, labels, loc="outside upper center", ncols=4).get_texts():
            text.set_parse_math(False)
    y_label = wrapped(f"effect on {view.scale_label}", 24 * row_count)
    figure.supylabel(y_label, fontsize="medium", parse_math=False)
    return grid.ravel()[: len(view.main_effects)]


def _draw_effect(ax: Axes, effect: ColumnEffect, outputs: list) -> None:
    """Draw a line for each output, or grouped bars if the effect is not a curve."""
    x, y, is_curve, _ = compute_chart_data(effect)
    is_date = effect.column.kind == "date"
    if is_curve and is_date:
        x = pd.to_datetime(x, unit="s")
    for i, (output, color) in enumerate(zip(outputs, cycle(PALETTE))):
        if is_curve:
            ax.plot(x, y[:, i], color=color, label=str(output))
        else:
            offset = 0.8 * ((i + 0.5) / len(outputs) - 0.5)
            ax.bar(x + offset, y[:, i], 0.8 / len(outputs), color=color, label=str(output))
    if is_curve:
        ax.xaxis.set_major_locator(MaxNLocator(2 if is_date else 3))
    else:
        labels = [truncate_label(piece.label, 14) for piece in effect.pieces]
        ax.set_xticks(x, labels, rotation=30, ha="right", fontsize="x-small")
    ax.axhline(0, color=GRAY, linewidth=0.5)
    ax.set_title(wrapped(effect.column.name, 26), fontsize="medium")
