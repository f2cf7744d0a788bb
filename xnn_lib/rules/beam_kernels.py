"""The beam search's inner loops, compiled by numba.

A histogram is (columns, bins, 3): each bin's gradient sum, Hessian sum and row count. A column's
last bin holds its missing values. `criterion` is a `SplitCriterion` as a plain tuple.
"""

import numpy as np
from numpy import ndarray

from xnn_lib.rules.jit import compile_kernel
from xnn_lib.rules.rule import MAX_LISTED_LEVELS

LEVEL_PENALTY = 0.004  # the fraction of its gain that a condition loses for each listed level
CATEGORY_SET, INTERVAL, ONE_SIDED = range(3)  # the kind of condition that a column allows


@compile_kernel()
def compute_histogram(
    bin_indices: ndarray, gradients: ndarray, max_bins: int, row_indices: ndarray
) -> ndarray:
    """Return the histogram of some rows of (rows, columns) `bin_indices`. Each Hessian is 1."""
    histogram = np.zeros((bin_indices.shape[1], max_bins, 3))
    for i in row_indices:
        gradient = gradients[i]
        for j, bin_index in enumerate(bin_indices[i]):
            histogram[j, bin_index, 0] += gradient
            histogram[j, bin_index, 2] += 1
    histogram[:, :, 1] = histogram[:, :, 2]
    return histogram


@compile_kernel(inline="always", error_model="numpy")
def _compute_gain(gradient: float, hessian: float, row_count: float, criterion: tuple) -> float:
    """Return the F1 of a set of rows, or twice the loss reduction from a term and an intercept."""
    is_f1, total, ridge, min_rows = criterion
    if row_count < min_rows:
        return 0.0
    if is_f1:  # `gradient` counts the true positives, and `hessian` the predicted positives
        return 2 * gradient / (hessian + total)
    return gradient * gradient / (hessian * (1 - hessian / total) + ridge)


@compile_kernel(error_model="numpy")
def find_best_conditions(
    histogram: ndarray, n_bins: ndarray, kinds: ndarray, penalties: ndarray, criterion: tuple
) -> tuple[ndarray, ndarray]:
    """Return the gain of each column's best condition, and its (columns, bins) allowed bins."""
    gains = np.zeros(len(histogram))
    allowed = np.zeros((len(histogram), histogram.shape[1]), np.uint8)
    cumsum = np.zeros((histogram.shape[1], 3))  # row i sums a column's first i bins
    for j, kind in enumerate(kinds):
        sums = histogram[j, : n_bins[j]]
        for i in range(len(sums) - 1):
            for statistic in range(3):
                cumsum[i + 1, statistic] = cumsum[i, statistic] + sums[i, statistic]
        if kind == CATEGORY_SET:
            gains[j] = _find_level_set(sums, cumsum[len(sums) - 1], criterion, allowed[j])
        else:
            gains[j] = _find_interval(sums, cumsum, kind, penalties[j], criterion, allowed[j])
    return gains, allowed


@compile_kernel(inline="always", error_model="numpy")
def _find_interval(
    sums: ndarray, cumsum: ndarray, kind: int, penalties: ndarray, criterion: tuple, out: ndarray
) -> float:
    """Return the gain of one column's best interval, and write its bins into `out`.

    Each pass fixes one end and scans the other. The first two fix the column's own ends, which
    gives the one-sided conditions. The next two fix the end that last improved the gain.
    """
    missing_bin = len(sums) - 1
    total_rows = cumsum[missing_bin, 2] + sums[-1, 2]
    best_gain = 0.0
    best_low = best_high = best_end = best_or_missing = 0
    for pass_index in range(2 if kind == ONE_SIDED else 4):
        fixed_end = 0 if pass_index == 0 else missing_bin if pass_index == 1 else best_end
        for or_missing in range(2 if sums[-1, 2] else 1):
            for end in range(missing_bin + 1):
                low, high = min(fixed_end, end), max(fixed_end, end)
                gradient = cumsum[high, 0] - cumsum[low, 0] + or_missing * sums[-1, 0]
                hessian = cumsum[high, 1] - cumsum[low, 1] + or_missing * sums[-1, 1]
                row_count = cumsum[high, 2] - cumsum[low, 2] + or_missing * sums[-1, 2]
                gain = _compute_gain(gradient, hessian, row_count, criterion)
                gain *= 1 - penalties[low] - penalties[high]
                if gain > best_gain and row_count < total_rows:
                    best_gain = gain
                    best_low, best_high, best_end, best_or_missing = low, high, end, or_missing
    out[best_low:best_high] = 1
    out[missing_bin] = best_or_missing
    return best_gain


@compile_kernel(inline="always", error_model="numpy")
def _find_level_set(sums: ndarray, present_sums: ndarray, criterion: tuple, out: ndarray) -> float:
    """Return the gain of one column's best set of levels, and write its bins into `out`.

    Levels are listed greedily by their smoothed ratio of gradient to Hessian, from each extreme,
    and each list is tried as "in" and as "not in". `present_sums` omits the missing values.
    """
    missing_bin = len(sums) - 1
    total_rows = present_sums[2] + sums[-1, 2]
    mean = present_sums[0] / (present_sums[1] + 1e-12)
    smoothing = present_sums[1] / 50 + 1e-12
    best_gain = 0.0
    is_listed = np.zeros(missing_bin, np.uint8)
    for direction in (1.0, -1.0):
        is_listed[:] = 0
        listed_gradient = listed_hessian = listed_rows = 0.0
        for level_count in range(MAX_LISTED_LEVELS + 1):
            for is_negated in range(2):
                for or_missing in range(2 if sums[-1, 2] else 1):
                    gradient = present_sums[0] - listed_gradient if is_negated else listed_gradient
                    hessian = present_sums[1] - listed_hessian if is_negated else listed_hessian
                    row_count = present_sums[2] - listed_rows if is_negated else listed_rows
                    gradient += or_missing * sums[-1, 0]
                    hessian += or_missing * sums[-1, 1]
                    row_count += or_missing * sums[-1, 2]
                    gain = _compute_gain(gradient, hessian, row_count, criterion)
                    gain *= 1 - LEVEL_PENALTY * (level_count + is_negated / 2)
                    if gain > best_gain and row_count < total_rows:
                        best_gain = gain
                        for level in range(missing_bin):
                            out[level] = is_listed[level] ^ is_negated
                        out[missing_bin] = or_missing
            next_level = -1
            max_ratio = -np.inf
            for level in range(missing_bin - 1):  # the bin of all other values cannot be listed
                ratio = (sums[level, 0] - mean * sums[level, 1]) / (sums[level, 1] + smoothing)
                if sums[level, 2] and not is_listed[level] and direction * ratio > max_ratio:
                    next_level = level
                    max_ratio = direction * ratio
            if next_level < 0:
                break
            is_listed[next_level] = 1
            listed_gradient += sums[next_level, 0]
            listed_hessian += sums[next_level, 1]
            listed_rows += sums[next_level, 2]
    return best_gain
