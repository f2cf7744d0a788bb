"""Every estimator passes scikit-learn's own checks."""

import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import xnn_lib

SMALL_TABNET = {"n_steps": 2, "n_shared": 1, "n_independent": 0}
MODELS = [
    xnn_lib.XNNTabClassifier(max_epochs=3, learning_rate=0.05, averaging=2, widths=(8, 4)),
    xnn_lib.XNNRulesClassifier(max_rules=4),
    xnn_lib.XNNRulesRegressor(max_rules=2),
    xnn_lib.TabNetClassifier(max_epochs=3, **SMALL_TABNET),
    xnn_lib.InterpreTabNetClassifier(max_epochs=3, **SMALL_TABNET),
    xnn_lib.InterpreTabNetClassifier(strict=True, max_epochs=5),
]
LARGER_MODELS = [
    xnn_lib.XNNTabClassifier(max_epochs=15),
    xnn_lib.XNNRulesClassifier(),
    xnn_lib.XNNRulesRegressor(),
    xnn_lib.TabNetClassifier(max_epochs=10),
    xnn_lib.InterpreTabNetClassifier(),
    xnn_lib.InterpreTabNetClassifier(strict=True),
]
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": "the internal validation split differs"
}
# The other checks test the interface, for which one epoch is enough.
ACCURACY_CHECKS = {"check_classifiers_train", "check_classifiers_classes"}
# These fit many times or on many rows. The others still train XNNRules' teacher, on edge cases.
COSTLY_CHECKS = ACCURACY_CHECKS | {
    "check_regressors_train",
    "check_classifier_data_not_an_array",
    "check_regressor_data_not_an_array",
    "check_dtype_object",
    "check_estimators_dtypes",
}


@parametrize_with_checks(MODELS, expected_failed_checks=lambda _: EXPECTED_FAILURES)
def test_estimator_passes_sklearn_check(estimator, check):
    if "max_epochs" in estimator.get_params() and check.func.__name__ not in ACCURACY_CHECKS:
        estimator = clone(estimator).set_params(max_epochs=1)
    if "teacher" in estimator.get_params() and check.func.__name__ in COSTLY_CHECKS:
        estimator = clone(estimator).set_params(teacher=False)
    check(estimator)


@pytest.mark.slow
@parametrize_with_checks(LARGER_MODELS, expected_failed_checks=lambda _: EXPECTED_FAILURES)
def test_larger_estimator_passes_sklearn_check(estimator, check):
    check(estimator)
