"""Trainers for XNNRules, and an ablation in which boosted trees are its teacher."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from xnn_lib.explanations.metrics import predict_outputs
from xnn_lib.studies.auditing import audit_explanations
from xnn_lib.studies.splits import Split
from xnn_lib.studies.trainer_registry import FitResult
from xnn_lib.xnnrules.estimators import RulesModel, XNNRulesClassifier, XNNRulesRegressor
from xnn_lib.xnnrules.search.training_data import TrainingData
from xnn_lib.xnnrules.teacher import TEACHER_HYPERPARAMETERS


def train_xnnrules(split: Split, seed: int, **params: Any) -> FitResult:
    return _train_model(_get_model_class(split)(random_state=seed, **params), split)


def train_teacher_ablation(split: Split, seed: int, network: bool) -> FitResult:
    """Distill from boosted trees or, with `network`, from their mean with the usual teacher."""

    class AblatedModel(_get_model_class(split)):  # type: ignore[misc]
        def _train_teacher(self, data: TrainingData) -> BoostedTeacher:
            network_teacher = super()._train_teacher(data) if network else None
            return BoostedTeacher(data, self.seed_, network_teacher)

    return _train_model(AblatedModel(random_state=seed), split)


def audit_xnnrules(split: Split, seed: int, state: int) -> FitResult:
    """Audit the column contributions of a default model seeded by `state`."""
    model = XNNRulesClassifier(random_state=state).fit(*split.train_val)

    def compute_contributions(X: pd.DataFrame) -> np.ndarray:
        return model.explain(X).by_column().reindex(columns=X.columns, fill_value=0).to_numpy()

    return audit_explanations(split, model.predict_proba, compute_contributions)


def _get_model_class(split: Split) -> type[RulesModel]:
    return XNNRulesClassifier if split.n_classes else XNNRulesRegressor


def _train_model(model: RulesModel, split: Split) -> FitResult:
    model.fit(*split.train_val, groups=split.groups)
    lengths = model.rules_["n_conditions"]
    details = {"size": len(lengths), "conditions": int(lengths.sum()), "joint": sum(lengths > 1)}
    return FitResult(
        lambda X: predict_outputs(model, X), lambda: details, lambda X: model.explain(X).by_column()
    )


class BoostedTeacher:
    """Boosted trees with a member per fold, like the network teacher; averaged with it if given."""

    def __init__(self, data: TrainingData, seed: int, network_teacher: Any = None) -> None:
        rows = data.real_rows
        self.network_teacher = network_teacher
        self.column_names = [column.name for column in data.columns]
        self.folds = rows.assign_folds(TEACHER_HYPERPARAMETERS.members, seed)
        self.n_outputs = rows.target_matrix.shape[1]
        params = {
            "max_iter": 300,
            "max_leaf_nodes": int(np.clip(len(rows) // 800, 6, 31)),
            "max_features": 0.5,
            "early_stopping": True,
            "categorical_features": [column.kind == "category" for column in data.columns],
            "random_state": seed,
        }
        model_class = HistGradientBoostingClassifier
        if not rows.n_classes:
            model_class = HistGradientBoostingRegressor
            params["loss"] = "poisson" if data.scaler.link == "log" else "squared_error"
        self.members = []
        for fold in range(TEACHER_HYPERPARAMETERS.members):
            train = rows[self.folds != fold]
            X_train = self._stack_columns(train.values)
            self.members.append(model_class(**params).fit(X_train, train.y, train.weights))

    def predict(self, values: dict[str, np.ndarray]) -> np.ndarray:
        """Return predictions of shape (rows, members, outputs)."""
        X = self._stack_columns(values)
        by_member = [predict_outputs(member, X).reshape(len(X), -1) for member in self.members]
        predictions = np.stack(by_member, axis=1)[:, :, -self.n_outputs :]
        if self.network_teacher is None:
            return predictions
        return (predictions + self.network_teacher.predict(values)) / 2

    def _stack_columns(self, values: dict[str, np.ndarray]) -> np.ndarray:
        return np.column_stack([values[name] for name in self.column_names])
