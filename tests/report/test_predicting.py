"""What `xnn predict` writes, rejects and leaves on disk."""

import os
import signal
import subprocess
import sys
import zipfile
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from python_calamine import CalamineWorkbook

from xnn_lib import XNNRulesClassifier, XNNRulesRegressor, load, read_table
from xnn_lib.cli import main
from xnn_lib.errors import InputError
from xnn_lib.report import predicting
from xnn_lib.report.predicting import flag_unseen_values
from xnn_lib.tables.columns import Column

MONTHS = Column(
    "months", "number", special_codes=(-8.0, -9.0), typical_range=(0, 200), special_fraction=0.03
)
SIGNAL_SCRIPT = """
import os, sys
from xlsxwriter.worksheet import Worksheet
from xnn_lib.cli import main
write = Worksheet.write
def write_until_signal(self, row, *args):
    if row == 250:
        os.kill(os.getpid(), int(sys.argv[1]))
    return write(self, row, *args)
Worksheet.write = write_until_signal
sys.exit(main(sys.argv[2:]))
"""


@pytest.fixture(scope="module")
def features():
    rng = np.random.default_rng(0)
    codes = rng.choice(["1.1", "1.10", "1.2"], 300)
    return pd.DataFrame({"code": codes, "price": rng.integers(10, 999, 300) / 10})


@pytest.fixture(scope="module")
def model_path(features, tmp_path_factory):
    labels = np.where((features["code"] == "1.10") | (features["price"] > 70), "2.10", "2.1")
    path = tmp_path_factory.mktemp("model") / "model.xnn"
    XNNRulesClassifier(categorical=["code"], teacher=False).fit(features, labels).save(path)
    return path


@pytest.fixture
def input_path(features, tmp_path):
    features.to_csv(tmp_path / "new.csv", index=False, float_format="%.2f")
    return tmp_path / "new.csv"


@pytest.fixture(scope="module")
def run_predict(report_directory, write_german_csv, tmp_path_factory):
    """Run `xnn predict` with the report's model or `model`, and return the output's path."""

    def run_command(X, *options, model=None, output_name="scored.csv", exit_code=0):
        directory = tmp_path_factory.mktemp("predict")
        write_german_csv(X, directory / "new.csv")
        if model is not None:
            model.save(directory / "model.xnn")
        model_path = (report_directory if model is None else directory) / "model.xnn"
        arguments = [model_path, directory / "new.csv", "--out", directory / output_name]
        assert main(["predict", *map(str, arguments), *options]) == exit_code
        return directory / output_name

    return run_command


@pytest.fixture(scope="module")
def predict_cells(run_predict):
    """As `run_predict`, but return the output's cells as text."""
    read_cells = partial(pd.read_csv, dtype=str, keep_default_na=False)
    return lambda *args, **kwargs: read_cells(run_predict(*args, **kwargs))


@pytest.fixture
def new_rows(make_awkward_customers):
    return make_awkward_customers(200, 1)[0]


@pytest.fixture(scope="module")
def report_model(report_directory):
    return load(report_directory / "model.xnn")


