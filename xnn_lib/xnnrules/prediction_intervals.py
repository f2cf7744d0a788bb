"""Prediction intervals for regression, from the errors of similar training rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from xnn_lib.errors import InputError
from xnn_lib.rules.scorecard import Scorecard
from xnn_lib.tables.labeled_rows import LabeledRows
from xnn_lib.xnnrules.hyperparameters import DEGREES_OF_FREEDOM_PER_TERM
from xnn_lib.xnnrules.scorecard_fitting import predict_rows
from xnn_lib.xnnrules.target_scaling import clip_extremes, has_proportion_target

QUANTILE_GRID = (0.005, 0.995, 199)  # the first level, the last level and the count
MIN_GROUP_SIZE = 400
MAX_GROUP_COUNT = 8


@dataclass(frozen=True)
class ErrorQuantiles:
    """Quantiles of the training errors, grouped by prediction because errors often grow with it.

    Attributes:
        group_centers: Each group's mean prediction.
        quantiles: (groups, levels of `QUANTILE_GRID`), flattened.
        is_relative: Whether the errors are fractions of the prediction.
        is_integer: Whether every target is an integer.
        is_non_negative: Whether every target is at least 0.
        is_proportion: Whether every target is in [0, 1].
    """

    group_centers: np.ndarray
    quantiles: np.ndarray
    is_relative: bool
    is_integer: bool
    is_non_negative: bool
    is_proportion: bool

    @classmethod
    def from_scorecard(cls, scorecard: Scorecard, rows: LabeledRows) -> Self:
        predictions = predict_rows(scorecard, rows)
        is_relative = scorecard.link == "log"
        weights = rows.weights
        effective_size = round(weights.sum() ** 2 / (weights @ weights))  # Kish's formula
        # Clipped, so that no saved quantile discloses the error of one extreme row.
        errors = clip_extremes((rows.y - predictions) / (predictions if is_relative else 1))
        # Correct for optimism: the errors of new rows are larger.
        degrees_of_freedom = DEGREES_OF_FREEDOM_PER_TERM * (1 + len(scorecard.rules))
        errors /= max(1 - degrees_of_freedom / effective_size, 0.5)

        group_count = int(np.clip(effective_size // MIN_GROUP_SIZE, 1, MAX_GROUP_COUNT))
        edge_levels = np.arange(1, group_count) / group_count
        edges = compute_weighted_quantiles(predictions, weights, edge_levels)
        groups = np.searchsorted(edges, predictions)
        levels = np.linspace(*QUANTILE_GRID)
        masks = [groups == group for group in np.unique(groups)]
        centers = [np.average(predictions[mask], weights=weights[mask]) for mask in masks]
        table = [compute_weighted_quantiles(errors[mask], weights[mask], levels) for mask in masks]
        return cls(
            group_centers=np.array(centers),
            quantiles=np.array([float(f"{quantile:.3g}") for quantile in np.ravel(table)]),
            is_relative=is_relative,
            is_integer=not (rows.y % 1).any(),
            is_non_negative=bool(rows.y.min() >= 0),
            is_proportion=has_proportion_target(rows),
        )

    def compute_intervals(self, predictions: np.ndarray, level: float) -> np.ndarray:
        """Return (rows, 2) lower and upper bounds with a coverage of about `level`."""
        if not 0 < level <= 0.99:
            raise InputError(f"level must be in (0, 0.99]; got {level!r}.")
        lower = np.minimum(self._predict_quantile(predictions, (1 - level) / 2), predictions)
        upper = np.maximum(self._predict_quantile(predictions, (1 + level) / 2), predictions)
        min_value = 0 if self.is_non_negative else -np.inf
        max_value = 1 if self.is_proportion else np.inf
        return np.column_stack([lower, upper]).clip(min_value, max_value)

    def _predict_quantile(self, predictions: np.ndarray, level: float) -> np.ndarray:
        grid = np.linspace(*QUANTILE_GRID)
        by_group = [np.interp(level, grid, row) for row in self.quantiles.reshape(-1, len(grid))]
        errors = np.interp(predictions, self.group_centers, by_group)
        targets = predictions + errors * (predictions if self.is_relative else 1)
        return np.round(targets) if self.is_integer else targets


def compute_weighted_quantiles(
    values: np.ndarray, weights: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """Interpolate linearly. With equal weights, the result is that of `np.quantile`."""
    order = np.argsort(values, kind="stable")
    sorted_weights = weights[order]
    # Each value covers an interval of cumulative weight, less one step to the next value.
    step = np.minimum(sorted_weights, np.median(weights))
    ends = np.cumsum(sorted_weights)
    knots = np.column_stack([ends - sorted_weights + step / 2, ends - step / 2]).ravel()
    knots = np.maximum.accumulate(knots)  # rounding must not reverse two equal knots
    return np.interp(knots[0] + levels * (knots[-1] - knots[0]), knots, values[order].repeat(2))
