"""Find the values of a numeric column at which the mean of the target changes."""

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

MAX_BIN_COUNT = 512
MIN_CHI_SQUARED = 12.0  # of a split; noise seldom reaches it
MIN_LEAF_ROWS = 5


def find_change_points(values: np.ndarray, targets: np.ndarray, max_count: int) -> np.ndarray:
    """Return up to `max_count` pairs (low, high) of adjacent values where `targets` changes.

    A small regression tree finds them. Each distinct value, or each narrow quantile bin, is one
    weighted sample. `targets` is (rows, outputs), and the result is (change points, 2).
    """
    present = np.flatnonzero(~np.isnan(values))
    order = present[np.argsort(values[present])]
    sorted_values = values[order]
    bin_starts = np.flatnonzero(np.diff(sorted_values, prepend=-np.inf))
    if len(bin_starts) > MAX_BIN_COUNT:
        even_starts = np.linspace(0, bin_starts[-1], MAX_BIN_COUNT)
        bin_starts = np.unique(bin_starts[np.searchsorted(bin_starts, even_starts)])
    if len(bin_starts) < 2:
        return np.empty((0, 2))
    bin_sizes = np.diff(bin_starts, append=len(present))
    bin_means = np.add.reduceat(targets[order], bin_starts) / bin_sizes[:, None]
    target_std = np.sqrt(targets.var(axis=0).mean()) or 1.0
    standardized_means = (bin_means - bin_means.mean(axis=0)) / target_std
    tree = DecisionTreeRegressor(
        max_leaf_nodes=max_count + 1,
        min_impurity_decrease=MIN_CHI_SQUARED / len(present),
        min_weight_fraction_leaf=min(0.5, MIN_LEAF_ROWS / len(present)),
        random_state=0,
    )
    with config_context(assume_finite=True, skip_parameter_validation=True):
        tree.fit(np.arange(len(bin_starts))[:, None], standardized_means, bin_sizes)
    left_bins = np.sort(tree.tree_.threshold[tree.tree_.feature >= 0]).astype(int)
    bin_medians = sorted_values[bin_starts + bin_sizes // 2]
    return np.column_stack([bin_medians[left_bins], bin_medians[left_bins + 1]])
