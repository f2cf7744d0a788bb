"""Options, the task, and the rows and columns that a report drops."""

import numpy as np
import pandas as pd
import pytest

from xnn_lib.errors import InputError
from xnn_lib.report import make_report
from xnn_lib.report.report_options import parse_options
from xnn_lib.report.task_inference import infer_task


@pytest.mark.parametrize(
    "key, typed, text",
    [("monotone", {"a=b": -1}, ["a=b=-1"]), ("special", {"months": [-7, -9]}, "months=-7,-9")],
)
def test_parse_options_converts_text_to_mapping(key, typed, text):
    assert parse_options("y", **{key: text}) == parse_options("y", **{key: typed})
    assert getattr(parse_options("y", **{key: text}), key) == typed


@pytest.mark.parametrize(
    "target, task, expected",
    [
        ("y", "", True),
        ("member", "", True),
        ("income", "", False),
        ("age", "", False),
        ("calls", "", True),
        ("calls", "regression", False),
    ],
)
def test_infer_task_detects_classification(customers, target, task, expected):
    y = customers.assign(calls=customers["calls"].clip(upper=5))[target].dropna()
    assert infer_task(y, parse_options(target, task=task))[0] == expected


def test_infer_task_suggests_regression_for_counts():
    assert "--task regression" in infer_task(pd.Series(range(9)), parse_options("y"))[1]


def test_infer_task_takes_link_as_regression():
    assert not infer_task(pd.Series(range(9)), parse_options("y", link="log"))[0]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"target": "note"}, "limit is 50"),
        ({"target": "joined"}, "holds dates"),
        ({"task": "regression"}, "holds text"),
        ({"positive": "lfet"}, "Did you mean 'left'"),
        ({"drop": ["agee"]}, "Did you mean 'age'"),
        ({"monotone": ["age"]}, "COLUMN=1"),
        ({"monotone": {"age": 2}}, "got 2 for 'age'"),
        ({"special": ["age=x"]}, "--special"),
        ({"target": "age", "threshold": 0.3}, "regression"),
        ({"drop": ["age,income,plan,member,joined,calls"]}, "No column is left"),
        ({"group": "y"}, "--group .* other than the target"),
        ({"group": "member"}, "leaves 1500 rows to train on and 0"),
        ({"date": "plan"}, "needs a date"),
    ],
)
def test_make_report_rejects_invalid_option(customers, options, message):
    with pytest.raises(InputError, match=message):
        make_report(customers, **{"target": "y"} | options)


@pytest.mark.parametrize(
    "table, options, message",
    [
        (None, {}, "a path or a DataFrame"),
        (pd.DataFrame([[1, 2]], columns=["y", "y"]), {}, "'y'"),
        (pd.DataFrame({"y": [1]}), {"dates": "dmy"}, "not a DataFrame"),
        (pd.DataFrame({"y": [1, 0], "w": [1, -1]}), {"weight": "w"}, "Data row 2 is negative"),
        ("nowhere.csv", {}, "nowhere.csv"),
    ],
)
def test_make_report_rejects_invalid_table(table, options, message):
    with pytest.raises(InputError, match=message):
        make_report(table, "y", **options)


def test_prepare_drops_unusable_columns(customers, prepare_table):
    accounts = [f"AC{index % 120:05}" for index in customers.index]
    data = prepare_table(customers.assign(line=customers.index + 1, account=accounts, same=1))
    assert list(data.X) == ["age", "income", "plan", "member", "joined", "calls"]


def test_fit_treats_id_codes_as_categories(patients, fit_table):
    assert fit_table(patients.assign(type_id=patients.index % 4)).model.categorical == ["type_id"]


def test_prepare_chooses_rarest_positive_class(patients, prepare_table):
    assert prepare_table(patients).positive_class == "ill"


def test_prepare_notes_possible_serial_dates(patients, prepare_table):
    days = 44_000 + patients.index % 70
    (note,) = prepare_table(patients.assign(started=days, salary=days + 0.5)).notes
    assert note.startswith("started ")


@pytest.mark.parametrize("marker", [None, "NA", "n/a", "#N/A", "NULL", "?", "-"])
def test_prepare_drops_missing_targets_with_note(patients, prepare_table, marker):
    patients.loc[:29, "y"] = marker
    data = prepare_table(patients)
    (note,) = data.notes
    assert len(data.y) == 570
    assert note.startswith("30 row(s)")
    assert marker is None or repr(marker) in note


@pytest.mark.parametrize(
    "labels", [["None", "Mild"], ["unknown", "known"], ["-", "+"], ["*", "**"]]
)
def test_prepare_keeps_word_as_class(patients, prepare_table, labels):
    assert set(prepare_table(patients.assign(y=labels * 300)).y) == set(labels)


def test_prepare_names_word_among_numeric_targets(patients, prepare_table, tmp_path):
    patients.assign(y=["None", "1", "2"] * 200).to_csv(tmp_path / "t.csv", index=False)
    assert "'None'" in prepare_table(tmp_path / "t.csv").notes[0]


def test_prepare_drops_rare_classes_with_note(patients, prepare_table):
    patients.loc[:2, "y"] = ["dead", "dead", "lost"]
    data = prepare_table(patients)
    assert len(data.y) == 597
    assert data.notes[0].startswith("3 row(s)")
    assert data.notes[0].endswith("'dead', 'lost'.")


def test_prepare_names_placeholder_target_as_integer(patients, prepare_table):
    fees = np.resize([9.0, 19.0, 49.0], len(patients))
    fees[:3] = 99_999_999
    assert "'99999999'" in prepare_table(patients.assign(y=fees), task="regression").notes[0]


def test_prepare_drops_placeholder_target(patients, prepare_table):
    patients["y"] = np.r_[99_999_999, 99_999_999, 100 + patients["a"][2:]]
    assert prepare_table(patients).y.max() < 110


def test_prepare_accepts_repeated_header_if_dropped(patients, prepare_table, tmp_path):
    pd.concat([patients, patients["b"]], axis=1).to_csv(tmp_path / "t.csv", index=False)
    assert list(prepare_table(tmp_path / "t.csv", drop=["b"]).dropped_columns) == ["b"]
