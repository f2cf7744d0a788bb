"""Synthetic datasets with known effects, and the fitted models that several test modules share."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from xnn_lib import XNNRulesClassifier, XNNRulesRegressor


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def adult_classifier(adult):
    return XNNRulesClassifier().fit(*adult[:2])


@pytest.fixture(scope="session")
def loans():
    """Return X, the true log-odds and labels. One category contains HTML and TeX markup."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "Income": rng.integers(0, 25, 5000) * 10,
            "Debtor": (rng.random(5000) < 0.2).astype(int),
            "Home": rng.choice(["own", "rent", "<b>$x$</b>"], 5000, p=[0.6, 0.3, 0.1]),
            "Months": rng.choice([-9, -7, *range(20)], 5000),
        }
    )
    scores = (
        -(X["Income"].clip(60, 180) - 60) / 40
        + 1.5 * X["Debtor"]
        + (X["Home"] == "<b>$x$</b>")
        + X["Months"].map({-9: 3, -7: -1}).fillna(X["Months"] / 10)
    )
    return X, scores, pd.Series(rng.random(5000) < expit(scores), name="bad")


@pytest.fixture(scope="session")
def loan_regressor(loans):
    return XNNRulesRegressor(special={"Months": [-7, -9]}).fit(*loans[:2])


@pytest.fixture(scope="session")
def make_uniform_table():
    """Return a factory of six uniform integer columns, with the generator that drew them."""

    def make_table(row_count, seed=0):
        rng = np.random.default_rng(seed)
        return pd.DataFrame(rng.integers(0, 100, (row_count, 6)), columns=list("abcdef")), rng

    return make_table


@pytest.fixture(scope="session")
def make_houses():
    """Return a factory of prices that grow exponentially with `size`, and by 50% with `sea`."""

    def make_dataset(row_count, seed=0):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.integers(0, 100, (row_count, 3)), columns=["size", "age", "noise"])
        X["sea"] = (rng.random(row_count) < 0.3).astype(int)
        mean_prices = 1000 * np.exp(X["size"].clip(20, 80) / 30) * 1.5 ** X["sea"]
        return X, mean_prices * rng.lognormal(0, 0.2, row_count)

    return make_dataset


@pytest.fixture(scope="session")
def price_regressor(make_houses):
    return XNNRulesRegressor().fit(*make_houses(3000))
