"""Fit the weights of fixed terms: penalized logistic, linear or Poisson regression.

Throughout the search, a *gradient* is that of the log-likelihood: the negative gradient of the
loss. A row's *Hessian* is the second derivative of the loss with respect to its score.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear
from scipy.special import xlogy

from xnn_lib.rules.link_functions import compute_probabilities
from xnn_lib.rules.rule import Rule
from xnn_lib.xnnrules.hyperparameters import RIDGE_STRENGTH
from xnn_lib.xnnrules.search.training_data import TrainingData


class Evaluation(NamedTuple):
    loss: float  # summed over the rows
    gradients: np.ndarray  # (rows,)
    hessians: np.ndarray  # (rows,)


@dataclass(frozen=True)
class Objective:
    """The loss of one output's scores, and the penalty on its weights.

    Attributes:
        targets: Probabilities, or scaled regression targets.
        weight_scale: The magnitude above which a weight is shrunk less and less.
        offset: Added to the scores. With more than two classes, it represents the other classes.
    """

    targets: np.ndarray
    row_weights: np.ndarray
    link: str
    weight_scale: float = 1.0
    offset: np.ndarray | float = 0.0

    def evaluate_scores(self, scores: np.ndarray) -> Evaluation:
        y = self.targets
        if self.link == "identity":
            gradients = self.row_weights * (y - scores)
            return Evaluation(gradients @ (y - scores) / 2, gradients, self.row_weights)
        scores = (scores + self.offset).clip(-40, 40)
        if self.link == "log":
            means = variances = np.exp(scores)
            loss = self.row_weights @ (means - y * scores + xlogy(y, y) - y)
        else:
            odds = np.exp(scores)
            means = odds / (1 + odds)
            variances = means * (1 - means)
            loss = self.row_weights @ (np.log1p(odds) - y * scores)
        hessians = self.row_weights * (variances + 1e-9)
        return Evaluation(loss, self.row_weights * (y - means), hessians)

    def compute_weight_penalty(self, weights: np.ndarray) -> float:
        """Return a log penalty, which shrinks a weakly supported weight but allows a large one."""
        return RIDGE_STRENGTH * np.log1p((weights[1:] / self.weight_scale) ** 2).sum() / 2

    def compute_ridge_strengths(self, weights: np.ndarray) -> np.ndarray:
        """Approximate the penalty near `weights` by a ridge. The baseline is not penalized."""
        return np.append(1e-6, RIDGE_STRENGTH / (self.weight_scale**2 + weights[1:] ** 2))

    def fit_weights(
        self, activations: np.ndarray, signs: np.ndarray, weights: np.ndarray, max_steps: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Run Newton's method from `weights`, and return the fitted weights and the scores.

        `activations` is (terms, rows), and its first term is all ones. A weight never has the
        opposite sign to a non-zero entry of `signs`.
        """

        def compute_scores(weights: np.ndarray) -> np.ndarray:
            return (weights.astype(np.float32) @ activations).astype(np.float64)

        weights = np.where(weights * signs < 0, 0.0, weights)
        scores = compute_scores(weights)
        current = self.evaluate_scores(scores)
        for _ in range(max_steps):
            ridges = self.compute_ridge_strengths(weights)
            weighted_activations = activations * np.sqrt(current.hessians, dtype=np.float32)
            hessian = (weighted_activations @ weighted_activations.T).astype(np.float64)
            hessian += np.diag(ridges + 1e-6 * hessian.diagonal())  # jitter, for float32
            gradient = activations @ current.gradients.astype(np.float32) - ridges * weights
            step = _solve_newton_step(hessian, gradient, weights, signs)
            if step @ gradient < 1e-3:
                break
            penalized_loss = current.loss + self.compute_weight_penalty(weights)
            for step_size in 0.5 ** np.arange(12):  # backtracking line search
                trial_weights = weights + step_size * step
                trial_scores = compute_scores(trial_weights)
                trial = self.evaluate_scores(trial_scores)
                if trial.loss + self.compute_weight_penalty(trial_weights) < penalized_loss:
                    break
            else:
                break  # no step size reduces the loss
            weights = trial_weights
            scores = trial_scores
            current = trial
        return np.where(weights * signs < 0, 0.0, weights), scores


