"""The prediction intervals of a regression."""

import numpy as np
import pytest

from xnn_lib import XNNRulesRegressor
from xnn_lib.errors import InputError


@pytest.mark.parametrize("link", ["identity", "log"])
def test_intervals_have_nominal_coverage_at_every_price(link, make_houses):
    model = XNNRulesRegressor(link=link, teacher=False).fit(*make_houses(3000))
    X_test, y_test = make_houses(6000, seed=1)
    for level in (0.5, 0.9):
        is_covered = y_test.between(*model.predict_interval(X_test, level).T)
        np.testing.assert_allclose(is_covered.groupby(X_test["size"] > 50).mean(), level, atol=0.04)


def test_predict_interval_rejects_percentage_as_level(price_regressor, make_houses):
    with pytest.raises(InputError, match="level.*got 90"):
        price_regressor.predict_interval(make_houses(10)[0], 90)
