"""Validate the target and the sample weights. Some messages use scikit-learn's required phrases."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import DataConversionWarning

from xnn_lib.errors import InputError

# More distinct labels than these may mean a regression target.
MAX_TEXT_CLASS_COUNT = 50
MAX_INTEGER_CLASS_COUNT = 20
MAX_FRACTIONAL_CLASS_COUNT = 10


def validate_target(y: Any, row_count: int) -> pd.Series:
    """Return `y` as a Series without missing values."""
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    name = _describe_target(y)
    if not isinstance(y, pd.Series):
        values = np.array(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
        if values.ndim == 2 and values.shape[1] == 1:
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=4)
            values = values[:, 0]
        if values.ndim != 1:
            raise InputError(f"{name} must be one column; got shape {values.shape}.")
        y = pd.Series(values)
    y = y.infer_objects()
    if len(y) != row_count:
        raise InputError(f"{name} needs a value for each of the {row_count} rows; got {len(y)}.")
    if missing_count := y.isna().sum():
        raise InputError(f"{name} is missing (NaN) in {missing_count} row(s). Drop or impute them.")
    if y.dtype.kind == "c":
        raise InputError(f"Complex data not supported: {name} must be real.")
    if y.dtype.kind == "f" and np.isinf(y).any():
        raise InputError(f"{name} contains infinity. Drop or correct those rows.")
    return y


def _describe_target(y: Any) -> str:
    return "The target" if getattr(y, "name", None) is None else f"The target {y.name!r}"


def infer_classes(y: pd.Series) -> np.ndarray:
    """Return the sorted distinct labels. Raise InputError for one class or a continuous `y`."""
    name = _describe_target(y)
    labels = np.asarray(y.unique())
    if labels.dtype == object and all(isinstance(label, int | np.bool_) for label in labels):
        labels = np.array(labels.tolist())
    if not isinstance(y.dtype, pd.CategoricalDtype) and _is_regression_target(labels, len(y)):
        raise InputError(
            f"Unknown label type: continuous. {name} has {len(labels):,} distinct values. "
            "To predict a number, use XNNRulesRegressor. If they are classes, pass "
            "y.astype('category')."
        )
    if len(labels) < 2:
        label = labels.tolist()[0]
        raise InputError(f"{name} has only one class, {label!r}. Add rows of another class.")
    try:
        return np.sort(labels)
    except TypeError:  # numbers mixed with text
        return np.array(sorted(labels, key=str), dtype=object)


def _is_regression_target(labels: np.ndarray, row_count: int) -> bool:
    if labels.dtype.kind not in "iuf":
        return len(labels) > max(MAX_TEXT_CLASS_COUNT, row_count / 4)
    if (labels % 1).any():
        return len(labels) > min(MAX_FRACTIONAL_CLASS_COUNT, row_count / 3)
    # Many integers are class indices only if they count up from 0 or 1, with several rows each.
    is_consecutive = labels.min() in (0, 1) and labels.max() <= 1.1 * len(labels)
    are_class_indices = is_consecutive and row_count >= 5 * len(labels)
    return len(labels) > MAX_INTEGER_CLASS_COUNT and not are_class_indices


def encode_labels(y: pd.Series, classes: np.ndarray) -> np.ndarray:
    """Return each label's index in `classes`. Raise InputError for an unseen label."""
    indices = pd.Index(classes).get_indexer(pd.Index(y))
    if (indices < 0).any():
        label = y[indices < 0].tolist()[0]
        raise InputError(
            f"{_describe_target(y)} has the label {label!r}, which no training row has. "
            "Move some of its rows into the training table, or drop them."
        )
    return indices.astype(np.int64)


def convert_regression_target(y: pd.Series) -> np.ndarray:
    try:
        return y.to_numpy(np.float64)
    except (TypeError, ValueError) as error:
        message = f"{_describe_target(y)} must hold numbers ({error}). Use a classifier."
        raise InputError(message) from None


def validate_sample_weight(sample_weight: Any, row_count: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(row_count)
    try:
        weights = np.asarray(sample_weight, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"sample_weight must be a number for each row ({error}).") from None
    if weights.shape != (row_count,):
        raise InputError(f"sample_weight must have shape ({row_count},); got {weights.shape}.")
    if len(invalid := weights[~np.isfinite(weights) | (weights < 0)]):
        raise InputError(f"sample_weight must be finite and not negative; got {invalid[0]}.")
    if not weights.any():
        raise InputError("sample_weight is zero for every row. Give some rows a positive weight.")
    return weights
