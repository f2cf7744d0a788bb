"""The table of rules, the effects, and the HTML and plots of a whole model."""

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from xnn_lib import XNNRulesClassifier, XNNRulesRegressor
from xnn_lib.rules.rule import Slope
from xnn_lib.tables.columns import Column


def parse_html(model):
    return BeautifulSoup(model.to_html(), "html.parser")


@pytest.fixture(scope="module")
def loan_classifier(loans):
    return XNNRulesClassifier(monotone={"Income": -1}, positive=False).fit(loans[0], loans[2])


@pytest.mark.parametrize(
    "arguments, expected",
    [((20, 60), [0, 0, 0, 0.25, 1, 1, 0]), ((60, 20, True), [0, 1, 1, 0.75, 0, 0, 1])],
)
def test_slope_activation_interpolates(arguments, expected):
    slope = Slope(Column("x", "number", special_codes=(-9.0,)), *arguments)
    assert slope.compute_activation(np.array([-9, 0, 20, 30, 60, 99, np.nan])).tolist() == expected


def test_slope_text_has_documented_format():
    slope = Slope(Column("x", "number"), 60, 20, True)
    assert str(slope) == "(x falling from 60 to 20 or missing)"


def test_rule_table_matches_training_rows(adult_classifier, adult):
    masks = adult_classifier.explain(adult[0]).activations > 0
    np.testing.assert_array_equal(adult_classifier.rules_["support"], masks.sum(axis=0))
    expected_outcomes = 1.0 * (adult[1] == ">50K") @ masks / masks.sum(axis=0)
    np.testing.assert_allclose(adult_classifier.rules_["outcome"], expected_outcomes)


def test_effects_match_true_effect(loan_regressor, loans):
    pieces = loan_regressor.effects().query("column == 'Income'")
    assert pieces["piece"].tolist() == ["up to 60", "60 to 180", "over 180"]
    mean_effect = -(loans[0]["Income"].clip(60, 180) - 60).mean() / 40
    np.testing.assert_allclose(pieces["end"], np.array([0, -3, -3]) - mean_effect, atol=0.02)


def test_effects_have_piece_for_missing_values(make_customers):
    model = XNNRulesClassifier(teacher=False).fit(*make_customers()[:2])
    assert model.effects().query("column == 'income'")["low"].isna().sum() == 1


def test_effects_plus_joint_terms_equal_scores(adult):
    X = adult[2].select_dtypes("number")
    model = XNNRulesClassifier().fit(adult[0][X.columns], adult[1])
    joint_weights = model.rules_["weight"].where(model.rules_["n_conditions"] > 1, 0)
    scores = model.build_view().intercept + model.explain(X).activations @ joint_weights
    for piece in model.effects().itertuples():
        x = X[piece.column].to_numpy()
        fraction = 0 if piece.start == piece.end else (x - piece.low) / (piece.high - piece.low)
        is_inside = (piece.low < x) & (x <= piece.high)
        scores += is_inside * (piece.start + fraction * (piece.end - piece.start))
    np.testing.assert_allclose(scores, model.decision_function(X), atol=1e-9)


def test_view_describes_direction_of_effect(loan_regressor):
    view = loan_regressor.build_view()
    assert "falls as Income goes from 60 to 180" in view.describe_effect(view.main_effects[0])


def test_view_describes_columns_of_joint_rule():
    X = pd.DataFrame({"old": np.arange(800) % 4 == 0, "dose": np.arange(800) // 8})
    y = pd.Series(X["old"] * (X["dose"] > 70) - 1.0, name="y")
    view = XNNRulesRegressor(max_rules=1, teacher=False).fit(X, y).build_view()
    assert view.main_effects == []
    old_sentence, dose_sentence = sorted(map(view.describe_effect, view.marginal_effects))
    assert "higher where old is True" in old_sentence
    assert "rises when dose passes 70" in dose_sentence


def test_view_states_monotone_constraint_for_positive_class(loan_classifier):
    sentence = loan_classifier.build_view().describe_constraints()[-1]
    assert "Income never lowers" in sentence
    assert "bad = False" in sentence


def test_view_formats_log_link_effect_as_percentage(price_regressor):
    assert price_regressor.build_view().format_contribution(np.log(1.12)) == "+12%"


def test_html_has_one_chart_per_column(loan_classifier, loans):
    page = parse_html(loan_classifier)
    assert sorted(name.text for name in page.select(".xnn-effect strong")) == sorted(loans[0])
    assert len(page.select(".xnn-effect svg")) == 4


def test_html_escapes_category_names(loan_classifier):
    assert not parse_html(loan_classifier).select("b")


@pytest.mark.parametrize("positive, sign", [(None, 1), ("<=50K", -1)])
def test_html_shows_weights_for_positive_class(positive, sign, adult_classifier):
    page = parse_html(adult_classifier.with_cutoff(positive))
    weights = [float(cell.text) for cell in page.select(".xnn-joint td:nth-child(2)")]
    assert weights
    assert weights == (sign * adult_classifier.rules_.query("n_conditions > 1")["weight"]).tolist()


def test_html_has_table_column_per_class(loans):
    y = pd.qcut(loans[1], 3, labels=["a", "b", "c"])
    page = parse_html(XNNRulesClassifier(max_rules=5).fit(loans[0][:300], y[:300]))
    headers = {
        tuple(th.text for th in effect.select("th")) for effect in page.select(".xnn-effect")
    }
    assert headers == {("", "a", "b", "c")}


def test_plot_effects_has_one_chart_per_column(loan_classifier, loans):
    axes = loan_classifier.plot_effects()
    axes[0].figure.canvas.draw()  # raises if a category name is parsed as TeX
    assert sorted(ax.get_title() or ax.get_title("left") for ax in axes) == sorted(loans[0])
