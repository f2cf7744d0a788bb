"""An export gives the library's score on a file as a database imports it, or fails."""

import csv

import duckdb
import numpy as np
import pandas as pd
import pytest

from xnn_lib import XNNRulesClassifier, XNNRulesRegressor, read_table
from xnn_lib.errors import InputError

INDICES = np.arange(240) % 3


def fit_regressor(X, y, **options):
    return XNNRulesRegressor(teacher=False, link="identity", **options).fit(X, y)


def write_column(path, cells, **options):
    pd.DataFrame({"x": cells, "n": 1}).to_csv(path, index=False, **options)
    return path


def test_sql_imputes_missing_integer_as_float(engine):
    X = pd.DataFrame({"age": np.arange(405) % 81})
    model = fit_regressor(X, X["age"].clip(20, 60))
    rows = pd.DataFrame({"age": [np.nan, 30]})
    np.testing.assert_allclose(engine.score_frame(model, rows)["score"], model.predict(rows))


@pytest.mark.parametrize(
    "levels, spellings",
    [
        (["Muğla", "Diyarbakır", "İzmir"], ["MUĞLA", "DİYARBAKIR", "izmir", "Çorum", ""]),
        (["Βόλος", "Πάτρα", "Ψαρά"], ["ΒΌΛΟΣ", "πάτρα.", "ΨΑΡΆ", "Ρόδος", "?"]),
        (["абвгдежзийклм", "нопрстуфхцчшщ", "ъыьэюя"], ["АБВГДЕЖЗИЙКЛМ", "ЪЫЬЭЮЯ", " "]),
        (["Y", "N", "U"], ["Y", "N"]),
        (["007", "1.50", "V57"], ["007", "1.50", "8"]),
    ],
)
def test_sql_matches_category_spellings(levels, spellings, engine, tmp_path):
    model = fit_regressor(pd.DataFrame({"x": np.array(levels)[INDICES]}), 10.0 * INDICES)
    actual = engine.score_file(model, write_column(tmp_path / "t.csv", spellings))
    np.testing.assert_allclose(actual["score"], model.predict(pd.DataFrame({"x": spellings})))


@pytest.mark.parametrize(
    "levels", [["1.1", "1.10", "1.2"], ["08:00", "12:30", "17:00"], ["1e5", "2e5", "3e5"]]
)
def test_duckdb_fails_on_codes_that_its_importer_changed(levels, duckdb_engine, tmp_path):
    X = pd.DataFrame({"x": np.array(levels)[INDICES]})
    model = fit_regressor(X, 10.0 * INDICES, categorical=["x"])
    with pytest.raises(duckdb.Error, match="Cannot read x .an importer"):
        duckdb_engine.score_file(model, write_column(tmp_path / "t.csv", levels))


def test_duckdb_fails_on_month_first_dates_that_it_swapped(duckdb_engine, tmp_path):
    days = pd.Series(pd.date_range("2022-01-01", periods=240)).dt.strftime("%m/%d/%Y")
    model = fit_regressor(pd.DataFrame({"x": days}), np.arange(240.0))
    with pytest.raises(duckdb.Error, match="Cannot read x .an importer"):
        duckdb_engine.score_file(model, write_column(tmp_path / "t.csv", days[1:9]))


def test_duckdb_fails_on_thousands_that_it_parsed_as_fractions(duckdb_engine, tmp_path):
    cells = [f"{number:,}".replace(",", ".") for number in range(0, 6000, 100)]
    X = read_table(write_column(tmp_path / "t.csv", cells, sep=";"), decimal=",")
    with pytest.raises(duckdb.Error, match="Cannot read x"):
        duckdb_engine.score_file(fit_regressor(X[["x"]], X["x"] * 1.0), tmp_path / "t.csv")


def test_sql_reads_single_precision_as_library_does(engine):
    X = pd.DataFrame({"x": np.arange(240) % 10 / 10})
    model = fit_regressor(X, 1e4 * X["x"])
    rows = X[:10].astype("float32")
    actual = engine.score_frame(model, rows)["score"]
    np.testing.assert_allclose(actual, model.predict(rows), atol=1e-3)


def test_to_sql_rejects_headers_that_differ_by_case():
    X = pd.DataFrame({"Age": INDICES[::-1] % 2, "age": np.arange(240) % 7})
    with pytest.raises(InputError, match="'Age' and 'age'"):
        fit_regressor(X, X["age"] * 1.0).to_sql("data")


@pytest.mark.parametrize("labels", [["a", "A"], ["x" * 70 + "1", "x" * 70 + "2"]])
def test_to_sql_rejects_labels_that_a_database_merges(labels):
    X = pd.DataFrame({"x": INDICES})
    model = XNNRulesClassifier(teacher=False).fit(X, np.array(labels)[INDICES % 2])
    with pytest.raises(InputError, match="result columns"):
        model.to_sql("data", predictions=True)


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_python_export_reads_file_with_byte_order_mark(quoting, python, tmp_path):
    model = fit_regressor(pd.DataFrame({"x": INDICES}), 10.0 * INDICES)
    path = write_column(tmp_path / "t.csv", [2], encoding="utf-8-sig", quoting=quoting)
    assert python.score_file(model, path).squeeze() == model.predict(pd.DataFrame({"x": [2]}))


def test_python_export_reads_exposure_from_row(python):
    X = pd.DataFrame({"x": INDICES})
    years = pd.Series(np.arange(240) % 4 + 1, name="years")
    model = XNNRulesRegressor(teacher=False).fit(X, years * (1 + INDICES), exposure=years)
    actual = python.score_rows(model, [{"x": "0", "years": "2.5"}]).squeeze()
    assert actual == pytest.approx(model.predict(X[:1], exposure=[2.5])[0])


def test_export_clips_proportion_at_one(runtime):
    X = pd.DataFrame({"a": np.arange(400) % 20, "b": np.arange(400) // 20})
    model = fit_regressor(X, ((X["a"] + X["b"]) / 25).clip(upper=1), max_conditions=1)
    assert runtime.score_frame(model, X[-1:]).squeeze() == 1
