"""A fitted model's tables are copies, and its explanations can be sliced."""

import numpy as np
import pandas as pd
import pytest

from xnn_lib import XNNRulesClassifier, XNNTabClassifier, load

X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), np.arange(200) + 7, ["a", "b"])
y = X["a"] + X["b"] > 0


@pytest.fixture(scope="module", params=["XNNRules", "XNNTab"])
def model(request):
    if request.param == "XNNRules":
        return XNNRulesClassifier(teacher=False, max_rules=4).fit(X, y)
    return XNNTabClassifier(max_epochs=2).fit(X, y)


def edit_rule_table(model):
    table = model.rules_
    table.loc[:, "rule"] = "edited"
    table["note"] = "added"


def test_editing_rule_table_does_not_change_saved_table(model, tmp_path):
    expected = model.rules_["rule"].tolist()
    edit_rule_table(model)
    model.save(tmp_path / "model.xnn")
    assert load(tmp_path / "model.xnn").rules_["rule"].tolist() == expected


def test_editing_rule_table_does_not_change_explanation(model):
    expected = model.explain(X).to_frame()
    edit_rule_table(model)
    pd.testing.assert_frame_equal(model.explain(X).to_frame(), expected)


def test_rule_table_cannot_be_assigned(model):
    with pytest.raises(AttributeError, match="rules_"):
        model.rules_ = model.rules_[:1]


@pytest.mark.parametrize("rows", [slice(2), slice(None, None, -50), [5, -1], y.to_numpy()])
def test_sliced_explanation_equals_explanation_of_those_rows(model, rows):
    selected = model.explain(X)[rows]
    expected = model.explain(X.iloc[rows])
    pd.testing.assert_frame_equal(selected.to_frame(), expected.to_frame())


def test_sliced_explanation_displays_selected_rows(model):
    assert repr(model.explain(X)[3:5]) == repr(model.explain(X[3:5]))
