"""Metrics of attention masks, which are arrays of shape (rows, steps, columns)."""

from collections.abc import Callable, Iterable
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from xnn_lib.tables.schema import convert_to_frame

SHOWN_THRESHOLD = 0.05  # a column is shown if its mask value reaches this in any step
SALIENCE_THRESHOLD = 0.2  # δ in the InterpreTabNet paper
NAMES = {
    "accuracy": "Accuracy",
    "peak": "Peak",
    "overlap": "Overlap",
    "shown": "Columns shown",
    "changed": "Class changed",
}


def compute_peak(masks: np.ndarray) -> float:
    """Return the maximum of each mask, averaged over the steps that were taken."""
    maxima = masks.max(axis=2)
    return float(maxima[maxima > 0].mean()) if maxima.any() else float("nan")


def overlap(masks: np.ndarray) -> float:
    """Compute Σ min(M_i, M_j) over columns, averaged over rows and pairs of steps i and j.

    Args:
        masks (numpy.ndarray): Masks of shape (rows, steps, columns).

    Returns:
        float: 1 if all steps have the same mask; 0 if they are disjoint, or there is only one.
    """
    step_pairs = combinations(masks.transpose(1, 0, 2), 2)
    overlaps = [np.minimum(M_i, M_j).sum(axis=1).mean() for M_i, M_j in step_pairs]
    return float(np.mean(overlaps or [0]))


def find_shown_columns(masks: np.ndarray) -> np.ndarray:
    """Return whether each column reaches `SHOWN_THRESHOLD` in any step, as (rows, columns)."""
    return masks.max(axis=1) >= SHOWN_THRESHOLD


def substitute_values(X: pd.DataFrame, is_kept: np.ndarray, donor: pd.DataFrame) -> pd.DataFrame:
    """Copy `X`, taking the value at the same position in `donor` wherever `is_kept` is False.

    `is_kept` has shape (rows, columns) or (columns,). Column dtypes are preserved.
    """
    rows = np.arange(len(X))[:, None]
    source_rows = np.where(is_kept, rows, rows + len(X))
    stacked = pd.concat([X, donor])
    perturbed = X.copy()
    for j in range(X.shape[1]):
        perturbed.isetitem(j, stacked.iloc[:, j].array.take(source_rows[:, j]))
    return perturbed


def compute_class_change_rate(
    predict_classes: Callable[[pd.DataFrame], np.ndarray],
    X: pd.DataFrame,
    is_kept: np.ndarray,
    donors: Iterable[pd.DataFrame],
) -> float:
    """Return the fraction of predictions that `substitute_values` changes, over all `donors`."""
    perturbed = [predict_classes(substitute_values(X, is_kept, donor)) for donor in donors]
    return float(np.mean(np.array(perturbed) != predict_classes(X)))


def compute_unshown_change_rate(model: Any, X: Any) -> float:
    """Return the class change rate when the columns not shown take another row's values.

    This measures faithfulness: it is 0 if the model reads only the columns that its masks show.
    """
    frame = convert_to_frame(X)
    row_count = len(frame)
    shifts = np.random.default_rng(0).integers(1, max(row_count, 2), row_count)
    donor = frame.iloc[(np.arange(row_count) + shifts) % row_count]
    is_kept = find_shown_columns(model.masks(X))
    if not (model.schema_.has_column_names and hasattr(X, "columns")):
        return compute_class_change_rate(
            lambda rows: model.predict(rows.to_numpy()), frame, is_kept, [donor]
        )
    # X may omit, add or reorder columns. An added column is kept.
    by_name = pd.DataFrame(is_kept, columns=model.schema_.names)
    is_kept = by_name.reindex(columns=frame.columns.map(str), fill_value=True).to_numpy()
    return compute_class_change_rate(model.predict, frame, is_kept, [donor])


def mask_measures(model: Any, X: Any, y: Any = None) -> pd.Series:
    """Measure the sparsity, diversity and faithfulness of a model's masks.

    Args:
        model (TabNetClassifier | InterpreTabNetClassifier): A fitted model.
        X (DataFrame or array-like): Test rows, of shape (rows, columns).
        y (array-like | None): Their classes, of shape (rows,).

    Returns:
        pandas.Series: Means over rows.

        - `accuracy`: present only if `y` is given.
        - `peak`: the maximum of a mask, averaged over the steps that were taken.
        - `overlap`: see `overlap`.
        - `shown`: the number of columns whose mask value reaches 0.05 in any step.
        - `changed`: how often the predicted class changes when all other columns take another
          row's values. It is 0 if the masks are faithful.
    """
    masks = model.masks(X)
    metrics = {} if y is None else {"accuracy": model.score(X, y)}
    metrics |= {"peak": compute_peak(masks), "overlap": overlap(masks)}
    metrics["shown"] = find_shown_columns(masks).sum(axis=1).mean()
    metrics["changed"] = compute_unshown_change_rate(model, X)
    return pd.Series(metrics)


def compute_discovery_rates(masks: np.ndarray, is_relevant: np.ndarray) -> pd.Series:
    """Compare the columns shown with the ground truth `is_relevant`, of shape (rows, columns)."""
    is_shown = find_shown_columns(masks)
    tpr = (is_shown & is_relevant).sum(axis=1) / is_relevant.sum(axis=1)
    fdr = (is_shown & ~is_relevant).sum(axis=1) / is_shown.sum(axis=1).clip(1)
    return pd.Series({"true_positive_rate": tpr.mean(), "false_discovery_rate": fdr.mean()})


def passing_masks(salience: np.ndarray) -> int:
    """Count the steps that have 2 to 4 salient columns, meaning a mean mask value above 0.2.

    Args:
        salience (numpy.ndarray): The mean masks, of shape (steps, columns).

    Returns:
        int: The number of such steps.
    """
    counts = (salience > SALIENCE_THRESHOLD).sum(axis=1)
    return int(((counts >= 2) & (counts <= 4)).sum())
