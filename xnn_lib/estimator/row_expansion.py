"""Apply sample weights to rows: drop those of weight zero, and expand a frequency table.

A frequency table must be distinguished from a sample of individuals with whole-number weights.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtr

from xnn_lib.estimator.input_warnings import warn_about_input
from xnn_lib.tables.columns import factorize_values

MAX_EXPANDED_ROW_COUNT = 100_000  # above this total, a copy represents several observations
MIN_COPY_COUNT = 10  # a count up to this is always expanded in full, to preserve rare levels
LEVEL_LIMIT_BOUNDS = (10, 128)  # the limit on a column's levels grows with the rows, within these
MIN_EXPECTED_DUPLICATES = 5  # independent rows then have no duplicate with probability < 1%
EXPECTED_PER_DUPLICATE = 4  # each observed duplicate requires this many more expected ones
MAX_DISPERSION = 0.3  # chi-square per degree of freedom, which is at least 1 in a sample
SIGNIFICANCE_LEVEL = 0.01
MAX_WARNING_ROW_COUNT = 1000
MIN_WARNING_MEAN_WEIGHT = 5


class RowExpansion(NamedTuple):
    indices: np.ndarray  # of the input row that each output row copies
    weights: np.ndarray  # of each output row
    are_counts: bool  # whether each weight is a number of observations


def expand_rows(
    frame: pd.DataFrame, labels: pd.Series, weights: np.ndarray, exposure: np.ndarray | None
) -> RowExpansion:
    """Return the rows to fit on. The copies of an input row share its weight equally."""
    are_counts = is_frequency_table(frame, labels, weights, exposure)
    copy_counts = weights > 0
    if are_counts:
        scaled_counts = np.ceil(weights * min(1, MAX_EXPANDED_ROW_COUNT / weights.sum()))
        copy_counts = np.maximum(scaled_counts, np.minimum(weights, MIN_COPY_COUNT))
    indices = np.repeat(np.arange(len(frame)), copy_counts.astype(int))
    return RowExpansion(indices, weights[indices] / copy_counts[indices], are_counts)


def is_frequency_table(
    frame: pd.DataFrame, y: Any, weights: np.ndarray, exposure: np.ndarray | None = None
) -> bool:
    """Return whether `weights` are counts: whole numbers, on rows too regular to be a sample.

    The columns must have few levels. A *pattern* is a combination of their levels, and a *cell*
    is a pattern with an outcome. Either few cells repeat, or all repeat about equally often.
    """
    if not (column_codes := _encode_candidate_columns(frame, weights)):
        return False
    has_weight = weights > 0
    # Rows with a count of zero complete the table, so they are evidence too.
    if not has_weight.all() and is_frequency_table(frame, y, weights + 1, exposure):
        return True
    patterns = _combine_codes(column_codes)
    outcome_columns = [y] if exposure is None else [y, exposure]
    outcomes = _combine_codes([np.asarray(column)[has_weight] for column in outcome_columns])
    cells = _combine_codes([patterns, outcomes])
    duplicate_count = _count_equal_pairs(cells)
    if duplicate_count and _is_class_weighting(weights[has_weight], outcomes):
        return False
    # Pairs of rows that would be equal if the outcomes, or all columns, were shuffled.
    row_count = len(cells)
    pair_count = row_count**2 / 2
    match_probabilities = [np.sum((np.bincount(codes) / row_count) ** 2) for codes in column_codes]
    expected_duplicates = pair_count * np.prod(match_probabilities)
    if pattern_duplicates := _count_equal_pairs(patterns):
        pattern_duplicates = max(expected_duplicates, pattern_duplicates)
        expected_duplicates = pattern_duplicates * _count_equal_pairs(outcomes) / pair_count
    min_duplicates = min(MIN_EXPECTED_DUPLICATES, row_count / 10)
    if expected_duplicates >= min_duplicates + EXPECTED_PER_DUPLICATE * duplicate_count:
        return True
    return duplicate_count > 0 and _has_uniform_cells(patterns, outcomes, cells)


def warn_about_possible_counts(frame: pd.DataFrame, y: Any, weights: np.ndarray) -> None:
    """Warn if `weights`, which are used as ratios, resemble the counts of a small table."""
    has_weight = weights > 0
    row_count = has_weight.sum()
    if row_count > MAX_WARNING_ROW_COUNT or not _encode_candidate_columns(frame, weights):
        return
    divisor = math.gcd(*map(int, weights[has_weight]))  # so that 10 and 20 are treated as 1 and 2
    is_large = weights[has_weight].mean() >= MIN_WARNING_MEAN_WEIGHT * divisor
    if is_large and not _is_class_weighting(weights[has_weight], np.asarray(y)[has_weight]):
        warn_about_input(
            f"The weights are whole numbers with a sum of {weights.sum():,.0f}, but only their "
            f"ratios are used, because the {row_count:,} rows do not form a frequency table. If "
            "they are counts, repeat each row that many times and pass no weights, or sum them "
            "over the rows with equal columns and target. If not, divide them by their mean."
        )


def find_row_number_columns(frame: pd.DataFrame) -> list[str]:
    """Return the columns of distinct small integers, such as the row names of an export."""
    return [
        str(name)
        for name, column in frame.select_dtypes("integer", "timedelta").items()
        if column.is_unique and column.between(0, 2 * len(frame)).all()
    ]


def _encode_candidate_columns(frame: pd.DataFrame, weights: np.ndarray) -> list[np.ndarray]:
    """Return each column's codes, or [] unless weights are whole and columns have few levels."""
    if weights.max() <= 1 or (weights % 1).any():
        return []
    has_weight = weights > 0
    max_level_count = np.clip(has_weight.sum() / 1.5, *LEVEL_LIMIT_BOUNDS)
    column_codes = []
    for _, column in frame.items():
        column_codes.append(factorize_values(column[has_weight])[0] + 1)  # 0 is a missing value
        if column_codes[-1].max() > max_level_count:
            return []
    return column_codes


