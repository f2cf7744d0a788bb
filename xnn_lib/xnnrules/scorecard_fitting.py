"""Fit a scorecard: its rules, imputed values, rounded weights and baseline."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from xnn_lib.errors import InputError, suggest_choice
from xnn_lib.explanations.metrics import compute_metrics
from xnn_lib.rules.link_functions import compute_probabilities
from xnn_lib.rules.rule import Rule, mask_special_codes
from xnn_lib.rules.scorecard import Scorecard, impute_missing_values
from xnn_lib.rules.shapley import add_training_statistics
from xnn_lib.tables.columns import Column
from xnn_lib.tables.labeled_rows import LabeledRows
from xnn_lib.xnnrules.hyperparameters import DEFAULT_MIN_SUPPORT
from xnn_lib.xnnrules.search.newton_solver import GlmFit
from xnn_lib.xnnrules.search.training_data import TrainingData
from xnn_lib.xnnrules.target_scaling import has_proportion_target

SECONDS_PER_DAY = 86_400
SORTING_ROW_COUNT = 5_000  # sampled to measure the effects by which rules are sorted


class WeightedRule(NamedTuple):
    rule: Rule
    output: int
    weight: float


def fit_scorecard(data: TrainingData, validation: LabeledRows | None, verbose: bool) -> Scorecard:
    """Select rules, prune them on `validation` if it is given, and fit their weights."""
    from xnn_lib.xnnrules.search.rule_learning import learn_rules  # imports numba

    # In a column that had missing values in training, the terms handle them and none is imputed.
    imputed = {
        column.name: _compute_imputed_value(column, data.source_rows.values[column.name])
        for column in data.columns
        if not column.missing_fraction
    }
    if validation is not None:
        validation = replace(validation, values=impute_missing_values(validation.values, imputed))
    return build_scorecard(*learn_rules(data, validation, verbose), imputed, is_refit=False)


def _compute_imputed_value(column: Column, values: np.ndarray) -> float:
    """Return the value to impute for a missing one: the most frequent category, or the median.

    A median that few rows have is rounded, so that the model discloses no individual's value.
    """
    if column.kind == "category":
        return 0.0  # levels are sorted by frequency
    observed = mask_special_codes(column, values)
    observed = observed[~np.isnan(observed)]
    if not len(observed):
        return float(column.special_codes[0] if column.special_codes else 0)
    median = float(np.median(observed))
    value_range = np.ptp(observed)
    if (observed == median).sum() >= DEFAULT_MIN_SUPPORT or not value_range:
        return median
    if column.kind == "date":
        resolution = SECONDS_PER_DAY if value_range > 100 * SECONDS_PER_DAY else 1
        return median // resolution * resolution
    interquartile_range = np.ptp(np.quantile(observed, [0.25, 0.75]))
    return round(median, 3 - int(np.floor(np.log10(interquartile_range or value_range))))


def build_scorecard(
    rules_by_output: list[list[Rule]], fit: GlmFit, imputed: Mapping[str, float], is_refit: bool
) -> Scorecard:
    """Build a scorecard from fitted rules: in the target's units, sorted, and rounded as printed.

    `imputed` has the value to impute, by column name. Unless `is_refit`, a rule whose weight rounds
    to zero is dropped.
    """
    rows = fit.data.source_rows
    entries = [
        WeightedRule(rule, output, _round_weight(weight, fit))
        for output, rules in enumerate(rules_by_output)
        for rule, weight in zip(rules, fit.weights[output][1:])
    ]
    entries = _sort_rules([entry for entry in entries if entry.weight or is_refit], fit.data)
    used_names = {name for entry in entries for name in entry.rule.column_names}
    scorecard = Scorecard(
        rules=tuple(entry.rule for entry in entries),
        output_indices=np.array([entry.output for entry in entries], int),
        weights=np.array([entry.weight for entry in entries], float),
        intercepts=np.array([round(weights[0], 2) for weights in fit.weights]),
        imputed_values={name: value for name, value in imputed.items() if name in used_names},
        link=fit.data.link,
    )
    if not rows.n_classes:
        scorecard = _calibrate_baseline(scorecard, rows, _count_decimals(fit))
    return add_training_statistics(scorecard, rows)


def _round_weight(weight: float, fit: GlmFit) -> float:
    """Convert a weight to the target's units, and round it; with the log link, to 0.1%."""
    if fit.data.link == "log":
        return float(np.log(max(round(np.exp(weight), 3), 0.001)))
    return round(float(weight * fit.data.scaler.unit), _count_decimals(fit))


def _count_decimals(fit: GlmFit) -> int:
    """Return the decimals that resolve 1% of the noise's standard deviation; for log-odds, 2."""
    return 2 - int(np.floor(np.log10(fit.data.scaler.unit * fit.dispersion**0.5)))


