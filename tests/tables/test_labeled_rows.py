import numpy as np
import pandas as pd
import pytest

from xnn_lib.tables.labeled_rows import LabeledRows, assign_folds


@pytest.fixture(params=range(5))
def assignment(request):
    """Return the group and fold of 1,000 rows. The last row is the only one of its class."""
    rng = np.random.default_rng(request.param)
    y = np.append(rng.integers(0, 2, 999), 2)
    groups = rng.integers(0, 300, 1000)
    return pd.DataFrame({"group": groups, "fold": assign_folds(y, 5, request.param, groups)})


def test_assign_folds_keeps_group_in_one_fold(assignment):
    assert assignment.groupby("group")["fold"].nunique().max() == 1


def test_assign_folds_never_holds_out_only_row_of_class(assignment):
    assert assignment["fold"].iloc[-1] == -1


def test_assign_folds_balances_fold_sizes(assignment):
    assert np.bincount(assignment.query("fold >= 0")["fold"]).min() > 150


def test_sample_rows_keeps_rare_class_at_its_prevalence():
    y = (np.arange(100_000) < 100).astype(int)
    sample = LabeledRows({"x": np.zeros(len(y))}, y, np.ones(len(y)), 2).sample_rows(5000, seed=0)
    assert sample.y.sum() == 100
    assert np.average(sample.y, weights=sample.weights) == pytest.approx(0.001, rel=0.1)
