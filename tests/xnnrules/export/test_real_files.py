"""model.sql and model.py on the model's training file, as each engine imports it."""

import gzip
import os
import subprocess
import sys
from contextlib import nullcontext
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from xnn_lib import XNNRulesClassifier, XNNRulesRegressor, read_table


def make_messy_table(row_count, decimal_mark):
    """Return text as people type it, and a score that depends on every column."""
    rng = np.random.default_rng(0)
    plan = rng.integers(0, 3, row_count)
    has_housing = rng.random(row_count) < 0.5
    is_flagged = rng.random(row_count) < 0.3
    money = rng.uniform(-500, 3000, row_count).round(2)
    rate = rng.integers(0, 200, row_count) / 10
    minutes, days, size = (rng.integers(0, high, row_count) for high in (1400, 900, 120))
    zips = rng.choice(["01234", "00501", "90210"], row_count)
    is_missing = rng.random(row_count) < 0.1
    dates = pd.Timestamp("2022-01-01") + pd.to_timedelta(days, "D")
    spellings = [["Gold", "GOLD", "gold ", "Gold."], ["Été  plus", "ÉTÉ PLUS"], ["Basic", "?", ""]]
    marks = str.maketrans(",.", ".," if decimal_mark == "," else ",.")
    amounts = [f"€{x:,.2f}" if x >= 0 else f"(€{-x:,.2f})" for x in money]
    table = pd.DataFrame(
        {
            "plan": [rng.choice(spellings[i]) for i in plan],
            "housing": np.where(has_housing, "yes", "no"),
            "flag": np.where(is_flagged, "T", "F"),
            "money": [amount.translate(marks) for amount in amounts],
            "rate": [f"{x:g}%".translate(marks) for x in rate],
            "start": [f"{minute // 60}:{minute % 60:02}" for minute in minutes],
            "day": [f"{date.day}/{date.month}/{date.year}" for date in dates],
            "seen": dates[::-1].strftime("%Y-%m-%dT%H:%M:%S+02:00"),
            "month": dates.strftime("%Y-%m")[rng.permutation(row_count)],
            "size": np.where(is_missing, rng.choice(["?", "NA", ""], row_count), size.astype(str)),
            "age": ["1 yr" if years == 1 else f"{years} yrs" for years in size[::-1]],
            "zip": zips,
        }
    )
    score = (plan == 0) - 2.0 * (plan == 1) + has_housing + is_flagged + money / 900 + (rate > 7)
    score += minutes / 500 + days / 300 + (days[::-1] > 400) + (table["month"] > "2023")
    score += (zips == "01234") + np.where(is_missing, 2, size > 9) + size[::-1] / 50
    return table, score + rng.normal(0, 0.1, row_count)


@pytest.fixture(scope="module", params=[(",", "."), (";", ",")])
def messy_file(request, tmp_path_factory):
    """The path, its delimiter, the parsed table, and a model that reads every column."""
    delimiter, decimal_mark = request.param
    path = tmp_path_factory.mktemp("messy") / "table.csv"
    table, score = make_messy_table(700, decimal_mark)
    table.to_csv(path, index=False, sep=delimiter)
    X = read_table(path)
    model = XNNRulesRegressor(teacher=False, link="identity").fit(X, score)
    assert len(model.get_required_columns()) == table.shape[1]
    return path, delimiter, X, model


def read_text_rows(path, delimiter):
    return pd.read_csv(path, sep=delimiter, dtype=str, keep_default_na=False, nrows=20)


def test_export_scores_messy_file(messy_file, runtime):
    path, delimiter, X, model = messy_file
    actual = runtime.score_file(model, path, delimiter).squeeze()
    np.testing.assert_allclose(actual, model.predict(X), atol=1e-9)


def test_export_scores_parsed_table(messy_file, runtime):
    _, _, X, model = messy_file
    np.testing.assert_allclose(runtime.score_frame(model, X).squeeze(), model.predict(X), atol=1e-9)


@pytest.mark.parametrize(
    "column, value",
    [
        ("size", "about 3"),
        ("size", "1-2"),
        ("age", "3 months"),
        ("day", "3 Mai"),
        ("start", "soon"),
    ],
)
def test_export_fails_on_unparsable_value(column, value, messy_file, runtime, tmp_path):
    path, delimiter, _, model = messy_file
    rows = read_text_rows(path, delimiter)
    rows.loc[7, column] = value
    rows.to_csv(tmp_path / "bad.csv", index=False, sep=delimiter)
    error_type = ValueError if type(runtime).__name__ == "Python" else Exception
    with pytest.raises(error_type, match=f"Cannot read '?{column}|integer overflow"):
        runtime.score_file(model, tmp_path / "bad.csv", delimiter)


def test_export_parses_two_digit_years_or_fails(runtime, tmp_path):
    path = tmp_path / "t.csv"
    days = pd.date_range("2003-01-13", periods=300, freq="3D").strftime("%d/%m/%y")
    pd.DataFrame({"day": days, "n": 1}).to_csv(path, index=False)
    X = read_table(path)
    model = XNNRulesRegressor(teacher=False).fit(X, np.arange(300.0))
    should_fail = type(runtime).__name__ == "Duckdb"  # whose importer reads the day as the year
    with pytest.raises(Exception, match="Cannot read day") if should_fail else nullcontext():
        np.testing.assert_allclose(runtime.score_file(model, path).squeeze(), model.predict(X))


