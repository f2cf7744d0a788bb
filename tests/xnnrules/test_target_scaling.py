"""A regression target's link and scale, and the clipping of its extreme values."""

from functools import cache

import numpy as np
import pytest

from xnn_lib import XNNRulesRegressor
from xnn_lib.errors import InputError

FAST = {"teacher": False, "max_rules": 6}


def test_auto_link_is_log_for_skewed_target(price_regressor):
    assert price_regressor.link_ == "log"


def test_identity_link_overrides_skewness(make_houses):
    assert XNNRulesRegressor(link="identity", **FAST).fit(*make_houses(3000)).link_ == "identity"


def test_fit_rejects_unknown_link(make_houses):
    with pytest.raises(InputError, match="'link'.*'sqrt'"):
        XNNRulesRegressor(link="sqrt").fit(*make_houses(100))


def test_log_link_recovers_multiplicative_effect(price_regressor):
    effects = price_regressor.effects().query("column == 'sea'").set_index("piece")["end"]
    assert np.exp(effects["1"] - effects["0"]) == pytest.approx(1.5, abs=0.04)


@pytest.mark.parametrize("scale, offset", [(1, 0), (1e-10, 0), (1e3, 1e9)])
def test_fit_is_accurate_at_any_scale(scale, offset, make_uniform_table):
    X, rng = make_uniform_table(2000)
    y = offset + scale * (X["a"] / 25 + 2 * (X["b"] > 50) + rng.normal(0, 0.3, len(X)))
    model = XNNRulesRegressor(max_rules=4).fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) > 0.93


@pytest.fixture(scope="module")
def fit_clean_model(make_houses):
    """Return a cached function that fits a model on the transformed prices of one seed."""

    @cache
    def fit_model(transform, seed):
        X, prices = make_houses(1500, seed)
        return XNNRulesRegressor().fit(X, transform(prices))

    return fit_model


@pytest.mark.parametrize("transform", [np.log, np.asarray], ids=["symmetric", "skewed"])
@pytest.mark.parametrize(
    "seed, quantile, multiplier",
    [
        (0, 1, 10),
        (0, 0.3, 10),
        (0, 0.6, 1000),
        pytest.param(1, 0.2682, 10, marks=pytest.mark.slow),
        pytest.param(2, 0.0241, 1000, marks=pytest.mark.slow),
    ],
)
def test_fit_is_robust_to_one_extreme_target(
    seed, quantile, multiplier, transform, fit_clean_model, make_houses
):
    clean_model = fit_clean_model(transform, seed)
    X, prices = make_houses(1500, seed)
    X_test, test_prices = make_houses(1500, seed=9)
    y = np.array(transform(prices))
    i = y.argsort()[int(quantile * (len(y) - 1))]
    y[i] *= multiplier
    model = XNNRulesRegressor().fit(X, y)
    assert model.link_ == clean_model.link_
    y_test = transform(test_prices)
    assert model.score(X_test, y_test) > clean_model.score(X_test, y_test) - 0.02
    assert model.predict(X)[i] == pytest.approx(clean_model.predict(X)[i], rel=0.12)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("teacher", [True, False])
@pytest.mark.parametrize(
    "value, link", [(0, "auto"), (5, "auto"), (0.1, "auto"), (5, "log"), (0.1, "log")]
)
def test_constant_target_gets_only_baseline(value, link, teacher, make_houses):
    X, _ = make_houses(100)
    model = XNNRulesRegressor(link=link, teacher=teacher).fit(X, np.full(100, float(value)))
    assert model.rules_.empty
    np.testing.assert_allclose(model.predict(X), value, atol=1e-6)
