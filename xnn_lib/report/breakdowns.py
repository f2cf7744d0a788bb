"""Weighted statistics of the test rows: by calibration bin, threshold, class and group."""

import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix

from xnn_lib.report.bootstrap import compute_test_metrics
from xnn_lib.report.model_fitting import HoldoutFit
from xnn_lib.report.report_options import MIN_GROUP_SIZE
from xnn_lib.tables.category_levels import format_level

MIN_BIN_SIZE = 3 * MIN_GROUP_SIZE
MAX_BIN_COUNT = 10
MAX_UNBINNED_VALUE_COUNT = 12
MAX_GROUP_COUNT = 20


def compute_mean(
    values: np.ndarray, weights: np.ndarray, rows: np.ndarray | slice = slice(None)
) -> float:
    """Return the weighted mean over `rows`, or NaN if they have no weight."""
    total_weight = weights[rows].sum()
    return float(weights[rows] @ values[rows] / total_weight) if total_weight else np.nan


def compute_calibration(fit: HoldoutFit) -> pd.DataFrame:
    """Return the mean prediction, mean outcome and its standard error, by bin of prediction."""
    observed, predicted, weights = fit.observed, fit.predicted, fit.test.weights
    bin_count = int(np.clip(len(observed) // MIN_BIN_SIZE, 1, MAX_BIN_COUNT))
    records = []
    for rows in np.array_split(np.argsort(predicted, kind="stable"), bin_count):
        outcome = compute_mean(observed, weights, rows)
        error = np.linalg.norm(weights[rows] / weights[rows].sum() * (observed[rows] - outcome))
        records.append((compute_mean(predicted, weights, rows), outcome, error))
    return pd.DataFrame(records, columns=["predicted", "observed", "error"])


def score_thresholds(
    is_positive: np.ndarray, probabilities: np.ndarray, weights: np.ndarray, chosen_threshold: float
) -> pd.DataFrame:
    records = []
    for threshold in sorted({0.05, *np.arange(1, 10) / 10, chosen_threshold}):
        is_flagged = probabilities >= threshold
        precision = compute_mean(is_positive, weights, is_flagged)
        recall = compute_mean(is_flagged, weights, is_positive)
        records.append((threshold, compute_mean(is_flagged, weights), precision, recall))
    return pd.DataFrame(records, columns=["threshold", "flagged", "precision", "recall"])


def score_classes(
    y: np.ndarray, predicted: np.ndarray, weights: np.ndarray, classes: np.ndarray
) -> pd.DataFrame:
    """Return each class's row count, precision, recall and most frequent error, from codes."""
    counts = confusion_matrix(y, predicted, labels=range(len(classes)), sample_weight=weights)
    correct = pd.Series(counts.diagonal(), classes)
    errors = counts - np.diag(counts.diagonal())
    return pd.DataFrame({"rows": np.bincount(y, minlength=len(classes))}, classes).assign(
        precision=correct / counts.sum(axis=0),
        recall=correct / counts.sum(axis=1),
        mistaken_for=np.where(errors.any(axis=1), classes.astype(str)[errors.argmax(axis=1)], ""),
    )


def score_groups(fit: HoldoutFit, column_name: str) -> pd.DataFrame:
    """Return the means and metrics of each group of `--by` with MIN_GROUP_SIZE test rows.

    Numbers and dates are binned into quartiles, and small groups are pooled.
    """
    values = fit.data.table.loc[fit.holdout.test, column_name]
    if values.dtype.kind in "iufM" and values.nunique() > MAX_UNBINNED_VALUE_COUNT:
        quartiles = np.ceil(values.rank(pct=True, method="max") * 4)
        values = quartiles.map({1: "lowest", 2: "second", 3: "third", 4: "highest"}) + " quarter"
    labels = values.astype(object).map(format_level, na_action="ignore").fillna("(missing)")
    counts = labels.value_counts()
    shown_labels = counts[counts >= MIN_GROUP_SIZE].index[:MAX_GROUP_COUNT]
    labels = labels.where(labels.isin(shown_labels), "(all other groups)").to_numpy()

    quantities = {"observed": fit.observed, "predicted": fit.predicted}
    if fit.data.is_classification:
        quantities["flagged"] = fit.predicted_labels == fit.data.positive_class
    records = {}
    for label in sorted(set(labels)):
        rows = labels == label
        if rows.sum() >= MIN_GROUP_SIZE:
            means = {key: compute_mean(x, fit.test.weights, rows) for key, x in quantities.items()}
            metrics = compute_test_metrics(fit.test[rows], fit.outputs[rows], fit.is_count_target)
            records[label] = {"rows": rows.sum(), **means, **metrics}
    table = pd.DataFrame.from_dict(records, orient="index")
    if "flagged" in table:
        table["ratio"] = table["flagged"] / table["flagged"].max()
    return table
