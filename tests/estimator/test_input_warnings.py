"""The warnings about dropped columns and permuted indices."""

import numpy as np
import pandas as pd
import pytest

from xnn_lib import TabNetClassifier, XNNRulesClassifier, XNNRulesRegressor, XNNTabClassifier
from xnn_lib.errors import InputWarning

pytestmark = pytest.mark.filterwarnings("error::xnn_lib.errors.InputWarning")

FAST_PARAMETERS = {"teacher": False, "max_rules": 2}
X = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 2)), columns=["a", "b"])
y = (X["a"] > 0).astype(int)


@pytest.mark.parametrize(
    "model",
    [
        XNNRulesRegressor(**FAST_PARAMETERS),
        XNNTabClassifier(max_epochs=1, labeller=None),
        TabNetClassifier(max_epochs=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_fit_names_all_dropped_columns_in_one_warning(model):
    pattern = r"'customer_id' \(identifier\), 'c' \(constant\).*keep=\['customer_id'\]"
    with pytest.warns(InputWarning, match=pattern) as caught:
        model.fit(X.assign(customer_id=np.arange(120), c=1), y)
    file_names = [warning.filename for warning in caught if warning.category is InputWarning]
    assert file_names == [__file__]


def test_fit_does_not_warn_about_column_excluded_by_caller():
    frame = X.assign(c=np.nan)
    frame.attrs["drop_reasons"] = {"c": "IDENTIFIER"}
    assert len(XNNRulesClassifier(**FAST_PARAMETERS).fit(frame, y).schema_.used) == 2


@pytest.mark.parametrize(
    "name, call",
    [
        ("y", lambda model: model.fit(X, y[::-1])),
        ("sample_weight", lambda model: model.fit(X, y, (y + 0.5)[::-1])),
        ("exposure", lambda model: model.fit(X, y, exposure=(y + 0.5)[::-1])),
        ("y_val", lambda model: model.fit(X, y, X_val=X, y_val=y[::-1])),
        ("y", lambda model: model.fit(X, y).refit(X, y[::-1])),
        ("y", lambda model: model.fit(X, y).score(X, y[::-1])),
        ("y", lambda _: XNNRulesClassifier(**FAST_PARAMETERS).fit(X, y).score(X, y[::-1])),
    ],
)
def test_permuted_index_emits_warning(name, call):
    with pytest.warns(InputWarning, match=f"The index of {name} is a permutation"):
        call(XNNRulesRegressor(**FAST_PARAMETERS))


@pytest.mark.parametrize("labels", [y, y.set_axis(y.index + 1), y.tolist()])
def test_equal_or_unrelated_index_is_matched_by_position(labels):
    assert XNNRulesClassifier(**FAST_PARAMETERS).fit(X, labels).score(X, labels) > 0.95
