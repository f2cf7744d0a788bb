from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

from xnn_lib.report import baselines
from xnn_lib.tables.columns import Column
from xnn_lib.tables.labeled_rows import LabeledRows


def run_boosting(weights):
    """Return boosting's predictions for y = x = 0, 1, 2, ..., and whether it trained."""
    x = np.arange(len(weights), dtype=float)
    rows = LabeledRows({"x": x}, x, weights, 0)
    return baselines.predict_boosting([Column("x", "number")], rows, rows, "identity", 0)


def test_boosting_learns_from_small_table():
    predictions, is_trained = run_boosting(np.ones(40))
    assert is_trained
    assert np.abs(predictions - np.arange(40)).mean() < 3


@pytest.mark.parametrize("platform, expected", [("darwin", 1), ("linux", None)])
def test_boosting_is_single_threaded_on_macos(monkeypatch, platform, expected):
    limits = []
    monkeypatch.setattr(baselines, "LARGE_ROW_COUNT", 100)
    monkeypatch.setattr(baselines, "MAX_TREE_COUNT", 4)
    monkeypatch.setattr(baselines, "sys", SimpleNamespace(platform=platform))
    monkeypatch.setattr(baselines, "threadpool_limits", lambda n, _: nullcontext(limits.append(n)))
    run_boosting(np.ones(200))
    assert limits == [expected]


@pytest.mark.parametrize("weights, expected", [([1.0, 1.0], True), ([1.0, 2.0], False)])
def test_boosting_passes_uniform_weights_as_none(monkeypatch, weights, expected):
    is_none = set()
    fit = baselines.HistGradientBoostingRegressor.fit

    def record_fit(model, X, y, sample_weight, **options):
        is_none.add(sample_weight is None)
        return fit(model, X, y, sample_weight, **options)

    monkeypatch.setattr(baselines.HistGradientBoostingRegressor, "fit", record_fit)
    monkeypatch.setattr(baselines, "MAX_TREE_COUNT", 2)
    run_boosting(np.resize(weights, 200))
    assert is_none == {expected}
