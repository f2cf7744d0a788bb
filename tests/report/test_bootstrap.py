import numpy as np
import pytest

from xnn_lib.report import bootstrap
from xnn_lib.tables.labeled_rows import LabeledRows


@pytest.fixture(autouse=True)
def all_resamples(monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLE_COUNT", 200)


@pytest.mark.parametrize("group_count, group_size", [(400, 1), (400, 5), (30_000, 1)])
def test_interval_width_follows_group_count(group_count, group_size, monkeypatch):
    monkeypatch.setattr(bootstrap, "MAX_SAMPLE_ROW_COUNT", 2000)
    y = (np.random.default_rng(0).random(group_count) < 0.5).astype(float).repeat(group_size)
    rows = LabeledRows({}, y, np.ones(len(y)), 0, np.arange(group_count).repeat(group_size))
    scores = bootstrap.bootstrap_scores(rows, {"zero": np.zeros(len(y))}, False, 0)
    _, low, high = scores.get_interval("zero", "mae")
    assert high - low == pytest.approx(2 * 1.96 * 0.5 / group_count**0.5, rel=0.2)


def test_paired_difference_detects_gain_within_interval():
    rng = np.random.default_rng(0)
    y = rng.normal(size=500)
    predictions = y + rng.normal(0, 0.7, 500)
    outputs = {"better": 0.02 * y + 0.98 * predictions, "worse": predictions}
    rows = LabeledRows({}, y, np.ones(500), 0, np.arange(500))
    scores = bootstrap.bootstrap_scores(rows, outputs, False, 0)
    assert scores.get_interval("better").low < scores.get_interval("worse").value
    assert scores.get_difference("better", "worse").low > 0
