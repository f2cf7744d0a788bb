"""Trainers for scikit-learn estimators, including one that the user gives as an expression."""

import ast
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder

from xnn_lib.datasets.poker import HANDS, classify_hands
from xnn_lib.errors import InputError
from xnn_lib.explanations.metrics import predict_outputs
from xnn_lib.studies.splits import Split
from xnn_lib.studies.study_datasets import load_study_dataset
from xnn_lib.studies.trainer_registry import FitResult

GRID_CLASS_PATHS = {  # import paths, so that only a process that uses XGBoost loads it
    "forest": "sklearn.ensemble.RandomForestClassifier",
    "tree": "sklearn.tree.DecisionTreeClassifier",
    "logistic": "sklearn.linear_model.LogisticRegression",
    "xgboost": "xgboost.XGBClassifier",
}


def fit_dense_encoder(X: pd.DataFrame) -> ColumnTransformer:
    """Fit an encoder that imputes numbers, scales them to [0, 1] and one-hot encodes the rest."""
    numeric = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), MinMaxScaler())
    categorical = OneHotEncoder(
        drop="if_binary", min_frequency=5, handle_unknown="infrequent_if_exist", sparse_output=False
    )
    transformers = [("numbers", numeric, make_column_selector(dtype_include="number"))]
    return ColumnTransformer(transformers, remainder=categorical).fit(X)


def train_grid_search(
    split: Split, seed: int, family: str, setting: str, values: list[int]
) -> FitResult:
    """Train an XNNTab paper baseline, with the hyperparameter `setting` chosen by validation."""
    model_class = resolve_name(GRID_CLASS_PATHS[family])
    encoder = fit_dense_encoder(split.X_train)
    X_train, X_val = encoder.transform(split.X_train), encoder.transform(split.X_val)

    def fit(value: int) -> BaseEstimator:
        model = model_class(random_state=seed, **{setting: value})
        if family != "xgboost":
            return model.fit(X_train, split.y_train)
        model.set_params(early_stopping_rounds=12)
        return model.fit(X_train, split.y_train, eval_set=[(X_val, split.y_val)], verbose=False)

    best_model = max(map(fit, values), key=lambda model: model.score(X_val, split.y_val))
    details = {"chosen": {setting: best_model.get_params()[setting]}}
    return FitResult(lambda X: best_model.predict_proba(encoder.transform(X)), lambda: details)


def parse_estimator(expression: str) -> tuple[str, dict[str, Any]]:
    """Parse "package.Class(name=literal)" into an import path and parameters, without `eval`."""
    try:
        node = ast.parse(expression.strip(), mode="eval").body
        call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
        parameters = {str(item.arg): ast.literal_eval(item.value) for item in call.keywords}
        if call.args or not isinstance(call.func, ast.Attribute):
            raise ValueError
    except (SyntaxError, ValueError):
        raise InputError(
            "--estimator must be an import path with literal keyword arguments, such as "
            f"sklearn.ensemble.RandomForestClassifier(n_estimators=200); got {expression!r}."
        ) from None
    return ast.unparse(call.func), parameters


def train_estimator(split: Split, seed: int, text: str) -> FitResult:
    """Train the estimator expression `text`. Other libraries' estimators get encoded inputs."""
    class_path, parameters = parse_estimator(text)
    try:
        model = resolve_name(class_path)(**parameters)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"--estimator {text!r} cannot be constructed: {error}") from None
    if "random_state" in model.get_params() and "random_state" not in parameters:
        model.set_params(random_state=seed)
    if bool(split.n_classes) != hasattr(model, "predict_proba"):
        expected = "a classifier with predict_proba" if split.n_classes else "a regressor"
        raise InputError(f"For this target, --estimator must be {expected}; got {text!r}.")
    X, y = split.train_val
    if class_path.startswith("xnn_lib."):
        model.fit(X, y, groups=split.groups)
    else:
        model = make_pipeline(fit_dense_encoder(X), model).fit(X, y)
    return FitResult(lambda rows: predict_outputs(model, rows))


def check_poker_labels(split: Split, seed: int) -> FitResult:
    """Count, per class: real hands, those that we label identically, and simulated hands."""
    real = load_study_dataset(split.dataset)
    matching_labels = real.y[classify_hands(real.X) == real.y]
    dealt_labels = load_study_dataset("poker-dealt").y
    labels = {"real": real.y, "named_alike": matching_labels, "dealt": dealt_labels}
    counts = {name: np.bincount(y, minlength=len(HANDS)).tolist() for name, y in labels.items()}
    return FitResult(None, lambda: counts)
