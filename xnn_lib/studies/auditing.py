"""Faithfulness tests for any kind of explanation. Imports neither torch nor a boosting library."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from xnn_lib.datasets.deliveries import find_deciding_columns
from xnn_lib.datasets.synthetic import SYNTHETIC_DATASETS, find_relevant_columns
from xnn_lib.explanations.masks import (
    SHOWN_THRESHOLD,
    compute_class_change_rate,
    compute_discovery_rates,
    substitute_values,
)
from xnn_lib.studies.splits import Split
from xnn_lib.studies.trainer_registry import FitResult

MAX_AUDITED_ROWS = 300
DONOR_COUNT = 20  # training rows whose values are substituted into each audited row
RowFunction = Callable[[pd.DataFrame], np.ndarray]


def audit_explanations(
    split: Split, predict_proba: RowFunction, attribute: RowFunction, is_thresholded: bool = True
) -> FitResult:
    """Wrap a binary classifier, so that `get_details` tests its explanations of some test rows.

    `attribute` returns (rows, columns) attributions, whose signs are ignored. An explanation names
    a column if its attribution is nonzero and, if `is_thresholded`, at least 5% of the row's total.
    """

    def get_details() -> dict[str, Any]:
        X_train = split.X_train
        X = split.X_test[:MAX_AUDITED_ROWS]
        start = time.thread_time()
        magnitudes = np.abs(attribute(X))
        seconds = time.thread_time() - start
        is_named = magnitudes > 0
        if is_thresholded:
            is_named &= magnitudes >= SHOWN_THRESHOLD * magnitudes.sum(axis=1, keepdims=True)
        donors = [X_train.sample(len(X), replace=True, random_state=i) for i in range(DONOR_COUNT)]
        strongest_columns = _find_strongest_columns(predict_proba, X, donors)
        metrics = {
            "columns_named": is_named.sum(axis=1).mean(),
            "changed": compute_class_change_rate(
                lambda rows: predict_proba(rows).argmax(axis=1), X, is_named, donors
            ),
            "first_is_strongest": np.mean(magnitudes.argmax(axis=1) == strongest_columns),
            "milliseconds": 1000 * seconds / len(X),
        }
        if (is_relevant := _get_relevant_columns(split.dataset, X)) is not None:
            has_relevant = is_relevant.any(axis=1)
            rates = compute_discovery_rates(is_named[has_relevant, None], is_relevant[has_relevant])
            metrics |= rates.to_dict()
        bitmasks = is_named @ 2 ** np.arange(X.shape[1], dtype=object)
        rounded_metrics = {name: round(float(value), 4) for name, value in metrics.items()}
        return rounded_metrics | {"named": bitmasks.tolist()}

    return FitResult(predict_proba, get_details)


def agreement(first: list[int], second: list[int]) -> float:
    """Compute the mean Jaccard similarity of the columns that two runs name for each row.

    Args:
        first (list[int]): The `named` detail of an `explainers` run: one bitmask per row, in which
            bit j is set if the explanation names column j.
        second (list[int]): The same for another run, on the same rows.

    Returns:
        float: Of the columns that either run names, the fraction that both do, as a mean over
        rows. A row for which neither names a column counts as 1.

    >>> from xnn_lib.studies.auditing import agreement
    >>> agreement([0b011, 0b100], [0b001, 0b100])
    0.75
    """
    pairs = zip(first, second)
    similarities = [(x & y).bit_count() / (x | y).bit_count() if x | y else 1 for x, y in pairs]
    return float(np.mean(similarities))


def _find_strongest_columns(
    predict_proba: RowFunction, X: pd.DataFrame, donors: list[pd.DataFrame]
) -> np.ndarray:
    """Return each row's column for which donors' values change the mean log-odds the most."""

    def predict_log_odds(rows: pd.DataFrame) -> np.ndarray:
        return np.diff(np.log(predict_proba(rows).clip(1e-12)))[:, 0]

    mean_log_odds = []  # (columns, rows)
    for name in X:
        perturbed = pd.concat([substitute_values(X, X.columns != name, donor) for donor in donors])
        mean_log_odds.append(predict_log_odds(perturbed).reshape(len(donors), -1).mean(axis=0))
    return np.abs(np.array(mean_log_odds) - predict_log_odds(X)).argmax(axis=0)


def _get_relevant_columns(dataset: str, X: pd.DataFrame) -> np.ndarray | None:
    """Return the (rows, columns) ground truth of a synthetic dataset, or None for a real one."""
    if dataset in SYNTHETIC_DATASETS:
        return find_relevant_columns(dataset, X)
    return find_deciding_columns(X) if dataset.startswith("deliveries") else None
