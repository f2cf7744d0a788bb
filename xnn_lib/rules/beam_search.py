"""A beam search for rules, on histograms of a table that is binned once.

Inside the search, a condition is a `BinCondition`: a column's index, and a byte for each of its
bins that is 1 if the bin is allowed. A `Candidate` is a sorted tuple of them, and becomes a `Rule`
only when it is chosen.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial, reduce
from typing import NamedTuple

import numpy as np

from xnn_lib.rules import beam_kernels as kernels
from xnn_lib.rules.rule import Condition, ParsedTable, Rule, format_value
from xnn_lib.tables.columns import Column

MAX_CACHE_BYTES = 50_000_000  # of histograms, which are large in a wide table
BinCondition = tuple[int, bytes]
Candidate = tuple[BinCondition, ...]


class SplitCriterion(NamedTuple):
    """How `beam_kernels._compute_gain` scores a set of rows from its gradient and Hessian sums."""

    is_f1: bool  # the gain is an F1 score; otherwise it is twice the reduction in loss
    total: float  # over all rows: the number of positives for F1, otherwise the Hessian sum
    ridge: float
    min_rows: float


class BinMapper:
    """Each column's bins: one between two thresholds or one per level, then the missing values'.

    Attributes:
        edges (dict): The bin edges of each numeric column by its index, from -inf to inf.
        n_bins (ndarray): Each column's number of bins.
        condition_kinds (ndarray): The kind of condition that each column allows.
        threshold_penalties (ndarray): (columns, edges). The fraction of its gain that a condition
            loses for ending at that edge, so that a near tie goes to the rounder threshold.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        thresholds: Mapping[str, np.ndarray],
        one_sided_columns: Collection[str] = (),
    ) -> None:
        self.columns = columns
        self._get_condition_complexity = cache(self._compute_condition_complexity)
        self.edges: dict[int, np.ndarray] = {}
        self.n_bins = np.array([column.other_code + 2 for column in columns])
        self.condition_kinds = np.full(len(columns), kernels.CATEGORY_SET)
        self.threshold_penalties = np.zeros((len(columns), 256))
        for j, column in enumerate(columns):
            if column.kind != "category":
                inner_edges = thresholds[column.name]
                self.edges[j] = np.array([-np.inf, *inner_edges, np.inf])
                self.n_bins[j] = len(inner_edges) + 2
                is_one_sided = column.name in one_sided_columns
                self.condition_kinds[j] = kernels.ONE_SIDED if is_one_sided else kernels.INTERVAL
                for i, edge in enumerate(inner_edges, start=1):
                    digit_count = len(format_value(column, edge).strip("-0."))
                    self.threshold_penalties[j, i] = 0.002 + 0.0005 * digit_count

    def assign_bins(self, values: ParsedTable) -> np.ndarray:
        """Return the (rows, columns) bin indices, as uint8."""
        by_column = []
        for j, column in enumerate(self.columns):
            x = values[column.name]
            indices = np.searchsorted(self.edges[j][1:-1], x) if j in self.edges else x
            by_column.append(np.where(np.isnan(x), self.n_bins[j] - 1, indices).astype(np.uint8))
        return np.column_stack(by_column)

    def compute_complexity(self, candidate: Candidate) -> float:
        """Return a description length: 1, plus 1 per threshold and a part of 1 per level."""
        return 1 + sum(self._get_condition_complexity(*condition) for condition in candidate)

    def _compute_condition_complexity(self, column_index: int, allowed_bins: bytes) -> float:
        if column_index in self.edges:
            return 1 if allowed_bins[0] or allowed_bins[-2] else 2
        # The listed levels are those that differ from the bin of all other values.
        listed_count = allowed_bins[:-1].count(1 - allowed_bins[-2])
        return 0.5 + listed_count * math.log(len(allowed_bins) - 1) / 5

    def make_rule(self, candidate: Candidate) -> Rule:
        return Rule(tuple(self.make_condition(*bin_condition) for bin_condition in candidate))

    def make_condition(self, column_index: int, allowed_bins: bytes) -> Condition:
        """Convert a `BinCondition` to the column's own units or level names."""
        column = self.columns[column_index]
        is_allowed = np.frombuffer(allowed_bins, np.uint8)
        if column_index not in self.edges:
            return Condition.from_level_mask(column, is_allowed)
        indices = np.flatnonzero(is_allowed[:-1])
        if not len(indices):
            return Condition(column, "missing")
        low, high = self.edges[column_index][[indices[0], indices[-1] + 1]]
        return Condition.from_interval(column, low, high, bool(is_allowed[-1]))