class GlmFit:
    """The state of a generalized linear model whose inputs are the activations of terms.

    Attributes:
        weights: An array for each output, with the baseline first.
        scores: (outputs, rows), on the training data.
        dispersion: The noise variance, by which the loss is divided.
    """

    def __init__(self, data: TrainingData) -> None:
        self.data = data
        self.outputs = range(data.targets.shape[1])
        self.weights = [np.zeros(1) for _ in self.outputs]
        self.scores = np.zeros(data.targets.T.shape)
        self.dispersion = data.estimate_dispersion(
            self.predict_targets() if data.teacher_predictions is None else data.teacher_predictions
        )

    def update_dispersion(self) -> None:
        """Estimate the dispersion from the model's residuals, unless the teacher's are known."""
        if self.data.teacher_predictions is None:
            self.dispersion = self.data.estimate_dispersion(self.predict_targets())

    def build_objective(self, output: int) -> Objective:
        """Hold the other outputs fixed, which makes softmax a logistic loss with an offset."""
        data = self.data
        offset = -_log_sum_exp(np.delete(self.scores, output, 0)) if len(self.scores) > 1 else 0.0
        weight_scale = self.dispersion**0.5 if data.link == "identity" else 1.0
        row_weights = data.weights / self.dispersion
        return Objective(data.targets[:, output], row_weights, data.link, weight_scale, offset)

    def evaluate_output(self, output: int) -> Evaluation:
        return self.build_objective(output).evaluate_scores(self.scores[output])

    def refit_output(
        self, output: int, activations: np.ndarray, signs: np.ndarray, max_steps: int
    ) -> None:
        objective = self.build_objective(output)
        solution = objective.fit_weights(activations, signs, self.weights[output], max_steps)
        self.weights[output], self.scores[output] = solution

    def refit_outputs(self, activations: Sequence[np.ndarray], signs: Sequence[np.ndarray]) -> None:
        """Refit to convergence, by block coordinate descent if there are several outputs."""
        pass_count = 1 if len(self.outputs) == 1 else 8
        max_steps = 25 if len(self.outputs) == 1 else 2
        for _ in range(pass_count):
            for output in self.outputs:
                self.refit_output(output, activations[output], signs[output], max_steps)

    def predict_targets(self) -> np.ndarray:
        """Return (rows, outputs) predictions of `data.targets`."""
        if not self.data.is_regression:
            return compute_probabilities(self.scores.T)[:, -len(self.outputs) :]
        return np.exp(self.scores.T) if self.data.link == "log" else self.scores.T

    def compute_loss(self, predictions: np.ndarray) -> float:
        """Return the summed loss of any (rows, outputs) predictions of `data.targets`."""
        scores = predictions if self.data.link == "identity" else np.log(predictions.clip(1e-15))
        if len(self.outputs) > 1:
            return -self.data.weights @ (self.data.targets * scores).sum(axis=1)
        if self.data.link == "logit":
            scores -= np.log((1 - predictions).clip(1e-15))
        return self.build_objective(0).evaluate_scores(scores[:, 0]).loss


def fit_rule_weights(
    rules_by_output: list[list[Rule]], data: TrainingData, dispersion: float | None = None
) -> GlmFit:
    """Fit the rules' weights on unbinned values. If `dispersion` is None, also estimate it."""
    fit = GlmFit(data)
    fit.weights = [np.zeros(1 + len(rules)) for rules in rules_by_output]
    fit.dispersion = dispersion or fit.dispersion
    ones = np.ones(len(data.targets))
    activations = []
    signs = []
    for rules in rules_by_output:
        rule_activations = [rule.compute_activation(data.values) for rule in rules]
        activations.append(np.array([ones, *rule_activations], np.float32))
        signs.append(np.array([0, *(_get_required_sign(rule, data) for rule in rules)]))
    fit.refit_outputs(activations, signs)
    if not dispersion and data.is_regression:
        fit.update_dispersion()
        fit.refit_outputs(activations, signs)
    return fit


def _get_required_sign(rule: Rule, data: TrainingData) -> int:
    directions = {}
    for factor in rule.factors:
        at_min, at_max = factor.compute_activation(np.array([-np.inf, np.inf]))
        directions[factor.column.name] = int(at_max) - int(at_min)
    return data.constraints.get_required_sign(directions) or 0


def _solve_newton_step(
    hessian: np.ndarray, gradient: np.ndarray, weights: np.ndarray, signs: np.ndarray
) -> np.ndarray:
    """Return the Newton step, bounded so that the weights keep their required signs."""
    step = np.linalg.solve(hessian, gradient)
    if ((weights + step) * signs >= 0).all():
        return step
    cholesky = np.linalg.cholesky(hessian)
    bounds = np.where(signs > 0, -weights, -np.inf), np.where(signs < 0, -weights, np.inf)
    return lsq_linear(cholesky.T, np.linalg.solve(cholesky, gradient), bounds, method="bvls").x


def _log_sum_exp(scores: np.ndarray) -> np.ndarray:
    """Reduce over the classes. SciPy's `logsumexp` would take a fifth of the search's time."""
    max_scores = scores.max(axis=0)
    return max_scores + np.log(np.exp(scores - max_scores).sum(axis=0))
