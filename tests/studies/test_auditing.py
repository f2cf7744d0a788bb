import numpy as np
import pytest

from xnn_lib.studies.auditing import audit_explanations
from xnn_lib.studies.splits import make_split

METRICS = ["columns_named", "first_is_strongest", "true_positive_rate", "false_discovery_rate"]


def predict_from_x3(X):
    """Read only x3, which is one of Syn2's four relevant columns."""
    return np.where(X[["x3"]] > 0, [0.1, 0.9], [0.9, 0.1])


def get_audit_details(named_column):
    def compute_attributions(X):
        return np.tile(X.columns == named_column, (len(X), 1)).astype(float)

    split = make_split("syn2", 0, 0)
    return audit_explanations(split, predict_from_x3, compute_attributions).get_details()


@pytest.fixture(scope="module")
def details_by_column():
    return {column: get_audit_details(column) for column in ("x1", "x3")}


def test_audit_accepts_faithful_explanation(details_by_column):
    assert [details_by_column["x3"][metric] for metric in METRICS] == [1, 1, 0.25, 0]
    assert details_by_column["x3"]["changed"] == 0


def test_audit_detects_unfaithful_explanation(details_by_column):
    assert [details_by_column["x1"][metric] for metric in METRICS] == [1, 0, 0, 1]
    assert details_by_column["x1"]["changed"] == pytest.approx(0.5, abs=0.03)


def test_audit_records_named_columns_as_bitmasks(details_by_column):
    assert set(details_by_column["x3"]["named"]) == {0b100}