def _sort_rules(entries: list[WeightedRule], data: TrainingData) -> list[WeightedRule]:
    """Group single-column rules by column, the largest effect first. Joint rules follow."""

    def get_group(rule: Rule) -> str | Rule:
        return rule.column_names[0] if len(rule) == 1 else rule

    values = data.real_rows.sample_rows(SORTING_ROW_COUNT, seed=0).values
    effects: dict[str | Rule, dict[int, np.ndarray]] = defaultdict(dict)  # by group and output
    for rule, output, weight in entries:
        by_output = effects[get_group(rule)]
        by_output[output] = by_output.get(output, 0) + weight * rule.compute_activation(values)
    sizes = {group: sum(map(np.std, by_output.values())) for group, by_output in effects.items()}

    def get_sort_key(entry: WeightedRule) -> tuple:
        return len(entry.rule) > 1, -sizes[get_group(entry.rule)], entry.rule.column_names

    return sorted(entries, key=get_sort_key)


def _calibrate_baseline(scorecard: Scorecard, rows: LabeledRows, decimal_count: int) -> Scorecard:
    """Set a regression's bounds, and the baseline at which predictions sum to the targets."""
    is_log_link = scorecard.link == "log"
    without_baseline = replace(scorecard, intercepts=np.zeros(1))
    term_sums = without_baseline.compute_scores(rows.values, len(rows))[:, 0]
    target_total = rows.weights @ rows.y
    has_floor = not is_log_link and bool(rows.y.min() >= 0)
    has_ceiling = has_proportion_target(rows)
    bounded = replace(scorecard, has_floor=has_floor, has_ceiling=has_ceiling)

    def compute_excess(baseline: float) -> float:
        rates = bounded.invert_link((term_sums + baseline)[:, None])
        return rows.weights @ (rows.exposure_or_ones * rates) - target_total

    if is_log_link:
        unscaled_total = rows.weights @ (rows.exposure_or_ones * np.exp(term_sums))
        baseline = np.log(max(target_total / unscaled_total, 1e-300))
    else:
        baseline = (target_total - rows.weights @ term_sums) / rows.weights.sum()
    # The floor and the ceiling change the total. This bracket moves every score past the mean.
    low = baseline - np.ptp(term_sums)
    high = baseline + np.ptp(term_sums)
    if (has_floor or has_ceiling) and compute_excess(low) < 0 < compute_excess(high):
        baseline = brentq(compute_excess, low, high, xtol=1e-9 * (high - low))

    if is_log_link:
        baseline = np.log(float(f"{np.exp(baseline):.4g}"))
    else:
        baseline = round(baseline, decimal_count)
    # Keep only a bound that some combination of terms can cross.
    min_score = baseline + scorecard.weights.clip(max=0).sum()
    max_score = baseline + scorecard.weights.clip(min=0).sum()
    return replace(
        scorecard,
        intercepts=np.array([baseline]),
        has_floor=has_floor and bool(min_score < 0),
        has_ceiling=has_ceiling and bool(max_score > (0 if is_log_link else 1)),
    )


def exclude_rules(scorecard: Scorecard, texts: list[str], excluded: Any) -> list[list[Rule]]:
    """Return each output's other rules. `excluded` is a text or an index, or a list of them."""
    is_kept = np.ones(len(texts), bool)
    for key in [excluded] if np.isscalar(excluded) else excluded:
        matches = [i for i, text in enumerate(texts) if key in (i, text)]
        if not matches:
            raise InputError(f"The model has no rule {key!r}. {suggest_choice(str(key), texts)}")
        is_kept[matches] = False
    rules_by_output: list[list[Rule]] = [[] for _ in scorecard.intercepts]
    for i in np.flatnonzero(is_kept):
        rules_by_output[scorecard.output_indices[i]].append(scorecard.rules[i])
    return rules_by_output


def predict_rows(scorecard: Scorecard, rows: LabeledRows) -> np.ndarray:
    """Return (rows, classes) probabilities, or (rows,) predictions that include the exposure."""
    scores = scorecard.compute_scores(rows.values, len(rows))
    if rows.n_classes:
        return compute_probabilities(scores)
    return scorecard.invert_link(scores) * rows.exposure_or_ones


def evaluate_budgets(
    budgets: Sequence[int], data: TrainingData, validation: LabeledRows, verbose: bool
) -> pd.DataFrame:
    """Fit a scorecard for each value of `max_rules`, and tabulate its metrics on `validation`."""
    records = []
    for budget in budgets:
        constraints = replace(data.constraints, max_rules=budget)
        scorecard = fit_scorecard(replace(data, constraints=constraints), None, verbose)
        predictions = predict_rows(scorecard, validation)
        metrics = compute_metrics(validation.y, predictions, validation.weights)
        records.append({"max_rules": budget, "rules": len(scorecard.rules), **metrics})
    return pd.DataFrame(records)
