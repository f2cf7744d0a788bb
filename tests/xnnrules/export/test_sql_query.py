"""The exports give a scorecard's scores, for random rules on edge cases and for fitted models."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from xnn_lib import XNNRulesClassifier, XNNRulesRegressor
from xnn_lib.rules.rule import Condition, Rule, Slope
from xnn_lib.rules.scorecard import Scorecard
from xnn_lib.tables.schema import Schema
from xnn_lib.xnnrules.constraints import add_special_codes
from xnn_lib.xnnrules.export import python_module, sql_query
from xnn_lib.xnnrules.export.target_description import TargetDescription

TABLE = 'my "table"; --'
TARGET = TargetDescription('*/ "y"\n; --', ["a", "b", "c"])


def make_edge_case_table(rng, row_count, unseen=()):
    """Return a table whose names and values need quoting, or lose precision easily."""
    words = ["O'Neil", 'say "hi"', "a\\b", "Ünï\ncode", "", "NULL", "x'); DROP TABLE t; --"]
    times = pd.Timestamp("2024-02-28") + pd.to_timedelta(rng.integers(0, 6, row_count) * 12, "h")
    frame = pd.DataFrame(
        {
            'it\'s "x"': rng.integers(-5, 6, row_count) / 10,
            "select": rng.integers(1, 9, row_count) * 1e-10,
            "big": pd.array(10**9 + rng.integers(0, 5, row_count), "Int64"),
            "single": (rng.integers(0, 9, row_count) / 10).astype("float32"),
            "wörds %s ?": rng.choice([*words, "Case", "case", *unseen], row_count),
            "code": rng.integers(1, 5 + len(unseen), row_count),
            "flag": pd.array(rng.random(row_count) < 0.5, "boolean"),
            "moment": times,
            "day as text": times.strftime("%Y-%m-%d"),
            "number as text": rng.choice(["1.5", " 2", "10", "?", "-3"], row_count),
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.1)


def draw_factor(column, values, rng):
    """Return a random condition or slope, whose bounds are among `values` or infinite."""
    or_missing = bool(rng.random() < 0.3)
    if column.kind == "category":
        return Condition.from_level_mask(column, rng.random(column.other_code + 2) < 0.5)
    bounds = rng.choice([-np.inf, np.inf, *np.unique(values[~np.isnan(values)])], 2)
    if np.isfinite(bounds).all() and bounds[0] != bounds[1] and rng.random() < 0.6:
        return Slope(column, *bounds, or_missing)
    if column.kind == "number" and np.isfinite(bounds[0]) and rng.random() < 0.3:
        return Condition(column, "=", bounds[0], or_missing)
    return Condition.from_interval(column, bounds.min(), bounds.max(), or_missing)


@pytest.fixture(scope="module", params=range(8))
def random_case(request):
    """A scorecard of random rules, a table, its values, and its scores from the activations."""
    seed = request.param
    rng = np.random.default_rng(seed)
    train = make_edge_case_table(rng, 400)
    schema = Schema.learn(train, categorical=["code"])
    schema = add_special_codes(schema, {'it\'s "x"': [-0.5, 0.2], "number as text": [-3]}, train)
    # As if every second column had no missing value in training, and so were imputed.
    columns = [
        replace(column, missing_fraction=(j + seed) % 2) for j, column in enumerate(schema.columns)
    ]
    schema = replace(schema, columns=tuple(columns))
    frame = make_edge_case_table(rng, 300, unseen=["new", "O'Neil "])
    values = schema.parse_table(frame)
    rules = []
    imputed_values = {}
    for _ in range([0, 1, 64, 150][seed % 4]):
        columns = rng.choice(schema.used, rng.integers(1, 4), replace=False)
        factors = (draw_factor(column, values[column.name], rng) for column in columns)
        rules.append(Rule(tuple(factors)))
        imputed_names = [column.name for column in columns if not column.missing_fraction]
        imputed_values |= {name: np.nanmin(values[name]) for name in imputed_names}
    outputs = rng.integers(0, 2, len(rules))
    weights = rng.normal(size=len(rules)).round(2)
    intercepts = np.array([0.5, -1e-7, 0])  # the last output has no term
    scorecard = Scorecard(tuple(rules), outputs, weights, intercepts, imputed_values)
    expected = (
        scorecard.intercepts + scorecard.compute_activations(values, 300) @ scorecard.weight_matrix
    )
    return scorecard, frame, values, expected


def test_scorecard_scores_random_rules(random_case):
    scorecard, frame, values, expected = random_case
    np.testing.assert_allclose(scorecard.compute_scores(values, len(frame)), expected, atol=1e-12)


def test_sql_export_scores_random_rules(random_case, engine):
    scorecard, frame, _, expected = random_case
    actual = engine.query_frame(frame, sql_query.generate_query(scorecard, TARGET, TABLE), TABLE)
    np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_python_export_scores_random_rules(random_case, python):
    scorecard, frame, _, expected = random_case
    functions = python.load_functions(python_module.generate_module(scorecard, TARGET))
    actual = list(map(functions["compute_scores"], frame.to_dict("records")))
    np.testing.assert_allclose(actual, expected, atol=1e-12)


@pytest.fixture(scope="module")
def binary_case(make_customers):
    """A binary classifier, and new rows."""
    X, y, _ = make_customers()
    return XNNRulesClassifier(teacher=False).fit(X, y), make_customers(200, seed=1)[0]


def test_sql_copies_kept_column_beside_log_odds(binary_case, engine):
    model, rows = binary_case
    results = engine.query_frame(rows, model.to_sql(TABLE, keep="customer_id"), TABLE)
    assert results["customer_id"].tolist() == rows["customer_id"].tolist()
    np.testing.assert_allclose(results["score"], model.decision_function(rows), atol=1e-12)


def test_sql_fails_on_absent_column(binary_case, engine):
    model, rows = binary_case
    with pytest.raises(Exception, match="age"):
        engine.score_frame(model, rows.drop(columns="age"))


def test_sql_names_score_of_each_class(engine, make_customers):
    X, y, _ = make_customers(400)
    X["y"] = y
    model = XNNRulesClassifier(max_rules=5, teacher=False).fit(X, X.pop("plan"))
    results = engine.score_frame(model, X)
    assert list(results) == [f"score_{label}" for label in model.classes_]
    np.testing.assert_allclose(results, model.decision_function(X), atol=1e-12)


def test_sql_scores_regression(engine, make_customers):
    X, _, score = make_customers(400)
    model = XNNRulesRegressor(teacher=False).fit(X, score)
    rows = make_customers(200, seed=1)[0]
    actual = engine.score_frame(model, rows)["score"]
    np.testing.assert_allclose(actual, model.predict(rows), atol=1e-12)


def test_sql_clips_prediction_at_zero(engine, make_customers):
    X, _, score = make_customers(400)
    model = XNNRulesRegressor(link="identity", max_conditions=1, teacher=False)
    model.fit(X, score.clip(0))
    assert model.predict(X).min() == 0
    np.testing.assert_allclose(engine.score_frame(model, X)["score"], model.predict(X), atol=1e-9)


def test_sql_multiplies_rate_by_exposure(engine, make_customers):
    X, _, score = make_customers(400)
    X["years"] = 1 + X["age"] % 3
    model = XNNRulesRegressor(teacher=False).fit(X, score.clip(0), exposure=X["years"])
    actual = engine.score_frame(model, X, exposure="years")["score"]
    np.testing.assert_allclose(actual, model.predict(X, exposure=X["years"]))


def test_sql_date_slope_counts_leap_days(engine):
    frame = pd.DataFrame({"day": pd.date_range("1895-01-01", "2105-01-01", freq="4001h")})
    schema = Schema.learn(frame)
    rule = Rule((Slope(schema.used[0], -3e9, 5e9),))
    scorecard = Scorecard((rule,), np.array([0]), np.array([8e9]), np.array([-3e9]))
    actual = engine.query_frame(
        frame, sql_query.generate_query(scorecard, TargetDescription("day"), "data")
    )["score"]
    np.testing.assert_allclose(actual, schema.parse_table(frame)["day"], atol=1e-3, rtol=0)
