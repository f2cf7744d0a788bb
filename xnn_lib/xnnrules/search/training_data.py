"""The input of the search: labeled rows, teacher targets, synthetic rows and constraints."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.metrics import r2_score

from xnn_lib.tables.columns import Column
from xnn_lib.tables.labeled_rows import LabeledRows
from xnn_lib.xnnrules import hyperparameters
from xnn_lib.xnnrules.constraints import TermConstraints
from xnn_lib.xnnrules.target_scaling import TargetScaler, choose_link, clip_isolated_outlier


@dataclass(frozen=True)
class TrainingData:
    """In `values`, `targets` and `weights`, the real rows precede any synthetic rows.

    Attributes:
        source_rows: All labeled rows, in the target's units.
        real_rows: Those rows, or a sample of a large table, with targets scaled by `scaler`.
        targets: (rows, outputs): the labels, or their blend with the teacher's predictions.
        teacher_predictions: (real rows, outputs), out of fold; None if there is no teacher.
        teacher_r2: The R² of those predictions, at least 0. It is 0 for classification.
    """

    columns: list[Column]
    constraints: TermConstraints
    seed: int
    scaler: TargetScaler
    source_rows: LabeledRows
    real_rows: LabeledRows
    values: dict[str, np.ndarray]
    targets: np.ndarray
    weights: np.ndarray
    teacher_predictions: np.ndarray | None = None
    teacher_r2: float = 0.0

    @classmethod
    def from_labels(
        cls, columns: list, rows: LabeledRows, link: str, constraints: TermConstraints, seed: int
    ) -> Self:
        scaler = TargetScaler.from_rows(rows, choose_link(link, rows))
        real = scaler.transform(rows).sample_rows(hyperparameters.MAX_TRAINING_ROW_COUNT, seed)
        arrays = real.values, real.target_matrix, real.weights
        return cls(columns, constraints, seed, scaler, rows, real, *arrays)

    @property
    def link(self) -> str:
        return self.scaler.link

    @property
    def is_regression(self) -> bool:
        return not self.real_rows.n_classes

    def with_hard_labels(self, rows: LabeledRows) -> Self:
        """Return data with only `rows`, which are already scaled, and no teacher targets."""
        data = replace(self, real_rows=rows, teacher_predictions=None, teacher_r2=0.0)
        return replace(data, values=rows.values, targets=rows.target_matrix, weights=rows.weights)

    def add_teacher_targets(self, teacher: Any) -> Self:
        """Return data for distillation: the labels blended with less noisy teacher predictions.

        `teacher` has the `folds` and `predict` of a `Teacher`.
        """
        rows = self.real_rows
        predictions = teacher.predict(rows.values)  # (rows, members, outputs)
        out_of_fold = predictions[np.arange(len(rows)), teacher.folds]
        r2 = 0.0
        if self.is_regression and len(rows) > 1:
            rows = self._clip_residual_outlier(out_of_fold[:, 0])
            r2 = max(float(r2_score(rows.y, out_of_fold[:, 0], sample_weight=rows.weights)), 0)
        label_weight = hyperparameters.LABEL_WEIGHT + hyperparameters.LABEL_WEIGHT_PER_R2 * r2
        targets = label_weight * rows.target_matrix + (1 - label_weight) * predictions.mean(axis=1)
        blended = replace(self, real_rows=rows, targets=targets, teacher_predictions=out_of_fold)
        return replace(blended, teacher_r2=r2)._add_synthetic_rows(teacher)

    def estimate_dispersion(self, predictions: np.ndarray) -> float:
        """Estimate the real rows' noise variance. A loss divided by it is a log-likelihood."""
        if not self.is_regression:
            return 1.0
        rows = self.real_rows
        # In a row of large exposure, a small bias in the rate would be taken for a large noise.
        max_weight = hyperparameters.MAX_EXPOSURE_RATIO * np.median(rows.weights)
        clipped_weights = rows.weights.clip(max=max_weight if self.scaler.has_exposure else np.inf)

        def compute_dispersion(means: np.ndarray) -> float:
            residuals = rows.y - means
            if self.link == "log":  # quasi-Poisson: the variance is proportional to the mean
                squared_error = np.sum((clipped_weights * residuals) * (rows.weights * residuals))
                return squared_error / (clipped_weights @ means)
            return np.average(residuals**2, weights=rows.weights)

        scaled_mean = 1.0 if self.link == "log" else 0.0
        null_dispersion = compute_dispersion(np.full(len(rows), scaled_mean))
        if null_dispersion < 1e-20:  # the target is constant up to rounding error
            return 1.0
        min_dispersion = hyperparameters.MIN_NOISE_FRACTION * null_dispersion
        return max(compute_dispersion(predictions[: len(rows), 0]), min_dispersion)

    def _clip_residual_outlier(self, predictions: np.ndarray) -> LabeledRows:
        """Clip a target that is an outlier given its row, even if it is not one in the table."""
        rows = self.real_rows
        variances = predictions + 1e-9 if self.link == "log" else 1
        standard_deviations = np.sqrt(variances / rows.weights)
        residuals = (rows.y - predictions) / standard_deviations
        clipped = clip_isolated_outlier(residuals)
        y = np.where(clipped == residuals, rows.y, predictions + standard_deviations * clipped)
        return replace(rows, y=y)

    def _add_synthetic_rows(self, teacher: Any) -> Self:
        """Augment a small table with perturbed copies of its rows, which the teacher labels."""
        real_count = len(self.real_rows)
        max_count = hyperparameters.MAX_SYNTHETIC_RATIO * real_count
        synthetic_count = min(hyperparameters.AUGMENTED_ROW_COUNT - real_count, max_count)
        if synthetic_count <= 0:
            return self
        rng = np.random.default_rng(self.seed)
        source_indices = rng.integers(real_count, size=synthetic_count)
        synthetic = {}
        for name, values in self.values.items():
            is_swapped = rng.random(synthetic_count) < hyperparameters.SWAP_PROBABILITY
            random_indices = rng.integers(real_count, size=synthetic_count)
            synthetic[name] = values[np.where(is_swapped, random_indices, source_indices)]
        # Synthetic rows have at most half of the total weight, and that total does not change.
        discount = min(1, real_count / synthetic_count) * max(1 - self.teacher_r2, 0.01) ** 0.5
        weights = np.concatenate([self.weights, self.weights[source_indices] * discount])
        return replace(
            self,
            values={name: np.append(self.values[name], synthetic[name]) for name in synthetic},
            targets=np.vstack([self.targets, teacher.predict(synthetic).mean(axis=1)]),
            weights=weights * (real_count / weights.sum()),
        )
