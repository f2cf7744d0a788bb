import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from xnn_lib import XNNTabClassifier, load
from xnn_lib.datasets.deliveries import make_deliveries, true_concepts
from xnn_lib.errors import InputError
from xnn_lib.explanations.concepts import concept_scores


@pytest.fixture(scope="module")
def model(adult):
    return XNNTabClassifier().fit(*adult[:2])


def test_default_model_is_accurate(model, adult):
    assert model.score(*adult[2:]) > 0.845


def test_default_model_has_at_most_four_active_features(model, adult):
    assert (model.activations(adult[2]) > 0).sum(axis=1).max() <= 4


def test_default_model_explains_with_some_false_rules(model, adult):
    assert not model.explain(adult[2]).to_frame()["holds"].all()


def test_history_names_each_stage(model):
    assert model.history_["stage"].unique().tolist() == ["MLP", "dictionary", "decision layer"]


@pytest.mark.parametrize("target", ["income", "relationship"])
def test_explain_decomposes_score_over_listed_rules(adult, target):
    dataset = adult[0].assign(income=adult[1])[:600]
    X = dataset.drop(columns=target)
    model = XNNTabClassifier(max_epochs=3).fit(X, dataset[target])
    terms = model.explain(X).to_frame()
    sums = terms.pivot_table("contribution", "position", "output", aggfunc="sum")
    np.testing.assert_allclose(sums.to_numpy().squeeze(), model.decision_function(X), atol=1e-9)
    assert set(terms["rule"]) <= {"baseline", *model.rules_["rule"]}


@pytest.fixture(scope="module")
def thresholded_model(adult):
    X, y, X_val, y_val = adult
    return XNNTabClassifier(threshold=0.2, max_epochs=3).fit(X, y, X_val=X_val, y_val=y_val)


def evaluate_broadest_feature(model, X):
    """Return its row of `rules_`, where it is active in `X`, and where its rule holds."""
    feature = model.rules_["support"].idxmax()
    explanation = model.explain(X)
    is_active = explanation.activations[:, feature] > model.threshold
    return model.rules_.loc[feature], is_active, explanation.holds[:, feature]


def test_rule_table_measures_coverage_on_training_rows(thresholded_model, adult):
    metrics, is_active, rule_holds = evaluate_broadest_feature(thresholded_model, adult[0])
    assert metrics["support"] == is_active.sum()
    assert metrics["coverage"] == pytest.approx(rule_holds[is_active].mean())


def test_rule_table_measures_quality_on_validation_rows(thresholded_model, adult):
    metrics, is_active, rule_holds = evaluate_broadest_feature(thresholded_model, adult[2])
    assert metrics["recall"] == pytest.approx(rule_holds[is_active].mean())
    assert metrics["precision"] == pytest.approx(is_active[rule_holds].mean())


@pytest.fixture(scope="module")
def numeric_adult(adult):
    return adult[0].select_dtypes("number")[:1500], adult[1][:1500]


@pytest.fixture(scope="module")
def skope_model(numeric_adult):
    return XNNTabClassifier.from_preset("adult", max_epochs=15).fit(*numeric_adult)


@pytest.fixture(scope="module")
def search_model(skope_model, numeric_adult):
    return clone(skope_model).set_params(labeller="search").fit(*numeric_adult)


def test_adult_preset_has_21_features(skope_model):
    assert len(skope_model.rules_) == 21


def test_adult_preset_has_zero_baseline(skope_model, numeric_adult):
    assert not skope_model.explain(numeric_adult[0]).baseline.any()


def test_labeller_does_not_change_activations(skope_model, search_model, numeric_adult):
    X, _ = numeric_adult
    np.testing.assert_array_equal(skope_model.activations(X), search_model.activations(X))


def test_search_labeller_has_higher_f1_than_skope(skope_model, search_model):
    assert search_model.rules_["f1"].mean() > skope_model.rules_["f1"].mean() > 0


def test_explanation_shares_split_contributions_by_rule_status(skope_model, numeric_adult):
    explanation = skope_model.explain(numeric_adult[0])
    terms = explanation.to_frame().query("term >= 0")
    # 0 for a true rule, 1 for a false rule, and 2 for no rule.
    status = np.select([terms["holds"], terms["rule"].str.contains("no rule")], [0, 2], 1)
    totals = terms["contribution"].abs().groupby([terms["row"], status]).sum().unstack(fill_value=0)
    assert totals.shape[1] == 3
    expected = totals.div(totals.sum(axis=1), axis=0)
    np.testing.assert_allclose(explanation.shares().loc[totals.index], expected)


@pytest.mark.parametrize(
    "params",
    [
        {"widths": []},
        {"widths": 8},
        {"dropout": 1},
        {"l1": "big"},
        {"labeller": "x"},
        {"labeller": None, "strict": True},
        {"min_precision": 95},
        {"scaling": "x"},
    ],
    ids=str,
)
def test_fit_error_names_invalid_parameter(params, adult):
    with pytest.raises(InputError, match=f"Parameter '{next(iter(params))}' must be"):
        XNNTabClassifier(**params).fit(adult[0][:50], adult[1][:50])


@pytest.fixture(scope="module")
def strict_model(adult, tmp_path_factory):
    """Saved and loaded, so that the tests also cover the saved gate."""
    path = tmp_path_factory.mktemp("strict") / "model.xnn"
    XNNTabClassifier(strict=True).fit(*adult[:2]).save(path)
    return load(path)


@pytest.fixture(params=[{}, {"age": np.nan, "occupation": "unseen"}], ids=["typical", "unseen"])
def X_test(request, adult):
    return adult[2].assign(**request.param)


def test_strict_model_explains_with_true_rules_only(strict_model, X_test):
    assert strict_model.explain(X_test).to_frame()["holds"].all()


def test_strict_model_explanation_matches_score(strict_model, X_test):
    scores = strict_model.explain(X_test).scores[:, 0]
    np.testing.assert_allclose(scores, strict_model.decision_function(X_test))


def test_strict_model_loses_little_accuracy(strict_model, model, adult):
    assert strict_model.score(*adult[2:]) > model.score(*adult[2:]) - 0.015


def test_strict_model_labels_have_full_recall(strict_model):
    assert (strict_model.rules_["recall"].dropna() == 1).all()


def test_strict_model_ignores_parameter_change_until_refit(strict_model, adult):
    actual = copy.copy(strict_model).set_params(strict=False).predict_proba(adult[2])
    np.testing.assert_array_equal(actual, strict_model.predict_proba(adult[2]))


def test_concept_scores_give_two_thirds_to_unit_that_mixes_two_concepts():
    concepts = pd.DataFrame({"a": np.arange(100) < 10, "b": np.arange(100) >= 90})
    units = np.column_stack([concepts["a"], concepts["a"] | concepts["b"]]).astype(float)
    np.testing.assert_allclose(concept_scores(units, concepts), [[1, 0], [2 / 3, 2 / 3]])


def test_default_dictionary_recovers_concepts_that_neurons_mix():
    model = XNNTabClassifier(labeller=None).fit(*make_deliveries())
    X, _ = make_deliveries(2000, seed=1)
    neuron_score = concept_scores(model.hidden(X), true_concepts(X)).max().mean()
    feature_score = concept_scores(model.activations(X), true_concepts(X)).max().mean()
    assert feature_score > 0.9 > neuron_score
