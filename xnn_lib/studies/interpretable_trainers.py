"""Trainers for other interpretable models. EBM, RuleFit and FIGS need the `peers` extra."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from xnn_lib.explanations.metrics import compute_metrics, predict_outputs
from xnn_lib.rules.skope import load_skope_class
from xnn_lib.studies.sklearn_trainers import fit_dense_encoder
from xnn_lib.studies.splits import Split
from xnn_lib.studies.trainer_registry import FitResult

MIN_LARGE_DATASET_ROWS = 10_000
RuleCounter = Callable[[Any], int]


def train_ebm(split: Split, seed: int, n_jobs: int = 1) -> FitResult:
    """Train an explainable boosting machine with its default parameters."""
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    model_class = ExplainableBoostingClassifier if split.n_classes else ExplainableBoostingRegressor
    with warnings.catch_warnings(action="ignore"):  # that its plots omit missing values
        model = model_class(random_state=seed, n_jobs=n_jobs).fit(*split.train_val)
    cell_count = sum(int(np.count_nonzero(scores)) for scores in model.term_scores_)
    return FitResult(lambda X: predict_outputs(model, X), lambda: {"size": cell_count})


def train_linear_model(split: Split, seed: int) -> FitResult:
    """Train logistic or ridge regression, with the L2 penalty chosen on the validation rows."""

    def fit(alpha: float, X: pd.DataFrame, y: np.ndarray) -> FitResult:
        model = LogisticRegression(C=1 / alpha, max_iter=1000) if split.n_classes else Ridge(alpha)
        pipeline = make_pipeline(fit_dense_encoder(X), StandardScaler(), model).fit(X, y)

        def predict(rows: pd.DataFrame) -> np.ndarray:
            with warnings.catch_warnings(action="ignore"):  # about unseen categories
                return predict_outputs(pipeline, rows)

        return FitResult(predict, lambda: {"size": model.coef_.size})

    return _select_and_refit([0.1, 1, 10, 100, 1000], fit, split)


def train_rulefit(split: Split, seed: int, max_rules: int) -> FitResult:
    from imodels import RuleFitClassifier, RuleFitRegressor

    def count_rules(model: Any) -> int:
        return int(np.count_nonzero(np.abs(model.coef) > 1e-6))

    model_class = RuleFitClassifier if split.n_classes else RuleFitRegressor
    # With cv=False, RuleFit uses the weakest penalty that satisfies max_rules.
    make_model = partial(model_class, cv=False, random_state=seed)
    return _train_rule_learner(split, max_rules, make_model, count_rules)


def train_figs(split: Split, seed: int, max_rules: int) -> FitResult:
    from imodels import FIGSClassifier, FIGSRegressor

    make_model = partial(FIGSClassifier if split.n_classes else FIGSRegressor, random_state=seed)
    return _train_rule_learner(split, max_rules, make_model, lambda figs: figs.complexity_)


def train_skope_rules(split: Split, seed: int) -> FitResult:
    """Train skope-rules on two classes. Its scores rank rows, but are not probabilities."""
    X, y = split.train_val
    encoder = fit_dense_encoder(X)
    minority_class = int(y.mean() < 0.5)
    with warnings.catch_warnings(action="ignore"):
        skope_class = load_skope_class()
        model = skope_class(precision_min=0.3, recall_min=0.01, max_depth=3, random_state=seed)
        model.fit(encoder.transform(X), (y == minority_class).astype(int))

    def predict(rows: pd.DataFrame) -> np.ndarray:
        votes = model.decision_function(encoder.transform(rows))
        scores = np.column_stack([1 / (1 + votes), votes / (1 + votes)])
        return scores if minority_class == 1 else scores[:, ::-1]

    return FitResult(predict, lambda: {"size": len(model.rules_)})


def train_decision_tree(split: Split, seed: int, max_rules: int) -> FitResult:
    """Train a decision tree, counting each leaf as a rule."""
    model_class = DecisionTreeClassifier if split.n_classes else DecisionTreeRegressor
    model = model_class(max_leaf_nodes=max_rules, min_samples_leaf=10, random_state=seed)
    return _fit_encoded(model, *split.train_val, split.n_classes, lambda tree: tree.get_n_leaves())


def _train_rule_learner(
    split: Split, max_rules: int, make_model: Callable[..., Any], count_rules: RuleCounter
) -> FitResult:
    """Select a rule limit of up to `max_rules`. A large dataset cannot overfit, and gets that."""

    def fit(limit: int, X: pd.DataFrame, y: np.ndarray) -> FitResult:
        return _fit_encoded(make_model(max_rules=limit), X, y, split.n_classes, count_rules)

    if max_rules <= 10 or len(split.y_train) + len(split.y_val) >= MIN_LARGE_DATASET_ROWS:
        return fit(max_rules, *split.train_val)
    lower_limits = [limit for limit in (5, 10, 20) if limit < max_rules]
    return _select_and_refit([*lower_limits, max_rules], fit, split)


def _select_and_refit(candidates: list, fit: Callable[..., FitResult], split: Split) -> FitResult:
    """Select a hyperparameter by the primary validation score, and refit on `split.train_val`."""

    def score_candidate(candidate: Any) -> float:
        predict = fit(candidate, split.X_train, split.y_train).predict
        assert predict
        return next(iter(compute_metrics(split.y_val, predict(split.X_val)).values()))

    return fit(max(candidates, key=score_candidate), *split.train_val)


def _fit_encoded(
    model: Any, X: pd.DataFrame, y: np.ndarray, n_classes: int, count_rules: RuleCounter
) -> FitResult:
    """Fit on one-hot inputs. Multiclass is one-vs-rest, so each class has its own rule limit."""
    encoder = fit_dense_encoder(X)
    if n_classes > 2:
        model = OneVsRestClassifier(model)
    inputs = encoder.transform(X)
    with warnings.catch_warnings(action="ignore"):  # about deprecated parameters in imodels
        model.fit(inputs, y)
    estimators = model.estimators_ if n_classes > 2 else [model]

    def predict(rows: pd.DataFrame) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):  # about unseen categories
            inputs = encoder.transform(rows)
            return model.predict_proba(inputs) if n_classes else model.predict(inputs)

    return FitResult(predict, lambda: {"size": int(sum(map(count_rules, estimators)))})
