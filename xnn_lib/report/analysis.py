"""The checks of a fit: baselines, ablations, target leakage, drift and a second seed."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import binom

from xnn_lib.explanations.metrics import METRIC_LABELS, compute_metrics
from xnn_lib.explanations.rendering.number_formatting import format_number, format_percent
from xnn_lib.report.baselines import predict_boosting, predict_constant
from xnn_lib.report.bootstrap import MAX_SAMPLE_ROW_COUNT, BootstrapScores, bootstrap_scores
from xnn_lib.report.breakdowns import compute_mean
from xnn_lib.report.data_preparation import PreparedData
from xnn_lib.report.holdout import TEST_FRACTION, TRAIN_FRACTION, mask_latest_rows, split_by_mask
from xnn_lib.report.model_fitting import HoldoutFit, fit_model, predict_test_rows, score_model

# The keys of `Analysis.scores`. The first three are also the columns of `Report.scores`.
MODEL = "This model"
BOOSTING = "Boosted trees"
CONSTANT = "Constant baseline"
ABLATED = "Without the most important column"
MIN_DRIFT_SIZE = 0.15  # in standard deviations of the target
MIN_DRIFT_Z_SCORE = 4
MAX_ORDER_OVERLAP = 0.8  # of the last rows with the latest ones; above it, the orders are the same
MIN_LEAK_SCORES = {"auc": 0.95, "accuracy": 0.95, "r2": 0.9}  # of one column alone
MAX_LEAK_ROW_COUNT = 50_000
MAX_LEAK_BIN_COUNT = 200
# For the rows in which a column is present, or missing, to reveal a class.
MIN_SUBSET_SIZE = 20
MIN_CLASS_PURITY = 0.98
MAX_P_VALUE = 1e-9


class Drift(NamedTuple):
    date_column: str | None  # None for the order of the rows
    earlier_mean: float  # of the target, in the first four fifths
    later_mean: float
    score: float  # on the last fifth, of a model of the earlier rows; NaN if none can be fitted


@dataclass(frozen=True)
class Analysis:
    fit: HoldoutFit
    scores: BootstrapScores
    is_boosting_trained: bool
    leaks: dict[str, str]
    score_without_leaks: float | None  # None if there is no leak, or no other column
    drifts: list[Drift]
    seed_comparison: str


def analyze_fit(fit: HoldoutFit) -> Analysis:
    scores, is_trained = score_against_baselines(fit)
    leaks = find_leaks(fit.data, fit.holdout.train)
    score = None
    if leaks and any(column.name not in leaks for column in fit.tested_model.schema_.used):
        if list(leaks) == fit.importances.index[:1].tolist():
            score = scores.get_interval(ABLATED).value
        else:
            score = score_model(fit, fit_model(fit.data, fit.holdout, list(leaks)), fit.holdout)
    drifts = find_drifts(fit)
    return Analysis(fit, scores, is_trained, leaks, score, drifts, compare_seeds(fit, scores))


def score_against_baselines(fit: HoldoutFit) -> tuple[BootstrapScores, bool]:
    """Return the scores of the model, its baselines and its ablation, and if boosting trained."""
    columns = fit.tested_model.schema_.used
    link = fit.tested_model.scorecard_.link
    seed = fit.data.options.seed
    boosted, is_trained = predict_boosting(columns, fit.train, fit.test, link, seed)
    outputs = {MODEL: fit.outputs, BOOSTING: boosted}
    outputs[CONSTANT] = predict_constant(fit.train, fit.test)
    if len(columns) > 1 and len(fit.importances):
        ablated_model = fit_model(fit.data, fit.holdout, [fit.importances.index[0]])
        outputs[ABLATED] = predict_test_rows(ablated_model, fit.data, fit.holdout)
    return bootstrap_scores(fit.test, outputs, fit.is_count_target, seed), is_trained


def compare_seeds(fit: HoldoutFit, scores: BootstrapScores) -> str:
    """Fit the same rows with another seed, and describe how the test rows' results change."""
    data = fit.data
    weights = fit.test.weights
    options = replace(data.options, seed=data.options.seed + 1)
    other_model = fit_model(replace(data, options=options), fit.holdout)
    sample = fit.X_test[:MAX_SAMPLE_ROW_COUNT]
    top_columns = []
    for model in (fit.tested_model, other_model):
        contributions = model.explain(sample).by_column().abs()
        contributions["\0"] = 0.0  # idxmax needs a column, and a model may use none
        top_columns.append(contributions.idxmax(axis=1).to_numpy())
    agreement = compute_mean(top_columns[0] == top_columns[1], weights[:MAX_SAMPLE_ROW_COUNT])
    other_predicted = fit.select_positive(predict_test_rows(other_model, data, fit.holdout))
    change = compute_mean(np.abs(other_predicted - fit.predicted), weights)
    effect = f"prediction moved by {format_number(change)}"
    if data.is_classification:
        points = 100 * change
        effect = f"probability of {data.positive_label} moved by {points:.1f} percentage points"
    score = score_model(fit, other_model, fit.holdout)
    return (
        "Training involves randomness, so a second model was trained on the same rows with another "
        f"seed. Its {METRIC_LABELS[scores.main_metric]} is {score:z.3f}, against "
        f"{scores.get_interval(MODEL).value:z.3f}. On average, a test row's {effect}. The column "
        f"with the largest contribution stayed the same for {format_percent(agreement)} of rows."
    )