def _is_class_weighting(weights: np.ndarray, outcomes: np.ndarray) -> bool:
    """Return whether `weights` take only two values, or depend only on a repeated outcome."""
    is_fixed = _combine_codes([outcomes, weights]).max() == _combine_codes([outcomes]).max()
    return len(np.unique(weights)) <= 2 or (is_fixed and not pd.Series(outcomes).is_unique)


def _has_uniform_cells(patterns: np.ndarray, outcomes: np.ndarray, cells: np.ndarray) -> bool:
    """Return whether the cells' row counts vary far less than sampling would make them vary."""
    row_count = len(cells)
    cell_sizes, pattern_sizes, outcome_sizes = map(np.bincount, (cells, patterns, outcomes))
    # A designed experiment has even patterns too, but its outcomes vary within each pattern.
    expected_sizes = pattern_sizes[patterns] * outcome_sizes[outcomes] / row_count
    independence_statistic = np.sum(cell_sizes[cells] / expected_sizes) - row_count
    degrees_of_freedom = (len(pattern_sizes) - 1) * (len(outcome_sizes) - 1)
    if not degrees_of_freedom or independence_statistic >= MAX_DISPERSION * degrees_of_freedom:
        return False
    cell_count = len(pattern_sizes) * len(outcome_sizes)
    # The term cell_count / 12 is the variance of rounding: a continuity correction.
    sum_of_squares = cell_sizes @ cell_sizes + cell_count / 12
    uniformity_statistic = sum_of_squares * cell_count / row_count - row_count
    return bool(chdtr(cell_count - 1, uniformity_statistic) < SIGNIFICANCE_LEVEL)


def _combine_codes(columns: list[np.ndarray]) -> np.ndarray:
    """Return one code for each distinct combination of the values in `columns`."""
    frame = pd.DataFrame(dict(enumerate(columns)))
    return frame.groupby(list(frame), sort=False, dropna=False).ngroup().to_numpy()


def _count_equal_pairs(codes: np.ndarray) -> int:
    sizes = np.bincount(codes)
    return int(sizes @ (sizes - 1)) // 2
