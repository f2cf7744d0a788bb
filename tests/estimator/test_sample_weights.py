"""Sample weights: counts in a frequency table, and otherwise ratios."""

import numpy as np
import pandas as pd
import pytest

from xnn_lib import TabNetClassifier, XNNRulesClassifier, XNNRulesRegressor, XNNTabClassifier
from xnn_lib.errors import InputWarning
from xnn_lib.estimator import row_expansion
from xnn_lib.estimator.row_expansion import is_frequency_table
from xnn_lib.xnnrules.prediction_intervals import compute_weighted_quantiles

FAST_PARAMETERS = {"teacher": False, "max_rules": 4}
CELLS = pd.MultiIndex.from_product(
    [list("abcd"), list("mf"), [0, 1]], names=["ward", "sex", "y"]
).to_frame(index=False)
X = CELLS[["ward", "sex"]]
y = CELLS["y"]
PROBABILITIES = np.where(X["sex"] == "f", 0.8, 0.1)
COUNTS = np.round(50 * np.where(y, PROBABILITIES, 1 - PROBABILITIES))
EXPANDED_INDEX = X.index.repeat(COUNTS.astype(int))


@pytest.mark.parametrize(
    "frame, labels, weights",
    [
        (X, y, COUNTS),
        (pd.get_dummies(X), y, COUNTS),
        (X, y, COUNTS * (np.arange(16) % 5 > 0)),
        (X[:4][["sex"]], y[:4], COUNTS[:4]),
        (X[::2], PROBABILITIES[::2], COUNTS[::2]),
        (X[["ward"]], y, COUNTS * (np.arange(16) % 5 > 0)),
        (X.loc[[*X.index, 0]], y[[*X.index, 0]], np.r_[COUNTS, 7]),
    ],
    ids=["complete", "one-hot", "zero counts", "two by two", "cell means", "omitted", "repeated"],
)
def test_is_frequency_table_accepts_aggregated_rows(frame, labels, weights):
    assert is_frequency_table(frame, labels, weights)


@pytest.mark.parametrize(
    "column_count, level_count, target_level_count",
    [(2, 3, 2), (25, 3, 2), (1, 10**9, 2), (2, 3, 10**9)],
    ids=["repeated rows", "distinct at random", "continuous column", "continuous target"],
)
def test_is_frequency_table_rejects_survey_weights(column_count, level_count, target_level_count):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(level_count, size=(500, column_count)))
    labels = rng.integers(target_level_count, size=500)
    assert not is_frequency_table(frame, labels, rng.integers(1, 900, 500).astype(float))


def test_is_frequency_table_rejects_balanced_experiment():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"plot": np.arange(400) % 50})
    assert not is_frequency_table(frame, rng.integers(2, size=400), rng.integers(1, 90, 400))


@pytest.mark.parametrize("column", [{"id": np.arange(32) + 500}, {"rownames": np.arange(32) + 1}])
def test_identifier_column_does_not_hide_frequency_table(column):
    frame = pd.concat([X, X]).assign(**column)
    with pytest.warns(InputWarning, match="dropped 1 column"):
        model = XNNRulesClassifier(**FAST_PARAMETERS).fit(frame, np.tile(y, 2), np.tile(COUNTS, 2))
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], PROBABILITIES, atol=0.02)


@pytest.fixture
def individuals():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(3, size=(200, 2)), columns=["a", "b"])
    return frame, rng.random(200) < 0.1 + 0.35 * frame["a"], rng


def test_large_whole_weights_used_as_ratios_emit_warning(individuals):
    frame, labels, rng = individuals
    with pytest.warns(InputWarning, match="only their ratios"):
        XNNRulesClassifier(**FAST_PARAMETERS).fit(frame, labels, rng.integers(1, 900, 200))


