"""The report's fits, and what it derives from them: leaks, drift, breakdowns and examples."""

import numpy as np
import pandas as pd
import pytest

from xnn_lib.report import breakdowns, findings, make_report
from xnn_lib.report.analysis import (
    BOOSTING,
    CONSTANT,
    MODEL,
    analyze_fit,
    find_drifts,
    find_leaks,
    score_against_baselines,
)
from xnn_lib.report.page import choose_examples


@pytest.fixture(scope="module")
def shared_fit(make_customers, fit_table):
    X, y, _ = make_customers()
    X["course"] = np.random.default_rng(0).choice([33, 171, 9003, 9119, 9147, 9238, 9773], len(X))
    return fit_table(X.assign(y=y), max_rules=10)


@pytest.fixture(scope="module")
def leaky_analysis(make_customers, fit_table):
    X, y, _ = make_customers()
    rng = np.random.default_rng(0)
    has_left = y == "left"
    X["reason"] = np.where(has_left ^ (rng.random(len(y)) < 0.01), "moved", "none")
    X["refund"] = pd.Series(rng.random(len(y))).where(has_left & (rng.random(len(y)) < 0.15))
    return analyze_fit(fit_table(X.assign(y=y)))


@pytest.fixture(scope="module")
def count_fit(fit_table):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.integers(18, 80, 4000), "years": rng.uniform(0.1, 2, 4000)})
    table["months"] = rng.choice([-9, *range(12)], 4000)
    rates = 0.3 * 3.0 ** (table["age"] < 30) * 2.0 ** (table["months"] == -9)
    table["y"] = rng.poisson(rates * table["years"]).clip(0, 8)
    return fit_table(table, exposure="years", special=["months=-9"])


