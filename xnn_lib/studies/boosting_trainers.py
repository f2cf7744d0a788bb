"""Trainers for XGBoost and LightGBM. This module must not import torch."""

import warnings
from collections.abc import Callable
from typing import Any

import lightgbm
import numpy as np
import optuna
import pandas as pd
import xgboost

from xnn_lib.explanations.metrics import predict_outputs
from xnn_lib.studies.spaces import tune_hyperparameters
from xnn_lib.studies.splits import Split
from xnn_lib.studies.trainer_registry import FitResult

MAX_TREE_COUNT = 2_500  # summed over all classes
MAX_SHAP_ROWS = 200
CategoryEncoder = Callable[[pd.DataFrame], pd.DataFrame]


def fit_category_encoder(X_train: pd.DataFrame) -> CategoryEncoder:
    """Return a function that casts text columns to `category`, which boosters split on natively.

    A value that `X_train` lacks becomes missing.
    """
    categorical = X_train.select_dtypes(exclude="number")
    levels = {name: pd.Index(categorical[name].dropna().unique().tolist()) for name in categorical}

    def encode_column(values: pd.Series, categories: pd.Index) -> pd.Categorical:
        value_indices, unique_values = pd.factorize(values)  # a missing value has the index -1
        codes = np.append(categories.get_indexer(unique_values), -1)[value_indices]
        return pd.Categorical.from_codes(codes, range(len(categories)))

    return lambda X: X.assign(**{name: encode_column(X[name], levels[name]) for name in levels})


def make_xgboost(split: Split, seed: int, **params: Any) -> xgboost.XGBModel:
    model_class = xgboost.XGBClassifier if split.n_classes else xgboost.XGBRegressor
    return model_class(enable_categorical=True, max_bin=512, random_state=seed, **params)


def train_default_xgboost(split: Split, seed: int) -> FitResult:
    X, y = split.train_val
    encode = fit_category_encoder(X)
    model = make_xgboost(split, seed).fit(encode(X), y)
    return FitResult(lambda rows: predict_outputs(model, encode(rows)))


def train_optuna_xgboost(split: Split, seed: int, trials: int) -> FitResult:
    """Minimize the validation loss with Optuna, then refit on the training and validation rows."""
    X, y = split.train_val
    encode = fit_category_encoder(X)
    X_train, X_val = encode(split.X_train), encode(split.X_val)

    def run_trial(trial: optuna.Trial) -> float:
        params = {
            "learning_rate": trial.suggest_float("learning_rate", 0.04, 0.15, log=True),
            "max_depth": trial.suggest_int("max_depth", 2, 9),
            "min_child_weight": trial.suggest_float("min_child_weight", 0.3, 20, log=True),
            "subsample": trial.suggest_float("subsample", 0.6, 1),
            "colsample_bynode": trial.suggest_float("colsample_bynode", 0.3, 1),
            "reg_lambda": trial.suggest_float("reg_lambda", 0.3, 30, log=True),
        }
        model = make_xgboost(split, seed, n_estimators=1500, early_stopping_rounds=30, **params)
        model.fit(X_train, split.y_train, eval_set=[(X_val, split.y_val)], verbose=False)
        trial.set_user_attr("n_estimators", model.best_iteration + 1)
        return model.best_score

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    search = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=6))
    search.optimize(run_trial, n_trials=trials)
    best_parameters = search.best_params | search.best_trial.user_attrs
    model = make_xgboost(split, seed, **best_parameters).fit(encode(X), y)

    def get_details() -> dict[str, Any]:
        leaf_count = sum(tree.count("leaf=") for tree in model.get_booster().get_dump())
        return {"chosen": best_parameters, "size": leaf_count}

    return FitResult(
        lambda rows: predict_outputs(model, encode(rows)),
        get_details,
        lambda rows: _compute_shap_values(model, encode(rows)),
    )


def train_tuned_booster(split: Split, seed: int, model: str, trials: int) -> FitResult:
    """Tune "XGBoost" or "LightGBM" in `SPACES`, for InterpreTabNet's Table 1 and Figure 4."""
    encode = fit_category_encoder(split.X_train)
    max_rounds = MAX_TREE_COUNT / (split.n_classes if split.n_classes > 2 else 1)

    def fit(split: Split, seed: int, budget_fraction: float, **params: Any) -> FitResult:
        X_train = encode(split.X_train)
        eval_set = [(encode(split.X_val), split.y_val)]
        params.update(n_estimators=int(budget_fraction * max_rounds), early_stopping_rounds=20)
        booster: Any
        if model == "XGBoost":
            booster = make_xgboost(split, seed, **params)
            booster.fit(X_train, split.y_train, eval_set=eval_set, verbose=False)
        else:
            params.update(random_state=seed, subsample_freq=1, verbose=-1, n_jobs=0)
            booster = lightgbm.LGBMClassifier(**params)
            with warnings.catch_warnings(action="ignore"):  # 4.7 prefers eval_X, which 4.6 lacks
                booster.fit(X_train, split.y_train, eval_set=eval_set)

        def get_details() -> dict[str, Any]:
            if split.n_classes > 2:
                return {}
            shap_values = _compute_shap_values(booster, encode(split.X_test[:MAX_SHAP_ROWS]))
            importances = np.abs(shap_values).mean(axis=0).astype(float).round(4)
            return {"shap": dict(zip(X_train.columns, importances.tolist()))}

        return FitResult(lambda X: booster.predict_proba(encode(X)), get_details)

    return tune_hyperparameters(split, seed, model, trials, fit)


def _compute_shap_values(model: Any, X: pd.DataFrame) -> np.ndarray:
    """Run the library's built-in TreeSHAP, and drop the last column, which is the base value."""
    if isinstance(model, xgboost.XGBModel):
        matrix = xgboost.DMatrix(X, enable_categorical=True)
        rounds = (0, getattr(model, "best_iteration", -1) + 1)  # (0, 0) means all rounds
        values = model.get_booster().predict(matrix, pred_contribs=True, iteration_range=rounds)
        return values[..., :-1]
    return model.predict(X, pred_contrib=True)[:, :-1]
