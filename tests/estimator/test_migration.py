"""Models that were saved in an earlier format keep their behaviour."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from xnn_lib import load, read_table
from xnn_lib.errors import InputError
from xnn_lib.estimator import model_file
from xnn_lib.tables.columns import DropReason

SAVED_DIRECTORY = Path(__file__).parents[1] / "saved"


@pytest.fixture(scope="module")
def X():
    return pd.read_csv(SAVED_DIRECTORY / "rows.csv", keep_default_na=False, na_values=[""])


@pytest.fixture(scope="module")
def v1_report_model():
    """Written by `xnn report`."""
    return load(SAVED_DIRECTORY / "whole" / "v1_report.xnn")


@pytest.fixture(scope="module")
def v1_search_model():
    """Written after a search for r_M."""
    return load(SAVED_DIRECTORY / "whole" / "v1_search.xnn")


@pytest.fixture
def v1_regressor():
    return load(SAVED_DIRECTORY / "v1_rules_regressor.xnn")


@pytest.mark.parametrize(
    "name, expected", [("positive", "left"), ("threshold", 0.3), ("monotone", {"$income": -1})]
)
def test_format_1_keeps_parameter(v1_report_model, name, expected):
    assert clone(v1_report_model).get_params()[name] == expected


def test_format_1_keeps_column_formats(v1_report_model):
    columns = v1_report_model.schema_.columns
    formats = {column.name: column.format for column in columns if column.format}
    assert formats == {"$income": ",", "joined": "dmy"}


def test_format_1_reads_percent_text_unscaled(v1_report_model):
    income = next(column for column in v1_report_model.schema_.columns if column.name == "$income")
    assert income.parse_values(pd.Series(["12%"])) == [12]


def test_format_1_reads_percent_from_file_unscaled(v1_report_model, tmp_path):
    (tmp_path / "table.csv").write_text("$income,n\n7%,1\n", encoding="utf-8")
    table = read_table(tmp_path / "table.csv")
    table[[name for name in v1_report_model.schema_.names if name != "$income"]] = None
    assert v1_report_model.schema_.parse_table(table)["$income"] == [7]


def test_format_1_keeps_search_results(v1_search_model):
    assert v1_search_model.search_.query("chosen")["r_m"].item() == v1_search_model.r_m_


def test_format_1_migrates_drop_reason(v1_search_model):
    assert v1_search_model.schema_.to_frame()["dropped as"].tolist()[-1] == DropReason.MOSTLY_UNIQUE


def test_format_1_keeps_architecture_after_parameter_change(v1_search_model):
    assert v1_search_model.n_d == 5
    assert v1_search_model.network_.architecture.n_d == 2


def test_format_1_regressor_disables_later_features(v1_regressor):
    assert v1_regressor.link == "identity"
    assert v1_regressor.slopes is False
    assert v1_regressor.scorecard_.imputed_values == {}


def test_format_1_contributions_sum_to_prediction(v1_regressor, X):
    explanation = v1_regressor.explain(X)
    totals = explanation.by_column().sum(axis=1) + explanation.typical
    np.testing.assert_allclose(totals, v1_regressor.predict(X))


def test_format_1_explanation_is_marked_approximate(v1_regressor, X):
    assert "approximate" in repr(v1_regressor.explain(X))


def test_format_1_regressor_renders_html(v1_regressor):
    assert v1_regressor.build_view().marginal_effects
    assert v1_regressor.to_html()


def test_format_1_intervals_require_refit(v1_regressor, X):
    with pytest.raises(InputError, match="refit"):
        v1_regressor.predict_interval(X)
    X = pd.concat([X] * 20)
    assert v1_regressor.refit(X, v1_regressor.predict(X)).predict_interval(X).shape == (len(X), 2)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "name, expected", [("tabnet", "tabnet"), ("interpretabnet", "tabnet"), ("strict", "strict")]
)
def test_migration_adds_network_kind(version, name, expected):
    assert (
        model_file.read_state(SAVED_DIRECTORY / f"v{version}_{name}.xnn")["network_kind"]
        == expected
    )
