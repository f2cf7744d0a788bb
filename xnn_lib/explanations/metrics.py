"""The metrics of predictive performance that the estimators, the report and the studies share."""

from typing import Any

import numpy as np
from sklearn.metrics import f1_score, r2_score, roc_auc_score

METRIC_LABELS = {
    "auc": "AUC",
    "accuracy": "accuracy",
    "macro_f1": "macro F1",
    "log_loss": "log loss",
    "d2": "explained deviance",
    "r2": "R²",
    "mae": "mean absolute error",
}


def predict_outputs(model: Any, X: Any) -> np.ndarray:
    """Return a classifier's probabilities or a regressor's predictions."""
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


def compute_metrics(
    y: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None, with_f1: bool = True
) -> dict[str, float]:
    """Compute regression or classification metrics. The primary metric is first.

    For classification, `y` holds class indices and `predicted` has shape (rows, classes). The AUC
    is computed for two classes only, and is NaN if `y` is constant.
    """
    if predicted.ndim == 1:
        mae = np.average(np.abs(y - predicted), weights=weights)
        return {"r2": float(r2_score(y, predicted, sample_weight=weights)), "mae": float(mae)}
    metrics = {}
    if predicted.shape[1] == 2:
        auc = roc_auc_score(y, predicted[:, 1], sample_weight=weights) if np.ptp(y) else np.nan
        metrics["auc"] = auc
    predicted_classes = predicted.argmax(axis=1)
    metrics["accuracy"] = np.average(predicted_classes == y, weights=weights)
    if with_f1:  # the slowest metric
        metrics["macro_f1"] = f1_score(y, predicted_classes, average="macro", sample_weight=weights)
    likelihoods = predicted[np.arange(len(y)), y].clip(1e-15)
    metrics["log_loss"] = -np.average(np.log(likelihoods), weights=weights)
    return {name: float(value) for name, value in metrics.items()}