@pytest.mark.filterwarnings("error::xnn_lib.errors.InputWarning")
@pytest.mark.parametrize("max_weight", [2, 4])
def test_scale_of_weights_on_individuals_has_no_effect(individuals, max_weight):
    frame, labels, rng = individuals
    weights = rng.integers(1, max_weight + 1, 200)
    expected = (
        XNNRulesClassifier(**FAST_PARAMETERS).fit(frame, labels, weights).predict_proba(frame)
    )
    model = XNNRulesClassifier(**FAST_PARAMETERS).fit(frame, labels, 10 * weights)
    np.testing.assert_allclose(model.predict_proba(frame), expected)


def test_is_frequency_table_rejects_fractional_weights():
    assert not is_frequency_table(X, y, COUNTS + 0.5)


@pytest.mark.parametrize(
    "model",
    [
        XNNRulesClassifier(**FAST_PARAMETERS),
        XNNTabClassifier(max_epochs=2),
        TabNetClassifier(max_epochs=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_fit_on_counts_equals_fit_on_expanded_rows(model):
    expected = model.fit(X.loc[EXPANDED_INDEX], y[EXPANDED_INDEX]).predict_proba(X)
    np.testing.assert_allclose(model.fit(X, y, COUNTS).predict_proba(X), expected)


def test_refit_on_counts_equals_refit_on_expanded_rows():
    model = XNNRulesClassifier(**FAST_PARAMETERS).fit(X, y, COUNTS)
    expected = model.refit(X.loc[EXPANDED_INDEX], y[EXPANDED_INDEX]).rules_
    pd.testing.assert_frame_equal(model.refit(CELLS.assign(n=COUNTS), y, COUNTS).rules_, expected)


def test_expand_rows_bounds_row_count():
    expansion = row_expansion.expand_rows(X, y, COUNTS * 1e9, None)
    assert len(expansion.indices) <= row_expansion.MAX_EXPANDED_ROW_COUNT + len(X)


def test_support_counts_observations_above_expansion_limit(monkeypatch):
    monkeypatch.setattr(row_expansion, "MAX_EXPANDED_ROW_COUNT", 500)
    model = XNNRulesClassifier(**FAST_PARAMETERS).fit(X, y, COUNTS * 1000)
    assert model.rules_["support"].tolist() == [COUNTS.sum() * 1000 / 2]


def test_rule_outcome_uses_weights():
    frame = pd.DataFrame({"a": np.arange(600) % 2})
    labels = np.random.default_rng(0).random(600) < 0.1 + 0.5 * frame["a"]
    weights = np.where(labels, 4.5, 1)
    model = XNNRulesClassifier(**FAST_PARAMETERS).fit(frame, labels, weights)
    is_covered = model.explain(frame).holds[:, 0]
    expected = np.average(labels[is_covered], weights=weights[is_covered])
    assert model.rules_["outcome"][0] == pytest.approx(expected)


def test_prediction_interval_uses_weights():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=2000)})
    is_noisy = rng.random(2000) < 0.2
    target = frame["a"] + rng.normal(size=2000) * np.where(is_noisy, 5, 0.5)
    weights = np.where(is_noisy, 50.5, 1)
    lower, upper = (
        XNNRulesRegressor(**FAST_PARAMETERS).fit(frame, target, weights).predict_interval(frame).T
    )
    coverage = np.average(target.between(lower, upper), weights=weights)
    assert coverage == pytest.approx(0.9, abs=0.03)


def test_weighted_quantiles_equal_numpy_for_uniform_weights():
    values = np.random.default_rng(0).normal(size=37)
    levels = np.linspace(0, 1, 11)
    quantiles = compute_weighted_quantiles(values, np.full(37, 0.3), levels)
    np.testing.assert_allclose(quantiles, np.quantile(values, levels))


def test_salience_uses_weights():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(140, 3)))
    model = TabNetClassifier(max_epochs=1).fit(frame, frame[0] > 0)
    validation = model.read_rows(frame[:2], frame[0][:2] > 0, [3.0, 1.0])
    model._average_masks(validation)
    expected = np.average(model.masks(frame[:2]), axis=0, weights=[3, 1])
    np.testing.assert_allclose(model.salience_, expected)
