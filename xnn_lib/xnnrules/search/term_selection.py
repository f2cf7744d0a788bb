"""Select terms in rounds: propose candidates, select among them, and refit the weights."""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from xnn_lib.rules.beam_search import SplitCriterion
from xnn_lib.tables.labeled_rows import LabeledRows
from xnn_lib.xnnrules import hyperparameters
from xnn_lib.xnnrules.hyperparameters import CLASSIFICATION_SCHEDULE, REGRESSION_SCHEDULE
from xnn_lib.xnnrules.search import candidate_pool
from xnn_lib.xnnrules.search.binned_terms import BinnedTable, Term, remove_factor
from xnn_lib.xnnrules.search.candidate_pool import CandidatePool, Candidates
from xnn_lib.xnnrules.search.newton_solver import Evaluation, GlmFit
from xnn_lib.xnnrules.search.term_proposals import TermProposer, propose_merges


class TermSelector:
    """Minimizes loss + weight penalty + penalty rate · Σ complexity(term), for each output.

    Attributes:
        terms: A list for each output. Like its array in `fit.weights`, it starts with the baseline.
        penalty_rates: By output. One exceeds `base_penalty_rate` only once its list is full.
        column_trends: For the output being updated, each column's main effect at its maximum less
            that at its minimum.
    """

    def __init__(self, table: BinnedTable, penalty_rate: float) -> None:
        self.table = table
        self.data = data = table.data
        self.constraints = data.constraints
        self.schedule = REGRESSION_SCHEDULE if data.is_regression else CLASSIFICATION_SCHEDULE
        self.rng = np.random.default_rng(data.seed)
        self.fit = GlmFit(data)
        self.terms: list[list[Term]] = [[()] for _ in self.fit.outputs]
        self.column_trends = np.zeros(len(data.columns))
        self._is_admissible = cache(self._check_support)
        self._get_required_sign = cache(self._compute_required_sign)
        self.set_penalty_rate(penalty_rate)
        activations = [table.compute_activations(terms) for terms in self.terms]
        self.fit.refit_outputs(activations, [self._get_signs(terms) for terms in self.terms])

    def set_penalty_rate(self, min_rate: float) -> None:
        rate_for_size = hyperparameters.PENALTY_RATE_PER_ROW * len(self.data.real_rows)
        self.base_penalty_rate = max(min_rate, rate_for_size)
        self.penalty_rates = [self.base_penalty_rate for _ in self.fit.outputs]

    def initialize_from(self, other: "TermSelector") -> None:
        """Warm-start from a selector whose rows begin with this selector's rows."""
        self.terms = list(other.terms)
        self.fit.weights = list(other.fit.weights)
        self.fit.scores = other.fit.scores[:, : len(self.data.targets)].copy()
        self.fit.dispersion = other.fit.dispersion

    def run_rounds(self, round_indices: Iterable[int]) -> None:
        """Run stepwise selection with a growing term budget, and early stopping for each output."""
        stalled_rounds = [0 for _ in self.fit.outputs]
        for round_index in round_indices:
            max_terms = min(8 * (round_index + 1) + round_index**2, self.constraints.max_rules)
            for output in self.fit.outputs:
                if stalled_rounds[output] < self.schedule.patience:
                    gain = self._run_round(output, max_terms)
                    is_stalled = gain < 2 * self.penalty_rates[output] and round_index >= 3
                    stalled_rounds[output] = stalled_rounds[output] + 1 if is_stalled else 0
            self.fit.update_dispersion()

    def merge_terms(self) -> None:
        """Replace several terms by one, which no one-for-one exchange can do."""
        for output, selected in enumerate(self.terms):
            self._update_column_trends(output)
            initial_loss = self._compute_penalized_loss(output)
            terms = self._filter_candidates([*selected, *propose_merges(self.table, selected)])
            evaluation = self.fit.evaluate_output(output)
            candidates = self._build_screening_pool(output, terms, evaluation).candidates
            hessian = self._compute_hessian(terms, evaluation.hessians)
            pool = CandidatePool(candidates, hessian, len(selected))
            for index in range(len(selected), len(terms)):
                if pool.is_nearly_spanned(index) and self._is_admissible(terms[index]):
                    pool.try_merge(index)
            if len(pool.selected) < len(selected):
                self._try_selection(output, terms, pool, initial_loss, max_steps=4)

    def prune_terms(self, validation: LabeledRows) -> None:
        """Run backward elimination, and keep the fewest terms with a near-best validation loss."""
        validation_table = self.table.with_data(self.data.with_hard_labels(validation))
        activations = [validation_table.compute_activations(terms) for terms in self.terms]
        validation_fit = GlmFit(validation_table.data)
        validation_fit.scores = np.array(list(map(np.matmul, self.fit.weights, activations)))
        for output, terms in enumerate(self.terms):
            objective = validation_fit.build_objective(output)
            pool = self._build_screening_pool(output, terms, self.fit.evaluate_output(output))
            path = [(list(pool.selected), pool.weights)]
            while len(pool.selected) > 1:
                pool.remove_weakest()
                path.append((list(pool.selected), pool.weights))
            losses = [
                objective.evaluate_scores(weights @ activations[output][indices]).loss
                for indices, weights in path
            ]
            max_loss = min(losses) * (1 + hyperparameters.PRUNING_LOSS_TOLERANCE)
            indices, weights = [step for step, loss in zip(path, losses) if loss <= max_loss][-1]
            self._set_terms(output, [terms[i] for i in indices], weights, max_steps=2)

    def _run_round(self, output: int, max_terms: int) -> float:
        """Update one output's terms, and return the decrease in its penalized loss."""
        self._update_column_trends(output)
        initial_loss = self._compute_penalized_loss(output)
        selected = self.terms[output]
        evaluation = self.fit.evaluate_output(output)
        terms = self._filter_candidates([*selected, *self._propose_terms(output, evaluation)])
        screening_pool = self._build_screening_pool(output, terms, evaluation)
        shortlist = screening_pool.select_shortlist(hyperparameters.SHORTLIST_SIZE)
        terms = [terms[i] for i in shortlist]
        hessian = self._compute_hessian(terms, evaluation.hessians)
        # If many moves do not reduce the true loss, retry with one move and more Newton steps.
        for max_moves, max_steps in ((hyperparameters.MAX_MOVE_COUNT, 1), (1, 8)):
            pool = CandidatePool(screening_pool.candidates[shortlist], hessian, len(selected))
            if not pool.optimize_selection(
                max_terms, max_moves, lambda index: self._is_admissible(terms[index])
            ):
                break
            if gain := self._try_selection(output, terms, pool, initial_loss, max_steps):
                if len(pool.selected) > self.constraints.max_rules:
                    rate = hyperparameters.FULL_BUDGET_GAIN_FRACTION * pool.removal_losses.min()
                    self.penalty_rates[output] = max(self.base_penalty_rate, rate)
                return gain
        self._set_terms(output, selected, self.fit.weights[output], max_steps=2)
        return initial_loss - self._compute_penalized_loss(output)

    def _propose_terms(self, output: int, evaluation: Evaluation) -> list[Term]:
        _, gradients, hessians = evaluation
        # The histograms also count synthetic rows.
        min_support = self.constraints.min_support * len(hessians) / len(self.data.real_rows)
        ridge_strength = hyperparameters.RIDGE_STRENGTH
        criterion = SplitCriterion(False, float(hessians.sum()), ridge_strength, min_support)
        proposer = TermProposer(self.table, gradients, hessians, criterion, self.rng)
        term_weights = dict(zip(self.terms[output][1:], self.fit.weights[output][1:]))
        return proposer.propose_terms(term_weights, self.schedule.restart_count)

    def _filter_candidates(self, terms: Iterable[Term]) -> list[Term]:
        """Drop duplicates, and terms that violate `monotone` with a weight of either sign."""
        return [term for term in dict.fromkeys(terms) if self._get_required_sign(term) is not None]

    def _build_screening_pool(
        self, output: int, terms: Sequence[Term], evaluation: Evaluation
    ) -> CandidatePool:
        """Build a pool with Hessian rows for the selected terms only, which `terms` starts with."""
        weights = self.fit.weights[output]
        # Their dot products with a term's weighted activations are its gradient and its support.
        probes = np.array([evaluation.gradients, self.data.weights]) / np.sqrt(evaluation.hessians)
        probes = probes.astype(np.float32)
        products = np.zeros((len(weights) + 2, len(terms)))
        diagonal = np.zeros(len(terms))
        for batch, activations in self.table.iter_weighted_activations(terms, evaluation.hessians):
            products += np.vstack([activations[: len(weights)], probes[:, batch]]) @ activations.T
            diagonal += np.einsum("ij,ij->i", activations, activations)
        hessian = _add_diagonal_jitter(products[:-2])
        gradients, supports = products[-2:]

        variances = diagonal - hessian[0] ** 2 / hessian[0, 0]
        min_variance_fractions = np.where(
            [len(term) > 1 and self.data.is_regression for term in terms],
            hyperparameters.MIN_JOINT_RESIDUAL_FRACTION,
            hyperparameters.MIN_RESIDUAL_FRACTION,
        )
        min_support = hyperparameters.MIN_RESIDUAL_SUPPORT * self.constraints.min_support
        min_support_fractions = min_support / supports.clip(1e-9)
        padded_weights = np.pad(weights, (0, len(terms) - len(weights)))
        candidates = Candidates(
            gradients + weights @ hessian,
            diagonal,
            self.fit.build_objective(output).compute_ridge_strengths(padded_weights),
            self.penalty_rates[output] * self._get_complexities(terms),
            self._get_trend_signs(terms),
            self._get_signs(terms),
            np.maximum(min_variance_fractions * variances, min_support_fractions * diagonal),
        )
        return CandidatePool(candidates, hessian, len(weights))

    def _compute_hessian(self, terms: Sequence[Term], row_hessians: np.ndarray) -> np.ndarray:
        """Return the (terms, terms) Hessian of the loss with respect to the weights."""
        hessian = np.zeros((len(terms), len(terms)))
        for _, activations in self.table.iter_weighted_activations(terms, row_hessians):
            hessian += activations @ activations.T
        return _add_diagonal_jitter(hessian)

    def _try_selection(
        self, output: int, terms: list[Term], pool: CandidatePool, max_loss: float, max_steps: int
    ) -> float:
        """Accept the pool's selection from `terms` if its penalized loss is below `max_loss`.

        Return the difference, or 0 if the previous terms were restored.
        """
        previous = self.terms[output], self.fit.weights[output], self.fit.scores[output].copy()
        self._set_terms(output, [terms[i] for i in pool.selected], pool.weights, max_steps)
        gain = max_loss - self._compute_penalized_loss(output)
        if gain > 0:
            return gain
        self.terms[output], self.fit.weights[output], self.fit.scores[output] = previous
        return 0.0

    def _set_terms(
        self, output: int, terms: list[Term], weights: np.ndarray, max_steps: int
    ) -> None:
        """Replace one output's terms, and refit their weights starting from `weights`."""
        self.terms[output] = terms
        self.fit.weights[output] = weights
        activations = self.table.compute_activations(terms)
        self.fit.refit_output(output, activations, self._get_signs(terms), max_steps)

    def _compute_penalized_loss(self, output: int) -> float:
        terms = self.terms[output]
        weights = self.fit.weights[output]
        trend_signs = self._get_trend_signs(terms)
        multipliers = candidate_pool.compute_reversal_multipliers(weights, trend_signs)
        term_penalty = self.penalty_rates[output] * (multipliers @ self._get_complexities(terms))
        objective = self.fit.build_objective(output)
        loss = objective.evaluate_scores(self.fit.scores[output]).loss
        return loss + objective.compute_weight_penalty(weights) + term_penalty

    def _get_complexities(self, terms: Sequence[Term]) -> np.ndarray:
        return np.array([self.table.get_complexity(term) for term in terms])

    def _update_column_trends(self, output: int) -> None:
        self.column_trends[:] = 0
        for term, weight in zip(self.terms[output], self.fit.weights[output]):
            if len(term) == 1 and term[0].column_index in self.table.knots:
                direction = self.table.get_direction(term[0])
                self.column_trends[term[0].column_index] += weight * direction

    def _get_trend_signs(self, terms: Sequence[Term]) -> np.ndarray:
        """Return the sign of weight with which each term follows its column's trend, or 0."""
        trends = np.zeros(len(terms))
        for i, term in enumerate(terms):
            if len(term) == 1:
                direction = self.table.get_direction(term[0])
                trends[i] = self.column_trends[term[0].column_index] * direction
        return np.sign(trends)

    def _get_signs(self, terms: Sequence[Term]) -> np.ndarray:
        return np.array([self._get_required_sign(term) for term in terms])

    def _compute_required_sign(self, term: Term) -> int | None:
        if not self.constraints.monotone:
            return 0
        names = [self.table.columns[factor.column_index].name for factor in term]
        directions = dict(zip(names, map(self.table.get_direction, term)))
        return self.constraints.get_required_sign(directions)

    def _check_support(self, term: Term) -> bool:
        """Return whether `min_support` real rows are on each side, and no factor is redundant."""
        parents = [remove_factor(term, factor) for factor in term]
        supports = self.table.compute_activations([term, *parents], is_real_only=True).sum(axis=1)
        min_support = self.constraints.min_support
        if not min_support <= supports[0] <= len(self.data.real_rows) - min_support:
            return False
        max_support = hyperparameters.MAX_RETAINED_FRACTION * supports[1:].min()
        return len(term) == 1 or bool(supports[0] < max_support)


def _add_diagonal_jitter(hessian: np.ndarray) -> np.ndarray:
    """Increase the diagonal by more than float32's rounding error."""
    return hessian * (1 + 1e-6 * np.eye(*hessian.shape))
