"""The inner loops of term selection, compiled by numba.

In the formulas, g is a row's gradient, h its Hessian, v the activation of the parent term, and x
the center of its bin. `criterion` is a `SplitCriterion` as a plain tuple.
"""

import numpy as np

from xnn_lib.rules.jit import compile_kernel

# The moments g·v, h·v² and v, which a histogram holds; then each times x; then h·v²·x².
G, H, V, GX, HX, VX, HXX = range(7)


@compile_kernel(fastmath=True)
def multiply_factors(
    column_bins: np.ndarray, factor_columns: np.ndarray, factor_values: np.ndarray,
    term_factors: np.ndarray, first_row: int, row_scales: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Return (terms, rows) activations times `row_scales`, for that many rows from `first_row`.

    Args:
        column_bins: (columns, rows) bin indices.
        factor_columns: (factors,) column indices.
        factor_values: (factors, bins): each factor's value in each bin of its column.
        term_factors: (terms, max factors) factor indices, padded with -1.
    """
    row_count = len(row_scales)
    activations = np.empty((len(term_factors), row_count), np.float32)
    for term in range(len(term_factors)):
        product = activations[term]
        for i in range(row_count):
            product[i] = row_scales[i]
        for factor in term_factors[term]:
            if factor >= 0:
                bin_values = factor_values[factor]
                bins = column_bins[factor_columns[factor], first_row : first_row + row_count]
                for i in range(row_count):
                    product[i] *= bin_values[bins[i]]
    return activations


@compile_kernel(fastmath=True)
def build_histograms(
    row_bins: np.ndarray, gradients: np.ndarray, hessians: np.ndarray,
    parent_activations: np.ndarray, bin_count: int,
) -> np.ndarray:  # fmt: skip
    """Return (columns, bins, 3) sums of g·v, h·v² and v, from (rows, columns) bin indices."""
    histograms = np.zeros((row_bins.shape[1], bin_count, 3))
    for i in range(len(row_bins)):
        activation = parent_activations[i]
        if activation:
            gradient = gradients[i] * activation
            hessian = hessians[i] * activation * activation
            for j in range(row_bins.shape[1]):
                bin_index = row_bins[i, j]
                histograms[j, bin_index, G] += gradient
                histograms[j, bin_index, H] += hessian
                histograms[j, bin_index, V] += activation
    return histograms


@compile_kernel(error_model="numpy")
def find_best_slopes(
    histograms: np.ndarray, bin_counts: np.ndarray, knot_counts: np.ndarray,
    bin_centers: np.ndarray, knots: np.ndarray, criterion: tuple,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """Return each column's best gain, and its slope: (zero_knot, one_knot, includes_missing).

    Knot k is the upper edge of bin k. Sweep 0 tries pairs of knots on a coarse grid. Sweep 1 fixes
    the upper knot of the best pair and tries every other knot, and sweep 2 fixes the lower one.
    """
    gains = np.zeros(len(histograms))
    slopes = np.zeros((len(histograms), 3), np.int64)
    cumulative = np.zeros((histograms.shape[1] + 1, 7))  # the moments of all lower bins
    for j in range(len(histograms)):
        knot_count = knot_counts[j]
        missing_bin = bin_counts[j] - 1
        for i in range(missing_bin if knot_count > 1 else 0):
            g, h, v = histograms[j, i, G], histograms[j, i, H], histograms[j, i, V]
            x = bin_centers[j, i]
            for moment, value in enumerate((g, h, v, g * x, h * x, v * x, h * x * x)):
                cumulative[i + 1, moment] = cumulative[i, moment] + value
        stride = max(1, knot_count // 8)
        best_low = best_high = 0
        for sweep in range(3):
            fixed_knot = best_high if sweep == 1 else best_low
            first_knots = range(0, knot_count, stride)
            if sweep > 0:
                first_knots = range(fixed_knot, fixed_knot + 1, 1)
            for first in first_knots:
                for second in range(knot_count - 1, -1, -stride if sweep == 0 else -1):
                    low, high = min(first, second), max(first, second)
                    if high - low < 2:  # no bin lies between the knots, so this is a step
                        continue
                    gain, is_falling, includes_missing = _score_slope(
                        cumulative, histograms[j], knots[j], low, high, missing_bin, criterion
                    )
                    if gain > gains[j]:
                        gains[j] = gain
                        best_low, best_high = low, high
                        slopes[j, 0], slopes[j, 1] = (high, low) if is_falling else (low, high)
                        slopes[j, 2] = includes_missing
    return gains, slopes


@compile_kernel(inline="always", error_model="numpy")
def _score_slope(
    cumulative: np.ndarray, histogram: np.ndarray, knots: np.ndarray, low: int, high: int,
    missing_bin: int, criterion: tuple,
) -> tuple[float, int, int]:  # fmt: skip
    """Return (gain, is_falling, includes_missing) of the best slope between two knots."""
    _, total_hessian, ridge_strength, min_support = criterion
    start = knots[low]
    width = knots[high] - start

    def sum_between(moment: int) -> float:
        return cumulative[high + 1, moment] - cumulative[low + 1, moment]

    def sum_rising(moment: int, moment_x: int) -> float:  # weighted by the rising slope's value
        inside = (sum_between(moment_x) - start * sum_between(moment)) / width
        return inside + cumulative[missing_bin, moment] - cumulative[high + 1, moment]

    g, h, v = sum_rising(G, GX), sum_rising(H, HX), sum_rising(V, VX)
    # The sum of h times the slope's squared value.
    h_squared = sum_between(HXX) - 2 * start * sum_between(HX) + start * start * sum_between(H)
    h_squared = h_squared / width**2 + (cumulative[missing_bin, H] - cumulative[high + 1, H])
    best = (0.0, 0, 0)
    for is_falling in range(2):
        if is_falling:  # one minus the rising slope
            h_squared += cumulative[missing_bin, H] - 2 * h
            g = cumulative[missing_bin, G] - g
            h = cumulative[missing_bin, H] - h
            v = cumulative[missing_bin, V] - v
        for includes_missing in range(2 if histogram[missing_bin, V] else 1):
            gradient = g + includes_missing * histogram[missing_bin, G]
            support = v + includes_missing * histogram[missing_bin, V]
            missing_h = includes_missing * histogram[missing_bin, H]
            centered_hessian = h_squared + missing_h - (h + missing_h) ** 2 / total_hessian
            gain = gradient**2 / (centered_hessian + ridge_strength)
            if gain > best[0] and support >= min_support:
                best = (gain, is_falling, includes_missing)
    return best
