"""The explanation of a prediction: contributions by term, and Shapley values by column."""

import re
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from xnn_lib import XNNRulesClassifier, XNNRulesRegressor, load
from xnn_lib.explanations.faithfulness import faithfulness

ROW_WEIGHTS = 1 + np.arange(2000) % 3


@pytest.fixture(scope="module")
def dataset():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 100, (2000, 3)), columns=list("abc"))
    X["b"] = (X["a"] + X["b"]) // 2  # so that means of products are not products of means
    X["d"] = rng.choice(["x", "y", None], 2000)
    interaction = (X["a"] > 50) * (X["b"] / 50) * (X["d"] == "x")
    return X, 3 * interaction + X["c"] / 50 + X["d"].isna() + rng.normal(0, 0.1, 2000)


@pytest.fixture(scope="module", params=["binary", "multiclass", "log link"])
def loaded_model(request, dataset, tmp_path_factory):
    """Return a model with joint rules, after a round trip through a file."""
    X, y = dataset
    if request.param == "log link":
        model = XNNRulesRegressor(link="log", teacher=False).fit(X, np.exp(y / 3), ROW_WEIGHTS)
        assert model.rules_["n_conditions"].max() == 3
    else:
        labels = pd.qcut(y, 2 if request.param == "binary" else 3, labels=False)
        model = XNNRulesClassifier(teacher=False).fit(X, labels, ROW_WEIGHTS)
        assert model.rules_["n_conditions"].max() >= 2
    path = tmp_path_factory.mktemp("model") / "model.xnn"
    model.save(path)
    return load(path)


def compute_mean_scores(model, X):
    return np.average(model.explain(X).scores, axis=0, weights=ROW_WEIGHTS)


def compute_shapley_values(model, X, row):
    """Return (outputs, columns), by scoring all of `X` with every subset of the row's values."""
    mean_scores = {
        frozenset(subset): compute_mean_scores(model, X.assign(**row[list(subset)]))
        for size in range(5)
        for subset in combinations(X, size)
    }
    shapley_values = {
        name: sum(
            (mean_scores[subset | {name}] - mean_scores[subset]) / (4 * comb(3, len(subset)))
            for subset in mean_scores
            if name not in subset
        )
        for name in X
    }
    return pd.DataFrame(shapley_values)


def test_by_column_equals_brute_force_shapley_values(loaded_model, dataset):
    X = dataset[0]
    rows = X[:3].set_axis(list("pqr"))
    explanation = loaded_model.explain(rows)
    for label, row in rows.iterrows():
        actual = pd.DataFrame(
            [explanation.by_column(output).loc[label] for output in explanation.outputs]
        )
        expected = compute_shapley_values(loaded_model, X, row)
        np.testing.assert_allclose(actual.reindex(columns=X.columns).fillna(0), expected, atol=1e-9)


def test_typical_is_weighted_mean_score(loaded_model, dataset):
    expected = compute_mean_scores(loaded_model, dataset[0])
    np.testing.assert_allclose(loaded_model.explain(dataset[0][:1]).typical, expected)


def test_by_column_sums_to_scores(loaded_model, dataset):
    explanation = loaded_model.explain(dataset[0][:20])
    for i, output in enumerate(explanation.outputs):
        totals = explanation.by_column(output).sum(axis=1) + explanation.typical[i]
        np.testing.assert_allclose(totals, explanation.scores[:, i])


def test_term_contributions_sum_to_model_output(loaded_model, dataset):
    X = dataset[0]
    contributions = loaded_model.explain(X).to_frame()
    totals = contributions.pivot_table("contribution", "position", "output", aggfunc="sum")
    if isinstance(loaded_model, XNNRulesRegressor):
        expected = np.log(loaded_model.predict(X))
    else:
        expected = loaded_model.decision_function(X)
    np.testing.assert_allclose(totals.squeeze(), expected, atol=1e-12)


def test_to_frame_lists_only_active_terms(adult_classifier, adult):
    contributions = adult_classifier.explain(adult[2]).to_frame()
    assert contributions["holds"].all()
    assert contributions["activation"].between(0, 1, "right").all()


def test_explanation_with_slopes_is_faithful(adult_classifier, adult):
    explanation = adult_classifier.explain(adult[2])
    assert 0 < explanation.activations[explanation.holds].min() < 0.5
    metrics = faithfulness(explanation).drop("constant_agrees")
    is_error_rate = metrics.index.isin(["false_share", "unlabelled_share"])
    np.testing.assert_allclose(metrics, np.where(is_error_rate, 0, 1))


