"""The exposure of a count, directly and in scikit-learn's cross-validation."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_score

from xnn_lib import XNNRulesClassifier, XNNRulesRegressor, load
from xnn_lib.errors import InputError

FAST = {"teacher": False, "max_rules": 2}


def compute_true_rates(X):
    return 0.3 * 2.0 ** (X["age"] > 70)


def make_claims(row_count, seed):
    """Return X, counts and exposures. `sea` affects only the exposure, and so is a confounder."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers(0, 100, (row_count, 3)), columns=["size", "age", "noise"])
    X["sea"] = (rng.random(row_count) < 0.3).astype(int)
    years = rng.uniform(0.1, 1, row_count) * (1 + 3 * X["sea"])
    return X, rng.poisson(compute_true_rates(X) * years), years


X, CLAIMS, YEARS = make_claims(6000, seed=0)


@pytest.fixture(scope="module")
def model():
    return XNNRulesRegressor().fit(X, CLAIMS, exposure=YEARS)


@pytest.fixture(scope="module", params=["loaded", "refitted"])
def derived_model(request, model, tmp_path_factory):
    if request.param == "refitted":
        return model.refit(X, CLAIMS, exposure=YEARS)
    path = tmp_path_factory.mktemp("model") / "model.xnn"
    model.save(path)
    return load(path)


def test_predict_without_exposure_gives_rate(derived_model):
    assert np.abs(derived_model.predict(X) / compute_true_rates(X) - 1).mean() < 0.08


def test_predict_with_exposure_sums_to_counts(derived_model):
    assert derived_model.predict(X, exposure=YEARS).sum() == pytest.approx(CLAIMS.sum(), rel=1e-3)


def test_explain_adds_log_exposure(model):
    contributions = model.explain(X, exposure=YEARS).to_frame()
    actual = contributions.query("rule == 'exposure'")["contribution"]
    np.testing.assert_allclose(actual, np.log(YEARS))
    totals = contributions.groupby("position")["contribution"].sum()
    np.testing.assert_allclose(np.exp(totals), model.predict(X, exposure=YEARS))


def test_score_uses_exposure(model):
    unit_score = model.score(X, CLAIMS, exposure=np.ones(len(X)))
    assert model.score(X, CLAIMS, exposure=YEARS) > unit_score + 0.1


def test_score_by_budget_uses_exposure():
    curve = XNNRulesRegressor(**FAST).score_by_budget(X, CLAIMS, [2], exposure=YEARS)
    assert curve["r2"][0] > 0.2


def test_predict_interval_covers_counts(model):
    X_test, y_test, years = make_claims(4000, seed=1)
    lower, upper = model.predict_interval(X_test, exposure=years).T
    assert 0.87 <= np.mean((lower <= y_test) & (y_test <= upper)) < 0.995
    assert lower.min() == 0


def test_fit_combines_exposure_with_weighted_validated_rows():
    X_val, y_val, years_val = make_claims(1000, seed=1)
    weights = np.arange(len(X)) % 3
    model = XNNRulesRegressor(max_rules=5).fit(
        X, CLAIMS, weights, exposure=YEARS, X_val=X_val, y_val=y_val, exposure_val=years_val
    )
    assert weights @ model.predict(X, exposure=YEARS) == pytest.approx(weights @ CLAIMS, rel=1e-3)
    assert model.get_required_columns()[0].name == "age"


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"exposure": 0 * YEARS}, "exposure.*got 0"),
        ({"exposure": YEARS[:5]}, r"exposure.*got \(5,\)"),
        ({"exposure": "years"}, "exposure.*str"),
        ({"exposure": YEARS, "X_val": X, "y_val": CLAIMS}, "exposure_val"),
    ],
)
def test_fit_rejects_invalid_exposure(arguments, message):
    with pytest.raises(InputError, match=message):
        XNNRulesRegressor().fit(X, CLAIMS, **arguments)


def test_exposure_rejects_negative_target():
    with pytest.raises(InputError, match="exposure.*negative"):
        XNNRulesRegressor().fit(X, -CLAIMS, exposure=YEARS)


def test_exposure_rejects_identity_link():
    with pytest.raises(InputError, match="link='identity'"):
        XNNRulesRegressor(link="identity").fit(X, CLAIMS, exposure=YEARS)


def test_classifier_rejects_exposure():
    with pytest.raises(InputError, match="XNNRulesRegressor"):
        XNNRulesClassifier().score_by_budget(X, CLAIMS > 0, exposure=YEARS)


def test_model_fitted_without_exposure_rejects_it(price_regressor):
    with pytest.raises(InputError, match="exposure must be None"):
        price_regressor.predict(X, exposure=YEARS)


@pytest.mark.parametrize("method", ["refit", "without", "score", "score_by_budget", "plot_budget"])
def test_model_fitted_with_exposure_requires_it(model, method):
    arguments = (0, X, CLAIMS) if method == "without" else (X, CLAIMS)
    with pytest.raises(InputError, match="exposure is required"):
        getattr(model, method)(*arguments)


def test_cross_validation_routes_exposure():
    model = XNNRulesRegressor(**FAST)
    expected = [
        clone(model)
        .fit(X.iloc[train], CLAIMS[train], exposure=YEARS[train])
        .score(X.iloc[test], CLAIMS[test], exposure=YEARS[test])
        for train, test in KFold(2).split(X)
    ]
    with config_context(enable_metadata_routing=True):
        model.set_fit_request(exposure=True).set_score_request(exposure=True)
        scores = cross_val_score(model, X, CLAIMS, cv=2, params={"exposure": YEARS})
    assert scores.tolist() == expected


def test_cross_validation_without_routing_raises():
    model = XNNRulesRegressor(**FAST)
    with pytest.raises(InputError, match="metadata routing"):
        cross_val_score(model, X, CLAIMS, params={"exposure": YEARS}, error_score="raise")
