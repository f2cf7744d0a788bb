"""A regression's baseline, its floor at zero and its ceiling at one."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from xnn_lib import XNNRulesRegressor, load

pytestmark = pytest.mark.filterwarnings("error::xnn_lib.errors.InputWarning")

FAST = {"teacher": False, "max_rules": 6, "max_conditions": 1}


def test_log_link_predictions_sum_to_targets(price_regressor, make_houses):
    X, y = make_houses(3000)
    assert price_regressor.predict(X).sum() == pytest.approx(y.sum(), rel=1e-3)


@pytest.fixture(scope="module")
def non_negative_fit(make_uniform_table):
    X, rng = make_uniform_table(2000)
    y = (X["a"] + X["b"] - 70 + rng.normal(0, 5, 2000)).clip(0)
    return XNNRulesRegressor(link="identity", **FAST).fit(X, y), X, y


def test_non_negative_target_has_floor(non_negative_fit):
    model, X, _ = non_negative_fit
    assert model.predict(X).min() == 0


def test_floored_predictions_sum_to_targets(non_negative_fit):
    model, X, y = non_negative_fit
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=1e-3)


def test_explanation_includes_floor(non_negative_fit):
    model, X, _ = non_negative_fit
    contributions = model.explain(X).to_frame()
    totals = contributions.groupby("position")["contribution"].sum()
    np.testing.assert_allclose(totals, model.predict(X), atol=1e-9)
    floored_indices = contributions.query("rule == 'floor at zero'")["position"]
    assert set(model.predict(X)[floored_indices]) == {0}


def test_negative_target_has_no_floor(non_negative_fit):
    _, X, y = non_negative_fit
    assert XNNRulesRegressor(**FAST).fit(X, y - 1).predict(X).min() < -1


@pytest.fixture(scope="module", params=["identity", "log"])
def proportion_fit(request):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(800, 2)), columns=["a", "b"])
    y = expit(2 * X["a"] - 2 * X["b"] + 1 + rng.normal(0, 0.3, 800))
    return XNNRulesRegressor(link=request.param, **FAST).fit(X, y), X, y


def test_proportion_is_predicted_at_most_one(proportion_fit):
    model, X, _ = proportion_fit
    assert model.predict(X).max() == 1


def test_proportion_interval_is_at_most_one(proportion_fit):
    model, X, _ = proportion_fit
    assert model.predict_interval(X, 0.99).max() == 1


def test_proportion_predictions_sum_to_targets(proportion_fit):
    model, X, y = proportion_fit
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=2e-3)


def test_explanation_includes_ceiling(proportion_fit):
    model, X, _ = proportion_fit
    explanation = model.explain(X)
    scores = explanation.typical + explanation.by_column().sum(axis=1)
    predictions = np.exp(scores) if model.link_ == "log" else scores
    np.testing.assert_allclose(predictions, model.predict(X), atol=1e-9)


def test_ceiling_persists_in_saved_refit(proportion_fit, tmp_path):
    model, X, y = proportion_fit
    model.refit(X, y).save(tmp_path / "model.xnn")
    assert load(tmp_path / "model.xnn").predict_interval(X).max() == 1


def test_rate_per_exposure_has_no_ceiling(rng):
    X = pd.DataFrame({"a": np.arange(400) % 2})
    claims = (rng.random(400) < 0.1 + 0.4 * X["a"]).astype(int)
    model = XNNRulesRegressor(**FAST).fit(X, claims, exposure=np.full(400, 0.1))
    assert model.predict(X).max() > 4


@pytest.mark.parametrize("divisor", [1e3, 1e6], ids=["above one", "far below one"])
def test_ordinary_target_has_no_ceiling(make_houses, divisor):
    X, prices = make_houses(600)
    assert not XNNRulesRegressor(**FAST).fit(X, prices / divisor).scorecard_.has_ceiling