@pytest.fixture(scope="module")
def inactive_rule_explanation():
    X = pd.DataFrame({"gain": [0, 0, 0, 9000] * 100, "age": np.arange(400) % 7})
    y = pd.Series(8.0 * (X["gain"] > 0) + 1, name="pay")
    return XNNRulesRegressor(max_rules=1, link="identity", teacher=False).fit(X, y).explain(X[:1])


def test_text_shows_contribution_of_inactive_rule(inactive_rule_explanation):
    labels, amounts = zip(*inactive_rule_explanation.explain_row().format_rows())
    assert labels[1] == "gain = 0"
    assert amounts == ("3", "-2", "1")
    assert "pay is predicted to be 1" in repr(inactive_rule_explanation)


def test_html_shows_contribution_of_inactive_rule(inactive_rule_explanation):
    page = BeautifulSoup(inactive_rule_explanation._repr_html_(), "html.parser")
    assert [cell.text for cell in page.table.select("td")][2:4] == ["gain = 0", "-2"]
    assert page.details.td.text == "baseline"


def test_plot_shows_contribution_of_inactive_rule(inactive_rule_explanation):
    assert inactive_rule_explanation.plot().get_yticklabels()[1].get_text() == "gain = 0"


def test_explanation_states_imputed_values_only_for_missing_ones(loan_regressor, loans):
    X = loans[0][:2].assign(Income=[np.nan, 30], Home=[None, "rent"])
    explanation = loan_regressor.explain(X)
    labels = "\n".join(dict(explanation.explain_row(0).contributions))
    assert re.search("Income: .* as 120", labels)
    assert re.search("Home: .* as own", labels)
    assert {"Income = 30", "Home = rent"} < set(dict(explanation.explain_row(1).contributions))


def test_explanation_refers_to_positive_class(dataset):
    X, y = dataset
    model = XNNRulesClassifier(teacher=False, positive="a").fit(X, np.where(y > 1.5, "a", "b"))
    explanation = model.explain(X)
    i = np.abs(explanation.scores[:, 0] - 1).argmin()
    assert explanation.explain_row(i).score == pytest.approx(-model.decision_function(X)[i])
    assert explanation.explain_row(i).prediction_text.endswith(
        f"= a is {model.predict_proba(X)[i, 0]:.0%}"
    )
    pd.testing.assert_frame_equal(explanation.by_column("a"), -explanation.by_column())


@pytest.fixture(scope="module")
def multiclass_explanation(dataset):
    X, y = dataset
    model = XNNRulesClassifier(teacher=False, max_rules=8)
    return model.fit(X, pd.qcut(y, 4, labels=list("WXYZ"))).explain(X[:20])


def test_multiclass_explanation_compares_top_two_classes(multiclass_explanation):
    for i, scores in enumerate(multiclass_explanation.scores):
        *_, second, first = scores.argsort()
        breakdown = multiclass_explanation.explain_row(i)
        assert breakdown.score == pytest.approx(scores[first] - scores[second])
        assert list(filter(str.isupper, breakdown.scale_label)) == ["WXYZ"[first], "WXYZ"[second]]


def test_multiclass_by_column_defaults_to_predicted_class(multiclass_explanation):
    scores = multiclass_explanation.scores
    totals = multiclass_explanation.by_column().sum(axis=1)
    typical_scores = multiclass_explanation.typical[scores.argmax(axis=1)]
    np.testing.assert_allclose(totals + typical_scores, scores.max(axis=1))


@pytest.mark.parametrize("adjustment", ["exposure", "floor at zero"])
def test_by_column_includes_adjustment(adjustment, dataset):
    X, y = dataset
    model = XNNRulesRegressor(teacher=False, max_rules=8, max_conditions=1)
    exposure = X["a"] + 1 if adjustment == "exposure" else None
    model.set_params(link="identity" if exposure is None else "log")
    explanation = model.fit(X, (y - 1).clip(0), exposure=exposure).explain(X, exposure=exposure)
    assert explanation.by_column().columns[-1] == adjustment
    totals = explanation.by_column().sum(axis=1) + explanation.typical
    np.testing.assert_allclose(totals, explanation.scores[:, 0], atol=1e-9)
    assert explanation.explain_row(5).score == pytest.approx(explanation.scores[5, 0])
