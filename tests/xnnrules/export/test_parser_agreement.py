"""Property tests: the library, both exports and the form parse a value alike, or reject it."""

import json
import math
import sqlite3
from contextlib import closing
from functools import cache

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xnn_lib import XNNRulesRegressor
from xnn_lib.errors import InputError
from xnn_lib.explanations.widgets import what_if
from xnn_lib.rules.rule import Condition, Rule, Slope
from xnn_lib.rules.scorecard import Scorecard
from xnn_lib.tables.schema import Schema
from xnn_lib.xnnrules.export import python_module, sql_query
from xnn_lib.xnnrules.export.target_description import TargetDescription

DAYS = pd.Series(pd.date_range("2019-01-01 08:15", periods=120, freq="301h"))
AMOUNTS = np.arange(120) * 131.25
TRAINING_VALUES = {
    "typed": AMOUNTS,
    "whole": np.arange(120) * 131,
    "small": AMOUNTS / 1000,
    "dollars": [f"${amount:,.2f}" for amount in AMOUNTS],
    "comma": [f"{amount:,.2f}".translate(str.maketrans(",.", ".,")) for amount in AMOUNTS],
    "ungrouped comma": [f"{amount:.2f}".replace(".", ",") for amount in AMOUNTS],
    "per cent": [f"{i}%" for i in range(120)],
    "years": [f"{i} yrs" for i in range(120)],
    "clock": [f"{i}:{i % 60:02}" for i in range(120)],
    "naive": DAYS,
    "zoned": DAYS.dt.tz_localize("Asia/Tokyo"),
    "day first": DAYS.dt.strftime("%d/%m/%Y"),
    "month first": DAYS.dt.strftime("%m/%d/%Y %H:%M"),
    "words": ["Gold", "New York", "no", "AB", "ab", "İzmir", "Οδός", "Été", "Diyarbakır"] * 14,
    "codes": ["007", "12", "1.5", "0", "V57", "-3"] * 20,
}
DETERMINISTIC = settings(derandomize=True, database=None, deadline=None)
EXAMPLE_COUNTS = [20, pytest.param(40, marks=pytest.mark.slow)]


def join_parts(*options):
    """Return a strategy for texts made of one choice from each of `options`."""
    return st.tuples(*(st.sampled_from(option.split("|")) for option in options)).map("".join)


NUMBERS = join_parts(
    "||||-|+|(|$|-$| |€|−",
    "0|1|7|15|015|150|1500|",
    "||||,000|.000|,234|.234| 234|,23,456|.234.567|,2345|'234",
    "|||.5|,5|.|.25|e2|E-2|e",
    "|||||%| yrs|yr|k|)|-|²|\u00a0|$",
)
CLOCKS = join_parts(
    "|||2 days |-1 days +|1 day, |-|3 days", "0|1|13|100|", ":30|:05|:5|:75|", "||:00|:07.5|:7| pm"
)
DATES = join_parts(
    "2021-03-04|2020-02-29|2021-02-29|2021/3/14|2021-03|03.2021|2021-3|04/03/2021|14/3/2021|3/14/2021"
    "|4.3.21|31/04/2021|14-03-21|14 Mar 2021|2021-13-01",
    "|| 08:15|T08:15:30| 8:05:09.25| 24:00| 08:61| 8:15 PM",
    "|||Z| UTC|+00:00|+09|-0530|+05:30|+5|+05:75",
)
WORDS = join_parts(
    "|| |\t",
    "Gold|GOLD|new york|NEW  YORK|NO|false|AB|ab|Ab|İZMİR|izmir|ΟΔΌΣ|οδόσ|ÉTÉ|e\u0301te\u0301"
    "|DİYARBAKIR|Łódź|007|7|7.0|12.00|1.50|-03|v57|0|?|",
    "||.| |\u00a0",
)
EDGE_CASES = st.sampled_from(["", "NA", "--", "\\N", "#NV", "?", "true", "inf", "1e999", "soon"])


@cache
def get_text_strategy(name):
    column = make_scorecard(name).columns["x"]
    by_value_type = {"number": NUMBERS, "duration": CLOCKS, "date": DATES, "category": WORDS}
    return st.one_of(*[by_value_type[column.value_type]] * 5, EDGE_CASES)


@cache
def make_scorecard(name):
    """Return a scorecard whose score identifies the value of its one column."""
    (column,) = Schema.learn(pd.DataFrame({"x": TRAINING_VALUES[name]})).columns
    if column.kind == "category":
        factors = [Condition(column, "in", (level,)) for level in column.levels]
        weights = np.arange(1.0, len(factors) + 1)
    else:
        factors = [Slope(column, -(2.0**33), 2.0**33)]
        weights = np.array([2.0**34])
    rules = tuple(Rule((factor,)) for factor in [*factors, Condition(column, "missing")])
    return Scorecard(rules, np.zeros(len(rules), int), np.append(weights, -1), np.zeros(1))


