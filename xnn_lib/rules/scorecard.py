"""A weighted list of terms, and its scores: intercept + Σ weight · term."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from xnn_lib.rules.rule import ParsedTable, Rule
from xnn_lib.tables.columns import Column

SCORE_BATCH_ROWS = 16_384  # so that the intermediate arrays stay in the CPU cache


@dataclass(frozen=True, eq=False)
class Scorecard:
    """A fitted rule model.

    Attributes:
        rules (tuple[Rule, ...]): The terms.
        output_indices (ndarray): (rules,). The output that each rule adds to.
        weights (ndarray): (rules,).
        intercepts (ndarray): (outputs,).
        imputed_values (Mapping[str, float]): What replaces a missing value, in each column that
            had none in training.
        link (str): "identity", "log" or "logit": the function from a prediction to its score.
        has_floor (bool): Whether a prediction is clipped below at 0.
        subset_means (Sequence): For each rule, the training mean of the product of each subset of
            its factors. Factor i is in subset s if bit i of s is set, so the first mean is 1 and
            the last is the whole rule's.
        is_approximate (bool): Whether `subset_means` are estimates.
        importances (Mapping[str, float]): Each column's mean absolute Shapley value, largest first.
        has_ceiling (bool): Whether a prediction is clipped above at 1.
    """

    rules: tuple[Rule, ...]
    output_indices: np.ndarray
    weights: np.ndarray
    intercepts: np.ndarray
    imputed_values: Mapping[str, float] = field(default_factory=dict)
    link: str = "identity"
    has_floor: bool = False
    subset_means: Sequence[Sequence[float]] = ()
    is_approximate: bool = False
    importances: Mapping[str, float] = field(default_factory=dict)
    has_ceiling: bool = False

    @cached_property
    def terms(self) -> list[tuple[Rule, int, float]]:
        """Each rule, with its output index and its weight."""
        return list(zip(self.rules, self.output_indices, self.weights))

    @cached_property
    def weight_matrix(self) -> np.ndarray:
        """The (rules, outputs) weights."""
        is_output = self.output_indices[:, None] == np.arange(len(self.intercepts))
        return self.weights[:, None] * is_output

    @cached_property
    def columns(self) -> dict[str, Column]:
        """The columns that the rules read, by name, in order of first appearance."""
        columns = (factor.column for rule in self.rules for factor in rule.factors)
        return {column.name: column for column in columns}

    @cached_property
    def mean_scores(self) -> np.ndarray:
        """The mean training score of each output."""
        mean_activations = np.array([means[-1] for means in self.subset_means])
        return self.intercepts + mean_activations @ self.weight_matrix

    def compute_activations(self, values: ParsedTable, n_rows: int) -> np.ndarray:
        """Return the (rows, rules) activations, each from 0 to 1."""
        values = impute_missing_values(values, self.imputed_values)
        activations = np.empty((len(self.rules), n_rows))
        for index, rule in enumerate(self.rules):
            activations[index] = rule.compute_activation(values)
        return activations.T

    def compute_scores(self, values: ParsedTable, n_rows: int) -> np.ndarray:
        """Return the (rows, outputs) scores."""
        scores = np.repeat(self.intercepts[:, None], n_rows, axis=1)
        for start in range(0, n_rows, SCORE_BATCH_ROWS):
            rows = slice(start, start + SCORE_BATCH_ROWS)
            batch = {name: values[name][rows] for name in self.columns}
            batch = impute_missing_values(batch, self.imputed_values)
            for rule, output, weight in self.terms:
                scores[output, rows] += weight * rule.compute_activation(batch)
        return scores.T

    def invert_link(self, scores: np.ndarray) -> np.ndarray:
        """Convert a regression's (rows, 1) scores to predictions for one unit of exposure."""
        predictions = np.exp(scores[:, 0]) if self.link == "log" else scores[:, 0]
        return predictions.clip(0 if self.has_floor else -np.inf, 1 if self.has_ceiling else np.inf)


def impute_missing_values(
    values: ParsedTable, imputed_values: Mapping[str, float]
) -> dict[str, np.ndarray]:
    """Impute the missing values of each column in `imputed_values`. `values` is not modified."""
    result = dict(values)
    for name, imputed_value in imputed_values.items():
        is_missing = np.isnan(values[name])
        if is_missing.any():
            result[name] = np.where(is_missing, imputed_value, values[name])
    return result
