"""Each column's contribution to a score: its exact Shapley value against the training rows.

Given only the columns in S, a term's expected value is v(S) = Π_{i∈S} f_i(x) · mean(Π_{i∉S} f_i).
A column's Shapley value is its marginal contribution to v, averaged over every order of the
columns. For a term of one factor it is f(x) − mean(f). A subset of factors is a bitmask.
"""

from dataclasses import replace
from math import comb
from typing import Any

import numpy as np

from xnn_lib.rules.rule import ParsedTable, Rule
from xnn_lib.rules.scorecard import Scorecard, impute_missing_values
from xnn_lib.tables.labeled_rows import LabeledRows

MAX_IMPORTANCE_ROWS = 5_000


def compute_shapley_values(scorecard: Scorecard, values: ParsedTable, n_rows: int) -> np.ndarray:
    """Return the Shapley values, as (outputs, `scorecard.columns`, rows).

    A row's values sum to its score minus `scorecard.mean_scores`.
    """
    values = impute_missing_values(values, scorecard.imputed_values)
    column_indices = {name: j for j, name in enumerate(scorecard.columns)}
    shapley_values = np.zeros((len(scorecard.intercepts), len(column_indices), n_rows))
    for (rule, output, weight), means in zip(scorecard.terms, scorecard.subset_means):
        products = _compute_subset_products(rule, values)
        # v(S). Reversing the means pairs each subset with its complement.
        expected = [product * (weight * mean) for product, mean in zip(products, means[::-1])]
        for i, name in enumerate(rule.column_names):
            bit = 1 << i
            for subset in range(len(expected)):
                if not subset & bit:
                    marginal = expected[subset | bit] - expected[subset]
                    divisor = len(rule) * comb(len(rule) - 1, subset.bit_count())
                    shapley_values[output, column_indices[name]] += marginal / divisor
    return shapley_values


def add_training_statistics(scorecard: Scorecard, rows: LabeledRows) -> Scorecard:
    """Return `scorecard` with its `subset_means` and `importances` computed from `rows`."""
    weights = rows.weights / rows.weights.sum()
    means = []
    for rule in scorecard.rules:
        products = _compute_subset_products(rule, rows.values)
        means.append([1.0, *(float(weights @ product) for product in products[1:])])
    scorecard = replace(scorecard, subset_means=means, is_approximate=False)

    sample = rows.sample_rows(MAX_IMPORTANCE_ROWS, seed=0)
    contributions = compute_shapley_values(scorecard, sample.values, len(sample))
    if len(contributions) > 1:  # a shift that all classes have in common changes no probability
        contributions -= contributions.mean(axis=0)
    importances = np.abs(contributions).sum(axis=0) @ sample.weights / sample.weights.sum()
    ranked = sorted(zip(scorecard.columns, importances.tolist()), key=lambda pair: -pair[1])
    return replace(scorecard, importances=dict(ranked))


def split_joint_terms(scorecard: Scorecard) -> Scorecard:
    """Split each joint term into its factors, each weighted by the mean product of the others.

    A column's terms then give its partial dependence: the mean score as it alone is varied.
    """
    rules, outputs, weights, factor_means = [], [], [], []
    for (rule, output, weight), means in zip(scorecard.terms, scorecard.subset_means):
        for i, factor in enumerate(rule.factors):
            rules.append(Rule((factor,)))
            outputs.append(output)
            weights.append(weight * means[-1 - (1 << i)])
            factor_means.append([1.0, means[1 << i]])
    return replace(
        scorecard,
        rules=tuple(rules),
        output_indices=np.array(outputs, int),
        weights=np.array(weights, float),
        subset_means=factor_means,
    )


def _compute_subset_products(rule: Rule, values: ParsedTable) -> list[Any]:
    """Return each row's product of each subset of the factors, in `subset_means`' order."""
    products: list[Any] = [True]
    for factor in rule.factors:
        activation = factor.compute_activation(values[factor.column.name])
        products += [activation, *(product * activation for product in products[1:])]
    return products
