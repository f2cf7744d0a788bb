"""Stepwise selection from a pool of candidate terms, on a quadratic approximation of the loss.

A candidate's gain is the decrease in penalized loss after *all* weights are refitted, so one that
the selected terms already span gains nothing. With Q the Hessian between terms and b their
gradient at zero weights, the selected set S has weights Q_SS⁻¹ b_S. The gain of every addition,
removal and exchange follows from that one inverse.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np

from xnn_lib.xnnrules.hyperparameters import MAX_MERGE_RESIDUAL_FRACTION, REVERSAL_MULTIPLIER

MIN_MOVE_GAIN = 1e-3


def compute_reversal_multipliers(weights: np.ndarray, trend_signs: np.ndarray) -> np.ndarray:
    """Multiply the penalty of a term that opposes its column's trend: most such terms fit noise."""
    return np.where(weights * trend_signs < 0, REVERSAL_MULTIPLIER, 1.0)


@dataclass(frozen=True)
class Candidates:
    """Arrays with an entry for each term: the baseline, the selected terms, and then the others.

    Attributes:
        gradients: b.
        hessian_diagonal: The diagonal of Q.
        penalties: The complexity penalties, before any reversal multiplier.
        trend_signs: The sign of weight that follows the trend of the term's column, or 0.
        required_signs: The sign that the weight must have, or 0.
        min_residuals: The minimum for a term to be added; see `CandidatePool`.
    """

    gradients: np.ndarray
    hessian_diagonal: np.ndarray
    ridge_strengths: np.ndarray
    penalties: np.ndarray
    trend_signs: np.ndarray
    required_signs: np.ndarray
    min_residuals: np.ndarray

    def compute_penalties(self, weights: np.ndarray, indices: list[int] | slice) -> np.ndarray:
        """Return the penalties of the terms at `indices`, given the signs of their weights."""
        multipliers = compute_reversal_multipliers(weights, self.trend_signs[indices])
        return self.penalties[indices] * multipliers

    def __getitem__(self, indices: list[int]) -> Self:
        return type(self)(*(getattr(self, field.name)[indices] for field in fields(self)))


class Move(NamedTuple):
    """An addition, a removal or an exchange. The baseline never moves, so index 0 means none."""

    gain: float
    removed: int = 0  # an index into the selected terms
    added: int = 0  # an index into the candidates