@pytest.fixture(scope="module")
def weighted_fit(fit_table):
    index = np.arange(1000)
    table = pd.DataFrame({"x": index % 10, "z": index % 97, "y": index // 10 % 2 == 0})
    return fit_table(table.assign(w=np.where(table["y"], 9, 1)), weight="w", positive=True)


@pytest.mark.parametrize("positive, has_effect", [("left", True), ("stayed", False)])
def test_fit_applies_monotone_to_positive_class(customers, fit_table, positive, has_effect):
    model = fit_table(customers, monotone=["age=1"], positive=positive).model
    sweep = customers.iloc[[0] * 62].assign(age=range(18, 80))
    steps = np.diff(model.predict_proba(sweep)[:, list(model.classes_).index(positive)])
    assert steps.min() > -1e-12
    assert (steps.max() > 0.05) == has_effect


def test_fit_uses_exposure_as_offset(count_fit):
    assert "years" not in count_fit.model.schema_.names
    assert count_fit.predicted.sum() == pytest.approx(count_fit.observed.sum(), rel=0.15)


def test_fit_uses_special_codes(count_fit):
    assert "months = -9" in set(count_fit.model.rules_["rule"])


def test_fit_uses_weights(weighted_fit):
    assert weighted_fit.predicted.mean() == pytest.approx(0.9, abs=0.03)


def test_refit_changes_only_saved_weights(patients):
    tested, refitted = (make_report(patients, "y", max_rules=3, refit=x) for x in (False, True))
    assert set(refitted.model.rules_["rule"]) == set(tested.model.rules_["rule"])
    assert refitted.model.n_rows_ == len(patients) > tested.model.n_rows_
    assert refitted.findings[:3] == tested.findings[:3]


@pytest.mark.parametrize("target", ["member", "calls"])
def test_make_report_accepts_boolean_or_nullable_target(customers, target):
    table = customers.assign(calls=customers["calls"].clip(upper=3))[["age", target]].head(300)
    assert set(make_report(table, target, max_rules=2).model.classes_) == set(table[target])


def test_scores_use_deviance_for_counts(count_fit):
    scores, _ = score_against_baselines(count_fit)
    assert scores.main_metric == "d2"
    assert abs(scores.get_interval(CONSTANT).value) < 0.01
    assert 0.1 < scores.get_interval(BOOSTING).value < scores.get_interval(MODEL).high


def test_scores_use_weights(weighted_fit):
    scores, _ = score_against_baselines(weighted_fit)
    assert scores.get_interval(CONSTANT, "accuracy").value == pytest.approx(0.9, abs=0.02)


def test_scores_accept_predictable_target_of_999(patients, fit_table):
    fees = np.where(patients["b"] > 1, 999, 9 + patients.index % 20)
    scores, _ = score_against_baselines(fit_table(patients.assign(y=fees)))
    assert scores.get_interval(MODEL).value > 0.8


def test_scores_of_frequency_table_match_expanded_rows(fit_table):
    levels = [list("abcd"), list("mf"), [0, 1]]
    cells = pd.MultiIndex.from_product(levels, names=["ward", "sex", "y"]).to_frame(index=False)
    counts = np.where((cells["sex"] == "f") == cells["y"], 400, 100)
    weighted, _ = score_against_baselines(fit_table(cells.assign(n=counts), weight="n"))
    expanded, _ = score_against_baselines(fit_table(cells.loc[cells.index.repeat(counts)]))
    assert weighted.get_interval(MODEL) == pytest.approx(expanded.get_interval(MODEL), abs=0.04)


def test_find_leaks_flags_only_leaking_columns(leaky_analysis):
    assert list(leaky_analysis.leaks) == ["reason", "refund"]
    assert "present" in leaky_analysis.leaks["refund"]


def test_find_leaks_uses_weights(patients, prepare_table):
    is_ill = patients["y"] == "ill"
    patients["refund"] = patients["b"].where(is_ill & (patients.index % 4 == 0))
    data = prepare_table(patients.assign(w=np.where(is_ill, 0.1, 1)), weight="w")
    rate = np.average(is_ill, weights=data.weights)
    assert f"against {rate:.0%}" in find_leaks(data, np.ones(600, bool))["refund"]


def test_analysis_scores_model_without_leaks(leaky_analysis):
    assert leaky_analysis.fit.importances.index[0] == "reason"
    assert leaky_analysis.scores.get_interval(MODEL).value > 0.97
    assert leaky_analysis.score_without_leaks < 0.92


def test_warnings_start_with_leak(leaky_analysis):
    assert "reason" in findings.list_warnings(leaky_analysis)[0]


@pytest.mark.parametrize("drop, expected_column", [([], "joined"), (["joined"], None)])
def test_find_drifts_reports_date_or_row_order(customers, fit_table, drop, expected_column):
    table = customers.sort_values("joined") if drop else customers
    (drift,) = find_drifts(fit_table(table, drop=drop))
    assert drift.date_column == expected_column
    assert drift.later_mean > drift.earlier_mean + 0.1
    assert drift.score > 0.7


def test_find_drifts_ignores_stable_target(customers, fit_table):
    assert find_drifts(fit_table(customers, drop=["joined"])) == []


def test_score_classes_matches_hand_count():
    y, predicted = np.array([0, 0, 0, 1, 1, 2]), np.array([0, 0, 1, 1, 1, 1])
    table = breakdowns.score_classes(y, predicted, np.ones(6), np.array(["a", "b", "c"]))
    assert table.fillna(-1).to_dict("list") == {
        "rows": [3, 2, 1],
        "precision": [1, 0.5, -1],
        "recall": [2 / 3, 1, 0],
        "mistaken_for": ["b", "", "b"],
    }


def test_score_thresholds_matches_hand_count():
    is_positive = np.array([1, 0, 1, 1], bool)
    table = breakdowns.score_thresholds(is_positive, np.r_[0.9, 0.6, 0.35, 0.1], np.ones(4), 0.35)
    assert table.set_index("threshold").loc[0.35].tolist() == pytest.approx([3 / 4, 2 / 3, 2 / 3])


def test_score_groups_hides_small_group_of_dropped_column(customers, fit_table):
    customers.loc[:11, "plan"] = "secret"
    fit = fit_table(customers, drop=["plan"], by=["plan"])
    groups = breakdowns.score_groups(fit, "plan")
    assert "plan" not in fit.model.schema_.names
    assert "secret" not in groups.index
    assert groups.loc["plus", "rows"] == (customers["plan"][fit.holdout.test] == "plus").sum()


def test_score_groups_bins_numbers_into_quartiles(shared_fit):
    observed = breakdowns.score_groups(shared_fit, "age")["observed"]
    assert observed["highest quarter"] > observed["lowest quarter"]


def test_score_groups_gives_flag_rates(shared_fit):
    X = shared_fit.X_test
    rates = pd.Series(shared_fit.model.predict(X) == "left", X.index).groupby(X["member"]).mean()
    actual = breakdowns.score_groups(shared_fit, "member")[["flagged", "ratio"]]
    np.testing.assert_allclose(actual.T, [rates, rates / rates.max()])


def test_examples_include_rare_positive_class(fit_table):
    x = np.random.default_rng(0).integers(0, 1000, 3000)
    fit = fit_table(pd.DataFrame({"x": x, "y": np.where(x >= 975, "rare", "usual")}))
    assert fit.model.predict(choose_examples(fit)).tolist() == ["rare", "usual", "usual"]


@pytest.mark.parametrize("show_rows, real_count", [(False, 0), (True, 3)])
def test_examples_are_real_only_on_request(customers, fit_table, show_rows, real_count):
    examples = choose_examples(fit_table(customers, show_rows=show_rows))
    assert len(examples.merge(customers, on=["age", "income", "joined"])) == real_count


def test_examples_use_existing_codes(shared_fit):
    assert set(choose_examples(shared_fit)["course"]) <= set(shared_fit.data.X["course"])


def test_examples_descend_in_probability(shared_fit):
    assert np.diff(shared_fit.model.predict_proba(choose_examples(shared_fit))[:, 0]).max() <= 0
