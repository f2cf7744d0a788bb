"""The parameters that constrain the terms."""

import numpy as np
import pytest
from scipy.special import expit

from xnn_lib import XNNRulesClassifier, XNNRulesRegressor, load
from xnn_lib.errors import InputError


@pytest.mark.parametrize(
    "estimator_class, teacher, max_rules, seed",
    [
        (XNNRulesClassifier, True, 15, 0),
        (XNNRulesClassifier, False, 15, 1),
        (XNNRulesRegressor, True, 15, 0),
        (XNNRulesRegressor, False, 15, 1),
        (XNNRulesRegressor, False, 15, 2),
        *(
            pytest.param(estimator_class, True, 50, seed, marks=pytest.mark.slow)
            for estimator_class in (XNNRulesClassifier, XNNRulesRegressor)
            for seed in range(3)
        ),
    ],
)
def test_monotone_holds_against_data(estimator_class, teacher, max_rules, seed, make_uniform_table):
    X, rng = make_uniform_table(1500, seed)
    y = 2 * np.sin(X["a"] / 8) + np.cos(X["b"] / 10) * (X["c"] > 50) + X["a"] / 40 - X["b"] / 40
    X = X.mask(rng.random(X.shape) < 0.05)
    if estimator_class is XNNRulesClassifier:
        y = rng.random(len(X)) < expit(y)
    model = estimator_class(monotone={"a": 1, "b": -1}, teacher=teacher, max_rules=max_rules)
    model.fit(X, y)
    for fitted in (model, model.without(0, X, y)):
        for name, direction in model.monotone.items():
            sweep = X.loc[np.repeat(range(60), 102)].assign(**{name: np.tile(range(-1, 101), 60)})
            changes = direction * np.diff(fitted.explain(sweep).scores.reshape(60, 102))
            assert changes.min() > -1e-12
            assert changes.max() > 0


def test_monotone_excludes_special_codes(loans, tmp_path):
    X, _, y = loans
    model = XNNRulesClassifier(special={"Months": [-7, -9]}, monotone={"Months": 1}, teacher=False)
    model.fit(X, y)
    model.save(tmp_path / "model.xnn")
    for fitted in (load(tmp_path / "model.xnn"), model.refit(X, y)):
        scores = fitted.decision_function(X.iloc[[0] * 23].assign(Months=[-9, -7, -8, *range(20)]))
        assert np.diff(scores[2:]).min() >= 0
        assert scores[0] > scores[-1] > scores[3] > scores[1]


def test_slopes_false_gives_binary_activations(loans):
    X, _, y = loans
    model = XNNRulesClassifier(slopes=False, teacher=False).fit(X, y)
    assert set(np.unique(model.explain(X).activations)) == {0, 1}


def test_min_support_applies_to_both_sides_of_rule(loans):
    X, _, y = loans
    model = XNNRulesClassifier(slopes=False, min_support=600).fit(X, y)
    assert model.rules_["support"].between(600, len(X) - 600).all()


def test_default_min_support_is_ten_rows(adult_classifier):
    assert adult_classifier.rules_["support"].min() >= 10


def test_five_rows_cannot_decide_prediction(make_uniform_table):
    X, rng = make_uniform_table(2000)
    y = rng.random(len(X)) < 0.1
    X.loc[:4, "a"] = 1000
    y[:5] = True
    assert XNNRulesClassifier().fit(X, y).predict_proba(X[:5])[:, 1].max() < 0.5


@pytest.fixture(scope="module")
def multiclass_fit(adult):
    X, y = adult[0].drop(columns="relationship")[:3000], adult[0]["relationship"][:3000]
    return XNNRulesClassifier(max_rules=4, max_conditions=2, teacher=False).fit(X, y), X, y


def test_size_limits_apply_to_each_class(multiclass_fit):
    rules = multiclass_fit[0].rules_
    assert rules.groupby("output").size().max() == 4
    assert rules["n_conditions"].max() == 2


def test_small_multiclass_model_is_accurate(multiclass_fit):
    model, X, y = multiclass_fit
    assert model.score(X, y) > 0.72
    assert model.without(0, X, y).score(X, y) > 0.6


@pytest.mark.parametrize(
    "parameters, message",
    [
        ({"monotone": {"Home": 1}}, "monotone.*'Home'"),
        ({"monotone": {"Incomee": 1}}, "Did you mean 'Income'"),
        ({"monotone": {"Income": 2}}, r"monotone\['Income'\].*got 2"),
        ({"special": {"Home": [1]}}, "special.*'Home'"),
        ({"special": {"Months": ["none"]}}, r"special\['Months'\].*'none'"),
        ({"special": {"Monhts": [1]}}, "Did you mean 'Months'"),
        ({"min_support": 0}, "min_support"),
    ],
)
def test_fit_rejects_invalid_constraint(parameters, message, loans):
    with pytest.raises(InputError, match=message):
        XNNRulesClassifier(**parameters).fit(loans[0][:100], loans[2][:100])
