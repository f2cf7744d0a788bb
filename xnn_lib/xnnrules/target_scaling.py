"""Prepare a regression target for the search: choose its link, clip its extremes and scale it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from xnn_lib.errors import InputError
from xnn_lib.tables.labeled_rows import LabeledRows
from xnn_lib.xnnrules import hyperparameters
from xnn_lib.xnnrules.hyperparameters import CLIP_DISTANCE_RATIO, CLIP_RANK, MIN_LOG_LINK_SKEWNESS


def choose_link(link: str, rows: LabeledRows) -> str:
    """Resolve `link="auto"`, and check that the link is valid for the targets and the exposure."""
    if rows.n_classes:
        return "logit"
    supports_log = rows.y.min() >= 0 and rows.y.any()
    if rows.exposure is not None and link == "identity":
        raise InputError("exposure requires link='log' or 'auto'; got link='identity'.")
    if link == "log" or rows.exposure is not None:
        if not supports_log:
            raise InputError(
                "link='log' and exposure require a target that is never negative and not always "
                f"zero; its minimum is {rows.y.min():g}."
            )
        return "log"
    if link == "auto" and supports_log and _compute_skewness(rows.y) > MIN_LOG_LINK_SKEWNESS:
        return "log"
    return "identity"


def _compute_skewness(y: np.ndarray) -> float:
    """Return the skewness after trimming 0.5%, and at least three values, from each end."""
    trim_count = min(max(3, len(y) // 200), (len(y) - 1) // 4)
    trimmed = np.sort(y)[trim_count : len(y) - trim_count]
    return float(np.mean(((trimmed - trimmed.mean()) / (trimmed.std() or 1)) ** 3))


def clip_extremes(values: np.ndarray) -> np.ndarray:
    """Clip the few most extreme values, so that no term is selected to fit one of them."""
    median = np.median(values)
    rank = min(CLIP_RANK, 1 + len(values) // 20)
    low, high = median + CLIP_DISTANCE_RATIO * (np.sort(values)[[rank - 1, -rank]] - median)
    return values.clip(low, high) if low < high else values


def clip_isolated_outlier(values: np.ndarray) -> np.ndarray:
    """Clip a value that is over `RESIDUAL_OUTLIER_RATIO` times as far out as any other."""
    distances = np.abs(values - np.median(values))
    max_distance = hyperparameters.RESIDUAL_OUTLIER_RATIO * np.sort(distances)[-2:][0]
    return np.where(distances > max_distance, clip_extremes(values), values)


def compute_exposure_scale(rows: LabeledRows) -> np.ndarray:
    """Return 1 for each row, or more for those whose large exposure explains a large target."""
    large_exposure = np.quantile(rows.exposure_or_ones, hyperparameters.LARGE_EXPOSURE_QUANTILE)
    return np.maximum(rows.exposure_or_ones / large_exposure, 1)


def _clip_targets(rows: LabeledRows) -> np.ndarray:
    """Return the targets with their extremes clipped. A large exposure raises its row's bound."""
    exposure_scale = compute_exposure_scale(rows)
    scaled = rows.y / exposure_scale
    clipped = clip_extremes(scaled)
    return np.where(clipped == scaled, rows.y, clipped * exposure_scale)


def has_proportion_target(rows: LabeledRows) -> bool:
    """Return whether every target is in [0, 1]. A rate per unit of exposure has no such bound."""
    return rows.exposure is None and bool(rows.y.min() >= 0 and rows.y.max() <= 1)


@dataclass(frozen=True)
class TargetScaler:
    """Maps a regression target to (y / exposure - center) / unit, which is of order 1."""

    link: str
    center: float = 0.0
    unit: float = 1.0
    has_exposure: bool = False  # if so, `transform` multiplies the row weights by it

    @classmethod
    def from_rows(cls, rows: LabeledRows, link: str) -> Self:
        if rows.n_classes:
            return cls("logit")
        y = _clip_targets(rows)
        if link == "log":
            mean_rate = float(rows.weights @ y / (rows.weights @ rows.exposure_or_ones))
            return cls(link, unit=mean_rate or 1.0, has_exposure=rows.exposure is not None)
        return cls(link, center=float(y.mean()), unit=float(y.std()) or 1.0)

    def transform(self, rows: LabeledRows) -> LabeledRows:
        """Scale the targets. Under Poisson loss, a count is a rate weighted by its exposure."""
        if rows.n_classes:
            return rows
        y = (_clip_targets(rows) / rows.exposure_or_ones - self.center) / self.unit
        weights = rows.weights * rows.exposure_or_ones
        return replace(rows, y=y, weights=weights / weights.mean(), exposure=None)