class RowMatcher:
    """A binned table, with a cache of the rows that satisfy each condition."""

    def __init__(self, bin_mapper: BinMapper, values: ParsedTable) -> None:
        self.bin_mapper = bin_mapper
        self.bin_indices = bin_mapper.assign_bins(values)
        self._by_column = np.ascontiguousarray(self.bin_indices.T)
        self._get_bitset = cache(self._compute_bitset)

    def match_rows(self, candidate: Candidate) -> np.ndarray:
        """Return whether each row satisfies `candidate`."""
        if not candidate:
            return np.ones(len(self.bin_indices), bool)
        bitset = reduce(np.bitwise_and, (self._get_bitset(*condition) for condition in candidate))
        return np.unpackbits(bitset, count=len(self.bin_indices)).view(bool)

    def _compute_bitset(self, column_index: int, allowed_bins: bytes) -> np.ndarray:
        return np.packbits(np.frombuffer(allowed_bins, bool).take(self._by_column[column_index]))


class BeamSearch:
    """Grows candidates one condition at a time. A histogram sums `target` as its gradients."""

    def __init__(self, matcher: RowMatcher, target: np.ndarray, criterion: SplitCriterion) -> None:
        self.matcher = matcher
        self._criterion = tuple(criterion)
        max_bins = matcher.bin_mapper.n_bins.max()
        self._sum_rows = partial(kernels.compute_histogram, matcher.bin_indices, target, max_bins)
        self._histograms: dict[Candidate, np.ndarray] = {(): self._sum_rows(np.arange(len(target)))}

    def get_histogram(self, candidate: Candidate) -> np.ndarray:
        """Return the (columns, bins, 3) histogram of the rows that satisfy `candidate`."""
        if candidate in self._histograms:
            return self._histograms[candidate]
        parent = next((other for other in list_parents(candidate) if other in self._histograms), ())
        mask = self.matcher.match_rows(candidate)
        complement = self.matcher.match_rows(parent) & ~mask
        if np.count_nonzero(complement) < np.count_nonzero(mask):  # subtraction visits fewer rows
            histogram = self._histograms[parent] - self._sum_rows(np.flatnonzero(complement))
        else:
            histogram = self._sum_rows(np.flatnonzero(mask))
        if len(self._histograms) * histogram.nbytes <= MAX_CACHE_BYTES:
            self._histograms[candidate] = histogram
        return histogram

    def extend_candidate(self, parent: Candidate, max_children: int) -> dict[Candidate, float]:
        """Return the best candidates that add a condition on a new column, with their gains."""
        bins = self.matcher.bin_mapper
        histogram = self.get_histogram(parent)
        gains, allowed = kernels.find_best_conditions(
            histogram, bins.n_bins, bins.condition_kinds, bins.threshold_penalties, self._criterion
        )
        for j, _ in parent:
            gains[j] = 0
        return {
            tuple(sorted([*parent, (j, allowed[j, : bins.n_bins[j]].tobytes())])): gains[j]
            for j in (-gains).argsort()[:max_children].tolist()
            if gains[j] > 0
        }

    def find_candidates(self, max_conditions: int, beam_width: int) -> dict[Candidate, float]:
        """Return every candidate that the search visits, with its gain."""
        gains: dict[Candidate, float] = {}
        beam: list[Candidate] = [()]
        for _ in range(max_conditions):
            children: dict[Candidate, float] = {}
            for parent in beam:
                children |= self.extend_candidate(parent, beam_width)
            gains |= children
            beam = sorted(children, key=children.__getitem__, reverse=True)[:beam_width]
        return gains


def list_parents(candidate: Candidate) -> list[Candidate]:
    """Return `candidate` without each of its conditions in turn."""
    return [candidate[:i] + candidate[i + 1 :] for i in range(len(candidate))]
