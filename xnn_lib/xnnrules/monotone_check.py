"""Warn when a `monotone` constraint removes a column's effect, because the data oppose it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from xnn_lib.estimator.input_warnings import warn_about_input
from xnn_lib.rules import shapley
from xnn_lib.rules.rule import mask_special_codes
from xnn_lib.rules.scorecard import Scorecard
from xnn_lib.tables.columns import Column
from xnn_lib.tables.labeled_rows import LabeledRows
from xnn_lib.tables.schema import Schema
from xnn_lib.xnnrules.scorecard_fitting import predict_rows

MAX_ROW_COUNT = 20_000
MIN_Z_SCORE = 3.5  # one-sided, for the best of about ten candidate terms
MAX_RETAINED_RATIO = 0.2  # of the effect that the model retains to the forbidden effect
STEP_QUANTILES = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98)


def warn_about_removed_effects(
    scorecard: Scorecard,
    rows: LabeledRows,
    schema: Schema,
    monotone: Mapping[str, int],
    output_label: Any,
) -> None:
    subject = output_label
    if rows.n_classes:
        subject = f"the probability of class {output_label!r} (classes_[1])"
    columns = [column for column in schema.used if column.name in monotone]
    for column in _find_removed_effects(scorecard, rows, columns, monotone):
        direction = monotone[column.name]
        verb = "lower" if direction > 0 else "raise"
        effect = (
            f"removes the effect of that column: a higher {column.name} may never {verb} "
            f"{subject}, but in the training rows it does."
        )
        advice = f"If the direction is reversed, pass {-direction}."
        message = f"monotone[{column.name!r}] = {direction} {effect} {advice}"
        # A report's direction refers to its positive class, so it may have the opposite sign.
        warn_about_input(message, report_text=f"--monotone on {column.name!r} {effect}")


def _find_removed_effects(
    scorecard: Scorecard, rows: LabeledRows, columns: list[Column], monotone: Mapping[str, int]
) -> Iterator[Column]:
    """Yield the columns that have almost no effect in `scorecard`, but a forbidden one in `rows`.

    This is a score test for adding a term in the forbidden direction to the model's terms, so a
    column of noise is not reported. A proxy column can absorb the whole effect, so a column with
    no effect at all is also tested for a forbidden marginal trend.
    """
    rows = rows.sample_rows(MAX_ROW_COUNT, seed=0)
    predictions = predict_rows(scorecard, rows)
    if rows.n_classes:
        predictions = predictions[:, 1]
        variances = predictions * (1 - predictions)
    else:
        variances = predictions if scorecard.link == "log" else np.ones(len(rows))
    gradients = rows.weights * (rows.y - predictions)
    hessians = rows.weights * variances
    mean_rate = rows.weights @ rows.y / (rows.weights @ rows.exposure_or_ones)
    marginal_gradients = rows.weights * (rows.y - mean_rate * rows.exposure_or_ones)
    terms = np.column_stack(
        [np.ones(len(rows)), scorecard.compute_activations(rows.values, len(rows))]
    )
    weighted_terms = terms.T * hessians
    projection = np.linalg.pinv(weighted_terms @ terms, hermitian=True) @ weighted_terms
    shapley_values = shapley.compute_shapley_values(scorecard, rows.values, len(rows))[0]
    contributions = dict(zip(scorecard.columns, shapley_values))

    for column in columns:
        values = mask_special_codes(column, rows.values[column.name])
        is_observed = ~np.isnan(values)
        if not is_observed.any():
            continue
        candidates = -monotone[column.name] * _build_increasing_terms(values, is_observed)
        has_trend = _is_significant(marginal_gradients, candidates[:, -1])
        candidates -= terms @ (projection @ candidates)
        information = hessians @ candidates**2
        is_significant = _is_significant(gradients, candidates)
        is_significant &= information > 1e-9 * hessians.sum()
        # Both effects are standard deviations, in units of the score.
        gradient_sums = (gradients @ candidates)[is_significant]
        forbidden_effects = gradient_sums / np.sqrt(information[is_significant] * hessians.sum())
        retained_effect = contributions.get(column.name, np.zeros(len(rows)))[is_observed].std()
        is_suppressed = retained_effect < MAX_RETAINED_RATIO * forbidden_effects.max(initial=0)
        if is_suppressed or (has_trend and retained_effect < 1e-12):
            yield column


def _is_significant(gradients: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Test whether the loss decreases along each candidate term, with a robust variance."""
    return gradients @ candidates > MIN_Z_SCORE * np.sqrt(gradients**2 @ candidates**2)


def _build_increasing_terms(values: np.ndarray, is_observed: np.ndarray) -> np.ndarray:
    """Return (rows, terms): centered steps at several quantiles, then their mean. NaN gives 0."""
    observed = values[is_observed]
    steps = (observed[:, None] > np.quantile(observed, (0, *STEP_QUANTILES))).astype(float)
    increasing = np.column_stack([steps, steps.mean(axis=1)])
    terms = np.zeros((len(values), increasing.shape[1]))
    terms[is_observed] = increasing - increasing.mean(axis=0)
    return terms