@cache
def make_query(name):
    return sql_query.generate_query(make_scorecard(name), TargetDescription("y"), "data")


@cache
def make_python_scorer(name):
    namespace = {}
    exec(python_module.generate_module(make_scorecard(name), TargetDescription("y")), namespace)
    return namespace["score"]


def score_with_library(name, texts):
    scorecard = make_scorecard(name)
    try:
        values = scorecard.columns["x"].parse_values(pd.Series(texts))
    except InputError:
        return None
    return scorecard.compute_scores({"x": values}, len(texts))[:, 0].tolist()


def score_with_database(connection, name, text):
    try:
        connection.execute("DELETE FROM data")
        connection.execute("INSERT INTO data VALUES (?)", [text])
        return list(connection.execute(make_query(name)).fetchone())
    except (sqlite3.OperationalError, duckdb.ConversionException):
        return None


def is_known_difference(name, text):
    """Return whether SQL accepts a text that the library rejects or parses differently.

    SQL cannot distinguish the text "1234.5" from a typed number, so it reads one in any column.
    """
    return "comma" in name and text.strip(" 0123456789eE+-()−\u00a0") == "."


@pytest.mark.parametrize("name", TRAINING_VALUES)
@pytest.mark.parametrize("max_examples", EXAMPLE_COUNTS)
def test_library_scores_row_alone_as_in_batch(name, max_examples):
    @settings(DETERMINISTIC, max_examples=max_examples)
    @given(st.lists(get_text_strategy(name), min_size=2, max_size=4))
    def compare_scores(texts):
        single_scores = [score_with_library(name, [text]) for text in texts]
        expected = None if None in single_scores else [score for (score,) in single_scores]
        assert score_with_library(name, texts) == expected

    compare_scores()


@pytest.mark.parametrize("name", TRAINING_VALUES)
@settings(DETERMINISTIC, max_examples=40)
@given(data=st.data())
def test_python_export_equals_library(name, data):
    text = data.draw(get_text_strategy(name))
    try:
        actual = [make_python_scorer(name)({"x": text})]
    except ValueError:
        actual = None
    assert actual == score_with_library(name, [text])


@pytest.mark.parametrize("name", TRAINING_VALUES)
@pytest.mark.parametrize("database", [sqlite3, duckdb])
def test_sql_export_equals_library_or_fails(name, database):
    accepted_texts = []

    @settings(DETERMINISTIC, max_examples=15 if database is duckdb else 100)
    @given(get_text_strategy(name).filter(lambda text: not is_known_difference(name, text)))
    def compare_scores(text):
        actual = score_with_database(connection, name, text)
        if actual is not None:
            assert actual == pytest.approx(score_with_library(name, [text]), rel=0, abs=1e-5)
            accepted_texts.append(text)

    with closing(database.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE data (x TEXT)")
        compare_scores()
    assert accepted_texts


@pytest.mark.parametrize("name", ["typed", "clock"])
@pytest.mark.parametrize("text", ["1e999", "-1e999"])
def test_sql_export_fails_on_infinite_value(name, text, engine):
    with pytest.raises(Exception, match="Cannot read x|integer overflow|out of range"):
        engine.query_frame(pd.DataFrame({"x": [text]}), make_query(name))


@pytest.mark.parametrize("name", ["typed", "whole", "dollars", "per cent", "day first", "zoned"])
@pytest.mark.parametrize("max_examples", EXAMPLE_COUNTS)
def test_form_equals_library_or_rejects(name, max_examples, page):
    X = pd.DataFrame({"x": TRAINING_VALUES[name]})
    model = XNNRulesRegressor(teacher=False, link="identity").fit(X, np.arange(120.0))
    page.set_content(what_if(model, X[5:6]))
    enter_text = """text => {
        const field = document.querySelector("input");
        field.value = text ?? field.value;
        field.dispatchEvent(new Event("input", { bubbles: true }));
        return document.querySelector("output").dataset.scores ?? "null";
    }"""
    assert json.loads(page.evaluate(enter_text, None)) == pytest.approx(model.predict(X[5:6]))

    @settings(DETERMINISTIC, max_examples=max_examples)
    @given(get_text_strategy(name).filter(lambda text: "," not in text))  # the form accepts "0,5"
    def compare_scores(text):
        if scores := json.loads(page.evaluate(enter_text, text)):
            assert math.isclose(scores[0], model.predict(pd.DataFrame({"x": [text]}))[0])

    compare_scores()
