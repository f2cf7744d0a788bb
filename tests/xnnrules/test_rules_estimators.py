"""The methods that the XNNRules estimators add to those of every estimator."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import VotingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier

from xnn_lib import XNNRulesClassifier, XNNRulesRegressor, load
from xnn_lib.errors import InputError

FAST = {"teacher": False, "max_rules": 2}


@pytest.mark.parametrize("estimator_class", [XNNRulesClassifier, XNNRulesRegressor])
def test_docstring_lists_every_parameter(estimator_class):
    args_section = estimator_class.__doc__.split("Args:")[1].split("Attributes:")[0]
    documented = re.findall(r"^    (\w+) \(.+?\): ", args_section, re.MULTILINE)
    assert sorted(documented) == sorted(estimator_class().get_params())


def test_predict_proba_ranks_adult_accurately(adult_classifier, adult):
    probabilities = adult_classifier.predict_proba(adult[2])[:, 1]
    assert roc_auc_score(adult[3] == ">50K", probabilities) > 0.905


def test_predict_proba_is_calibrated(adult_classifier, adult):
    probabilities = adult_classifier.predict_proba(adult[2])[:, 1]
    residuals = (adult[3] == ">50K") - probabilities
    quintiles = pd.qcut(probabilities, 5, labels=False)
    assert residuals.groupby(quintiles).mean().abs().max() < 0.05


def test_decision_function_is_unchanged_by_batching(adult_classifier, adult):
    indices = np.arange(130_000) % 3000  # more rows than one batch
    expected = adult_classifier.decision_function(adult[2])[indices]
    actual = adult_classifier.decision_function(adult[2].iloc[indices])
    np.testing.assert_array_equal(actual, expected)


def test_prediction_imports_no_training_dependency(loan_regressor, adult_classifier, tmp_path):
    loan_regressor.save(tmp_path / "regressor.xnn")
    adult_classifier.save(tmp_path / "classifier.xnn")
    script = """if True:
        import sys, xnn_lib
        for path in sys.argv[1:]:
            model = xnn_lib.load(path)
            X = [[None] * model.n_features_in_]
            model.predict(X), model.explain(X), model.to_html(), model.to_sql("t")
        print(*sys.modules)
    """
    command = [sys.executable, "-c", script, *tmp_path.glob("*.xnn")]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert {"numpy", "numba", "torch", "matplotlib"} & set(modules) == {"numpy"}


def test_predict_imputes_median_or_mode(loan_regressor, loans):
    X = loans[0]
    expected = loan_regressor.predict(X[:50].assign(Income=X["Income"].median(), Home="own"))
    actual = loan_regressor.predict(X[:50].assign(Income=np.nan, Home=None))
    np.testing.assert_array_equal(actual, expected)


def test_refit_keeps_terms(loan_regressor, loans):
    refitted = loan_regressor.refit(loans[0], 2 * loans[1] + 7)
    assert sorted(refitted.rules_["rule"]) == sorted(loan_regressor.rules_["rule"])


def test_refit_fits_new_target_in_copy(loan_regressor, loans):
    X, scores, _ = loans
    original = loan_regressor.predict(X)
    refitted = loan_regressor.refit(X, 2 * scores + 7)
    np.testing.assert_allclose(refitted.predict(X), 2 * original + 7, atol=0.15)
    np.testing.assert_array_equal(loan_regressor.predict(X), original)


@pytest.fixture(scope="module")
def without_first_rule(adult_classifier, adult):
    return adult_classifier.without(adult_classifier.rules_["rule"][0], *adult[:2])


def test_without_removes_named_rule_from_copy(without_first_rule, adult_classifier):
    assert set(without_first_rule.rules_["rule"]) == set(adult_classifier.rules_["rule"][1:])


def test_without_refits_other_weights(without_first_rule, adult):
    mean_probability = without_first_rule.predict_proba(adult[0])[:, 1].mean()
    assert mean_probability == pytest.approx((adult[1] == ">50K").mean(), abs=0.015)


def test_without_rejects_unknown_rule(adult_classifier, adult):
    with pytest.raises(InputError, match="'age > 1000'"):
        adult_classifier.without("age > 1000", *adult[:2])


def test_plot_budget_shows_auc_increasing_with_rule_count(adult):
    ax = XNNRulesClassifier(teacher=False).plot_budget(*adult[:2], budgets=[1, 4, 12])
    rule_counts, aucs = ax.lines[0].get_data()
    assert list(rule_counts) == [1, 4, 12]
    assert aucs[0] < aucs[1] < aucs[2]


def test_with_cutoff_changes_only_predictions(adult_classifier, adult):
    model = adult_classifier.with_cutoff("<=50K", 0.9)
    probabilities = adult_classifier.predict_proba(adult[2])
    np.testing.assert_array_equal(model.predict(adult[2]) == "<=50K", probabilities[:, 0] >= 0.9)
    np.testing.assert_array_equal(model.predict_proba(adult[2]), probabilities)
    assert adult_classifier.threshold is None


def test_cutoff_persists_in_derived_models(adult_classifier, adult, tmp_path):
    X, y = adult[0][:800], adult[1][:800]
    model = adult_classifier.with_cutoff(">50K", 0.1).set_params(**FAST)
    model.save(tmp_path / "model.xnn")
    for derived in (clone(model).fit(X, y), model.without(0, X, y), load(tmp_path / "model.xnn")):
        expected = derived.predict_proba(X)[:, 1] >= 0.1
        np.testing.assert_array_equal(derived.predict(X) == ">50K", expected)


@pytest.mark.parametrize(
    "parameters, message",
    [
        ({"threshold": 0.3}, "positive=None"),
        ({"positive": ">50k"}, "Did you mean '>50K'"),
        ({"positive": ">50K", "threshold": 30}, r"in \(0, 1\)"),
    ],
)
def test_fit_rejects_invalid_cutoff(parameters, message, adult):
    with pytest.raises(InputError, match=message):
        XNNRulesClassifier(**parameters).fit(adult[0][:200], adult[1][:200])


@pytest.fixture
def numeric_labels(rng):
    X = pd.DataFrame({"a": rng.normal(size=400)})
    return X, np.where(X["a"] + rng.normal(size=400) > 0, 1, 2)


def test_threshold_wrapper_refers_to_original_label(numeric_labels):
    X, y = numeric_labels
    ensemble = VotingClassifier([("rules", XNNRulesClassifier(**FAST))], voting="soft")
    wrapper = FixedThresholdClassifier(ensemble, threshold=0.3, pos_label=1).fit(X, y)
    expected = XNNRulesClassifier(positive=1, threshold=0.3, **FAST).fit(X, y).predict(X)
    np.testing.assert_array_equal(wrapper.predict(X), expected)


def test_renumbered_positive_label_suggests_threshold_wrapper(numeric_labels):
    ensemble = VotingClassifier([("rules", XNNRulesClassifier(positive=2, threshold=0.3))])
    with pytest.raises(InputError, match="FixedThresholdClassifier"):
        ensemble.fit(*numeric_labels)
