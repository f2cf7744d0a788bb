"""The round numbers at which a rule may split a column."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from xnn_lib.rules.rule import ParsedTable
from xnn_lib.tables.change_points import find_change_points
from xnn_lib.tables.columns import Column
from xnn_lib.tables.rounding import find_round_threshold

MAX_EXHAUSTIVE_VALUES = 128  # with no more unique values, a column has a threshold between any two
# With the thresholds at tails, frequent values and change points, a bin index must fit in a byte.
QUANTILE_COUNT = 64
FINE_QUANTILE_COUNT = 150
MAX_CHANGE_POINTS = 32


def find_candidate_thresholds(
    columns: Sequence[Column], values: ParsedTable, targets: np.ndarray, quantile_count: int
) -> dict[str, np.ndarray]:
    """Return the sorted thresholds of each column that is not categorical.

    They are the roundest number in each quantile bin, and at each change point of `targets`.
    """
    return {
        column.name: _find_thresholds(column, values[column.name], targets, quantile_count)
        for column in columns
        if column.kind != "category"
    }


def _find_thresholds(
    column: Column, values: np.ndarray, targets: np.ndarray, quantile_count: int
) -> np.ndarray:
    def round_intervals(intervals: Iterable[tuple[float, float]]) -> np.ndarray:
        return np.array([find_round_threshold(*ends, column.value_type) for ends in intervals])

    unique_values, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(unique_values) <= MAX_EXHAUSTIVE_VALUES:
        return round_intervals(pairwise(unique_values))

    # A very frequent value, such as 0, has a threshold on each side. Its count is capped, so that
    # it does not use up the quantiles.
    frequent = np.flatnonzero(counts > counts.sum() / 16)
    cumulative_counts = np.cumsum(np.minimum(counts, np.quantile(counts, 0.95)))
    tails = np.array([0.001, 0.003, 0.007])
    quantiles = np.concatenate([np.linspace(0, 1, quantile_count + 1), tails, 1 - tails])
    indices = np.searchsorted(cumulative_counts, quantiles * cumulative_counts[-1])
    indices = np.concatenate([indices, frequent - 1, frequent, frequent + 1])
    edges = unique_values[np.unique(indices.clip(0, len(unique_values) - 1))].tolist()
    thresholds = round_intervals(pairwise(edges))
    change_points = round_intervals(
        (low, high)
        for low, high in find_change_points(values, targets, MAX_CHANGE_POINTS)
        if not ((low <= thresholds) & (thresholds < high)).any()
    )
    return np.union1d(thresholds, change_points)
