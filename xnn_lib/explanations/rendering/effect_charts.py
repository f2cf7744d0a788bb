"""Convert a column's effect to chart coordinates, and present it as SVG or as a sentence."""

from html import escape
from itertools import cycle, pairwise
from typing import NamedTuple

import numpy as np

from xnn_lib.explanations.rendering.palette import PALETTE
from xnn_lib.rules.effects import MISSING_LABEL, UNSEEN_LABEL, ColumnEffect
from xnn_lib.rules.rule import format_value
from xnn_lib.tables.columns import Column

CHART_WIDTH = 200  # this and the next two are in SVG user units
CHART_HEIGHT = 40
CHARACTER_WIDTH = 6.4
MIN_LABEL_LENGTH = 4  # characters; with less room, the labels are omitted
SVG_STYLE = "width:100%;max-width:22em;display:block;font-size:10px;text-anchor:middle"
MIN_REVERSAL_FRACTION = 0.15  # of the effect's range; a smaller reversal is ignored
MAX_DESCRIBED_SEGMENTS = 3


class ChartData(NamedTuple):
    x: np.ndarray  # (points,): column values for a curve, or else piece indices
    y: np.ndarray  # (points, outputs)
    is_curve: bool
    tick_labels: dict[float, str]  # by x


def compute_chart_data(effect: ColumnEffect) -> ChartData:
    """Return the vertices of the effect's curve or, if it has none, a bar for each piece."""
    curve = effect.interval_pieces
    if not curve:
        labels = {float(i): piece.label for i, piece in enumerate(effect.pieces)}
        heights = np.array([piece.end for piece in effect.pieces])
        return ChartData(np.array(list(labels)), heights, is_curve=False, tick_labels=labels)
    first_knot, last_knot = curve[0].high, curve[-1].low
    low, high = effect.column.typical_range or (first_knot, last_knot)
    margin = (last_knot - first_knot) / 8 or (high - low) / 4 or 1
    bounds = [bound for piece in curve for bound in (piece.low, piece.high)]
    x = np.clip(bounds, first_knot - margin, last_knot + margin)
    y = np.array([value for piece in curve for value in (piece.start, piece.end)])
    labels = {knot: format_value(effect.column, knot) for knot in (first_knot, last_knot)}
    return ChartData(x, y, is_curve=True, tick_labels=labels)


def render_svg_chart(data: ChartData, y_limit: float) -> str:
    """Render a line or bars for each output, on a vertical axis from `-y_limit` to `y_limit`."""
    output_count = data.y.shape[1]
    low, high = (data.x[0], data.x[-1]) if data.is_curve else (-0.5, len(data.x) - 0.5)
    svg_x = (data.x - low) / (high - low) * CHART_WIDTH
    zero_y = CHART_HEIGHT / 2
    svg_y = zero_y - data.y / y_limit * (zero_y - 2)
    tick_spacing = CHART_WIDTH / len(data.tick_labels)
    stroke_width = 2.0 if data.is_curve else min(0.8 * tick_spacing / output_count, 16)

    elements = [f'<path d="M0 {zero_y}H{CHART_WIDTH}" stroke="gray" stroke-width="0.5"/>']
    for i, color in zip(range(output_count), cycle(PALETTE)):
        if data.is_curve:
            path = "M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in zip(svg_x, svg_y[:, i]))
        else:
            bar_x = svg_x + stroke_width * (i - (output_count - 1) / 2)
            path = "".join(f"M{x:.1f} {zero_y}V{y:.1f}" for x, y in zip(bar_x, svg_y[:, i]))
        stroke = f'stroke="{color}" stroke-width="{stroke_width:.1f}"'
        elements.append(f'<path d="{path}" fill="none" {stroke}/>')
    max_length = int(tick_spacing / CHARACTER_WIDTH)
    if max_length >= MIN_LABEL_LENGTH:
        for value, label in data.tick_labels.items():
            text = truncate_label(label, max_length)
            margin = CHARACTER_WIDTH * len(text) / 2
            x = np.clip((value - low) / (high - low) * CHART_WIDTH, margin, CHART_WIDTH - margin)
            elements.append(f'<text x="{x:.1f}" y="{CHART_HEIGHT + 9}">{escape(text)}</text>')
    attributes = f'viewBox="0 0 {CHART_WIDTH} {CHART_HEIGHT + 12}" style="{SVG_STYLE}"'
    return f'<svg {attributes} fill="currentColor" aria-hidden="true">{"".join(elements)}</svg>'


def truncate_label(label: str, max_length: int) -> str:
    return label if len(label) <= max_length else f"{label[: max_length - 1]}…"


def describe_extremes(effect: ColumnEffect, output_index: int) -> str:
    """Name the highest and lowest pieces; missing and unseen values only if all others tie."""
    pieces = sorted(effect.pieces, key=lambda piece: piece.end[output_index])
    observed = [piece for piece in pieces if piece.label not in (MISSING_LABEL, UNSEEN_LABEL)]
    if observed[0].end[output_index] < observed[-1].end[output_index]:
        pieces = observed
    lowest, highest = (pieces[i].label.replace("any other", "anything else") for i in (0, -1))
    if len(pieces) == 2:
        return f"is higher where {effect.column.name} is {highest} than where it is {lowest}"
    return f"is highest where {effect.column.name} is {highest}, and lowest where it is {lowest}"


def describe_curve(column: Column, x: np.ndarray, y: np.ndarray) -> str:
    segments = _find_monotone_segments(y)
    if len(segments) > MAX_DESCRIBED_SEGMENTS:
        trend = "higher" if y[-1] > y[0] else "lower"
        return f"goes up and down as {column.name} grows, and ends {trend}"
    clauses: list[str] = []
    for start, end in segments:
        low, high = format_value(column, x[start]), format_value(column, x[end])
        if clauses:
            location = f"above {low}" if low == high else f"from {low} to {high}"
        elif low == high:
            location = f"when {column.name} passes {low}"
        else:
            location = f"as {column.name} goes from {low} to {high}"
        clauses.append(f"{'rises' if y[end] > y[start] else 'falls'} {location}")
    return ", then ".join(clauses)


def _find_monotone_segments(y: np.ndarray) -> list[tuple[int, int]]:
    """Return the (start, end) indices of the main rises and falls, excluding their flat ends."""
    y = (y / np.ptp(y)).round(6)
    extrema = [0]
    for i in range(1, len(y)):
        change = y[i] - y[extrema[-1]]
        direction = np.sign(y[extrema[-1]] - y[extrema[-2]]) if len(extrema) > 1 else 0
        if change * direction > 0:
            extrema[-1] = i
        elif abs(change) > MIN_REVERSAL_FRACTION:
            extrema.append(i)
    segments = []
    for start, end in pairwise(extrema):
        progress = (y[start:end] - y[start]) * np.sign(y[end] - y[start])
        segments.append((start + int(np.flatnonzero(progress <= 0)[-1]), end))
    return segments
