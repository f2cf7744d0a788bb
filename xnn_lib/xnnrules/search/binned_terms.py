"""The search's representation of terms, over a table that is binned once.

A factor has a value for each bin of its column, and a term is a product of factors. A column's
regular bins come first, then one bin for missing values, and then one for each special code. A
term becomes a `Rule`, in the user's units, only after the search.
"""

import copy
import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from xnn_lib.rules.beam_search import BinMapper
from xnn_lib.rules.rule import format_value, mask_special_codes
from xnn_lib.rules.thresholds import FINE_QUANTILE_COUNT, QUANTILE_COUNT, find_candidate_thresholds
from xnn_lib.xnnrules import hyperparameters
from xnn_lib.xnnrules.hyperparameters import SLOPE_COMPLEXITY, STEP_COMPLEXITY
from xnn_lib.xnnrules.search.term_kernels import multiply_factors
from xnn_lib.xnnrules.search.training_data import TrainingData

ACTIVATION_BATCH_ROWS = 2048  # so that the candidates' activations stay in the CPU cache


class BinnedStep(NamedTuple):
    column_index: int
    bin_mask: bytes  # ends at the missing bin, or at the bin of the special code that it selects


class BinnedSlope(NamedTuple):
    """A slope that is 0 and 1 at the column's knots with these indices."""

    column_index: int
    zero_knot: int
    one_knot: int
    includes_missing: int  # its value, 0 or 1, in the missing bin


Factor = BinnedStep | BinnedSlope
Term = tuple[Factor, ...]  # sorted by column index; the empty term is the baseline


def with_factor(term: Term, factor: Factor) -> Term:
    """Return `term` with `factor` added, replacing any factor on the same column."""
    others = [other for other in term if other.column_index != factor.column_index]
    return tuple(sorted([*others, factor], key=lambda other: other.column_index))


def remove_factor(term: Term, factor: Factor) -> Term:
    return tuple(other for other in term if other != factor)


