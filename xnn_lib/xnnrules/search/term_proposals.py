"""Propose candidate terms from gradient histograms. `CandidatePool` then evaluates them jointly."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from xnn_lib.rules.beam_kernels import find_best_conditions
from xnn_lib.rules.beam_search import SplitCriterion
from xnn_lib.xnnrules.hyperparameters import EXTENDED_TERM_COUNT, MUTATED_TERM_COUNT
from xnn_lib.xnnrules.search import binned_terms
from xnn_lib.xnnrules.search.binned_terms import BinnedSlope, BinnedStep, BinnedTable, Factor, Term
from xnn_lib.xnnrules.search.term_kernels import build_histograms, find_best_slopes


@dataclass(frozen=True)
class TermProposer:
    """Generates one round's candidates, given each row's gradient and Hessian."""

    table: BinnedTable
    gradients: np.ndarray
    hessians: np.ndarray
    criterion: SplitCriterion
    rng: np.random.Generator

    def propose_terms(self, term_weights: Mapping[Term, float], restart_count: int) -> list[Term]:
        """Return new terms, and variants of the selected terms in `term_weights`."""
        single_factor_terms = self.extend_term((), max_count=20)
        candidates = [*single_factor_terms, *self.table.make_special_code_terms()]
        for term in single_factor_terms[:2]:
            candidates += self._grow_term(term)
        for _ in range(restart_count):
            candidates += self._grow_term(self._sample_interval())
        selected = list(term_weights)
        shuffled = [selected[i] for i in self.rng.permutation(len(selected))]
        max_conditions = self.table.data.constraints.max_conditions
        extensible = [term for term in shuffled if len(term) < max_conditions]
        for term in extensible[:EXTENDED_TERM_COUNT]:
            candidates += self.extend_term(term, max_count=3)
        for term in shuffled[:MUTATED_TERM_COUNT]:
            candidates += self._mutate_term(term, term_weights[term])
        return candidates

    def extend_term(
        self, parent: Term, max_count: int, column_index: int | None = None
    ) -> list[Term]:
        """Return `parent` with each of the best additional factors, by decreasing gain.

        Args:
            max_count: The maximum number of steps, and also of slopes.
            column_index: The only column to try. By default, all that `parent` does not use.
        """
        table = self.table
        columns = slice(None)
        bins = table.row_bins
        if column_index is not None:
            columns = slice(column_index, column_index + 1)
            bins = table.column_bins[column_index, :, None]
        activations = table.compute_activations([parent])[0]
        sums = build_histograms(bins, self.gradients, self.hessians, activations, table.bin_count)

        def rank_columns(gains: np.ndarray) -> list[int]:
            if column_index is None:
                gains[[factor.column_index for factor in parent]] = 0
            return [j for j in (-gains).argsort()[:max_count].tolist() if gains[j] > 0]

        offset = column_index or 0
        criterion = tuple(self.criterion)
        bin_counts = table.bins.n_bins[columns]
        kinds = table.bins.condition_kinds[columns]
        penalties = table.bins.threshold_penalties[columns]
        gains, masks = find_best_conditions(sums, bin_counts, kinds, penalties, criterion)
        factor_gains: dict[Factor, float] = {}
        for j in rank_columns(gains):
            factor_gains[BinnedStep(offset + j, masks[j, : bin_counts[j]].tobytes())] = gains[j]
        if table.data.constraints.slopes:
            knot_counts = table.knot_counts[columns]
            positions = table.bin_centers[columns], table.scaled_knots[columns]
            gains, slopes = find_best_slopes(sums, bin_counts, knot_counts, *positions, criterion)
            for j in rank_columns(gains):
                factor_gains[BinnedSlope(offset + j, *slopes[j].tolist())] = gains[j]
        factors = sorted(factor_gains, key=factor_gains.__getitem__, reverse=True)
        return [binned_terms.with_factor(parent, factor) for factor in factors]

    def _grow_term(self, initial_term: Term) -> Iterator[Term]:
        """Add factors greedily, and after each one re-optimize the initial factor.

        From a random start, this finds interactions whose factors have no marginal effect.
        """
        term = initial_term
        while 0 < len(term) < self.table.data.constraints.max_conditions:
            extensions = self.extend_term(term, max_count=2)
            if not extensions:
                return
            yield from extensions
            term = extensions[0]
            parent = binned_terms.remove_factor(term, initial_term[0])
            yield from self.extend_term(parent, 1, column_index=initial_term[0].column_index)

    def _sample_interval(self) -> Term:
        """Return a random step on a numeric column, or the empty term if it would be constant."""
        table = self.table
        if not table.knots:
            return ()
        j = list(table.knots)[self.rng.integers(len(table.knots))]
        last_bin = table.get_missing_bin(j) - 1
        low, high = sorted(np.minimum(self.rng.choice(table.column_bins[j], 2), last_bin).tolist())
        is_monotone = table.columns[j].name in table.data.constraints.monotone
        if is_monotone or self.rng.random() < 0.5:  # a one-sided step
            low, high = (0, low) if self.rng.random() < 0.5 else (high, last_bin)
        return (table.make_interval(j, low, high + 1),) if high - low < last_bin else ()

    def _mutate_term(self, term: Term, weight: float) -> Iterator[Term]:
        """Yield `term` with a factor re-optimized, removed, replaced, inverted or perturbed."""
        factor = term[self.rng.integers(len(term))]
        parent = binned_terms.remove_factor(term, factor)
        # To first order, the gradients of the model without this term.
        activations = self.table.compute_activations([term])[0]
        proposer = replace(self, gradients=self.gradients + weight * self.hessians * activations)
        yield from proposer.extend_term(parent, 1, factor.column_index)
        if parent:
            yield from (binned_terms.remove_factor(term, removed) for removed in term)
            yield from proposer.extend_term(parent, 2)
            if inverse := self.table.invert_factor(factor):
                yield binned_terms.with_factor(parent, inverse)
            yield (factor,)
        for variant in self._perturb_factor(factor):
            yield binned_terms.with_factor(parent, variant)

    def _perturb_factor(self, factor: Factor) -> Iterator[Factor]:
        """Yield `factor` with a breakpoint shifted, and converted between a step and a slope."""
        table = self.table
        j = factor.column_index
        missing_bin = table.get_missing_bin(j)
        distance = 1 + int(self.rng.integers(2 + table.knot_counts[j] // 16))
        if isinstance(factor, BinnedSlope):
            _, zero_knot, one_knot, includes_missing = factor
            middle = (zero_knot + one_knot) // 2 + 1
            low, high = (middle, missing_bin) if one_knot > zero_knot else (0, middle)
            yield table.make_interval(j, low, high, includes_missing)
            knot_pairs = [(zero_knot + shift, one_knot) for shift in (distance, -distance)]
            knot_pairs += [(zero_knot, one_knot + shift) for shift in (distance, -distance)]
        elif j in table.knots and 0 < sum(factor.bin_mask[:missing_bin]) < missing_bin:
            low = factor.bin_mask.find(1)
            high = factor.bin_mask.rfind(1, 0, missing_bin) + 1
            includes_missing = factor.bin_mask[missing_bin]
            for shift in (distance, -distance):
                if low > 0 and 0 < low + shift < high:
                    yield table.make_interval(j, low + shift, high, includes_missing)
                if high < missing_bin and low < high + shift < missing_bin:
                    yield table.make_interval(j, low, high + shift, includes_missing)
            direction = table.get_direction(factor) if table.data.constraints.slopes else 0
            knot = (low if direction > 0 else high) - 1
            knot_pairs = [(knot - direction * distance, knot + direction * distance)]
        else:
            return
        for zero_knot, one_knot in knot_pairs:
            low, high = sorted((zero_knot, one_knot))
            if low >= 0 and high < table.knot_counts[j] and high - low > 1:
                yield BinnedSlope(j, zero_knot, one_knot, includes_missing)


def propose_merges(table: BinnedTable, terms: Sequence[Term]) -> Iterator[Term]:
    """Yield candidates that could each replace several of `terms`.

    A joint term with a factor inverted can replace that term and its parent. One slope can replace
    a sequence of its column's steps and slopes.
    """
    breakpoints: dict[int, set[int]] = defaultdict(set)  # by column index
    for term in terms:
        if len(term) > 1:
            inverses = map(table.invert_factor, term)
            yield from (binned_terms.with_factor(term, inverse) for inverse in inverses if inverse)
        elif term and table.data.constraints.slopes and table.knot_counts[term[0].column_index]:
            breakpoints[term[0].column_index].update(table.find_breakpoints(term[0]))
    for j in breakpoints:
        knots = sorted(breakpoints[j])
        if len(knots) > 2:
            # A step at the last breakpoint reaches 1 only at the next knot.
            next_knot = min(knots[-1] + 1, int(table.knot_counts[j]) - 1)
            knot_pairs = [(knots[0], knots[-1]), (knots[0], next_knot)]
            knot_pairs += [*zip(knots, knots[2:]), *zip(knots, knots[3:])]
            yield from ((BinnedSlope(j, low, high, 0),) for low, high in knot_pairs)