def find_drifts(fit: HoldoutFit) -> list[Drift]:
    """Find shifts of the target's mean in the last fifth: by the strongest date, and by row."""
    data = fit.data
    if data.options.date:
        return []
    exposures = data.table[data.options.exposure].to_numpy() if data.options.exposure else 1
    targets = data.y == data.positive_class if data.is_classification else data.y
    y = targets.to_numpy(float) / exposures
    weights = data.weights * exposures
    standard_deviation = compute_mean((y - compute_mean(y, weights)) ** 2, weights) ** 0.5
    # Of a shift, in standard deviations. Unequal weights reduce the effective row count.
    standard_error = np.linalg.norm(data.weights) / data.weights.sum()
    standard_error /= (TRAIN_FRACTION * TEST_FRACTION) ** 0.5

    def compute_means(is_late: np.ndarray) -> tuple[float, float]:
        return compute_mean(y, weights, ~is_late), compute_mean(y, weights, is_late)

    def measure_shift(is_late: np.ndarray) -> float:
        return float(np.nan_to_num(np.ptp(compute_means(is_late)) / standard_deviation))

    orders: list[tuple[str | None, np.ndarray]] = [
        (column.name, mask_latest_rows(pd.Series(column.parse_values(data.X[column.name]))))
        for column in fit.tested_model.schema_.used
        if column.kind == "date"
    ]
    orders = sorted(orders, key=lambda order: -measure_shift(order[1]))[:1]
    is_last_row = np.arange(len(y)) >= TRAIN_FRACTION * len(y)
    if not any(is_late[is_last_row].mean() > MAX_ORDER_OVERLAP for _, is_late in orders):
        orders.append((None, is_last_row))
    drifts = []
    for date_column, is_late in orders:
        if measure_shift(is_late) >= max(MIN_DRIFT_SIZE, MIN_DRIFT_Z_SCORE * standard_error):
            holdout = split_by_mask(is_late, fit.holdout.groups)
            score = np.nan
            if not holdout.get_validation_error(data):
                score = score_model(fit, fit_model(data, holdout, is_subset=True), holdout)
            drifts.append(Drift(date_column, *compute_means(is_late), score))
    return drifts


def find_leaks(data: PreparedData, is_train: np.ndarray) -> dict[str, str]:
    """Return {column that nearly determines the target: evidence}, from the training rows."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(is_train))[:MAX_LEAK_ROW_COUNT]
    X, y, weights = data.X.iloc[rows], data.y.iloc[rows], data.weights[rows]
    bin_count = min(MAX_LEAK_BIN_COUNT, len(y) ** 0.5)
    leaks = {}
    for name, values in X.items():
        is_quantity = values.dtype.kind in "iufM" and name not in data.categorical_columns
        bins = (values.rank(pct=True, method="max") * bin_count).round() if is_quantity else values
        leaks[name] = _describe_value_leak(bins, y, weights, data.is_classification)
        if not leaks[name] and data.is_classification:
            leaks[name] = _describe_missingness_leak(values, y, weights)
    return {name: evidence for name, evidence in leaks.items() if evidence}


def _describe_value_leak(
    bins: pd.Series, y: pd.Series, weights: np.ndarray, is_classification: bool
) -> str:
    """Predict each half of the rows from the other half's mean target in the same bin."""
    codes = pd.factorize(bins, use_na_sentinel=False)[0]
    y_true = pd.factorize(y, sort=True)[0] if is_classification else y.to_numpy(float)
    targets = pd.get_dummies(y_true, dtype=float) if is_classification else pd.DataFrame(y_true)
    outputs = np.empty(targets.shape)
    is_even = np.arange(len(y)) % 2 == 0
    for train, test in ((~is_even, is_even), (is_even, ~is_even)):
        sums = targets.mul(weights, axis=0)[train].groupby(codes[train]).sum()
        means = sums.div(np.bincount(codes[train], weights[train])[sums.index], axis=0)
        outputs[test] = means.reindex(codes[test]).fillna(sums.sum() / weights[train].sum())
    scores = compute_metrics(y_true, outputs if is_classification else outputs[:, 0], weights)
    metric, score = next(iter(scores.items()))  # the main metric is first
    # The column must also leave at most a fifth of a constant baseline's error.
    baseline_score = np.average(targets, 0, weights).max() if metric == "accuracy" else 0
    if score < max(MIN_LEAK_SCORES[metric], 1 - (1 - baseline_score) / 5):
        return ""
    return f"on its own it reaches {METRIC_LABELS[metric]} {score:.2f}"


def _describe_missingness_leak(values: pd.Series, y: pd.Series, weights: np.ndarray) -> str:
    for rows, state in ((values.notna(), "present"), (values.isna(), "missing")):
        row_count = int(rows.sum())
        if row_count < max(MIN_SUBSET_SIZE, len(y) / 100):
            continue
        label = y[rows].mode()[0]
        has_label = (y == label).to_numpy()
        purity = compute_mean(has_label, weights, rows.to_numpy())
        base_rate = compute_mean(has_label, weights)
        p_value = binom.sf(has_label[rows].sum() - 1, row_count, has_label.mean())
        if purity >= max(MIN_CLASS_PURITY, 1 - (1 - base_rate) / 10) and p_value < MAX_P_VALUE:
            rates = f"{purity:.0%} of rows have {y.name} = {label}, against {base_rate:.0%}"
            return f"where it is {state}, {rates} overall"
    return ""
