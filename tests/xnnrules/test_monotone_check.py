"""The warning about a monotone constraint that removes a column's effect."""

import numpy as np
import pandas as pd
import pytest

from xnn_lib import XNNRulesClassifier, XNNRulesRegressor
from xnn_lib.errors import InputWarning

pytestmark = pytest.mark.filterwarnings("error::xnn_lib.errors.InputWarning")

FAST = {"teacher": False, "max_rules": 6}
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(800, 3)), columns=["debt", "age", "noise"])
RISK = (2 * X["debt"] + X["age"] + rng.logistic(size=800)).rename("risk")
LABELS = np.where(RISK > 0, "bad", "good")


def test_warning_names_column_with_class():
    with pytest.warns(InputWarning, match=r"monotone\['debt'\] = 1 .* class 'good'"):
        XNNRulesClassifier(monotone={"debt": 1}, positive="bad", **FAST).fit(X, LABELS)


def test_warning_names_regression_target():
    with pytest.warns(InputWarning, match="never raise risk"):
        XNNRulesRegressor(monotone={"debt": -1}, **FAST).fit(X, RISK)


def test_effect_absorbed_by_proxy_column_is_reported():
    with pytest.warns(InputWarning, match="'debt'"):
        XNNRulesClassifier(monotone={"debt": 1}, **FAST).fit(X.assign(proxy=X["debt"]), LABELS)


@pytest.mark.parametrize("direction", [1, -1])
def test_constraints_that_data_do_not_oppose_emit_no_warning(direction):
    model = XNNRulesClassifier(monotone={"debt": -1, "noise": direction}, **FAST).fit(X, LABELS)
    assert "debt" in model.scorecard_.columns
