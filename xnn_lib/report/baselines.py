"""The two baselines of a report: a constant prediction, and gradient-boosted trees."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import threadpool_limits

from xnn_lib.explanations.metrics import predict_outputs
from xnn_lib.tables.columns import Column
from xnn_lib.tables.labeled_rows import LabeledRows

LARGE_ROW_COUNT = 100_000  # below it, boosting's threads mostly wait for each other
MAX_ROW_COUNT = 200_000
MAX_TREE_COUNT = 1_000


def predict_constant(train: LabeledRows, test: LabeledRows) -> np.ndarray:
    if not train.n_classes:
        mean_rate = train.weights @ train.y / (train.weights @ train.exposure_or_ones)
        return mean_rate * test.exposure_or_ones
    class_fractions = np.bincount(train.y, train.weights, train.n_classes) / train.weights.sum()
    return np.tile(class_fractions, (len(test), 1))


def predict_boosting(
    columns: Sequence[Column], train: LabeledRows, test: LabeledRows, link: str, seed: int
) -> tuple[np.ndarray, bool]:
    """Fit scikit-learn's histogram boosting with the same loss as the rules, and predict `test`.

    Validation groups choose the size and number of trees. The model is then refitted on all
    training rows, unless they are so many that the validation rows would add nothing.

    Returns:
        The predictions, and whether the model trained: its trees' learning rates must sum to 1.
    """
    fitting, validation = train.sample_rows(MAX_ROW_COUNT, seed).split_validation(seed)
    columns = [column for column in columns if not np.isnan(fitting.values[column.name]).all()]

    def to_arrays(rows: LabeledRows) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Return X, y and weights. A count becomes a rate that is weighted by its exposure."""
        X = np.column_stack([rows.values[column.name] for column in columns])
        y = rows.y if rows.exposure is None else rows.y / rows.exposure
        weights = rows.weights * rows.exposure_or_ones
        return X, y, weights if np.ptp(weights) else None  # uniform weights slow the binning

    model: Any = HistGradientBoostingClassifier()
    if not train.n_classes:
        model = HistGradientBoostingRegressor(loss="poisson" if link == "log" else "squared_error")
    model.set_params(max_iter=MAX_TREE_COUNT, early_stopping=True, n_iter_no_change=20)
    model.set_params(categorical_features=[column.kind == "category" for column in columns])
    model.set_params(min_samples_leaf=int(np.clip(len(fitting) // 20, 2, 20)), random_state=seed)
    is_large = len(train) >= LARGE_ROW_COUNT
    if is_large:  # a higher learning rate, so that early stopping comes in time
        model.set_params(learning_rate=0.2, max_iter=MAX_TREE_COUNT // 2)
    fit_kwargs = {}
    if has_fit_parameter(model, "X_val"):  # before scikit-learn 1.7, it makes its own split
        fit_kwargs = dict(zip(["X_val", "y_val", "sample_weight_val"], to_arrays(validation)))
    # On macOS, torch and scikit-learn each bring an OpenMP runtime, and two thread pools can crash.
    with threadpool_limits(None if is_large and sys.platform != "darwin" else 1, "openmp"):
        candidates = [
            clone(model).set_params(max_leaf_nodes=count).fit(*to_arrays(fitting), **fit_kwargs)
            for count in ([63] if is_large else [4, 31])
        ]
        best = max(candidates, key=lambda candidate: candidate.validation_score_.max())
        tree_count = max(int(best.validation_score_.argmax()), 1)
        if not is_large:
            best.set_params(early_stopping=False, max_iter=tree_count).fit(*to_arrays(train))
        predictions = predict_outputs(best, to_arrays(test)[0])
    is_trained = tree_count * best.learning_rate >= 1
    return predictions if train.n_classes else predictions * test.exposure_or_ones, is_trained
