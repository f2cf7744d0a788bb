"""Which rules a fit selects."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from xnn_lib import XNNRulesClassifier, XNNRulesRegressor
from xnn_lib.rules.rule import Rule
from xnn_lib.training import Trainer


def test_rules_are_short(adult_classifier):
    rules = adult_classifier.scorecard_.rules
    assert len(rules) <= 50
    for rule in rules:
        assert len(set(rule.column_names)) == len(rule) <= 3
        categorical = [factor for factor in rule.factors if factor.column.levels]
        assert all(len(factor.value or ()) <= 5 for factor in categorical)


def test_joint_rules_have_no_redundant_factor(adult_classifier, adult):
    values = adult_classifier.schema_.parse_table(adult[0])
    for rule in (rule for rule in adult_classifier.scorecard_.rules if len(rule) > 1):
        for factors in combinations(rule.factors, len(rule) - 1):
            assert (
                Rule(factors).compute_activation(values).sum()
                > rule.compute_activation(values).sum()
            )


def test_rules_are_not_collinear(adult_classifier, adult):
    correlations = np.corrcoef(adult_classifier.explain(adult[0]).activations.T)
    assert np.abs(np.triu(correlations, 1)).max() < 0.99


@pytest.mark.parametrize("seed_count", [3, pytest.param(6, marks=pytest.mark.slow)])
def test_classifier_recovers_true_rules(seed_count, make_uniform_table):
    errors = []
    for seed in range(seed_count):
        X, rng = make_uniform_table(9000, seed)
        scores = 2.0 * ((X["a"] > 60) & (X["b"] <= 50)) - 1.5 * (X["c"] > 70) - 0.5
        model = XNNRulesClassifier().fit(X, rng.random(len(X)) < expit(scores))
        assert len(model.rules_) <= 4
        errors.append(np.abs(model.decision_function(X) - scores).mean())
    assert np.mean(errors) < 0.1


def test_regressor_recovers_true_rules(loan_regressor, loans):
    rules = set(loan_regressor.rules_["rule"])
    assert {"Debtor = 1", "Home = <b>$x$</b>", "Months = -9", "Months = -7"} <= rules
    assert len(rules) == 6
    assert np.abs(loan_regressor.predict(loans[0]) - loans[1]).max() < 0.03


@pytest.mark.parametrize(
    "seed, is_regression", [(0, False), pytest.param(1, False, marks=pytest.mark.slow), (2, True)]
)
def test_joint_rules_match_true_interactions(seed, is_regression):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(12_000, 10)).round(2), columns=list("abcdefghij"))
    main_effects = (
        0.8 * X.a + np.tanh(2 * X.b) - X.c.abs() / 2 + (X.d > 0.5) + X.e**2 / 3 + np.sin(2 * X.f)
    )
    scores = main_effects + 1.5 * ((X.g > 0) & (X.h > 0)) - 1
    if is_regression:
        model = XNNRulesRegressor().fit(X, scores + rng.normal(0, 0.5, len(X)))
    else:
        model = XNNRulesClassifier().fit(X, rng.random(len(X)) < expit(scores))
    joint_columns = [rule.column_names for rule in model.scorecard_.rules if len(rule) > 1]
    assert ["g", "h"] in joint_columns
    assert sum(columns != ["g", "h"] for columns in joint_columns) <= 1


def test_noise_target_gets_few_rules(make_uniform_table):
    X, rng = make_uniform_table(3000)
    model = XNNRulesClassifier().fit(X, rng.random(len(X)) < 0.3)
    assert len(model.rules_) <= 8
    assert model.predict_proba(X)[:, 1].std() < 0.04


@pytest.mark.parametrize("seed", range(4))
def test_separable_labels_are_fitted_without_teacher(seed, make_uniform_table):
    X, _ = make_uniform_table(3000, seed)
    y = ((X["a"] > 30) & (X["b"] > 20)) | (X["c"] > 90) | ((X["d"] <= 5) & (X["e"] > 50))
    assert XNNRulesClassifier(teacher=False).fit(X, y).score(X, y) > 0.995


def test_pruning_keeps_rules_only_if_validation_supports_them(adult):
    X, y, X_val, y_val = adult
    model = XNNRulesClassifier(teacher=False)
    assert len(model.fit(X, y, X_val=X_val, y_val=y_val).rules_) > 10
    shuffled = y_val.sample(frac=1, random_state=0).to_numpy()
    assert len(model.fit(X, y, X_val=X_val, y_val=shuffled).rules_) < 2


def test_or_missing_requires_missing_training_values(make_customers):
    X, y, _ = make_customers(3000)
    X["age"] = X["age"].mask(X["member"] & (X["calls"] > 3))
    rules = XNNRulesClassifier().fit(X, y).scorecard_.rules
    factors = [factor for rule in rules for factor in rule.factors if factor.or_missing]
    assert {factor.column.name for factor in factors} <= {"age", "income"}


def test_teacher_does_not_stop_early_for_rare_class(make_uniform_table, monkeypatch):
    histories = []
    run_training = Trainer.fit

    def record_history(*args):
        histories.append(run_training(*args))

    monkeypatch.setattr(Trainer, "fit", record_history)
    X, _ = make_uniform_table(9000)
    y = (X["a"] > 94) & (X["b"] > 79)
    XNNRulesClassifier(max_rules=1).fit(X, y, sample_weight=np.where(y, 0.001, 1))
    (history,) = histories
    assert (history["validation_loss"] < 2e-3).sum() > 1