class BinnedTable:
    """The training data as bin indices, and the operations on factors that depend on the bins.

    Attributes:
        row_bins: (rows, columns) bin indices. `column_bins` is its contiguous transpose.
        bin_fractions: (columns, bins): the fraction of the real rows in each bin.
        knots: By the index of each numeric or date column, the values at which a slope may end.
        knot_counts: (columns,); 0 for a column with too few knots for a slope.
        scaled_knots: (columns, bins): the knots, min-max scaled to [0, 1].
        bin_centers: (columns, bins): each bin's mean, on the scale of `scaled_knots`.
    """

    def __init__(self, data: TrainingData) -> None:
        self.columns = columns = data.columns
        rows = data.real_rows
        values = {col.name: mask_special_codes(col, rows.values[col.name]) for col in columns}
        # A regression target locates a threshold more precisely than class labels do.
        window_count = FINE_QUANTILE_COUNT if data.is_regression else QUANTILE_COUNT
        thresholds = find_candidate_thresholds(columns, values, rows.target_matrix, window_count)
        self.bins = BinMapper(columns, thresholds, one_sided_columns=data.constraints.monotone)
        special_counts = [len(column.special_codes) for column in columns]
        self.bin_count = int(max(self.bins.n_bins + special_counts))
        self._set_data(data)
        real_bins = self.column_bins[:, : len(rows)]
        row_counts = np.array([np.bincount(bins, minlength=self.bin_count) for bins in real_bins])
        self.bin_fractions = row_counts / len(rows)

        self.knots: dict[int, np.ndarray] = {}
        self.knot_counts = np.zeros(len(columns), np.int64)
        self.scaled_knots = np.zeros((len(columns), self.bin_count))
        self.bin_centers = np.zeros((len(columns), self.bin_count))
        for j, edges in self.bins.edges.items():
            x = values[columns[j].name]
            knots = edges[1:-1]
            max_value = np.nanmax(x, initial=-np.inf)
            if (x == max_value).sum() >= data.constraints.min_support:
                knots = np.append(knots, max_value)
            self.knots[j] = knots
            if len(knots) > 2:
                scaled_x = np.nan_to_num((x - knots[0]) / (knots[-1] - knots[0]))
                bin_totals = np.bincount(real_bins[j], scaled_x, self.bin_count)
                self.bin_centers[j] = bin_totals / row_counts[j].clip(1)
                self.scaled_knots[j, : len(knots)] = (knots - knots[0]) / (knots[-1] - knots[0])
                self.knot_counts[j] = len(knots)

        self.get_complexity = cache(self._compute_complexity)
        self._get_factor_complexity = cache(self._compute_factor_complexity)
        self._get_factor_values = cache(self._compute_factor_values)

    def with_data(self, data: TrainingData) -> Self:
        """Return a table of other rows, with the same bins."""
        table = copy.copy(self)
        table._set_data(data)
        return table

    def compute_activations(self, terms: Sequence[Term], is_real_only: bool = False) -> np.ndarray:
        """Return (terms, rows) in float32. `is_real_only` omits the synthetic rows."""
        ones = np.ones(len(self.data.real_rows if is_real_only else self.row_bins), np.float32)
        return multiply_factors(self.column_bins, *self._pack_terms(terms), 0, ones)

    def iter_weighted_activations(
        self, terms: Sequence[Term], hessians: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each batch of rows, and its (terms, rows) activations times sqrt(hessians)."""
        packed_terms = self._pack_terms(terms)
        row_scales = np.sqrt(hessians, dtype=np.float32)
        for start in range(0, len(hessians), ACTIVATION_BATCH_ROWS):
            batch = slice(start, start + ACTIVATION_BATCH_ROWS)
            yield batch, multiply_factors(self.column_bins, *packed_terms, start, row_scales[batch])

    def get_missing_bin(self, column_index: int) -> int:
        """Return the index of the bin of missing values, which is the number of regular bins."""
        return int(self.bins.n_bins[column_index]) - 1

    def get_direction(self, factor: Factor) -> int:
        """Return 1 if a numeric factor increases with its column, -1 if it decreases, or else 0."""
        if isinstance(factor, BinnedSlope):
            return 1 if factor.one_knot > factor.zero_knot else -1
        return factor.bin_mask[self.get_missing_bin(factor.column_index) - 1] - factor.bin_mask[0]

    def find_breakpoints(self, factor: Factor) -> list[int]:
        """Return the indices of the knots at which a numeric factor changes."""
        if isinstance(factor, BinnedSlope):
            return [factor.zero_knot, factor.one_knot]
        mask = factor.bin_mask[: self.get_missing_bin(factor.column_index)]
        return [knot for knot in (mask.find(b"\0\1"), mask.find(b"\1\0")) if knot >= 0]

    def make_interval(self, j: int, low: int, high: int, includes_missing: int = 0) -> BinnedStep:
        """Return the step on column `j` that is 1 in the bins of `range(low, high)`."""
        mask = bytes(low) + b"\1" * (high - low) + bytes(self.get_missing_bin(j) - high)
        return BinnedStep(j, mask + bytes([includes_missing]))

    def make_special_code_terms(self) -> list[Term]:
        return [
            (BinnedStep(j, bytes(self.get_missing_bin(j) + 1 + code_index) + b"\1"),)
            for j, column in enumerate(self.columns)
            for code_index in range(len(column.special_codes))
        ]

    def is_special_code(self, step: BinnedStep) -> bool:
        return len(step.bin_mask) > self.get_missing_bin(step.column_index) + 1

    def invert_factor(self, factor: Factor) -> Factor | None:
        """Return one minus `factor`, or None if a single factor cannot express that."""
        j = factor.column_index
        has_missing = self.columns[j].missing_fraction > 0
        if isinstance(factor, BinnedSlope):
            includes_missing = int(has_missing and not factor.includes_missing)
            return BinnedSlope(j, factor.one_knot, factor.zero_knot, includes_missing)
        mask = factor.bin_mask
        is_constant = sum(mask[:-1]) in (0, self.get_missing_bin(j))
        is_two_sided = j in self.knots and not self.get_direction(factor) and not is_constant
        if is_two_sided or self.is_special_code(factor):
            return None
        return BinnedStep(j, bytes([*(1 - bit for bit in mask[:-1]), has_missing and not mask[-1]]))

    def _set_data(self, data: TrainingData) -> None:
        self.data = data
        self.row_bins = self.bins.assign_bins(data.values)
        for j, column in enumerate(self.columns):
            for bin_index, code in enumerate(column.special_codes, self.get_missing_bin(j) + 1):
                self.row_bins[data.values[column.name] == code, j] = bin_index
        self.column_bins = np.ascontiguousarray(self.row_bins.T)

    def _pack_terms(self, terms: Sequence[Term]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return `factor_columns`, `factor_values` and `term_factors` for `multiply_factors`."""
        factors = dict.fromkeys(factor for term in terms for factor in term)
        indices = {factor: index for index, factor in enumerate(factors)}
        width = max(map(len, terms))
        padded = [[*map(indices.get, term)] + [-1] * (width - len(term)) for term in terms]
        columns = np.array([factor.column_index for factor in factors], np.int64)
        values = np.array([self._get_factor_values(factor) for factor in factors], np.float32)
        return columns, values.reshape(-1, self.bin_count), np.array(padded, np.int64)

    def _compute_factor_values(self, factor: Factor) -> np.ndarray:
        """Return the factor's value in each bin of its column."""
        values = np.zeros(self.bin_count, np.float32)
        if isinstance(factor, BinnedStep):
            values[: len(factor.bin_mask)] = np.frombuffer(factor.bin_mask, np.uint8)
            return values
        j = factor.column_index
        missing_bin = self.get_missing_bin(j)
        start, end = self.scaled_knots[j, factor.zero_knot], self.scaled_knots[j, factor.one_knot]
        unclipped = (self.bin_centers[j, :missing_bin] - start) / (end - start)
        values[:missing_bin] = np.fmin(np.fmax(unclipped, 0), 1)
        values[missing_bin] = factor.includes_missing
        return values

    def _compute_complexity(self, term: Term) -> float:
        """Measure how long a term is to read, and how easily it fits noise.

        A joint term that covers most rows would absorb its columns' main effects, so it counts as
        more complex than one that marks an exception.
        """
        complexity = sum(map(self._get_factor_complexity, term))
        if len(term) < 2:
            return complexity
        coverage = math.prod(
            self.bin_fractions[factor.column_index] @ self._get_factor_values(factor)
            for factor in term
        )
        coverage_multiplier = hyperparameters.COVERAGE_MULTIPLIER * coverage**2
        return complexity * (hyperparameters.JOINT_MULTIPLIER + coverage_multiplier)

    def _compute_factor_complexity(self, factor: Factor) -> float:
        j = factor.column_index
        if isinstance(factor, BinnedStep) and self.is_special_code(factor):
            return 0.0  # the user declared this code
        if isinstance(factor, BinnedStep) and j not in self.knots:
            mask = factor.bin_mask[:-1]
            listed_count = mask.count(1 - mask[-1])  # the last bin has the unlisted categories
            return STEP_COMPLEXITY * max(1, 0.5 + listed_count * math.log(len(mask)) / 5)
        digits = [self._compute_digit_complexity(j, knot) for knot in self.find_breakpoints(factor)]
        if isinstance(factor, BinnedSlope):
            return SLOPE_COMPLEXITY + digits[0] + digits[1]
        complexity = sum(STEP_COMPLEXITY + extra for extra in digits) or STEP_COMPLEXITY
        return complexity * (hyperparameters.INTERVAL_MULTIPLIER if len(digits) == 2 else 1)

    def _compute_digit_complexity(self, j: int, knot: int) -> float:
        """Penalize a threshold that is not round: 30 has no extra digit, 35 a half, 37 one."""
        digits = format_value(self.columns[j], self.knots[j][knot]).replace(".", "").strip("-0")
        extra_digit_count = len(digits) - (1.5 if digits.endswith("5") else 1)
        return hyperparameters.DIGIT_COMPLEXITY * min(max(extra_digit_count, 0), 4)
