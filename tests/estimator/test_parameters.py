"""Each estimator checks its constructor parameters against its constraint table."""

import numpy as np
import pandas as pd
import pytest
import torch

import xnn_lib
from xnn_lib.errors import InputError
from xnn_lib.estimator.parameters import check_parameters, collect_constraints

ESTIMATOR_CLASSES = [
    getattr(xnn_lib, name) for name in xnn_lib.__all__ if name.endswith(("Classifier", "Regressor"))
]
X = pd.DataFrame({"a": np.arange(40) % 8})
y = np.arange(40) % 2


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_constraint_table_covers_every_parameter(estimator_class):
    assert set(collect_constraints(estimator_class)) == set(estimator_class().get_params())


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_fit_rejects_module_as_any_parameter(estimator_class):
    for name in estimator_class().get_params():
        with pytest.raises(InputError, match=f"Parameter '{name}'|has no class"):
            estimator_class(**{name: torch.nn.Linear(1, 1)}).fit(X, y)


def test_constraint_error_is_specific():
    with pytest.raises(InputError, match="'slopes'.*boolean.*'no'"):
        xnn_lib.XNNRulesClassifier(slopes="no").fit(X, y)


@pytest.mark.parametrize(
    "estimator_class, name, value",
    [
        (xnn_lib.XNNRulesClassifier, "max_rules", True),
        (xnn_lib.XNNRulesClassifier, "max_rules", [5]),
        (xnn_lib.XNNRulesClassifier, "threshold", 1.0),
        (xnn_lib.XNNRulesClassifier, "monotone", [1]),
        (xnn_lib.XNNRulesRegressor, "random_state", -1),
        (xnn_lib.XNNRulesRegressor, "device", "gpu"),
        (xnn_lib.XNNRulesRegressor, "device", "cuda:x"),
        (xnn_lib.XNNTabClassifier, "dropout", (0.1, 1.0)),
        (xnn_lib.XNNTabClassifier, "alpha", float("nan")),
        (xnn_lib.TabNetClassifier, "gamma", float("inf")),
        (xnn_lib.InterpreTabNetClassifier, "strict", "False"),
    ],
)
def test_check_parameters_rejects_invalid_value(estimator_class, name, value):
    with pytest.raises(InputError, match=f"Parameter '{name}' must be"):
        check_parameters(estimator_class(**{name: value}))


def test_regressor_names_text_target_once():
    y = pd.Series(["a", "b", "c"] * 20, name="status")
    with pytest.raises(InputError, match="^The target 'status' must hold numbers"):
        xnn_lib.XNNRulesRegressor().fit(pd.DataFrame({"x": [1, 2, 3] * 20}), y)


def test_fit_accepts_third_party_types():
    model = xnn_lib.XNNRulesClassifier(
        max_rules=np.int64(1),
        teacher=np.False_,
        categorical=np.array([True]),
        device=torch.device("cpu"),
        verbose=0,
    )
    assert model.fit(X, y).score(X, y) == 1


def test_refit_checks_parameter_changed_after_fit():
    model = xnn_lib.XNNRulesClassifier(teacher=False).fit(X, y)
    with pytest.raises(InputError, match="Parameter 'teacher'"):
        model.set_params(teacher="no").refit(X, y)
