"""Outliers and placeholders in a regression target."""

import numpy as np
import pandas as pd
import pytest

from xnn_lib import XNNRulesRegressor
from xnn_lib.errors import InputError, InputWarning
from xnn_lib.xnnrules.outliers import find_outliers, find_placeholders

pytestmark = pytest.mark.filterwarnings("error::xnn_lib.errors.InputWarning")

FAST = {"teacher": False, "max_rules": 6}


@pytest.fixture
def houses(rng):
    X = pd.DataFrame({"area": rng.integers(40, 200, 600)})
    return X, (3000 * X["area"] * rng.lognormal(0, 0.15, 600)).round(-3).rename("price")


@pytest.mark.parametrize("ratio", [4, 20])
def test_large_claim_in_heavy_tail_counts_in_total(rng, ratio):
    claims = rng.lognormal(7, 2, 500)
    claims[claims.argmax()] = ratio * np.sort(claims)[-2]
    X = pd.DataFrame({"a": rng.normal(size=500)})
    total = XNNRulesRegressor(**FAST).fit(X, claims).predict(X).sum()
    assert total == pytest.approx(claims.sum(), rel=1e-3)


@pytest.mark.parametrize(
    "value, count", [(99_999_999, 2), (99_999_999, 60), (-9_999_999, 9), (30e6, 1), (123e6, 3)]
)
def test_erroneous_targets_are_handled_with_warning(houses, value, count):
    X, prices = houses
    with pytest.warns(InputWarning, match=f"{count} row.s. where price is {value:,.0f}"):
        model = XNNRulesRegressor(**FAST).fit(X, prices.mask(prices.index < count, value))
    assert model.predict(X).mean() == pytest.approx(prices.mean(), rel=0.02)


@pytest.mark.parametrize("fee", [999, 9999, 999.99, 8888])
def test_code_that_inputs_predict_is_kept(rng, fee):
    X = pd.DataFrame({"seats": rng.integers(1, 100, 400), "region": rng.choice(list("ab"), 400)})
    fees = np.select([X["seats"] > 90, X["seats"] > 50], [fee, 49], 9)
    model = XNNRulesRegressor(**FAST).fit(X, fees, X_val=X[:30], y_val=fees[:30])
    np.testing.assert_allclose(model.predict(X[fees == fee]), fee, rtol=0.01)


@pytest.mark.parametrize("count", [2, 60])
def test_short_code_that_inputs_do_not_predict_is_rejected(houses, count):
    X, prices = houses
    with pytest.raises(InputError, match=f"{count} row.s. where price is 9,999 .*clean_target"):
        XNNRulesRegressor(**FAST).fit(X, (prices / 1e4).mask(prices.index < count, 9999))


@pytest.mark.parametrize("value", [9999, 99_999_999, 30e6])
def test_clean_target_false_counts_every_target_in_total(houses, value):
    X, prices = houses
    y = (prices / 1e4).mask(prices.index < 2, value)
    model = XNNRulesRegressor(clean_target=False, **FAST).fit(X, y)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=1e-2)


def test_outlier_is_clipped_in_small_table():
    X = pd.DataFrame({"a": np.arange(16) % 2})
    with pytest.warns(InputWarning, match="clipped"):
        model = XNNRulesRegressor(**FAST).fit(X, np.r_[1e9, np.arange(101, 116)])
    assert model.predict(X).max() < 120


def test_refit_drops_placeholder_targets(houses):
    X, prices = houses
    model = XNNRulesRegressor(**FAST).fit(X, prices)
    with pytest.warns(InputWarning, match="placeholder"):
        refitted = model.refit(X, prices.mask(prices.index < 2, 99_999_999))
    assert refitted.predict(X).mean() == pytest.approx(prices.mean(), rel=0.02)


@pytest.mark.parametrize(
    "values",
    [
        np.r_[np.zeros(500), 999],
        np.r_[np.zeros(500), 20, 30, 5000],
        np.r_[np.arange(500), 999, 999],
        np.r_[np.arange(500), np.arange(90_000, 90_020)],
        np.full(20, 9999.0),
    ],
    ids=["one claim", "three claims", "nines in range", "distant segment", "constant"],
)
def test_ordinary_targets_are_not_flagged(values):
    assert not (find_placeholders(values) | find_outliers(values)).any()


@pytest.mark.parametrize("distribution", ["two large", "lognormal"])
def test_large_exposure_explains_large_count(rng, distribution):
    X = pd.DataFrame({"is_urban": np.arange(400) % 2})
    years = np.r_[5000, 8000, rng.uniform(1, 2, 398)]
    if distribution == "lognormal":
        years = rng.lognormal(2, 2.5, 400)
    rates = 2.0 + 2 * X["is_urban"]
    model = XNNRulesRegressor(**FAST).fit(X, rng.poisson(rates * years), exposure=years)
    np.testing.assert_allclose(model.predict(X), rates, rtol=0.05)
