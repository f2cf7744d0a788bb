"""A column's effect: the sum of its single-column terms, as a piecewise linear function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from xnn_lib.rules.rule import Condition, Slope, format_value
from xnn_lib.rules.scorecard import Scorecard
from xnn_lib.tables.columns import Column

UNSEEN_LABEL = "never seen"  # labels a piece that has no category of the training rows
MISSING_LABEL = "missing"
MAX_NAMED_LEVELS = 4  # in the label of the piece for the categories that no term lists


class EffectPiece(NamedTuple):
    """Over low < value <= high, the effect is linear from `start` to `end`, each (outputs,)."""

    label: str
    start: np.ndarray
    end: np.ndarray
    low: float = np.nan  # NaN for a category, a special code or a missing value
    high: float = np.nan


@dataclass(frozen=True)
class ColumnEffect:
    column: Column
    pieces: list[EffectPiece]  # relative to `offset`
    offset: np.ndarray  # (outputs,): the training mean of the sum of the column's terms

    @property
    def interval_pieces(self) -> list[EffectPiece]:
        """The pieces that cover an interval of the column's values."""
        return [piece for piece in self.pieces if not np.isnan(piece.low)]


def compute_column_effects(scorecard: Scorecard) -> list[ColumnEffect]:
    """Return the effect of each column that has a single-column term."""
    rule_indices: dict[str, list[int]] = {}
    for index, rule in enumerate(scorecard.rules):
        if len(rule) == 1:
            rule_indices.setdefault(rule.column_names[0], []).append(index)
    return [_compute_effect(scorecard, indices) for indices in rule_indices.values()]


def _compute_effect(scorecard: Scorecard, rule_indices: list[int]) -> ColumnEffect:
    factors = [scorecard.rules[i].factors[0] for i in rule_indices]
    column = factors[0].column
    weights = scorecard.weight_matrix[rule_indices]
    offset = np.array([scorecard.subset_means[i][-1] for i in rule_indices]) @ weights

    def evaluate_effect(value: float) -> np.ndarray:
        activations = np.ravel([f.compute_activation(np.array([value], float)) for f in factors])
        return (activations @ weights - offset).round(12)

    def make_piece(label: str, value: float) -> EffectPiece:
        """Return a constant piece, with the effect at `value`."""
        return EffectPiece(label, evaluate_effect(value), evaluate_effect(value))

    if column.kind == "category":
        codes = np.arange(column.other_code + 1.0)
        groups: dict[bytes, list[int]] = {}  # of the levels that have equal activations
        for i, row in enumerate(np.transpose([f.compute_activation(codes) for f in factors])):
            groups.setdefault(row.tobytes(), []).append(i)
        pieces = [make_piece(_format_levels(column, group), group[0]) for group in groups.values()]
        pieces.sort(key=lambda piece: -piece.end[0])
    elif knots := sorted({x for factor in factors for x in _list_knots(factor) if np.isfinite(x)}):
        pieces = _make_interval_pieces(column, knots, evaluate_effect)
    elif any(f.operator == "=" and f.value not in column.special_codes for f in factors):  # type: ignore[union-attr]
        pieces = [make_piece("0", 0), make_piece("1", 1)]
    else:
        pieces = [make_piece("any number", np.inf)]
    for code in column.special_codes:
        pieces.append(make_piece(f"code {format_value(column, code)}", code))
    if column.missing_fraction:
        pieces.append(make_piece(MISSING_LABEL, np.nan))
    return ColumnEffect(column, pieces, offset)


def _list_knots(factor: Condition | Slope) -> Sequence[float]:
    if isinstance(factor, Slope):
        return factor.zero_at, factor.one_at
    return factor.bounds if factor.operator in ("<=", ">", "between") else ()


def _make_interval_pieces(
    column: Column, knots: list[float], evaluate_effect: Callable[[float], np.ndarray]
) -> list[EffectPiece]:
    pieces: list[EffectPiece] = []
    for low, high in pairwise([-np.inf, *knots, np.inf]):
        first = np.nextafter(low, high) if np.isfinite(low) else high
        last = high if np.isfinite(high) else first
        # A special code is not on the curve, so use the next float inside the interval.
        if first in column.special_codes:
            first = np.nextafter(first, low if first == high else high)
        if last in column.special_codes:
            last = np.nextafter(last, low if last == high else high)
        start, end = evaluate_effect(first), evaluate_effect(last)
        is_continuous = not pieces or np.allclose(start, pieces[-1].end)
        label = _format_interval(column, low, high, is_continuous and not np.allclose(start, end))
        pieces.append(EffectPiece(label, start, end, low, high))
    return pieces


def _format_interval(column: Column, low: float, high: float, is_continuous_slope: bool) -> str:
    """Return an interval's label. After a discontinuity, it says which end is included."""
    if np.isinf(low):
        return f"up to {format_value(column, high)}"
    if np.isinf(high):
        return f"over {format_value(column, low)}"
    start, end = format_value(column, low), format_value(column, high)
    return f"{start} to {end}" if is_continuous_slope else f"over {start}, up to {end}"


def _format_levels(column: Column, codes: list[int]) -> str:
    names = [format_value(column, code) for code in codes if code != column.other_code]
    if column.other_code in codes and len(names) > MAX_NAMED_LEVELS:
        return "any other"
    if column.other_code in codes and column.other_fraction:
        names.append("any other")
    return ", ".join(names) or UNSEEN_LABEL
