"""Parsed rows with their targets and weights, and their division into folds and samples."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

MIN_VALIDATION_FOLD_COUNT = 7  # one fold is the validation set
VALIDATION_ROW_LIMIT = 20_000  # approximate, since the number of folds is an integer


@dataclass(frozen=True)
class LabeledRows:
    """A table that a `Schema` has parsed. Every array has the shape (rows,).

    Attributes:
        values: Each column's parsed values, by name.
        y: Class indices, or regression targets.
        weights: Sample weights, with mean 1 over the training table.
        n_classes: 0 for regression.
        groups: Labels of the groups whose rows must stay in one fold.
        exposure: The time or volume over which a count or a cost accumulated.
        observation_counts: The observations in each row of a frequency table.
    """

    values: dict[str, np.ndarray]
    y: np.ndarray
    weights: np.ndarray
    n_classes: int
    groups: np.ndarray | None = None
    exposure: np.ndarray | None = None
    observation_counts: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, index: np.ndarray) -> "LabeledRows":
        values = {name: column[index] for name, column in self.values.items()}
        optional_arrays = (self.groups, self.exposure, self.observation_counts)
        selected = (None if array is None else array[index] for array in optional_arrays)
        return LabeledRows(values, self.y[index], self.weights[index], self.n_classes, *selected)

    @property
    def target_matrix(self) -> np.ndarray:
        """(rows, outputs): one-hot classes; or `y` as one column, for regression or two classes."""
        y = self.y[:, None]
        return (y if self.n_classes <= 2 else y == np.arange(self.n_classes)).astype(np.float64)

    @property
    def exposure_or_ones(self) -> np.ndarray:
        return np.ones(len(self)) if self.exposure is None else self.exposure

    def count_observations(self, mask: np.ndarray) -> np.ndarray:
        """Count the observations that a boolean `mask` selects along its first axis."""
        counts = self.observation_counts
        return mask.sum(axis=0) if counts is None else np.rint(counts @ mask).astype(int)

    def assign_folds(self, fold_count: int, seed: int) -> np.ndarray:
        return assign_folds(self.y, fold_count, seed, self.groups)

    def split_validation(self, seed: int) -> tuple["LabeledRows", "LabeledRows"]:
        """Return training and validation rows. Both are `self` if no row can be held out."""
        fold_count = max(MIN_VALIDATION_FOLD_COUNT, len(self) // VALIDATION_ROW_LIMIT)
        is_validation = self.assign_folds(fold_count, seed) == 0
        return (self[~is_validation], self[is_validation]) if is_validation.any() else (self, self)

    def sample_rows(self, row_count: int, seed: int) -> "LabeledRows":
        """Sample about `row_count` rows, and weight each by the inverse of its probability.

        A rare class is oversampled, to a tenth of the rows that it would have in a balanced sample.
        """
        if len(self) <= row_count:
            return self
        probabilities = np.full(len(self), row_count / len(self))
        if self.n_classes:
            min_class_rows = row_count / (10 * self.n_classes)
            probabilities = np.clip(min_class_rows / np.bincount(self.y)[self.y], probabilities, 1)
        is_sampled = np.random.default_rng(seed).random(len(self)) < probabilities
        weights = self.weights[is_sampled] / probabilities[is_sampled]
        return replace(self[is_sampled], weights=weights / weights.mean())


def assign_folds(
    y: np.ndarray, fold_count: int, seed: int, groups: np.ndarray | None = None
) -> np.ndarray:
    """Return each row's stratified fold: groups are sorted by target and assigned round-robin.

    An integer `y` holds classes. Without `groups`, each row is a group. The first group of each
    class gets fold -1 and is never held out, so a class of one row can still be learned.
    """
    groups = np.arange(len(y)) if groups is None else pd.factorize(groups, use_na_sentinel=False)[0]
    group_count = groups.max() + 1
    group_targets = np.empty(group_count, y.dtype)
    group_targets[groups] = y
    order = np.random.default_rng(seed).permutation(group_count)
    order = order[np.argsort(group_targets[order], kind="stable")]
    group_folds = np.empty(group_count, np.int64)
    group_folds[order] = (np.arange(group_count) + fold_count // 2) % fold_count
    classes = y if y.dtype.kind == "i" else np.zeros(len(y))
    ranks = pd.Series(np.argsort(order)[groups])
    group_folds[order[ranks.groupby(classes).min().to_numpy()]] = -1
    return group_folds[groups]