@pytest.fixture(scope="module")
def claims():
    """A model of counts over an exposure, and some of its rows."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"young": rng.integers(0, 2, 2000), "Years": rng.integers(1, 9, 2000)})
    y = rng.poisson(X["Years"] * 4.0 ** X["young"])
    return XNNRulesRegressor(teacher=False).fit(X[["young"]], y, exposure=X["Years"]), X[:30]


def read_workbook(path):
    sheet = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False)
    header, *rows = sheet.to_python()
    return pd.DataFrame(rows, columns=header, dtype=object)


@pytest.mark.parametrize(
    "values, message",
    [
        ([-8] * 20, "mostly special codes, such as -8"),
        ([-8, -9, 50] * 7, "mostly special codes"),
        ([-8, -9, np.nan, np.nan, 50] * 4, "mostly missing or special codes"),
        ([-8] * 9 + [9000] * 8 + [50] * 3, "far outside its usual range"),
    ],
)
def test_flag_unseen_rejects_shifted_column(values, message):
    with pytest.raises(InputError, match=message):
        flag_unseen_values([MONTHS], pd.DataFrame({"months": values}), allow_shift=False)


@pytest.mark.parametrize("fraction", [0.7, None])
def test_flag_unseen_accepts_usual_or_unknown_special_fraction(fraction):
    column = replace(MONTHS, special_fraction=fraction)
    X = pd.DataFrame({"months": [50] * 4 + [-8] * 16})
    assert set(flag_unseen_values([column], X, allow_shift=False)) == {""}


def test_flag_unseen_marks_special_code_absent_from_training():
    column = replace(MONTHS, special_fraction=0.0)
    X = pd.DataFrame({"months": [50, -8]})
    assert flag_unseen_values([column], X, allow_shift=False).tolist() == ["", "months"]


def test_xlsx_output_keeps_codes_as_typed(features, model_path, tmp_path):
    codes = {"version": "1.10", "zip": "007", "batch": "1e5", "iban": "123456789012", "k": "3.0"}
    table = features.assign(**codes)
    table.to_csv(tmp_path / "new.csv", index=False)
    predicting.predict_file(model_path, tmp_path / "new.csv", tmp_path / "scored.xlsx")
    names = ["code", *codes]
    assert read_workbook(tmp_path / "scored.xlsx")[names].to_dict() == table[names].to_dict()


def test_xlsx_output_keeps_class_labels(model_path, input_path, tmp_path):
    predicting.predict_file(model_path, input_path, tmp_path / "scored.xlsx")
    assert set(read_workbook(tmp_path / "scored.xlsx")["prediction"]) == {"2.1", "2.10"}


def test_xlsx_output_writes_quantities_as_numbers(features, model_path, input_path, tmp_path):
    predicting.predict_file(model_path, input_path, tmp_path / "scored.xlsx")
    assert read_workbook(tmp_path / "scored.xlsx")["price"].tolist() == features["price"].tolist()


def test_predict_file_omits_total_row(features, model_path, input_path, tmp_path):
    with input_path.open("a", encoding="utf-8") as file:
        file.write(f"Razem,{features['price'].sum():.2f}\n")
    predicting.predict_file(model_path, input_path, tmp_path / "scored.csv")
    assert len(pd.read_csv(tmp_path / "scored.csv")) == len(features)


def test_predict_file_keeps_concurrent_output(model_path, input_path, tmp_path, monkeypatch):
    output_path = tmp_path / "scored.csv"
    monkeypatch.setattr(predicting, "load", lambda p: output_path.write_bytes(b"other") and load(p))
    with pytest.raises(InputError, match="exists"):
        predicting.predict_file(model_path, input_path, output_path)
    assert output_path.read_bytes() == b"other"


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGKILL"])
def test_terminated_predict_leaves_no_rows(signal_name, model_path, input_path, tmp_path):
    temporary_directory = tmp_path / "temporary"
    temporary_directory.mkdir()
    output_path = tmp_path / "output" / "scored.xlsx"
    number = int(getattr(signal, signal_name))
    arguments = ["predict", str(model_path), str(input_path), "--out", str(output_path)]
    process = subprocess.run(
        [sys.executable, "-c", SIGNAL_SCRIPT, str(number), *arguments],
        env=os.environ | {"TMPDIR": str(temporary_directory)},
    )
    assert process.returncode in (128 + number, -number)
    assert list(temporary_directory.iterdir()) == []
    if signal_name == "SIGKILL":  # it cannot be handled, so the next run cleans up
        main(arguments)
    assert set(output_path.parent.iterdir()) - {output_path} == set()


def test_predict_keeps_cells_as_typed(predict_cells, new_rows):
    scored = predict_cells(new_rows.assign(prediction="mine"))
    assert list(scored)[:10] == [*new_rows, "prediction", "xnn_prediction"]
    assert scored["customer_id"].equals(new_rows["customer_id"])
    assert scored["joined"][0] == f"{new_rows['joined'][0]:%d/%m/%Y}"
    assert set(scored["prediction"]) == {"mine"}


def test_predict_applies_saved_threshold(predict_cells, new_rows, report_model):
    scored = predict_cells(new_rows)
    expected = report_model.predict_proba(new_rows)[:, 0]
    np.testing.assert_allclose(scored["probability_left"].astype(float), expected, atol=1e-6)
    np.testing.assert_array_equal(scored["prediction"] == "left", expected >= 0.3)


def test_reasons_rank_contributions_to_prediction(predict_cells, new_rows, report_model):
    scored = predict_cells(new_rows).replace({"plan": {"'=1+1": "=1+1"}})
    signs = np.where(scored["prediction"] == "left", 1, -1)
    contributions = report_model.explain(new_rows).by_column("left").mul(signs, axis=0)
    for index, row in contributions.iterrows():
        expected = []
        for name, value in row[row > 0].sort_values(ascending=False).items():
            cell = f" = {scored[name][index]}" if scored[name][index] else ": missing"
            amount = f"{value:+.2f}" if value >= 0.005 else "0"
            expected.append(f"{name}{cell} ({amount})")
        assert scored.loc[index, "reason_1":"reason_3"].tolist() == [*expected, "", "", ""][:3]


def test_single_row_matches_whole_file(predict_cells, new_rows):
    expected = predict_cells(new_rows)
    dates = new_rows["joined"].dt
    ambiguous_dates = new_rows.index[(dates.day <= 12) & (dates.day != dates.month)]
    for index in [*ambiguous_dates[:4], new_rows["income"].isna().idxmax()]:
        assert predict_cells(new_rows.loc[[index]]).iloc[0].equals(expected.loc[index])


@pytest.mark.parametrize(
    "transform",
    [
        lambda X: X.assign(plan=X["plan"].str.upper()).rename(columns=str.upper).iloc[:, ::-1],
        lambda X: pd.concat([X, X["note"]], axis=1),
    ],
    ids=["case", "repeated unused header"],
)
def test_predict_ignores_irrelevant_change(predict_cells, new_rows, transform):
    actual = predict_cells(transform(new_rows))["probability_left"]
    assert actual.equals(predict_cells(new_rows)["probability_left"])


@pytest.mark.parametrize(
    "transform, message",
    [
        (lambda X, _: X.assign(plan="gold"), "'plan' is mostly new values, such as 'gold'"),
        (lambda X, _: X.assign(income=np.nan), "'income' is mostly missing"),
        (lambda X, age: X.assign(**{age: X[age] * 10}), "far outside its usual range"),
        (lambda X, age: X.assign(**{age: X[age] / 20}), "--allow-shift"),
        (lambda X, _: X.drop(columns="plan"), "no column 'plan'"),
        (lambda X, _: pd.concat([X, X["plan"]], axis=1), "named 'plan'"),
        (lambda X, _: X.assign(income="high"), "'income'"),
        (lambda X, _: X.assign(joined=X["joined"].dt.strftime("%m/%d/%Y")), "--dates"),
    ],
)
def test_predict_rejects_changed_column(
    run_predict, new_rows, age_header, capsys, transform, message
):
    assert not run_predict(transform(new_rows[:50], age_header), exit_code=1).exists()
    assert message in capsys.readouterr().err


def test_predict_never_overwrites_input(run_predict, new_rows, capsys):
    run_predict(new_rows, "--overwrite", output_name="new.csv", exit_code=1)
    assert "is the input" in capsys.readouterr().err


def test_predict_flags_unseen_values(predict_cells, new_rows, age_header):
    new_rows.loc[3, age_header] = 500
    new_rows.loc[5, "plan"] = "unseen"
    flags = predict_cells(new_rows)["unseen_values"]
    assert flags[flags != ""].to_dict() == {3: age_header, 5: "plan"}


def test_predict_only_flags_shifted_dates(predict_cells, new_rows):
    new_rows["joined"] += pd.Timedelta(days=9000)
    assert set(predict_cells(new_rows)["unseen_values"]) == {"joined"}


def test_allow_shift_only_flags_shifted_numbers(predict_cells, new_rows, age_header):
    new_rows[age_header] *= 10
    assert set(predict_cells(new_rows, "--allow-shift")["unseen_values"]) == {age_header}


def test_csv_output_escapes_formulas(predict_cells, new_rows):
    scored = predict_cells(new_rows.assign(**{"=cmd": "{=1+1}", "debt": -1.5, "at": "@SUM(A1)"}))
    assert "'=1+1" in set(scored["plan"])
    assert "'=cmd" in scored
    assert scored.loc[0, ["debt", "at"]].tolist() == ["-1,5", "'@SUM(A1)"]


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_binary_output_keeps_formulas_as_text(run_predict, new_rows, suffix):
    X = new_rows[:30].assign(**{"=cmd": "{=1+1}", "at": "@SUM(A1)"})
    path = run_predict(X, output_name=f"scored.{suffix}")
    names = ["plan", "customer_id", "=cmd", "at"]
    pd.testing.assert_frame_equal(read_table(path)[names], X[names])
    if suffix == "xlsx":
        assert b"<f" not in zipfile.Path(path, "xl/worksheets/sheet1.xml").read_bytes()


def test_predict_matches_levels_learned_from_dataframe(predict_cells):
    X = pd.DataFrame({"job": [" clerk", "?", "cook"] * 30, "n": range(90)})
    scored = predict_cells(X, model=XNNRulesClassifier(teacher=False).fit(X, X["job"].str.len()))
    assert scored["prediction"][:3].tolist() == ["6", "1", "4"]
    assert not scored["unseen_values"].any()


def test_predict_accepts_every_classifier(make_classifier, predict_cells, make_awkward_customers):
    X, y = make_awkward_customers(300, 0)
    model = make_classifier().fit(X, y)
    assert predict_cells(X, model=model)["prediction"].tolist() == model.predict(X).tolist()


def test_regression_output_uses_exposure(predict_cells, claims):
    model, X = claims
    actual = predict_cells(X, model=model)[["prediction", "low_90", "high_90"]].astype(float)
    predictions = model.predict(X, exposure=X["Years"])
    intervals = model.predict_interval(X, exposure=X["Years"])
    np.testing.assert_allclose(actual, np.column_stack([predictions, intervals]))


def test_regression_reasons_are_signed(predict_cells, claims):
    model, X = claims
    reasons = predict_cells(X, model=model)["reason_1"]
    assert set(reasons.str[:12]) == {"young = 0 (-", "young = 1 (+"}


def test_zero_exposure_changes_only_amounts_of_its_row(predict_cells, claims):
    model, X = claims
    expected = predict_cells(X, model=model)
    expected.loc[3, ["Years", "prediction", "low_90", "high_90"]] = "0"
    actual = predict_cells(X.assign(Years=X["Years"].mask(X.index == 3, 0)), model=model)
    pd.testing.assert_frame_equal(actual, expected)


@pytest.mark.parametrize("years", [-1, np.nan])
def test_predict_rejects_invalid_exposure(run_predict, claims, capsys, years):
    model, X = claims
    run_predict(X.assign(Years=X["Years"].mask(X.index == 3, years)), model=model, exit_code=1)
    assert "exposure" in capsys.readouterr().err


def test_predict_requires_exposure_column(run_predict, claims, capsys):
    model, X = claims
    run_predict(X[["young"]], model=model, exit_code=1)
    assert "'Years'" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_predict_passes_through_any_parquet_column(suffix, tmp_path):
    X = pd.DataFrame({"x": np.arange(100) % 10 / 10})
    XNNRulesRegressor(teacher=False).fit(X, X["x"] > 0.3).save(tmp_path / "model.xnn")
    columns = {
        "x": pa.array([0.2], pa.float32()),
        "list": [[1, 2]],
        "bytes": [b"\xff"],
        "map": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
    }
    pq.write_table(pa.table(columns), tmp_path / "new.parquet")
    output_path = tmp_path / f"out.{suffix}"
    predicting.predict_file(tmp_path / "model.xnn", tmp_path / "new.parquet", output_path)
    (row,) = read_table(output_path).to_dict("records")
    assert row["reason_1"].startswith("x = 0.2 (")
    assert row["bytes"] == "ff"
