"""The verdicts, warnings and notes that a report chooses."""

import re
import warnings

import numpy as np
import pytest

from xnn_lib import XNNRulesRegressor
from xnn_lib.errors import InputWarning
from xnn_lib.explanations.rendering.number_formatting import format_percent
from xnn_lib.report import analysis, baselines, findings, make_report, model_fitting
from xnn_lib.report.bootstrap import Interval
from xnn_lib.report.holdout import make_holdout

NO_VERDICT = "not a useful baseline"


def describe_boosting(fit):
    return findings.describe_boosting(*analysis.score_against_baselines(fit))


def list_warnings(fit):
    return findings.list_warnings(analysis.analyze_fit(fit))


def test_percent_never_rounds_to_all_or_none():
    actual = map(format_percent, [0, 0.005, 0.006, 0.994, 0.995, 1, np.nan])
    assert list(actual) == ["0%", "<1%", "1%", "99%", ">99%", "100%", ""]


@pytest.mark.parametrize(
    "metric, score, difference, expected",
    [
        ("r2", -0.04, (-0.25, -0.6, 0.02), "too few to say"),
        ("r2", 0.9784, (-0.0066, -0.008, -0.005), "20% higher"),
        ("r2", 1.0, (-2e-6, -3e-6, -1e-6), "about as well"),
        ("auc", 0.85, (-0.002, -0.009, 0.005), "about as well"),
        ("auc", 0.85, (-0.002, -0.04, 0.04), "too few to say"),
        ("auc", 0.9, (0.01, -0.0001, 0.026), "under 0.001 worse to 0.026"),
        ("auc", 1.0, (0, 0, 0), "about as well"),
        ("accuracy", 0.92, (0.02, 0.01, 0.03), "20% lower"),
    ],
)
def test_describe_difference_chooses_verdict(metric, score, difference, expected):
    assert expected in findings.describe_difference("It", score, Interval(*difference), metric)


def test_trained_baseline_supports_verdict(patients, fit_table):
    assert NO_VERDICT not in describe_boosting(fit_table(patients))


def test_untrained_baseline_supports_no_verdict(patients, fit_table, monkeypatch):
    monkeypatch.setattr(baselines, "MAX_TREE_COUNT", 2)
    assert f"few trees, so they are {NO_VERDICT}" in describe_boosting(fit_table(patients))


def test_weak_baseline_supports_no_verdict(patients, fit_table, monkeypatch):
    fit = fit_table(patients.assign(y=patients["b"] * 10))
    predictions = 0.95 * fit.train.y.mean() + 0.05 * fit.test.y
    monkeypatch.setattr(analysis, "predict_boosting", lambda *_: (predictions, True))
    assert NO_VERDICT in describe_boosting(fit)


def test_warnings_suggest_group_for_repeated_leak(patients, fit_table):
    units = patients.index % 8
    warning = list_warnings(fit_table(patients.assign(unit=units, y=units % 3 == 0)))[1]
    assert re.search("“unit”.*--group", warning)


def test_warnings_count_few_test_groups(patients, fit_table):
    fit = fit_table(patients.assign(site=patients.index % 15), group="site")
    assert re.search("only 3 group.*same site", list_warnings(fit)[0])


def test_warnings_detect_table_sorted_by_target(patients, fit_table):
    assert "sorted by the target" in list_warnings(fit_table(patients.sort_values("y")))[-1]


def test_notes_name_only_mostly_pooled_column(patients, fit_table):
    patients["town"] = ["big"] * 100 + ["small"] * 100 + [f"t{i % 100}" for i in range(400)]
    patients["plan"] = ["rare"] * 4 + ["basic", "plus"] * 298
    (note,) = [note for note in findings.list_notes(fit_table(patients)) if "pooled" in note]
    assert note.startswith("town has 102 categories")


def test_notes_list_column_dropped_by_fit_once(customers, prepare_table):
    customers["late"] = make_holdout(prepare_table(customers)).test
    with warnings.catch_warnings(action="error"):
        notes = make_report(customers, "y", max_rules=2).notes
    (note,) = [note for note in notes if "late" in note]
    assert "customer_id (identifier); note (free text); late (constant)" in note


@pytest.mark.parametrize("refit", [False, True])
def test_notes_omit_value_of_clipped_target(patients, fit_table, refit):
    patients["y"] = (100 + patients["a"]).where(patients.index != 7, 7_654_321.5)
    fit = fit_table(patients, refit=refit)
    (note,) = [note for note in findings.list_notes(fit) if "clipped" in note]
    assert "y is extreme" in note
    assert re.findall(r"\d+", note) == ["1", "10"]  # the row count and the outlier ratio


def test_report_text_omits_value_of_placeholder(patients):
    y = (100 + patients["a"]).where(patients.index != 7, 99_999_999).rename("y")
    with pytest.warns(InputWarning, match="99,999,999") as records:
        XNNRulesRegressor(max_rules=1, teacher=False).fit(patients[["a"]], y)
    (note,) = [record.message.report_text for record in records]
    assert "y is extreme" in note
    assert "999" not in note


def test_notes_omit_warning_without_report_text(patients, fit_table, monkeypatch):
    def warn_then_fit(*args, fit_model=model_fitting.fit_model):
        warnings.warn("y is 7,654,321.5", InputWarning, stacklevel=1)
        return fit_model(*args)

    monkeypatch.setattr(model_fitting, "fit_model", warn_then_fit)
    assert fit_table(patients, max_rules=1).warning_notes == []


def test_notes_omit_estimator_sign_of_monotone(patients, fit_table):
    note = findings.list_notes(fit_table(patients, monotone={"a": -1}, positive="ill"))[-1]
    assert note.startswith("--monotone on 'a' removes")
    assert not re.search(r"[ -]1\b", note)
