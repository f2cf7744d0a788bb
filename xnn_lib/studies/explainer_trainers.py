"""Audits of SHAP, LIME and EBM, each from its own package and with default parameters.

`state` is the `random_state` of the model and the explainer. It varies while the split is fixed.
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from xnn_lib.studies.auditing import audit_explanations
from xnn_lib.studies.boosting_trainers import CategoryEncoder, fit_category_encoder, make_xgboost
from xnn_lib.studies.splits import Split
from xnn_lib.studies.trainer_registry import FitResult


def _fit_xgboost(split: Split, seed: int) -> tuple[Any, CategoryEncoder]:
    encode = fit_category_encoder(split.X_train)
    model = make_xgboost(split, seed, n_estimators=1500, early_stopping_rounds=30)
    model.set_params(learning_rate=0.05, max_depth=5, subsample=0.8, colsample_bynode=0.8)
    eval_set = [(encode(split.X_val), split.y_val)]
    return model.fit(encode(split.X_train), split.y_train, eval_set=eval_set, verbose=False), encode


def audit_tree_shap(split: Split, seed: int, state: int) -> FitResult:
    import shap

    model, encode = _fit_xgboost(split, state)
    explainer = shap.TreeExplainer(model)
    return audit_explanations(
        split, lambda X: model.predict_proba(encode(X)), lambda X: explainer(encode(X)).values
    )


def audit_lime(split: Split, seed: int, state: int) -> FitResult:
    from lime.lime_tabular import LimeTabularExplainer

    model, encode = _fit_xgboost(split, state)
    X_train = encode(split.X_train)
    category_dtypes = X_train.select_dtypes("category").dtypes.to_dict()

    def to_array(X: pd.DataFrame) -> np.ndarray:
        """Impute missing numbers, which LIME rejects. A missing category has the code -1."""
        numeric = X.assign(**{name: X[name].cat.codes for name in category_dtypes})
        return numeric.fillna(X_train.median(numeric_only=True)).to_numpy(float)

    def predict_array(array: np.ndarray) -> np.ndarray:
        X = pd.DataFrame(array, columns=X_train.columns)
        for name, dtype in category_dtypes.items():
            X[name] = pd.Categorical.from_codes(X[name].astype(int), dtype=dtype)
        return model.predict_proba(X)

    categorical_indices = X_train.columns.get_indexer(list(category_dtypes)).tolist()
    explainer = LimeTabularExplainer(
        to_array(X_train), categorical_features=categorical_indices, random_state=state
    )

    def compute_weights(X: pd.DataFrame) -> np.ndarray:
        rows = to_array(encode(X))
        weights = [dict(explainer.explain_instance(row, predict_array).as_map()[1]) for row in rows]
        return pd.DataFrame(weights, columns=range(X.shape[1])).fillna(0).to_numpy(float)

    return audit_explanations(split, lambda X: model.predict_proba(encode(X)), compute_weights)


def audit_ebm(split: Split, seed: int, state: int) -> FitResult:
    """Audit an EBM, attributing half of a pairwise term's score to each of its columns."""
    from interpret.glassbox import ExplainableBoostingClassifier

    with warnings.catch_warnings(action="ignore"):  # that its plots omit missing values
        model = ExplainableBoostingClassifier(random_state=state, n_jobs=1).fit(*split.train_val)
    column_indices = np.arange(split.X_train.shape[1])
    weights = np.array([np.isin(column_indices, term) / len(term) for term in model.term_features_])
    return audit_explanations(split, model.predict_proba, lambda X: model.eval_terms(X) @ weights)
