"""Test scores with bootstrap confidence intervals, and paired differences between models."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import mean_poisson_deviance

from xnn_lib.explanations.metrics import compute_metrics
from xnn_lib.tables.labeled_rows import LabeledRows

RESAMPLE_COUNT = 200
MAX_SAMPLE_ROW_COUNT = 10_000


class Interval(NamedTuple):
    """An estimate with its 95% confidence interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class BootstrapScores:
    estimates: pd.DataFrame  # (metrics, models), with the main metric first
    resamples: dict[str, pd.DataFrame]  # by model: (resamples, metrics)
    width_scale: float  # corrects the intervals for resampling only a sample of the groups

    @property
    def main_metric(self) -> str:
        return self.estimates.index[0]

    def get_interval(self, model: str, metric: str | None = None) -> Interval:
        """Return one model's score, by default in the main metric."""
        metric = metric or self.main_metric
        interval = self._make_interval(self.estimates[model][metric], self.resamples[model][metric])
        is_loss = metric in ("mae", "log_loss")
        return interval if is_loss else interval._replace(high=min(interval.high, 1))

    def get_difference(self, model: str, other: str) -> Interval:
        """Return the main score of `model` minus that of `other`, paired by resample."""
        estimates = self.estimates.loc[self.main_metric]
        differences = (self.resamples[model] - self.resamples[other])[self.main_metric]
        return self._make_interval(estimates[model] - estimates[other], differences)

    def _make_interval(self, value: float, resamples: pd.Series) -> Interval:
        low, high = (resamples.quantile([0.025, 0.975]) - resamples.median()) * self.width_scale
        return Interval(value, value + low, value + high)


def bootstrap_scores(
    test: LabeledRows, outputs: dict[str, np.ndarray], is_count_target: bool, seed: int
) -> BootstrapScores:
    """Score each model's `outputs` on the same resamples of whole groups.

    Above MAX_SAMPLE_ROW_COUNT rows, only a sample of the groups is resampled.
    """
    rng = np.random.default_rng(seed)
    groups = pd.factorize(test.groups)[0]
    group_count = groups.max() + 1
    sample_size = min(group_count, max(2, group_count * MAX_SAMPLE_ROW_COUNT // len(test)))
    sample_rows = np.flatnonzero(rng.permutation(group_count)[groups] < sample_size)
    sample_groups = pd.factorize(groups[sample_rows])[0]
    resampled_rows = [
        sample_rows.repeat(np.bincount(drawn_groups, minlength=sample_size)[sample_groups])
        for drawn_groups in rng.integers(sample_size, size=(RESAMPLE_COUNT, sample_size))
    ]
    labels = LabeledRows({}, test.y, test.weights, test.n_classes, None, test.exposure)
    estimates, resamples = {}, {}
    for model, values in outputs.items():
        estimates[model] = compute_test_metrics(labels, values, is_count_target)
        resamples[model] = pd.DataFrame(
            compute_test_metrics(labels[rows], values[rows], is_count_target)
            for rows in resampled_rows
        )
    return BootstrapScores(pd.DataFrame(estimates), resamples, (sample_size / group_count) ** 0.5)


def compute_test_metrics(
    test: LabeledRows, outputs: np.ndarray, is_count_target: bool
) -> dict[str, float]:
    """Return the metrics with the main one first: for counts, the Poisson deviance explained."""
    metrics = compute_metrics(test.y, outputs, test.weights, with_f1=False)
    if not is_count_target:
        return metrics
    mean_rate = test.weights @ test.y / (test.weights @ test.exposure_or_ones)
    deviance, null_deviance = (
        mean_poisson_deviance(test.y, means.clip(1e-12), sample_weight=test.weights)
        for means in (outputs, mean_rate * test.exposure_or_ones)
    )
    return {"d2": 1 - deviance / null_deviance} | metrics
