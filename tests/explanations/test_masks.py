import numpy as np
import pandas as pd
import pytest

from xnn_lib.explanations.masks import (
    compute_discovery_rates,
    compute_peak,
    compute_unshown_change_rate,
    overlap,
    passing_masks,
)
from xnn_lib.tables.schema import Schema

# The second row's second step is not taken.
MASKS = np.array([[[0.6, 0.4, 0], [0.2, 0.77, 0.03]], [[1, 0, 0], [0, 0, 0]]])


def test_peak_ignores_steps_not_taken():
    assert compute_peak(MASKS) == pytest.approx((0.6 + 0.77 + 1) / 3)


def test_overlap_matches_hand_calculation():
    assert overlap(MASKS) == pytest.approx(0.3)


def test_discovery_rates_match_hand_calculation():
    is_relevant = np.array([[1, 0, 1], [1, 0, 0]], bool)
    assert compute_discovery_rates(MASKS, is_relevant).tolist() == [0.75, 0.25]


def test_passing_masks_requires_two_salient_columns():
    assert passing_masks(np.array([[0.5, 0.5, 0], [0.8, 0.2, 0]])) == 1


@pytest.mark.parametrize("mask, expected", [([1, 0], 0), ([0.04, 0.96], 0.5)])
def test_class_change_rate_detects_used_column_not_shown(mask, expected):
    X = pd.DataFrame({"used": np.arange(2000) % 2, "unused": np.arange(2000) % 3})

    class StubModel:
        schema_ = Schema.learn(X)

        def masks(self, X):
            return np.tile(mask, (len(X), 1, 1))

        def predict(self, X):
            return X["used"].to_numpy()

    assert compute_unshown_change_rate(StubModel(), X[["unused", "used"]]) == pytest.approx(
        expected, abs=0.03
    )
