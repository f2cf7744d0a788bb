"""Find the regression targets that are recording errors, as opposed to a heavy tail."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.tree import DecisionTreeRegressor

from xnn_lib.errors import InputError
from xnn_lib.estimator.input_warnings import warn_about_input
from xnn_lib.tables.labeled_rows import LabeledRows
from xnn_lib.xnnrules.hyperparameters import CLIP_DISTANCE_RATIO, CLIP_RANK
from xnn_lib.xnnrules.target_scaling import clip_extremes, compute_exposure_scale

MIN_OUTLIER_RATIO = 10.0  # of distances from the median: at least one extra digit
MIN_TAIL_SURPRISAL = 6.0  # the tail produces so large a ratio with probability exp(-6)
MIN_TAIL_SIZE = 5  # values from which the tail index is estimated
MAX_TAIL_SIZE = 50
PLACEHOLDER_PATTERN = re.compile(r"9{3,}\d?(\.9+)?|8{4,}|2147483647|4294967295")
MIN_PLACEHOLDER_MAGNITUDE = 1e6  # a shorter code, such as 999, may be a real price
MIN_EXPLAINED_VARIANCE = 0.5  # of a value's indicator, for the inputs to predict that value


def reject_ambiguous_targets(rows: LabeledRows, target_name: str) -> None:
    """Raise for a target such as 999 that may be a placeholder, unless the inputs predict it."""
    for value in np.unique(rows.y[find_distant_codes(rows.y) & ~find_placeholders(rows.y)]):
        has_value = rows.y == value
        if not _is_predictable(rows, has_value):
            raise InputError(
                f"The {_describe_rows(rows, has_value, target_name)} {value:,.15g} may hold a "
                f"placeholder for a missing value: it is over {MIN_OUTLIER_RATIO:g} times as far "
                "from the median as the other targets, and the inputs do not predict it. If so, "
                "drop those rows. If the value is real, set clean_target=False, or for a report "
                "add 0.01 to it."
            )


def handle_outliers(rows: LabeledRows, target_name: str) -> LabeledRows:
    """Drop rows with a placeholder target and clip outliers, with a warning that names them."""
    is_placeholder = find_placeholders(rows.y)
    if is_placeholder.any():
        reason = (
            f", taken as a placeholder for a missing value: over {MIN_OUTLIER_RATIO:g} times as "
            "far from the median as every other target. If the value is real, set "
            "clean_target=False."
        )
        subject = f"The fit dropped {_describe_rows(rows, is_placeholder, target_name)}"
        values = _format_values(rows.y[is_placeholder])
        warn_about_input(f"{subject} {values}{reason}", report_text=f"{subject} extreme{reason}")
        rows = rows[~is_placeholder]
        rows = replace(rows, weights=rows.weights / rows.weights.mean())
    exposure_scale = compute_exposure_scale(rows)
    scaled = rows.y / exposure_scale
    is_outlier = find_outliers(scaled) & ~find_distant_codes(rows.y)
    if not is_outlier.any():
        return rows
    # In a small table, `clip_extremes` may clip to an outlier, so also bound by the other rows.
    median = np.median(scaled)
    radius = CLIP_DISTANCE_RATIO * np.abs(scaled[~is_outlier] - median).max()
    bounded = clip_extremes(scaled).clip(median - radius, median + radius)
    clipped = np.where(is_outlier, bounded * exposure_scale, rows.y)
    reason = (
        f": over {MIN_OUTLIER_RATIO:g} times as far from the median as every other target, which "
        "their tail does not explain. The excess does not count in the total of the predictions. "
        "If it is real, set clean_target=False."
    )
    subject = f"The fit clipped {_describe_rows(rows, is_outlier, target_name)}"
    values = f"{_format_values(rows.y[is_outlier])} to {_format_values(clipped[is_outlier], 4)}"
    warn_about_input(f"{subject} {values}{reason}", report_text=f"{subject} extreme{reason}")
    return replace(rows, y=clipped)


def find_placeholders(y: np.ndarray) -> np.ndarray:
    """Return a mask of the distant codes that are too long to be real, or have the wrong sign."""
    is_implausible = (np.abs(y) >= MIN_PLACEHOLDER_MAGNITUDE) | ((y < 0) & (y.max() > 0))
    return find_distant_codes(y) & is_implausible


def find_distant_codes(y: np.ndarray) -> np.ndarray:
    """Return a mask of codes such as 99,999,999 and 999 that lie far from all other values."""
    distinct = np.unique(y)
    extremes = np.r_[distinct[:CLIP_RANK], distinct[-CLIP_RANK:]]
    codes = [value for value in extremes if PLACEHOLDER_PATTERN.fullmatch(f"{abs(value):.15g}")]
    is_code = np.isin(y, codes)
    if is_code.all():
        return ~is_code
    distances = np.abs(y - np.median(y[~is_code]))
    return distances > MIN_OUTLIER_RATIO * (distances[~is_code].max() or np.inf)


def find_outliers(y: np.ndarray) -> np.ndarray:
    """Return a mask of the few values that are too far out for the tail of the others.

    In a Pareto tail of index γ, the log spacing of the two largest values is exponential with mean
    γ. Hill's estimator gives γ from the smaller values, so a heavy tail needs a wider spacing.
    """
    distances = np.abs(y - np.median(y))
    descending = np.sort(distances[distances > 0])[::-1]
    log_distances = np.log(descending[: CLIP_RANK + MAX_TAIL_SIZE])
    tail_size = int(np.clip(len(descending) // 10, MIN_TAIL_SIZE, MAX_TAIL_SIZE))
    max_count = min(CLIP_RANK - 1, 1 + len(y) // 20, len(descending) - tail_size - 1)
    for count in range(max_count, 0, -1):
        spacing = log_distances[count - 1] - log_distances[count]
        tail_end = count + tail_size
        tail_index = log_distances[count:tail_end].mean() - log_distances[tail_end]
        tie_count = np.sum(descending == descending[count - 1])  # each tie is as improbable
        is_improbable = tie_count * spacing > MIN_TAIL_SURPRISAL * tail_index
        if spacing > np.log(MIN_OUTLIER_RATIO) and is_improbable:
            return distances > descending[count]
    return np.zeros(len(y), bool)


def _is_predictable(rows: LabeledRows, mask: np.ndarray) -> bool:
    """Return whether a small decision tree predicts `mask` in cross-validation."""
    if min(mask.sum(), (~mask).sum()) < CLIP_RANK:
        return False
    ranks = np.column_stack([pd.Series(values).rank() for values in rows.values.values()])
    tree = DecisionTreeRegressor(max_leaf_nodes=16, min_samples_leaf=3, random_state=0)
    folds = StratifiedKFold(CLIP_RANK, shuffle=True, random_state=0)
    predictions = cross_val_predict(tree, ranks, mask, cv=folds)
    return bool(r2_score(mask, predictions) >= MIN_EXPLAINED_VARIANCE)


def _describe_rows(rows: LabeledRows, mask: np.ndarray, target_name: str) -> str:
    return f"{rows.count_observations(mask):,} row(s) where {target_name} is"


def _format_values(values: np.ndarray, significant_digits: int = 15) -> str:
    rounded = np.unique([float(f"{value:.{significant_digits}g}") for value in values])
    return " or ".join(f"{value:,.15g}" for value in rounded)