@pytest.mark.filterwarnings("ignore:the 'timedelta' type")
def test_export_parses_typed_durations_or_fails(runtime):
    waits = pd.to_timedelta(np.random.default_rng(0).integers(-9000, 400_000, 300) / 2, "s")
    X = pd.DataFrame({"wait": waits})
    model = XNNRulesRegressor(teacher=False).fit(X, waits.total_seconds() / 1000)
    if type(runtime).__name__ == "Sqlite":  # pandas stores a count of an unknown unit
        with pytest.raises(Exception, match="integer overflow"):
            runtime.score_frame(model, X)
        X = X.astype(str)
    np.testing.assert_allclose(runtime.score_frame(model, X).squeeze(), model.predict(X))


@pytest.fixture(scope="module", params=[(2, None), (2, 0.2), (3, None), (3, 0.2)], ids=str)
def classifier(request, make_customers):
    """A table, and a model whose labels need quoting, by class count and threshold."""
    class_count, threshold = request.param
    X, _, score = make_customers(400)
    noisy_score = score + np.random.default_rng(0).normal(size=400)
    y = pd.qcut(noisy_score, class_count, ["it's", "low\n--", "z"][:class_count]).astype(str)
    return X, XNNRulesClassifier(teacher=False, positive="it's", threshold=threshold).fit(X, y)


def test_sql_export_classifies_like_library(classifier, engine):
    X, model = classifier
    results = engine.score_frame(model, X, predictions=True)
    assert results["prediction"].tolist() == model.predict(X).tolist()
    probabilities = results[[f"probability_{label}" for label in model.classes_]]
    np.testing.assert_allclose(probabilities, model.predict_proba(X))


def test_python_export_classifies_like_library(classifier, python):
    X, model = classifier
    functions = python.load_functions(model.to_python())
    rows = X.to_dict("records")
    assert list(map(functions["predict"], rows)) == model.predict(X).tolist()
    probabilities = pd.DataFrame(map(functions["probabilities"], rows))
    np.testing.assert_allclose(probabilities, model.predict_proba(X))


def test_python_export_needs_only_standard_library(messy_file, tmp_path):
    path, delimiter, X, model = messy_file
    (tmp_path / "model.py").write_text(model.to_python(), encoding="utf-8")
    row = read_text_rows(path, delimiter).iloc[0].to_dict()
    command = [sys.executable, "-S", "-c", f"import model; print(model.predict({row!a}))"]
    output = subprocess.check_output(command, cwd=tmp_path)
    assert float(output) == pytest.approx(model.predict(X[:1])[0])


TARGETS = {
    "adult": "income", "churn": "Exited", "blastchar": "Churn", "mushroom": "class",
    "covertype": "Cover_Type", "poker": "CLASS", "diabetes": "readmitted", "higgs": "class",
    "bank_marketing": "y", "german_credit": "class", "titanic": "survived", "dry_bean": "Class",
    "california_housing": "MedHouseVal", "coupon": "accepted", "credit_spain": "Status",
    "cells": "class", "hmda_boston": "deny", "flchain": "died_within_5y",
    "student_dropout": "Target", "hpc_jobs": "class", "diamonds": "price",
    "hotel_rates": "avg_price_per_room", "concrete": "compressive_strength", "protein": "rmsd",
    "doctor_visits": "visits", "car_claims": "ClaimNb",
}  # fmt: skip


@cache
def fit_on_dataset(name, directory):
    """Write a dataset's first 3,000 rows. Return the path, delimiter, model and scores."""
    source = next(Path(os.environ.get("XNN_DATA_DIR", directory)).rglob(f"{name}.csv.gz"), None)
    if not source:
        pytest.skip(f"needs {name}.csv.gz under XNN_DATA_DIR")
    with gzip.open(source, "rt", encoding="utf-8") as file:
        lines = list(islice(file, 3001))
    path = directory / f"{name}.csv"
    path.write_text("".join(lines), encoding="utf-8")
    X = read_table(path, TARGETS[name])
    y = X.pop(TARGETS[name])
    is_regression = y.nunique() > 10
    model = (XNNRulesRegressor if is_regression else XNNRulesClassifier)(teacher=False).fit(X, y)
    scores = model.predict(X) if is_regression else model.decision_function(X)
    return path, ";" if ";" in lines[0] else ",", model, scores.reshape(len(X), -1)


@pytest.mark.slow
@pytest.mark.parametrize("name", TARGETS)
def test_export_scores_real_dataset(name, runtime, tmp_path_factory):
    path, delimiter, model, expected = fit_on_dataset(name, tmp_path_factory.getbasetemp())
    actual = runtime.score_file(model, path, delimiter)
    np.testing.assert_allclose(actual, expected, atol=1e-6, rtol=0)