class CandidatePool:
    """The candidates, and the weights of those that are selected.

    Attributes:
        hessian: Q. It needs rows only for the terms that are ever selected.
        selected: Indices of candidates; initially the first `selected_count`.
        removal_losses: The increase in penalized loss from removing each selected term.
        projections: (selected, candidates): each candidate regressed on the selected terms.
        residual_hessians: The part of each candidate's Hessian that the selection leaves.
    """

    def __init__(self, candidates: Candidates, hessian: np.ndarray, selected_count: int) -> None:
        self.candidates = candidates
        self.hessian = hessian
        self.selected = list(range(selected_count))
        self._solve_weights()

    def optimize_selection(
        self, max_terms: int, max_moves: int, is_admissible: Callable[[int], bool]
    ) -> bool:
        """Greedily add, remove or exchange one term at a time. Return whether any move was made."""
        move_count = 0
        while move_count < max_moves:
            move = self._find_best_move(max_terms)
            if move.gain < MIN_MOVE_GAIN:
                break
            # Checked lazily, because most candidates are never the best move.
            if move.added and not is_admissible(move.added):
                self.candidates.penalties[move.added] = np.inf
                continue
            self._apply_move(move.removed, move.added)
            move_count += 1
        return move_count > 0

    def is_nearly_spanned(self, index: int) -> bool:
        """Return whether the selected terms explain nearly all of this candidate's variance."""
        explained_by_baseline = self.hessian[0, index] ** 2 / self.hessian[0, 0]
        variance = self.candidates.hessian_diagonal[index] - explained_by_baseline
        return bool(self.residual_hessians[index] < MAX_MERGE_RESIDUAL_FRACTION * variance)

    def try_merge(self, index: int) -> None:
        """Add this candidate if it replaces two or more terms and reduces the penalized loss."""
        previous_selection = list(self.selected)
        previous_gain = self._compute_total_gain()
        # The merged term will have a large weight, so give it the weakest ridge of any term.
        ridge_strengths = self.candidates.ridge_strengths
        ridge_strengths[index] = ridge_strengths[self.selected[1:] or index].min()
        self._apply_move(added=index)
        while len(self.selected) > 2:
            weakest = int(self.removal_losses[:-1].argmin())
            if self.removal_losses[weakest] > 0:
                break
            self._apply_move(removed=weakest)
        is_shorter = len(self.selected) < len(previous_selection)
        if not is_shorter or self._compute_total_gain() <= previous_gain:
            self.selected = previous_selection
            self._solve_weights()

    def remove_weakest(self) -> None:
        self._apply_move(removed=int(self.removal_losses.argmin()))

    def select_shortlist(self, size: int) -> list[int]:
        """Return the selected terms, then `size` candidates with the best addition or exchange."""
        addition_gains = self._compute_gains(self.residual_gradients, self.residual_hessians)
        exchange_gains = self._compute_exchange_gains().max(axis=0)
        rankings = (-np.array([addition_gains, exchange_gains])).argsort(kind="stable")[:, :size]
        interleaved = dict.fromkeys(rankings.T.ravel().tolist())
        return self.selected + [i for i in interleaved if i not in self.selected][:size]

    def _solve_weights(self) -> None:
        candidates = self.candidates
        selected = self.selected
        hessian_rows = self.hessian[selected]
        ridge = np.diag(candidates.ridge_strengths[selected])
        inverse = np.linalg.inv(hessian_rows[:, selected] + ridge)
        self.weights = inverse @ candidates.gradients[selected]
        self.weight_variances = inverse.diagonal()
        self.projections = inverse @ hessian_rows
        self.residual_gradients = candidates.gradients - self.weights @ hessian_rows
        explained = (self.projections * hessian_rows).sum(axis=0)
        self.residual_hessians = candidates.hessian_diagonal - explained
        penalties = candidates.compute_penalties(self.weights, selected)
        self.removal_losses = self.weights**2 / (2 * self.weight_variances) - penalties
        self.removal_losses[0] = np.inf  # the baseline

    def _compute_total_gain(self) -> float:
        """Return the decrease in loss from all selected terms, less their penalties."""
        penalties = self.candidates.compute_penalties(self.weights, self.selected)
        return self.weights @ self.candidates.gradients[self.selected] / 2 - penalties.sum()

    def _compute_gains(self, gradients: np.ndarray, residual_hessians: np.ndarray) -> np.ndarray:
        """Return the gain of adding each candidate, or -inf where it may not be added."""
        candidates = self.candidates
        gains = gradients**2 / (
            2 * np.maximum(residual_hessians + candidates.ridge_strengths, 1e-9)
        )
        gains -= candidates.compute_penalties(gradients, slice(None))
        has_wrong_sign = gradients * candidates.required_signs < 0
        gains[(residual_hessians < candidates.min_residuals) | has_wrong_sign] = -np.inf
        gains[..., self.selected] = -np.inf
        return gains

    def _compute_exchange_gains(self) -> np.ndarray:
        """Return (selected, candidates) gains, by a rank-one update for each removed term."""
        updates = self.projections / self.weight_variances[:, None]
        gradients = self.residual_gradients + updates * self.weights[:, None]
        residual_hessians = self.residual_hessians + updates * self.projections
        return self._compute_gains(gradients, residual_hessians) - self.removal_losses[:, None]

    def _find_best_move(self, max_terms: int) -> Move:
        moves = [Move(-self.removal_losses.min(), removed=int(self.removal_losses.argmin()))]
        if len(self.selected) <= max_terms:  # `selected` also has the baseline
            gains = self._compute_gains(self.residual_gradients, self.residual_hessians)
            moves.append(Move(gains.max(), added=int(gains.argmax())))
        gains = self._compute_exchange_gains()
        removed, added = divmod(int(gains.argmax()), gains.shape[1])
        return max(*moves, Move(gains[removed, added], removed, added))

    def _apply_move(self, removed: int = 0, added: int = 0) -> None:
        if removed:
            del self.selected[removed]
        if added:
            self.selected.append(added)
        self._solve_weights()
